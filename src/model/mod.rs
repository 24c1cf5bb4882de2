//! Calling a model. The only module that knows rig, or any provider's wire.

mod catalog;
mod client;
mod providers;
mod script;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;

pub(crate) use catalog::{cost_of, list_prices, warm_up};
pub(crate) use client::{Client, ModelHost};
pub(crate) use providers::transport::chat_template_takes_tools;
pub(crate) use script::{Capture, ScriptFile, ScriptMode, ScriptedCall, ScriptedStep, json_in};

use crate::advice::{Control, Hint, Notice};
use crate::config::{ConfigError, Effort, Endpoint, Prices, Provider, RlmConfig};
use crate::conversation::history::HistoryEntry;
use crate::conversation::{CallResult, Reply, ToolSpec};
use crate::environment::Environment;
use crate::event::{Failure, FailureKind};

const DEFAULT_MAX_RETRIES: u32 = 10;
const DEFAULT_RETRY_DELAY_MS: u64 = 500;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// A local model may think for many minutes before its first byte.
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_mins(30);
const LONGEST_IDLE_TIMEOUT: Duration = Duration::from_hours(24);

/// One attempt at one reply.
#[async_trait]
trait Model: Send + Sync {
    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        on_fragment: &mut FragmentSink<'_>,
    ) -> Result<Answer, ModelError>;
}

type FragmentSink<'a> = dyn FnMut(Fragment) + Send + 'a;

/// A piece of a reply, as it arrives.
enum Fragment<'a> {
    Text(&'a str),
    /// So many bytes of thinking or of arguments.
    Other(usize),
}

pub(crate) struct ModelRequest<'a> {
    pub(crate) system: &'a str,
    pub(crate) tools: &'a [ToolSpec],
    pub(crate) history: &'a [HistoryEntry],
    /// Among requests of one generation, the history only grows. Absent for a request that stands
    /// alone.
    pub(crate) generation: Option<u64>,
    /// Whether the reply's text is shown as it arrives.
    pub(crate) shows_deltas: bool,
    /// Absent if the request is no step of the task.
    pub(crate) script_position: Option<ScriptPosition<'a>>,
}

/// Where the task stands, for a script to find its place by.
pub(crate) struct ScriptPosition<'a> {
    pub(crate) replies: u64,
    pub(crate) last_results: Vec<&'a CallResult>,
}

struct Answer {
    reply: Reply,
    /// Absent if the provider did not count.
    tokens: Option<Tokens>,
}

#[derive(Clone, Copy, Default)]
struct Tokens {
    /// Cache reads and writes included.
    input: u64,
    cache_read: u64,
    cache_write: u64,
    output: u64,
}

#[derive(Debug, PartialEq)]
enum ModelError {
    /// The same request may work later.
    Transient {
        message: String,
        wait: Option<Duration>,
    },
    /// No connection could be made.
    Unreached(String),
    Permanent(Failure),
}

impl ModelError {
    fn transient(message: impl Into<String>) -> Self {
        Self::Transient { message: message.into(), wait: None }
    }

    fn permanent(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::Permanent(Failure::new(kind, message))
    }
}

/// An `RlmConfig` with every default filled in.
#[derive(Clone)]
pub(crate) struct ModelSetup {
    pub(crate) endpoint: Endpoint,
    pub(crate) window: u64,
    pub(crate) max_tokens: u64,
    pub(crate) prices: Option<Prices>,
    pub(crate) warning: Option<Notice>,
    pub(crate) script_mode: ScriptMode,
    effort: Option<Effort>,
    max_retries: u32,
    retry_delay: Duration,
    idle_timeout: Duration,
    script: Option<script::ScriptModel>,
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
        let endpoint = Endpoint::resolve(config, env, claude)?;
        let known = catalog::look_up(endpoint.provider, &endpoint.model);
        let window = config.context_window.unwrap_or(known.window).max(1);
        let default_max_tokens = known.max_tokens.min(window / 4);
        let warning = known.retired.then(|| {
            let name = &endpoint.model;
            Notice::new(
                format!("the model {name} is retired or soon will be, and calls to it may fail"),
                Hint(|front| format!("choose another with {}", front.name(Control::Model))),
            )
        });
        let script = if endpoint.provider == Provider::Script {
            let path = env.locate(cwd, Path::new(&endpoint.model));
            Some(script::ScriptModel::load(&path, cwd, script_mode)?)
        } else {
            None
        };
        let retry_delay_ms = config.retry_delay_ms.unwrap_or(DEFAULT_RETRY_DELAY_MS);
        Ok(Self {
            window,
            max_tokens: config.max_tokens.unwrap_or(default_max_tokens).max(1),
            prices: config.prices.or(known.prices),
            warning,
            script_mode,
            effort: config.effort,
            max_retries: config.max_retries.unwrap_or(DEFAULT_MAX_RETRIES),
            retry_delay: Duration::from_millis(retry_delay_ms),
            idle_timeout: idle_timeout(config, &endpoint).min(LONGEST_IDLE_TIMEOUT),
            script,
            endpoint,
        })
    }
}

/// How long the server may be silent.
fn idle_timeout(config: &RlmConfig, endpoint: &Endpoint) -> Duration {
    if let Some(seconds) = config.idle_timeout_seconds {
        Duration::from_secs(seconds)
    } else if let Some(milliseconds) = endpoint.timeout_ms {
        Duration::from_millis(milliseconds)
    } else if matches!(endpoint.provider, Provider::Ollama | Provider::OpenAiCompatible) {
        LOCAL_IDLE_TIMEOUT
    } else {
        DEFAULT_IDLE_TIMEOUT
    }
}
