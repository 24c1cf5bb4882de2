//! Which tools a run may use, by name.

use super::ConfigError;
use super::built_in_tools::{BuiltInTool, LoopTool};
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
        }
        patterns
    }
}

/// The phase whose commands run in a read-only sandbox.
pub(crate) const READ_ONLY_PHASE: &str = "pr";

/// Tool names and `*` patterns.
#[derive(Clone, Debug)]
pub(crate) struct Allowlist(Vec<String>);

impl Allowlist {
    pub(crate) fn everything() -> Self {
        Self(vec!["*".to_owned()])
    }

    pub(crate) fn new(entries: &[impl AsRef<str>]) -> Self {
        let entries = entries.iter().map(|entry| entry.as_ref().trim());
        let patterns = entries.filter(|entry| !entry.is_empty()).map(|entry| {
            match entry.strip_prefix(MCP_PREFIX) {
                Some(server) if !server.contains("__") && !server.contains('*') => {
                    format!("{}*", mcp_prefix(server))
                }
                _ => entry.to_owned(),
            }
        });
        Self(patterns.collect())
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
        let is_unknown = |pattern: &&String| {
            !may_match_under(pattern, MCP_PREFIX)
                && !known.iter().any(|n| text::wildcard(pattern, n))
        };
        match self.0.iter().find(is_unknown) {
            Some(name) => Err(ConfigError::invalid(format!(
                "unknown tool `{name}` in the allowlist; {}",
                text::suggest(name, known)
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn into_patterns(self) -> Vec<String> {
        self.0
    }

    pub(crate) fn allows(&self, tool: &str) -> bool {
        self.0.iter().any(|pattern| text::wildcard(pattern, tool))
    }

    /// Whether some tool of an MCP server could be allowed.
    pub(crate) fn may_allow_server(&self, server: &str) -> bool {
        self.0.iter().any(|pattern| may_match_under(pattern, &mcp_prefix(server)))
    }

    /// Whether a tool of an MCP server could be allowed that is not among its `known` ones.
    pub(crate) fn may_allow_more_of(&self, server: &str, known: &[&str]) -> bool {
        let mut open = self.0.iter().filter(|pattern| !known.contains(&pattern.as_str()));
        open.any(|pattern| may_match_under(pattern, &mcp_prefix(server)))
    }

    /// The entries that match none of `tools`.
    pub(crate) fn unmatched<'a>(&'a self, tools: &[&str]) -> Vec<&'a str> {
        let patterns = self.0.iter().map(String::as_str);
        patterns.filter(|pattern| !tools.iter().any(|tool| text::wildcard(pattern, tool))).collect()
    }

    /// Whether everything that `other` allows is allowed here too.
    pub(super) fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|pattern| self.allows(pattern))
    }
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
            ("idea", "Read Glob Grep"),
            ("research", "Read Glob Grep"),
            ("plan", "Read Glob Grep"),
            ("implement", "Read Write Edit Glob Grep Bash Agent Code mcp__*"),
            ("review", "Read Glob Grep"),
            ("pr", "Read Glob Grep Bash"),
        ] {
            let allowlist = Allowlist::of_phase(phase, &Settings::default()).unwrap();
            assert_eq!(allowlist.into_patterns().join(" "), expected, "{phase}");
        }
    }
}
