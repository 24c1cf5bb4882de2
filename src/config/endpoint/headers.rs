//! The headers that the user adds to each request.

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};

use super::facts::Api;
use crate::config::{ConfigError, Provider, RlmConfig};
use crate::environment::{Environment, is_in_words, is_secret};

/// These say nothing of the user, and their values turn up in ordinary text.
const PUBLIC: [&str; 5] =
    ["anthropic-beta", "anthropic-version", "http-referer", "user-agent", "x-title"];
/// A header with such a word in its name, and plain words for a value, only labels the request.
#[rustfmt::skip]
const LABELLING: &[&str] = &[
    "app", "application", "client", "deployment", "env", "environment", "model", "name", "project",
    "provider", "region", "repo", "route", "service", "source", "tag", "tags", "team", "user",
];
/// The HTTP client sets these.
const RESERVED: [&str; 5] =
    ["connection", "content-length", "content-type", "host", "transfer-encoding"];

#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) name: HeaderName,
    pub(crate) value: HeaderValue,
    /// The value, and its last word, which follows a scheme such as `Bearer`. None for a label.
    secrets: Vec<String>,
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
        let value = value.trim();
        let is_label = name.as_str().split('-').any(|word| LABELLING.contains(&word))
            && value.split(' ').all(is_in_words)
            && !is_secret(&format!("{name} {value}"), value);
        let mut secrets = Vec::new();
        if !is_label && !PUBLIC.contains(&name.as_str()) {
            secrets
                .extend(value.rsplit([' ', '=']).find(|word| !word.is_empty()).map(str::to_owned));
            secrets.push(value.to_owned());
        }
        let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
            invalid(&format!("gives {name} a line break or another control character; remove it"))
        })?;
        value.set_sensitive(true);
        Ok(Self { name, value, secrets })
    }

    /// Whether it can stand in for the provider's key. A cloud has credentials of its own.
    pub(super) fn is_key(&self, provider: Provider) -> bool {
        let is_cloud = matches!(provider, Provider::Bedrock | Provider::Vertex);
        self.name == AUTHORIZATION || (!is_cloud && self.name.as_str().ends_with("key"))
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.secrets.iter().map(|secret| (self.name.as_str(), secret.as_str()))
    }
}

impl Api {
    /// The variable from which its maker's SDK takes headers.
    pub(crate) fn headers_variable(self) -> Option<&'static str> {
        match self {
            Self::Messages => Some("ANTHROPIC_CUSTOM_HEADERS"),
            Self::Responses => Some("OPENAI_CUSTOM_HEADERS"),
            Self::Gemini | Self::Chat | Self::Ollama => None,
        }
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
    let list = api.headers_variable().unwrap_or_default();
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
