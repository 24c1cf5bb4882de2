//! Finds the provider, model, base URL, key and headers of a run.

mod clouds;
mod facts;
mod headers;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use self::facts::{ANTHROPIC_KEY, ANTHROPIC_TOKEN, ANTHROPIC_URL, Facts};
pub(crate) use self::facts::{Api, CLAUDE_ALIASES, Key, Login, Route, provider_named_by};
use self::headers::Header;
use super::json_file::Format;
use super::schema::agent::{Provider, RlmConfig};
use super::{ConfigError, json_file};
use crate::advice::{Control, Hint, Notice};
use crate::environment::Environment;

const CLAUDE_SETTINGS: &str = "~/.claude/settings.json";

/// Where model calls go.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) provider: Provider,
    pub(crate) api: Api,
    pub(crate) route: Route,
    pub(crate) model: String,
    pub(crate) base_url: String,
    /// The variable that gave the base URL, if one did.
    pub(crate) url_variable: Option<&'static str>,
    pub(crate) login: Login,
    pub(crate) headers: Vec<Header>,
    /// `API_TIMEOUT_MS`.
    pub(crate) timeout_ms: Option<u64>,
    /// Why the provider cannot be called, if its key is missing.
    pub(crate) missing_key: Option<Notice>,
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
        check_key_settings(config)?;
        let model = config.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        let chosen = choose_provider(model, config, env, claude);
        let provider = chosen.unwrap_or(Provider::Anthropic);
        let facts = facts_of(provider, model, env);
        let Located { url, key } = locate(provider, &facts, config, env, claude);
        // That file's model and headers were meant for its own key and address.
        let mut variables = Environment::default();
        if key.as_ref().is_some_and(|key| key.file.is_some()) {
            variables.clone_from(claude);
        }
        variables.extend(
            env.filtered(|name| name.contains("ANTHROPIC") || name.contains("OPENAI")).texts(),
        );

        let model = choose_model(provider, model, &facts, &variables)?;
        let base_url = match url.or(facts.url.as_deref()) {
            _ if provider == Provider::Script => String::new(),
            Some(url) => checked_url(provider, &env.expand(url)?)?,
            None => {
                if let Some(variable) = facts.place_variable {
                    return Err(clouds::needs(provider, variable));
                }
                let hint = Hint(|front| {
                    front.set_to(Control::BaseUrl, "http://localhost:8080/v1") + ", for example"
                });
                let why = format!("the provider `{provider}` needs the server's address");
                return Err(ConfigError::advised(why, hint));
            }
        };
        let headers = headers::of(provider, facts.api, config, &variables, env)?;
        let login = match (&config.api_key_command, key) {
            (Some(command), _) => Login::Command(command.clone()),
            (None, Some(key)) => Login::Key(key.checked()?),
            (None, None) if config.api_key_env.is_some() => Login::None,
            (None, None) if headers.iter().any(|header| header.is_key(provider)) => Login::Header,
            (None, None) => clouds::own_login(provider, &base_url, env)?,
        };
        let needs_key =
            provider != Provider::Script && (facts.needs_key || config.api_key_env.is_some());
        let missing_key = (needs_key && matches!(login, Login::None))
            .then(|| no_key_advice(chosen, &facts, config));
        let timeout = env.get("API_TIMEOUT_MS").or(claude.get("API_TIMEOUT_MS"));
        let is_from_variable = url.is_some() && config.base_url.is_none();
        Ok(Self {
            provider,
            api: facts.api,
            route: clouds::route(provider, facts.api, &base_url, &login, env)?,
            model,
            base_url: clouds::completed_url(provider, facts.api, base_url),
            url_variable: facts.url_variable.filter(|_| is_from_variable),
            login,
            headers,
            timeout_ms: timeout.and_then(|ms| ms.trim().parse().ok()).filter(|ms| *ms > 0),
            missing_key,
        })
    }

    pub(crate) fn key(&self) -> Option<&Key> {
        match &self.login {
            Login::Key(key) => Some(key),
            _ => None,
        }
    }

    /// The key and the headers, as pairs of a name and a value.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let key = self.key().map(|key| (key.variable.as_str(), key.value.as_str()));
        key.into_iter().chain(self.headers.iter().flat_map(Header::secrets))
    }
}

/// A cloud speaks the API of the maker of `model`.
fn facts_of(provider: Provider, model: Option<&str>, env: &Environment) -> Facts {
    let hosted = |api, keys, url_variable, url: &str, model| Facts {
        needs_key: true,
        url_variable,
        url: Some(url.to_owned()),
        model,
        ..Facts::new(api, keys)
    };
    match provider {
        Provider::Anthropic => hosted(
            Api::Messages,
            &[ANTHROPIC_KEY, ANTHROPIC_TOKEN],
            Some(ANTHROPIC_URL),
            "https://api.anthropic.com",
            Some("claude-sonnet-5-6"),
        ),
        Provider::OpenAi => hosted(
            Api::Responses,
            &["OPENAI_API_KEY"],
            Some("OPENAI_BASE_URL"),
            "https://api.openai.com/v1",
            Some("gpt-6.2-sol"),
        ),
        Provider::Google => hosted(
            Api::Gemini,
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            Some("GOOGLE_GEMINI_BASE_URL"),
            "https://generativelanguage.googleapis.com",
            Some("gemini-4-hydrogen"),
        ),
        Provider::OpenRouter => {
            hosted(Api::Chat, &["OPENROUTER_API_KEY"], None, "https://openrouter.ai/api/v1", None)
        }
        Provider::OpenAiCompatible => Facts::new(Api::Chat, &["RECKON_API_KEY"]),
        Provider::Ollama => Facts {
            url_variable: Some("OLLAMA_HOST"),
            url: Some("http://localhost:11434".to_owned()),
            ..Facts::new(Api::Ollama, &["OLLAMA_API_KEY"])
        },
        Provider::Script => Facts::new(Api::Chat, &[]),
        Provider::Bedrock => clouds::bedrock(model, env),
        Provider::Vertex => clouds::vertex(model, env),
        Provider::Azure => clouds::azure(model, env),
    }
}

fn check_key_settings(config: &RlmConfig) -> Result<(), ConfigError> {
    let is_a_name = |name: &String| {
        name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if !config.api_key_env.iter().all(is_a_name) {
        return Err(ConfigError::invalid(
            "agent.apiKeyEnv must be the name of a variable, and not the key itself",
        ));
    }
    if config.api_key_env.is_some() && config.api_key_command.is_some() {
        return Err(ConfigError::invalid(
            "agent.apiKeyEnv and agent.apiKeyCommand both say where the key is; remove one",
        ));
    }
    Ok(())
}

/// `None` if nothing points to any.
fn choose_provider(
    model: Option<&str>,
    config: &RlmConfig,
    env: &Environment,
    claude: &Environment,
) -> Option<Provider> {
    let has_key = |provider: &Provider| {
        locate(*provider, &facts_of(*provider, model, env), config, env, claude).key.is_some()
    };
    let with_a_key = || Provider::MAKERS.into_iter().find(has_key);
    config.ai_provider.or_else(|| provider_named_by(model?)).or_else(with_a_key)
}

fn choose_model(
    provider: Provider,
    named: Option<&str>,
    facts: &Facts,
    variables: &Environment,
) -> Result<String, ConfigError> {
    let of_claude_code = |name: &str| variables.get(name).filter(|_| facts.api == Api::Messages);
    let Some(model) = named.or(of_claude_code("ANTHROPIC_MODEL")).or(facts.model) else {
        let hint = match provider {
            Provider::Script => Hint(|front| front.set_to(Control::Model, "FILE")),
            _ => Hint(|front| front.set_to(Control::Model, "NAME")),
        };
        let why = format!("the provider `{provider}` has no default model");
        return Err(ConfigError::advised(why, hint));
    };
    // Claude Code's mark for a long context is no part of the name.
    let model = model.trim().trim_end_matches("[1m]");
    let pinned = of_claude_code(&format!("ANTHROPIC_DEFAULT_{}_MODEL", model.to_uppercase()));
    Ok(pinned.unwrap_or(model).trim_end_matches("[1m]").to_owned())
}

/// A provider's custom base URL and its key.
struct Located<'a> {
    url: Option<&'a str>,
    key: Option<Key>,
}

fn locate<'a>(
    provider: Provider,
    facts: &Facts,
    config: &'a RlmConfig,
    env: &'a Environment,
    claude: &'a Environment,
) -> Located<'a> {
    let url = config.base_url.as_deref().or_else(|| env.get(facts.url_variable?));
    let find = |variables: &Environment, url: Option<&str>, file| {
        let is_custom =
            url.is_some_and(|url| Some(url.trim_end_matches('/')) != facts.url.as_deref());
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
    if key.is_none() && provider == Provider::Anthropic && config.api_key_command.is_none() {
        // That file's credential and base URL belong together.
        let its_url = claude.get(ANTHROPIC_URL);
        if (url.is_none() || url == its_url)
            && let Some(key) = find(claude, its_url, Some(CLAUDE_SETTINGS))
        {
            return Located { url: its_url, key: Some(key) };
        }
    }
    Located { url, key }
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

fn no_key_advice(provider: Option<Provider>, facts: &Facts, config: &RlmConfig) -> Notice {
    let set = match (&config.api_key_env, provider) {
        (Some(name), _) => format!("{name}, which agent.apiKeyEnv names"),
        (None, Some(provider)) => format!("{} for {provider}", facts.keys.join(" or ")),
        (None, None) => "ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY".to_owned(),
    };
    Notice::new(format!("no API key was found. To get going:\n  - set {set}"), Hint::LOCAL_MODEL)
}
