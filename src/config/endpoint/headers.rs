//! The headers that the user adds to each request.

use http::{HeaderName, HeaderValue};

use super::facts::Api;
use crate::config::{ConfigError, Provider, RlmConfig};
use crate::environment::Environment;

/// These say nothing of the user, and their values turn up in ordinary text.
const PUBLIC: [&str; 5] =
    ["anthropic-beta", "anthropic-version", "http-referer", "user-agent", "x-title"];
/// The HTTP client sets these.
const RESERVED: [&str; 5] =
    ["connection", "content-length", "content-type", "host", "transfer-encoding"];

#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) name: HeaderName,
    pub(crate) value: HeaderValue,
}

impl Header {
    /// `source` is where the user wrote it. No error quotes the value.
    fn new(name: &str, value: &str, source: &str) -> Result<Self, ConfigError> {
        let invalid = |why: &str| ConfigError::invalid(format!("{source} {why}"));
        let name = HeaderName::try_from(name.trim()).map_err(|_| {
            invalid("has a header whose name is not valid; use letters, digits and dashes")
        })?;
        if RESERVED.contains(&name.as_str()) {
            return Err(invalid(&format!("sets {name}, which reckon sets itself; remove it")));
        }
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
            invalid(&format!("gives {name} a line break or another control character; remove it"))
        })?;
        value.set_sensitive(true);
        Ok(Self { name, value })
    }

    /// Whether it can stand in for the provider's key.
    pub(super) fn is_key(&self) -> bool {
        ["authorization", "key"].iter().any(|end| self.name.as_str().ends_with(end))
    }

    pub(super) fn secret(&self) -> Option<(&str, &str)> {
        let value = str::from_utf8(self.value.as_bytes()).ok()?;
        let value = value.trim_start_matches("Bearer ").trim_start_matches("Basic ");
        (!PUBLIC.contains(&self.name.as_str())).then_some((self.name.as_str(), value))
    }
}

/// Those that the provider's SDK would take from `variables`, and then those of `config`. Of two with
/// one name, the later counts.
pub(super) fn of(
    provider: Provider,
    api: Api,
    config: &RlmConfig,
    variables: &Environment,
    env: &Environment,
) -> Result<Vec<Header>, ConfigError> {
    let single: &[_] = match provider {
        Provider::Anthropic => &[("ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id")],
        Provider::OpenAi => {
            &[("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")]
        }
        _ => &[],
    };
    let list = match api {
        Api::Messages => "ANTHROPIC_CUSTOM_HEADERS",
        Api::Responses => "OPENAI_CUSTOM_HEADERS",
        Api::Gemini | Api::Chat | Api::Ollama => "",
    };
    let mut headers = Vec::new();
    for (variable, name) in single {
        if let Some(value) = variables.get(variable) {
            headers.push(Header::new(name, value, variable)?);
        }
    }
    let lines = variables.get(list).unwrap_or_default().lines();
    for line in lines.filter(|line| !line.trim().is_empty()) {
        let (name, value) = line.split_once(':').ok_or_else(|| {
            ConfigError::invalid(format!("{list} has a line without a colon; write `Name: value`"))
        })?;
        headers.push(Header::new(name, value, list)?);
    }
    for (name, value) in &config.headers {
        headers.push(Header::new(name, &env.expand(value)?, "agent.headers")?);
    }
    Ok(headers)
}
