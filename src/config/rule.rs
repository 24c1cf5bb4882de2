//! A permission rule as people write it: a tool, and perhaps a pattern for its calls, as in
//! `Bash(git diff:*)`. What a pattern means is for `permissions/` to say.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::tool_names::{MCP_PREFIX, mcp_prefix};
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    /// A name, in which `*` is a wildcard.
    pub(crate) tool: String,
    /// Without one, the rule is about every call.
    pub(crate) pattern: Option<String>,
}

impl Rule {
    /// What is no rule becomes the name of a tool that does not exist.
    pub(crate) fn new(written: &str) -> Self {
        // A rule that was copied from a web page may have no-break spaces.
        let written = written.trim().replace('\u{a0}', " ");
        let written = written.as_str();
        let parts = written.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (tool, pattern) = parts.unwrap_or((written, ""));
        let pattern = Some(pattern.trim()).filter(|pattern| !matches!(*pattern, "" | "*"));
        let tool = match tool.trim().strip_prefix(MCP_PREFIX) {
            Some(server) if !server.contains("__") && !server.contains('*') => {
                format!("{}*", mcp_prefix(server))
            }
            _ => tool.trim().to_owned(),
        };
        Self { tool, pattern: pattern.map(str::to_owned) }
    }

    /// Commas and spaces part the rules, but not within brackets. A flag's value comes cut at every comma.
    pub(crate) fn list(entries: &[impl AsRef<str>]) -> Vec<Self> {
        let joined = entries.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(",");
        let mut depth = 0_usize;
        let is_between = |character: char| {
            match character {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && (character == ',' || character.is_whitespace())
        };
        joined.split(is_between).filter(|rule| !rule.is_empty()).map(Self::new).collect()
    }

    /// Whether it has a say in calls of `tool`. One about paths is for Write and Edit alike.
    pub(crate) fn is_about(&self, tool: &str) -> bool {
        let edits = |tool: &str| matches!(tool, "Edit" | "Write");
        text::wildcard(&self.tool, tool)
            || (self.pattern.is_some() && edits(&self.tool) && edits(tool))
    }

    /// Whether it has a pattern for a tool whose calls no pattern describes.
    pub(crate) fn has_idle_pattern(&self) -> bool {
        let takes_pattern = ["Bash", "Read", "Edit", "Write", "Glob", "Grep", "Agent", "Skill"];
        self.pattern.is_some() && !takes_pattern.contains(&self.tool.as_str())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(f, "{}({pattern})", self.tool),
            None => f.write_str(&self.tool),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_list_is_cut_only_between_rules() {
        for (entries, expected) in [
            (&["Read, Bash(git diff:*) Edit"][..], "Read|Bash(git diff:*)|Edit"),
            (&["Edit(*.{a", "b})", "Grep"], "Edit(*.{a,b})|Grep"),
            (&["Bash(echo $(date))", "Bash(*)", "Read()"], "Bash(echo $(date))|Bash|Read"),
            (&["mcp__docs", "", "mcp__a__b"], "mcp__docs__*|mcp__a__b"),
            (&["Bash(rm\u{a0}-rf:*)"], "Bash(rm -rf:*)"),
            (&["Bash(rm", "Read"], "Bash(rm,Read"),
        ] {
            assert_eq!(Rule::list(entries).iter().join("|"), expected);
        }
    }
}
