//! Which tools a run may use, by name.

use super::ConfigError;
use super::built_in_tools::{BuiltInTool, LoopTool};
use super::rule::Rule;
use super::schema::settings::Settings;
use super::tool_names::{MCP_PREFIX, mcp_prefix};
use crate::text;

/// Which tools a built-in phase has, unless the config says otherwise.
#[derive(Clone, Copy)]
enum PhaseTools {
    ReadOnly,
    /// The built-in tools but for those that write files.
    NoFileWrites,
    BuiltInAndMcp,
}

const PHASES: [(&str, PhaseTools); 6] = [
    ("idea", PhaseTools::ReadOnly),
    ("research", PhaseTools::ReadOnly),
    ("plan", PhaseTools::ReadOnly),
    ("implement", PhaseTools::BuiltInAndMcp),
    ("review", PhaseTools::ReadOnly),
    ("pr", PhaseTools::NoFileWrites),
];

impl PhaseTools {
    fn patterns(self) -> Vec<&'static str> {
        let built_in = BuiltInTool::ALL.iter().filter(|tool| match self {
            Self::ReadOnly => tool.is_read_only(),
            Self::NoFileWrites => !tool.writes_files(),
            Self::BuiltInAndMcp => true,
        });
        let mut patterns: Vec<_> = built_in.map(|tool| tool.name).collect();
        if matches!(self, Self::BuiltInAndMcp) {
            patterns.extend(LoopTool::ALL.map(LoopTool::name));
            patterns.push("mcp__*");
        } else {
            patterns.push(LoopTool::Skill.name());
        }
        patterns
    }
}

/// The phase whose commands run in a read-only sandbox.
pub(crate) const READ_ONLY_PHASE: &str = "pr";

/// The tools that may be used. Where a rule has a pattern, `permissions/` judges each call.
#[derive(Clone, Debug)]
pub(crate) struct Allowlist {
    rules: Vec<Rule>,
    /// Names and `*` patterns, which win over the rules.
    removed: Vec<String>,
}

impl Allowlist {
    pub(crate) fn everything() -> Self {
        Self::new(&["*"])
    }

    pub(crate) fn new(entries: &[impl AsRef<str>]) -> Self {
        Self::of_rules(Rule::list(entries))
    }

    pub(crate) fn of_rules(rules: Vec<Rule>) -> Self {
        Self { rules, removed: Vec::new() }
    }

    pub(crate) fn of_phase(name: &str, settings: &Settings) -> Result<Self, ConfigError> {
        let configured = settings.phases.get(name);
        let built_in = PHASES.iter().find(|(phase, _)| *phase == name);
        match (configured.and_then(|phase| phase.tools.as_ref()), built_in) {
            (Some(tools), _) => Ok(Self::new(tools)),
            (None, Some((_, tools))) => Ok(Self::new(&tools.patterns())),
            (None, None) if configured.is_some() => Ok(Self::everything()),
            (None, None) => {
                let mut known = PHASES.map(|(phase, _)| phase).to_vec();
                known.extend(settings.phases.keys().map(String::as_str));
                let advice = text::suggest(name, &known);
                Err(ConfigError::invalid(format!("unknown phase `{name}`; {advice}")))
            }
        }
    }

    /// Refuses an entry that can match no MCP tool and none of the `known` ones.
    pub(crate) fn check(&self, known: &[&str]) -> Result<(), ConfigError> {
        if let Some(name) = self.names().find(|name| !may_name_a_tool(name, known)) {
            let advice = text::suggest(name, known);
            return Err(ConfigError::invalid(format!(
                "unknown tool `{name}` in the allowlist; {advice}"
            )));
        }
        match self.rules.iter().find(|rule| rule.has_idle_pattern()) {
            Some(rule) => Err(ConfigError::invalid(format!(
                "`{rule}` in the allowlist has a pattern, and {} takes none; give its name alone",
                rule.tool
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn into_patterns(self) -> Vec<String> {
        self.rules.iter().map(Rule::to_string).collect()
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| rule.tool.as_str())
    }

    pub(crate) fn add(&mut self, tool: &str) {
        self.rules.push(Rule::new(tool));
    }

    /// `tools` is a name or a `*` pattern.
    pub(crate) fn remove(&mut self, tools: &str) {
        self.removed.push(tools.to_owned());
    }

    fn is_removed(&self, tool: &str) -> bool {
        self.removed.iter().any(|pattern| text::wildcard(pattern, tool))
    }

    /// Whether some calls of the tool are allowed.
    pub(crate) fn allows(&self, tool: &str) -> bool {
        !self.is_removed(tool) && self.rules.iter().any(|rule| rule.is_about(tool))
    }

    pub(crate) fn allows_every_call(&self, tool: &str) -> bool {
        let is_for_all = |rule: &Rule| rule.pattern.is_none() && rule.is_about(tool);
        !self.is_removed(tool) && self.rules.iter().any(is_for_all)
    }

    /// Whether some tool of an MCP server could be allowed.
    pub(crate) fn may_allow_server(&self, server: &str) -> bool {
        self.may_allow_more_of(server, &[])
    }

    /// Whether a tool of an MCP server could be allowed that is not among its `known` ones.
    pub(crate) fn may_allow_more_of(&self, server: &str, known: &[&str]) -> bool {
        let prefix = mcp_prefix(server);
        let mut open = self.names().filter(|pattern| !known.contains(pattern));
        !self.is_removed(&format!("{prefix}*"))
            && open.any(|pattern| may_match_under(pattern, &prefix))
    }

    /// The entries that match none of `tools`.
    pub(crate) fn unmatched<'a>(&'a self, tools: &[&str]) -> Vec<&'a str> {
        let is_idle = |pattern: &&str| !tools.iter().any(|tool| text::wildcard(pattern, tool));
        self.names().filter(|pattern| !self.is_removed(pattern)).filter(is_idle).collect()
    }

    /// Whether everything that `other` allows is allowed here too.
    pub(super) fn covers(&self, other: &Self) -> bool {
        other.rules.iter().all(|rule| {
            let also = ["Edit", "Write"].into_iter().filter(|tool| rule.is_about(tool));
            let mut tools = also.chain([rule.tool.as_str()]);
            self.rules.contains(rule) || tools.all(|tool| self.allows_every_call(tool))
        })
    }
}

/// Whether a name or a `*` pattern can match an MCP tool, or one of the `known` ones.
pub(crate) fn may_name_a_tool(pattern: &str, known: &[&str]) -> bool {
    may_match_under(pattern, MCP_PREFIX) || known.iter().any(|name| text::wildcard(pattern, name))
}

fn may_match_under(pattern: &str, prefix: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, _)) => start.starts_with(prefix) || prefix.starts_with(start),
        None => pattern.starts_with(prefix),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tools_of_each_phase() {
        for (phase, expected) in [
            ("idea", "Read Glob Grep Skill"),
            ("research", "Read Glob Grep Skill"),
            ("plan", "Read Glob Grep Skill"),
            ("implement", "Read Write Edit Glob Grep Bash Agent Code Skill mcp__*"),
            ("review", "Read Glob Grep Skill"),
            ("pr", "Read Glob Grep Bash Skill"),
        ] {
            let allowlist = Allowlist::of_phase(phase, &Settings::default()).unwrap();
            assert_eq!(allowlist.into_patterns().join(" "), expected, "{phase}");
        }
    }
}
