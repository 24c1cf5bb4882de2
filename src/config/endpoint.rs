//! Finds the provider, model, base URL and key of a run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::json_file::Format;
use super::schema::agent::{Provider, RlmConfig};
use super::{ConfigError, json_file};
use crate::advice::{Control, Hint, Notice};
use crate::environment::Environment;

const ANTHROPIC_KEY: &str = "ANTHROPIC_API_KEY";
const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const ANTHROPIC_URL: &str = "ANTHROPIC_BASE_URL";
const CLAUDE_SETTINGS: &str = "~/.claude/settings.json";

/// Where model calls go.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) provider: Provider,
    pub(crate) model: String,
    pub(crate) base_url: String,
    /// The variable that gave the base URL, if one did.
    pub(crate) url_variable: Option<&'static str>,
    pub(crate) key: Option<Key>,
    /// `API_TIMEOUT_MS`.
    pub(crate) timeout_ms: Option<u64>,
    /// Why the provider cannot be called, if its key is missing.
    pub(crate) missing_key: Option<Notice>,
}

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) value: String,
    pub(crate) variable: String,
    /// The file that held the variable, if it was not in the environment.
    pub(crate) file: Option<&'static str>,
}

impl Key {
    /// Anthropic takes a token as a bearer, and a key in a header of its own.
    pub(crate) fn is_auth_token(&self) -> bool {
        self.variable == ANTHROPIC_TOKEN
    }

    pub(crate) fn source(&self) -> String {
        match self.file {
            Some(file) => format!("{} in {file}", self.variable),
            None => self.variable.clone(),
        }
    }
}

struct Facts {
    keys: &'static [&'static str],
    needs_key: bool,
    url_variable: Option<&'static str>,
    url: Option<&'static str>,
    model: Option<&'static str>,
}

fn facts(provider: Provider) -> Facts {
    let none = Facts { keys: &[], needs_key: false, url_variable: None, url: None, model: None };
    let hosted = |keys, url_variable, url, model| Facts {
        keys,
        needs_key: true,
        url_variable,
        url: Some(url),
        model,
    };
    match provider {
        Provider::Anthropic => hosted(
            &[ANTHROPIC_KEY, ANTHROPIC_TOKEN],
            Some(ANTHROPIC_URL),
            "https://api.anthropic.com",
            Some("claude-sonnet-5-6"),
        ),
        Provider::OpenAi => hosted(
            &["OPENAI_API_KEY"],
            Some("OPENAI_BASE_URL"),
            "https://api.openai.com/v1",
            Some("gpt-6.2-sol"),
        ),
        Provider::Google => hosted(
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            Some("GOOGLE_GEMINI_BASE_URL"),
            "https://generativelanguage.googleapis.com",
            Some("gemini-4-hydrogen"),
        ),
        Provider::OpenRouter => {
            hosted(&["OPENROUTER_API_KEY"], None, "https://openrouter.ai/api/v1", None)
        }
        Provider::OpenAiCompatible => Facts { keys: &["RECKON_API_KEY"], ..none },
        Provider::Ollama => {
            Facts { url_variable: Some("OLLAMA_HOST"), url: Some("http://localhost:11434"), ..none }
        }
        Provider::Script => none,
    }
}

pub(crate) fn provider_named_by(model: &str) -> Option<Provider> {
    let model = model.to_ascii_lowercase();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| model.starts_with(prefix));
    if starts(&["claude"]) {
        Some(Provider::Anthropic)
    } else if starts(&["gpt-", "chatgpt", "codex", "o1", "o3", "o4"]) {
        Some(Provider::OpenAi)
    } else {
        starts(&["gemini"]).then_some(Provider::Google)
    }
}

/// The provider variables in Claude Code's settings.
pub(super) fn claude_variables(env: &Environment) -> Result<Environment, ConfigError> {
    #[derive(Default, Deserialize, JsonSchema)]
    #[serde(default)]
    struct ClaudeSettings {
        env: BTreeMap<String, String>,
    }
    let mut variables = Environment::default();
    if let Some(home) = env.home() {
        let path = home.join(CLAUDE_SETTINGS.trim_start_matches("~/"));
        let settings: Option<ClaudeSettings> = json_file::load_if_present(&path, Format::Foreign)?;
        variables.extend(settings.unwrap_or_default().env);
    }
    let taken = ["ANTHROPIC_", "CLAUDE_CODE_", "API_TIMEOUT"];
    Ok(variables.filtered(|name| taken.iter().any(|prefix| name.starts_with(prefix))))
}

impl Endpoint {
    /// `env` already holds `agent.env`; `claude` holds the variables of Claude Code's settings.
    pub(crate) fn resolve(
        config: &RlmConfig,
        env: &Environment,
        claude: &Environment,
    ) -> Result<Self, ConfigError> {
        let is_a_name = |name: &String| {
            name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if !config.api_key_env.iter().all(is_a_name) {
            return Err(ConfigError::invalid(
                "agent.apiKeyEnv must be the name of a variable, and not the key itself",
            ));
        }
        let model = config.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        let named = config.ai_provider.or_else(|| provider_named_by(model?));
        let has_key = |provider: &Provider| locate(*provider, config, env, claude).1.is_some();
        let guessed =
            || [Provider::Anthropic, Provider::OpenAi, Provider::Google].into_iter().find(has_key);
        let chosen = named.or_else(guessed);
        let provider = chosen.unwrap_or(Provider::Anthropic);
        let facts = facts(provider);
        let (url, key) = locate(provider, config, env, claude);

        let Some(model) = model.or(facts.model) else {
            let hint = match provider {
                Provider::Script => Hint(|front| front.set_to(Control::Model, "FILE")),
                _ => Hint(|front| front.set_to(Control::Model, "NAME")),
            };
            let why = format!("the provider `{provider}` has no default model");
            return Err(ConfigError::advised(why, hint));
        };
        let base_url = match url.or(facts.url) {
            _ if provider == Provider::Script => String::new(),
            Some(url) => checked_url(provider, &env.expand(url)?)?,
            None => {
                let hint = Hint(|front| {
                    front.set_to(Control::BaseUrl, "http://localhost:8080/v1") + ", for example"
                });
                let why = format!("the provider `{provider}` needs the server's address");
                return Err(ConfigError::advised(why, hint));
            }
        };
        if let Some(key) =
            key.as_ref().filter(|key| !key.value.bytes().all(|b| b.is_ascii_graphic()))
        {
            return Err(ConfigError::invalid(format!(
                "{} holds a space or a character that no key has; set it to the key alone",
                key.source()
            )));
        }
        let needs_key =
            provider != Provider::Script && (facts.needs_key || config.api_key_env.is_some());
        let missing_key = (needs_key && key.is_none()).then(|| no_key_advice(chosen, config));
        let timeout = env.get("API_TIMEOUT_MS").or(claude.get("API_TIMEOUT_MS"));
        let timeout_ms = timeout.and_then(|ms| ms.trim().parse().ok()).filter(|ms| *ms > 0);
        let url_variable =
            facts.url_variable.filter(|_| url.is_some() && config.base_url.is_none());
        Ok(Self {
            provider,
            model: model.to_owned(),
            base_url,
            url_variable,
            key,
            timeout_ms,
            missing_key,
        })
    }
}

/// A provider's custom base URL and its key.
fn locate<'a>(
    provider: Provider,
    config: &'a RlmConfig,
    env: &'a Environment,
    claude: &'a Environment,
) -> (Option<&'a str>, Option<Key>) {
    let facts = facts(provider);
    let url = config.base_url.as_deref().or_else(|| env.get(facts.url_variable?));
    let find = |variables: &Environment, url: Option<&str>, file| {
        let is_custom = url.is_some_and(|url| Some(url.trim_end_matches('/')) != facts.url);
        let names = match &config.api_key_env {
            Some(name) => vec![name.as_str()],
            // A gateway that has a token of its own must not see the key.
            None if provider == Provider::Anthropic && is_custom => {
                vec![ANTHROPIC_TOKEN, ANTHROPIC_KEY]
            }
            None => facts.keys.to_vec(),
        };
        names.into_iter().find_map(|name| {
            let value = variables.get(name).map(str::trim).filter(|value| !value.is_empty())?;
            Some(Key { value: value.to_owned(), variable: name.to_owned(), file })
        })
    };
    let key = find(env, url, None);
    if key.is_none() && provider == Provider::Anthropic {
        // That file's credential and base URL belong together.
        let its_url = claude.get(ANTHROPIC_URL);
        if (url.is_none() || url == its_url)
            && let Some(key) = find(claude, its_url, Some(CLAUDE_SETTINGS))
        {
            return (its_url, Some(key));
        }
    }
    (url, key)
}

fn checked_url(provider: Provider, url: &str) -> Result<String, ConfigError> {
    let url = url.trim().trim_end_matches('/');
    // Ollama's own variable is often a bare host.
    let url = match (provider, url.contains("://"), url.contains(':')) {
        (Provider::Ollama, false, true) => format!("http://{url}"),
        (Provider::Ollama, false, false) => format!("http://{url}:11434"),
        (Provider::Ollama, true, _) => url.trim_end_matches("/v1").to_owned(),
        (Provider::Google, ..) => url.trim_end_matches("/v1beta").to_owned(),
        _ => url.to_owned(),
    };
    let parsed = url.parse::<http::Uri>().ok();
    if parsed.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
        return Ok(url);
    }
    Err(ConfigError::invalid(format!("the base URL `{url}` is no http:// or https:// address")))
}

fn no_key_advice(provider: Option<Provider>, config: &RlmConfig) -> Notice {
    let set = match (&config.api_key_env, provider) {
        (Some(name), _) => format!("{name}, which agent.apiKeyEnv names"),
        (None, Some(provider)) => format!("{} for {provider}", facts(provider).keys.join(" or ")),
        (None, None) => "ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY".to_owned(),
    };
    Notice::new(format!("no API key was found. To get going:\n  - set {set}"), Hint::LOCAL_MODEL)
}
