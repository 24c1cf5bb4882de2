//! A model with retries, streamed text and prices around it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::providers::call::ProviderModel;
use super::{Answer, Fragment, Model, ModelError, ModelRequest, ModelSetup, Tokens, catalog};
use crate::advice::{Control, Hint};
use crate::config::ConfigError;
use crate::conversation::Reply;
use crate::conversation::history::{HistoryEntry, reply_weight, tokens_in};
use crate::environment::{Secrets, StreamMask};
use crate::event::{EventKind, Failure, FailureKind, Usage, millis};
use crate::text;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A server that has never answered is more likely a wrong address than a passing fault.
const RETRIES_UNTIL_REACHED: u32 = 4;
/// No attempt starts later than this, so the last one ends within 30 s.
const TIME_UNTIL_REACHED: Duration = Duration::from_secs(20);
const WAIT_UNTIL_REACHED: Duration = Duration::from_secs(1);

/// The run, as the model client sees it.
pub(crate) trait ModelHost: Sync {
    fn show(&self, event: EventKind);

    fn warn(&self, message: String) -> Result<(), Failure>;

    /// Charges the budget for a reply that broke off. Fails if that exhausts the budget.
    fn charge_broken_reply(&self, usage: Usage) -> Result<(), Failure>;

    fn time_left(&self) -> Duration;
}

pub(crate) struct Client {
    model: Box<dyn Model>,
    setup: ModelSetup,
    secrets: Secrets,
    /// The server has answered at least once, if only with an error.
    reached: AtomicBool,
    has_guessed_usage: AtomicBool,
}

/// How one attempt at a reply went.
struct Attempt {
    result: Result<Answer, ModelError>,
    /// How much of the reply arrived.
    streamed_bytes: usize,
}

impl Client {
    pub(crate) fn new(setup: &ModelSetup, secrets: &Secrets) -> Result<Self, ConfigError> {
        let model: Box<dyn Model> = match &setup.script {
            Some(script) => Box::new(script.clone()),
            None => Box::new(ProviderModel::new(setup)?),
        };
        Ok(Self {
            model,
            setup: setup.clone(),
            secrets: secrets.clone(),
            reached: AtomicBool::new(false),
            has_guessed_usage: AtomicBool::new(false),
        })
    }

    /// Whether a script stands in for the model. It can answer only the steps of the task.
    pub(crate) fn is_scripted(&self) -> bool {
        self.setup.script.is_some()
    }

    /// A whole reply. No part of a failed one is returned.
    pub(crate) async fn ask(
        &self,
        request: &ModelRequest<'_>,
        host: &dyn ModelHost,
    ) -> Result<(Reply, Usage), Failure> {
        let began = Instant::now();
        let mut attempt = 0;
        loop {
            attempt += 1;
            let Attempt { result, streamed_bytes } = self.attempt(request, host).await;
            let mut hint = None;
            let Failure { kind, message, .. } = match result {
                Ok(Answer { reply, tokens }) => {
                    self.reached.store(true, Ordering::Relaxed);
                    let usage = self.usage(tokens, request, &reply, host)?;
                    return Ok((reply, usage));
                }
                Err(ModelError::Permanent(failure)) => return Err(failure),
                Err(ModelError::Unreached(why)) => Failure::new(FailureKind::Unreachable, why),
                Err(ModelError::Transient { message, wait }) => {
                    self.reached.store(true, Ordering::Relaxed);
                    hint = wait;
                    Failure::new(FailureKind::Provider, message)
                }
            };
            if streamed_bytes > 0 {
                // The provider bills a reply that broke off, and does not say for how much.
                host.charge_broken_reply(self.priced(estimate(request, streamed_bytes)))?;
            }
            if !self.may_retry(attempt, began.elapsed()) {
                let attempts = text::counted(attempt, "attempt");
                return Err(Failure::new(kind, format!("{message} (gave up after {attempts})")));
            }
            let wait = self.wait_after(attempt, hint);
            if hint.is_some() && wait >= host.time_left() {
                let message = format!(
                    "{message}; it asks for a wait of {} s, which ends after the run's time limit",
                    wait.as_secs()
                );
                let too_late = Hint(|front| format!("({})", front.name(Control::Timeout)));
                return Err(Failure::new(kind, message).with_hint(too_late));
            }
            host.show(EventKind::Retry { message, attempt, wait_ms: millis(wait) });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&self, request: &ModelRequest<'_>, host: &dyn ModelHost) -> Attempt {
        let mut mask = StreamMask::new(&self.secrets);
        let mut streamed_bytes = 0;
        let show = |bytes: &[u8]| {
            if request.shows_deltas && !bytes.is_empty() {
                let text = String::from_utf8_lossy(bytes).into_owned();
                host.show(EventKind::TextDelta { text });
            }
        };
        let mut on_fragment = |fragment: Fragment| match fragment {
            Fragment::Text(text) => {
                streamed_bytes += text.len();
                show(&mask.push(text.as_bytes()));
            }
            Fragment::Other(bytes) => streamed_bytes += bytes,
        };
        let result = self.model.reply(request, &mut on_fragment).await;
        if result.is_ok() {
            show(&mask.finish());
        }
        Attempt { result, streamed_bytes }
    }

    fn is_reached(&self) -> bool {
        self.reached.load(Ordering::Relaxed)
    }

    fn may_retry(&self, attempt: u32, elapsed: Duration) -> bool {
        let may_yet_answer = attempt <= RETRIES_UNTIL_REACHED && elapsed < TIME_UNTIL_REACHED;
        attempt <= self.setup.max_retries && (self.is_reached() || may_yet_answer)
    }

    /// `hint` is the wait that the server asked for.
    fn wait_after(&self, attempt: u32, hint: Option<Duration>) -> Duration {
        let longest = if self.is_reached() { LONGEST_BACKOFF } else { WAIT_UNTIL_REACHED };
        let backoff =
            self.setup.retry_delay.saturating_mul(2u32.saturating_pow(attempt - 1)).min(longest);
        // Runs that failed together must not come back together.
        let jitter = backoff.mul_f64(fastrand::f64() / 2.0);
        match hint {
            Some(hint) => hint.saturating_add(jitter.min(hint / 10)),
            None => backoff - jitter,
        }
    }

    fn usage(
        &self,
        counted: Option<Tokens>,
        request: &ModelRequest,
        reply: &Reply,
        host: &dyn ModelHost,
    ) -> Result<Usage, Failure> {
        // A budget must hold even if the server does not count.
        if counted.is_none() && !self.has_guessed_usage.swap(true, Ordering::Relaxed) {
            host.warn(
                "the server reports no usage, so tokens are estimated from sizes".to_owned(),
            )?;
        }
        Ok(self.priced(counted.unwrap_or_else(|| estimate(request, reply_weight(reply)))))
    }

    fn priced(&self, tokens: Tokens) -> Usage {
        Usage {
            input_tokens: tokens.input,
            cached_tokens: tokens.cache_read,
            output_tokens: tokens.output,
            cost_usd: self.setup.prices.map(|prices| catalog::cost(prices, tokens)),
        }
    }
}

fn estimate(request: &ModelRequest, reply_bytes: usize) -> Tokens {
    let tools = serde_json::to_vec(request.tools).map_or(0, |json| json.len());
    let sent = request.system.len()
        + tools
        + request.history.iter().map(HistoryEntry::weight).sum::<usize>();
    Tokens { input: tokens_in(sent), output: tokens_in(reply_bytes), ..Tokens::default() }
}
