//! One of the agents that try a task in turn.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::{Kind, RlmConfig};
use super::sections::AgentSettings;

/// `KIND[:MODEL]`, or the keys of `agent`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum TrySettings {
    Short(String),
    Full(Box<AgentSettings>),
}

impl TrySettings {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let parsed = Self::Short(text.to_owned());
        parsed.agent()?;
        Ok(parsed)
    }

    /// What the try says of its agent. It is laid over `agent`.
    pub(crate) fn agent(&self) -> Result<AgentSettings, String> {
        let text = match self {
            Self::Full(agent) => return Ok((**agent).clone()),
            Self::Short(text) => text,
        };
        // A model's name may hold colons of its own.
        let (kind, model) = match text.split_once(':') {
            Some((kind, model)) => (kind, Some(model.trim().to_owned())),
            None => (text.as_str(), None),
        };
        let kind: Kind = kind.parse().map_err(|error| {
            format!("a try is KIND or KIND:MODEL, such as rlm:claude-haiku-5-5, and {error}")
        })?;
        if model.as_deref() == Some("") {
            return Err(format!("the try `{text}` has no model; name one, or leave out the colon"));
        }
        let rlm = RlmConfig { model, ..RlmConfig::default() };
        Ok(AgentSettings { kind: Some(kind), rlm, ..AgentSettings::default() })
    }
}
