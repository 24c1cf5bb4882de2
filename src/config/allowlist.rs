//! Which tools a run may use, by name.

use super::ConfigError;
use super::schema::settings::Settings;
use crate::text;

pub(crate) const BUILT_IN_TOOLS: [&str; 6] = ["Read", "Write", "Edit", "Glob", "Grep", "Bash"];

const LOOKING: &[&str] = &["Read", "Glob", "Grep"];
const PHASES: [(&str, &[&str]); 6] = [
    ("idea", LOOKING),
    ("research", LOOKING),
    ("plan", LOOKING),
    ("implement", &["Read", "Write", "Edit", "Glob", "Grep", "Bash", "mcp__*"]),
    ("review", LOOKING),
    ("pr", &["Read", "Glob", "Grep", "Bash"]),
];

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
            match entry.strip_prefix("mcp__") {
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
            (None, Some((_, tools))) => Ok(Self::new(tools)),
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
            !may_match_under(pattern, "mcp__") && !known.iter().any(|n| text::wildcard(pattern, n))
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

/// `name` with only characters that every provider takes.
pub(crate) fn legal_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// How the names of a server's tools begin. A long name is cut to leave room for the tool's.
pub(crate) fn mcp_prefix(server: &str) -> String {
    const MAX_SERVER_NAME: usize = 40;
    // With `__` in it, one server's prefix could begin with another's.
    let legal = legal_name(server);
    let words: Vec<_> =
        text::head(&legal, MAX_SERVER_NAME).split('_').filter(|word| !word.is_empty()).collect();
    format!("mcp__{}__", words.join("_"))
}

/// The server's part of `mcp__server__tool`.
pub(crate) fn mcp_server_of(tool: &str) -> Option<&str> {
    Some(tool.strip_prefix("mcp__")?.split_once("__")?.0)
}
