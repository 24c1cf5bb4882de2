//! What a provider speaks, where it is, and which variables it goes by.

use crate::config::{ConfigError, Provider};

pub(super) const ANTHROPIC_KEY: &str = "ANTHROPIC_API_KEY";
pub(super) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
pub(super) const ANTHROPIC_URL: &str = "ANTHROPIC_BASE_URL";
pub(super) const AZURE_TOKEN: &str = "AZURE_OPENAI_AD_TOKEN";
pub(super) const FOUNDRY_TOKEN: &str = "ANTHROPIC_FOUNDRY_AUTH_TOKEN";
/// Each stands for the newest model of its family.
pub(crate) const CLAUDE_ALIASES: [&str; 3] = ["sonnet", "opus", "haiku"];

impl Provider {
    /// Those that serve their own models, unlike a gateway or a cloud. Keys are looked for in this order.
    pub(crate) const MAKERS: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Google];
}

/// The form of requests and replies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    Messages,
    Responses,
    Gemini,
    Chat,
    Ollama,
}

/// Where, below the base URL, a request goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Route {
    /// Where the API's maker has it.
    Usual,
    /// Bedrock's InvokeModel.
    Bedrock,
    /// With an API key there is no project.
    Vertex { project: Option<String>, location: String },
}

impl Route {
    pub(crate) fn is_regional(&self) -> bool {
        matches!(self, Self::Vertex { location, .. } if location != "global")
    }
}

/// How a request shows who sends it.
#[derive(Clone)]
pub(crate) enum Login {
    None,
    Key(Key),
    /// One of the user's own headers does.
    Header,
    /// A shell command prints a token.
    Command(String),
    /// It is signed with the credentials that AWS's tools would find.
    Aws {
        service: &'static str,
        region: String,
    },
    /// Google's application default credentials.
    Google,
}

impl Login {
    /// Where the user can change it.
    pub(crate) fn source(&self) -> String {
        match self {
            Self::None => "RECKON_API_KEY, or the variable that agent.apiKeyEnv names".to_owned(),
            Self::Key(key) => key.source(),
            Self::Header => "the headers that you set".to_owned(),
            Self::Command(_) => "the output of agent.apiKeyCommand".to_owned(),
            Self::Aws { .. } => "your AWS credentials".to_owned(),
            Self::Google => "your Google application default credentials".to_owned(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) value: String,
    pub(crate) variable: String,
    /// The file that held the variable, if it was not in the environment.
    pub(crate) file: Option<&'static str>,
}

impl Key {
    /// Most providers take a token as a bearer, and a key in a header of their own.
    pub(crate) fn is_token(&self) -> bool {
        let tokens = [ANTHROPIC_TOKEN, AZURE_TOKEN, FOUNDRY_TOKEN];
        tokens.contains(&self.variable.as_str())
    }

    pub(crate) fn source(&self) -> String {
        match self.file {
            Some(file) => format!("{} in {file}", self.variable),
            None => self.variable.clone(),
        }
    }

    pub(super) fn checked(self) -> Result<Self, ConfigError> {
        if self.value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(self);
        }
        Err(ConfigError::invalid(format!(
            "{} holds a space or a character that no key has; set it to the key alone",
            self.source()
        )))
    }
}

pub(crate) fn provider_named_by(model: &str) -> Option<Provider> {
    let model = model.to_ascii_lowercase();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| model.starts_with(prefix));
    if starts(&["claude"]) || CLAUDE_ALIASES.contains(&model.trim_end_matches("[1m]")) {
        Some(Provider::Anthropic)
    } else if starts(&["gpt-oss"]) {
        // OpenAI does not serve these, and a tag is Ollama's.
        model.contains(':').then_some(Provider::Ollama)
    } else if starts(&["gpt-", "chatgpt", "codex", "o1", "o3", "o4"]) {
        Some(Provider::OpenAi)
    } else {
        starts(&["gemini"]).then_some(Provider::Google)
    }
}

#[derive(Clone)]
pub(super) struct Facts {
    pub(super) api: Api,
    pub(super) keys: &'static [&'static str],
    pub(super) needs_key: bool,
    pub(super) url_variable: Option<&'static str>,
    pub(super) url: Option<String>,
    /// The variable without which a cloud has no address.
    pub(super) place_variable: Option<&'static str>,
    pub(super) model: Option<&'static str>,
}

impl Facts {
    /// For a server that needs no key, and has no usual address.
    pub(super) fn new(api: Api, keys: &'static [&'static str]) -> Self {
        Self {
            api,
            keys,
            needs_key: false,
            url_variable: None,
            url: None,
            place_variable: None,
            model: None,
        }
    }
}
