//! A model's settings, with every default filled in.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::catalog::{self, Thinking, pricing};
use super::script::{ScriptMode, ScriptModel};
use crate::advice::{Control, Hint, Notice};
use crate::config::{
    ConfigError, DEFAULT_TOOL_RESULT_BYTES, Effort, Endpoint, Prices, Provider, RlmConfig,
    provider_named_by,
};
use crate::conversation::history::bytes_in;
use crate::environment::Environment;

const DEFAULT_MAX_RETRIES: u32 = 10;
const DEFAULT_RETRY_DELAY_MS: u64 = 500;
const LARGEST_DEFAULT_OUTPUT: u64 = 128_000;
const LEAST_RESULT_BYTES: usize = 4000;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// A local model, or one that is told to think hard, may be silent for many minutes.
const LONG_IDLE_TIMEOUT: Duration = Duration::from_mins(30);
const LONGEST_IDLE_TIMEOUT: Duration = Duration::from_hours(24);
/// The loop and the bill depend on these fields of a request.
const OWN_FIELDS: [&str; 6] = ["model", "messages", "input", "contents", "tools", "stream"];

#[derive(Clone)]
pub(crate) struct ModelSetup {
    pub(crate) endpoint: Endpoint,
    pub(crate) window: u64,
    /// A request of more tokens costs double, and the user has not asked for such a window.
    pub(crate) cheap_window: Option<u64>,
    pub(crate) max_tokens: u64,
    pub(crate) prices: Option<Prices>,
    pub(crate) warning: Option<Notice>,
    pub(crate) script_mode: ScriptMode,
    /// Those that take over in turn. They have none of their own.
    pub(crate) fallbacks: Vec<Self>,
    /// That of sub-agents and scripts, if it is another.
    pub(crate) sub_model: Option<Box<Self>>,
    /// The user's own prices win over what a gateway reports.
    pub(super) has_own_prices: bool,
    pub(super) thinking: Option<Thinking>,
    pub(super) effort: Option<Effort>,
    pub(super) extra_body: BTreeMap<String, Value>,
    pub(super) max_retries: u32,
    pub(super) retry_delay: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) script: Option<ScriptModel>,
    /// For finding a cloud's credentials, and for the command that prints a token.
    pub(super) env: Environment,
}

impl ModelSetup {
    /// `claude` holds the provider variables of Claude Code's settings.
    pub(crate) fn resolve(
        config: &RlmConfig,
        cwd: &Path,
        env: &Environment,
        claude: &Environment,
        script_mode: ScriptMode,
    ) -> Result<Self, ConfigError> {
        let mut setup = Self::alone(config, cwd, env, claude, script_mode)?;
        let other = |role: &str, name: &str| {
            let config = setup.config_of_other(role, name, config)?;
            // Two providers may read headers from one variable, which was set for the first.
            let own = &setup.endpoint;
            let is_elsewhere = config.ai_provider != Some(own.provider);
            let env = env.filtered(|it| !is_elsewhere || Some(it) != own.api.headers_variable());
            let naming = |error| ConfigError::invalid(format!("the {role} `{name}`: {error}"));
            let mut other = Self::alone(&config, cwd, &env, claude, script_mode).map_err(naming)?;
            if let Some(notice) = &mut other.endpoint.missing_key {
                notice.message = format!("for the {role} `{name}`, {}", notice.message);
                notice.hint = None;
            }
            Ok::<_, ConfigError>(other)
        };
        let names = config.fallback_models.iter().flatten();
        let fallbacks = names.map(|name| other("fallback", name)).collect::<Result<_, _>>()?;
        if let Some(name) = &config.sub_model {
            let mut sub_model = other("sub-model", name)?;
            sub_model.script.iter_mut().for_each(ScriptModel::answer_every_prompt);
            setup.sub_model = Some(Box::new(sub_model));
        }
        setup.fallbacks = fallbacks;
        Ok(setup)
    }

    /// Another model of the same maker, at the same provider. `config` is this one's.
    pub(crate) fn sibling(
        &self,
        name: &str,
        config: &RlmConfig,
        cwd: &Path,
        claude: &Environment,
    ) -> Option<Self> {
        let maker = provider_named_by(name)?;
        let own_name = self.endpoint.model.to_lowercase();
        let is_same_maker = match maker {
            Provider::Anthropic => own_name.contains("claude"),
            maker => provider_named_by(&own_name) == Some(maker),
        };
        if !is_same_maker || self.script.is_some() {
            return None;
        }
        let config = self.config_of_other("model", name, config).ok()?;
        let other = Self::alone(&config, cwd, &self.env, claude, self.script_mode).ok()?;
        // With no price, a limit on cost could not be kept.
        (other.endpoint.provider == self.endpoint.provider && other.is_priced()).then_some(other)
    }

    /// This model, its fallbacks, and its sub-model.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.fallbacks).chain(self.sub_model.as_deref())
    }

    /// Whether the model is trained on `apply_patch`.
    pub(crate) fn writes_patches(&self) -> bool {
        let name = self.endpoint.model.to_lowercase();
        self.script.is_none() && (name.contains("gpt-") || name.contains("codex"))
    }

    /// How large one tool result may be: an eighth of the window. A script expects the same text in any.
    pub(crate) fn result_bytes(&self) -> usize {
        let eighth = if self.script.is_some() { usize::MAX } else { bytes_in(self.window / 8) };
        eighth.clamp(LEAST_RESULT_BYTES, DEFAULT_TOOL_RESULT_BYTES)
    }

    /// Whether each reply will have a cost.
    pub(crate) fn is_priced(&self) -> bool {
        self.prices.is_some() || self.endpoint.provider == Provider::OpenRouter
    }

    fn alone(
        config: &RlmConfig,
        cwd: &Path,
        env: &Environment,
        claude: &Environment,
        script_mode: ScriptMode,
    ) -> Result<Self, ConfigError> {
        let mut endpoint = Endpoint::resolve(config, env, claude)?;
        check_extra_body(config)?;
        if let Some(model) = catalog::resolve_alias(&endpoint) {
            endpoint.model = model;
        }
        let mut script = None;
        if endpoint.provider == Provider::Script {
            let path = env.locate(cwd, Path::new(&endpoint.model));
            script = Some(ScriptModel::load(&path, cwd, script_mode)?);
        }
        let known = catalog::look_up(&endpoint).unwrap_or(catalog::guess(endpoint.provider));
        let window = config.context_window.unwrap_or(known.window).max(1);
        let default_max_tokens = known.output.min(window / 4).min(LARGEST_DEFAULT_OUTPUT);
        let warning = known.retirement().map(|day| {
            let name = &endpoint.model;
            Notice::new(
                format!("the model {name} is retired as of {day}, and calls to it may fail"),
                Hint(|front| format!("choose another with {}", front.name(Control::Model))),
            )
        });
        let prices = config.prices.or(known.prices);
        let steep_tier = prices.and_then(pricing::steep_tier);
        let retry_delay_ms = config.retry_delay_ms.unwrap_or(DEFAULT_RETRY_DELAY_MS);
        Ok(Self {
            window,
            cheap_window: if config.context_window.is_some() { None } else { steep_tier },
            max_tokens: config.max_tokens.unwrap_or(default_max_tokens).max(1),
            prices,
            warning,
            script_mode,
            fallbacks: Vec::new(),
            sub_model: None,
            has_own_prices: config.prices.is_some(),
            thinking: known.thinking,
            effort: config.effort,
            extra_body: config.extra_body.clone(),
            max_retries: config.max_retries.unwrap_or(DEFAULT_MAX_RETRIES),
            retry_delay: Duration::from_millis(retry_delay_ms),
            idle_timeout: idle_timeout(config, &endpoint).min(LONGEST_IDLE_TIMEOUT),
            script,
            env: env.clone(),
            endpoint,
        })
    }

    /// `name` is `[PROVIDER:]MODEL`. A model's own name may hold a colon too.
    fn config_of_other(
        &self,
        role: &str,
        name: &str,
        config: &RlmConfig,
    ) -> Result<RlmConfig, ConfigError> {
        let own = self.endpoint.provider;
        let named =
            name.split_once(':').and_then(|(start, rest)| Some((start.parse().ok()?, rest)));
        // A gateway or a cloud serves the models of several makers.
        let is_at_maker = Provider::MAKERS.contains(&own) && config.base_url.is_none();
        let by_name = provider_named_by(name).filter(|_| is_at_maker);
        let (provider, model) = named.unwrap_or((by_name.unwrap_or(own), name));
        if model.trim().is_empty() || model.contains(',') {
            let why = format!(
                "the {role} `{name}` is not one model; give each by itself, as MODEL or PROVIDER:MODEL"
            );
            return Err(ConfigError::invalid(why));
        }
        let mut other = RlmConfig {
            ai_provider: Some(provider),
            model: Some(model.to_owned()),
            ..config.clone()
        };
        if provider != own {
            return Ok(RlmConfig {
                context_window: None,
                prices: None,
                ..other.without_endpoint()
            });
        }
        // The user's figures are for the first model, but better than a guess at the same server.
        let mut endpoint = Endpoint { model: model.to_owned(), ..self.endpoint.clone() };
        endpoint.model = catalog::resolve_alias(&endpoint).unwrap_or(endpoint.model);
        if let Some(known) = catalog::look_up(&endpoint) {
            other.prices = None;
            other.context_window = other.context_window.filter(|it| *it < known.window);
        }
        Ok(other)
    }
}

fn check_extra_body(config: &RlmConfig) -> Result<(), ConfigError> {
    if let Some(field) = OWN_FIELDS.into_iter().find(|it| config.extra_body.contains_key(*it)) {
        let why = format!("agent.extraBody sets `{field}`, which reckon sets itself; remove it");
        return Err(ConfigError::invalid(why));
    }
    Ok(())
}

/// How long the server may be silent.
fn idle_timeout(config: &RlmConfig, endpoint: &Endpoint) -> Duration {
    let is_local = matches!(endpoint.provider, Provider::Ollama | Provider::OpenAiCompatible);
    let thinks_hard = matches!(config.effort, Some(Effort::High | Effort::XHigh | Effort::Max));
    if let Some(seconds) = config.idle_timeout_seconds {
        Duration::from_secs(seconds)
    } else if let Some(milliseconds) = endpoint.timeout_ms {
        Duration::from_millis(milliseconds)
    } else if is_local || thinks_hard {
        LONG_IDLE_TIMEOUT
    } else {
        DEFAULT_IDLE_TIMEOUT
    }
}
