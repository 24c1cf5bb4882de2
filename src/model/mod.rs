//! Calling a model. The only module that knows rig, or any provider's wire.

mod catalog;
mod client;
mod rig;
mod script;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;

pub(crate) use catalog::{cost_of, list_prices, warm_up};
pub(crate) use client::{Client, ModelHost};
pub(crate) use rig::transport::chat_template_takes_tools;
pub(crate) use script::{ScriptFile, ScriptedCall, ScriptedStep};

use crate::config::{ConfigError, Effort, Endpoint, Prices, Provider, RlmConfig};
use crate::conversation::history::HistoryEntry;
use crate::conversation::{CallResult, Reply, ToolSpec};
use crate::environment::Environment;
use crate::event::{Failure, FailureKind};

/// One attempt at one reply.
#[async_trait]
trait Model: Send + Sync {
    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        hear: &mut FragmentSink<'_>,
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
    /// Among requests of one generation, the history only grows. Absent if the request stands alone.
    pub(crate) generation: Option<u64>,
    /// Absent if the request does not drive the task.
    pub(crate) script: Option<Script<'a>>,
}

/// Where the task stands, for a script to find its place by.
pub(crate) struct Script<'a> {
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
    pub(crate) warning: Option<String>,
    pub(crate) is_replay: bool,
    effort: Option<Effort>,
    max_retries: u32,
    retry_delay: Duration,
    idle_timeout: Duration,
    script: Option<script::ScriptModel>,
}

impl ModelSetup {
    pub(crate) fn resolve(
        config: &RlmConfig,
        cwd: &Path,
        env: &Environment,
        claude: &Environment,
        is_replay: bool,
    ) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::resolve(config, env, claude)?;
        let known = catalog::look_up(endpoint.provider, &endpoint.model);
        let window = config.context_window.unwrap_or(known.window).max(1);
        // A local model may think for many minutes before its first byte.
        let is_local = matches!(endpoint.provider, Provider::Ollama | Provider::OpenAiCompatible);
        let idle_timeout = config
            .idle_timeout_seconds
            .map(Duration::from_secs)
            .or(endpoint.timeout_ms.map(Duration::from_millis));
        let script = (endpoint.provider == Provider::Script).then(|| {
            script::ScriptModel::load(&env.locate(cwd, Path::new(&endpoint.model)), cwd, is_replay)
        });
        Ok(Self {
            window,
            max_tokens: config.max_tokens.unwrap_or(known.max_tokens.min(window / 4)).max(1),
            prices: config.prices.or(known.prices),
            warning: known.retired.then(|| format!("the model {} is retired or soon will be, and calls to it may fail; choose another with --model", endpoint.model)),
            is_replay, effort: config.effort,
            max_retries: config.max_retries.unwrap_or(10),
            retry_delay: Duration::from_millis(config.retry_delay_ms.unwrap_or(500)),
            idle_timeout: idle_timeout.unwrap_or(Duration::from_secs(if is_local { 1800 } else { 300 })).min(Duration::from_hours(24)),
            script: script.transpose()?,
            endpoint,
        })
    }
}
