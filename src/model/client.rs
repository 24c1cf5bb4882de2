//! A model with retries, streamed text and prices around it.

use std::time::Duration;

use tokio::time::Instant;

use super::rig::provider::ProviderModel;
use super::{Answer, Fragment, Model, ModelError, ModelRequest, ModelSetup, Tokens, catalog};
use crate::config::ConfigError;
use crate::conversation::Reply;
use crate::conversation::history::{HistoryEntry, reply_weight, tokens_in};
use crate::environment::{Secrets, StreamMask};
use crate::event::{EventKind, Failure, FailureKind, Usage, millis};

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
    reached: bool,
    has_guessed_usage: bool,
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
            reached: false,
            has_guessed_usage: false,
        })
    }

    /// A whole reply. No part of a failed one is returned.
    pub(crate) async fn ask(
        &mut self,
        request: &ModelRequest<'_>,
        host: &dyn ModelHost,
    ) -> Result<(Reply, Usage), Failure> {
        let (mut attempt, began) = (0, Instant::now());
        loop {
            attempt += 1;
            let (result, streamed) = self.attempt(request, host).await;
            let (kind, message, hint) = match result {
                Ok(Answer { reply, tokens }) => {
                    self.reached = true;
                    let usage = self.usage(tokens, request, &reply, host)?;
                    return Ok((reply, usage));
                }
                Err(ModelError::Permanent(failure)) => return Err(failure),
                Err(ModelError::Unreached(message)) => (FailureKind::Unreachable, message, None),
                Err(ModelError::Transient { message, wait }) => {
                    self.reached = true;
                    (FailureKind::Provider, message, wait)
                }
            };
            if streamed > 0 {
                // The provider bills a reply that broke off, and does not say for how much.
                host.charge_broken_reply(self.priced(estimate(request, streamed)))?;
            }
            let in_time = self.reached || began.elapsed() < TIME_UNTIL_REACHED;
            let Some(wait) = self.wait_after(attempt, hint).filter(|_| in_time) else {
                return Err(Failure::new(
                    kind,
                    format!(
                        "{message} (gave up after {})",
                        crate::text::counted(attempt, "attempt")
                    ),
                ));
            };
            if hint.is_some() && wait >= host.time_left() {
                let seconds = wait.as_secs();
                return Err(Failure::new(
                    kind,
                    format!(
                        "{message} (it asks for a wait of {seconds} s, which ends after the run's --timeout)"
                    ),
                ));
            }
            host.show(EventKind::Retry { message, attempt, wait_ms: millis(wait) });
            tokio::time::sleep(wait).await;
        }
    }

    /// `None` if there is no model to write a summary.
    pub(crate) async fn summarise(
        &mut self,
        request: &ModelRequest<'_>,
        host: &dyn ModelHost,
    ) -> Result<Option<(Reply, Usage)>, Failure> {
        if self.setup.script.is_some() { Ok(None) } else { self.ask(request, host).await.map(Some) }
    }

    /// Also returns how many bytes of the reply arrived.
    async fn attempt(
        &self,
        request: &ModelRequest<'_>,
        host: &dyn ModelHost,
    ) -> (Result<Answer, ModelError>, usize) {
        let (mut mask, mut streamed) = (StreamMask::new(&self.secrets), 0);
        let show = |bytes: &[u8]| {
            if request.script.is_some() && !bytes.is_empty() {
                host.show(EventKind::TextDelta {
                    text: String::from_utf8_lossy(bytes).into_owned(),
                });
            }
        };
        let mut hear = |fragment: Fragment| match fragment {
            Fragment::Text(text) => {
                streamed += text.len();
                show(&mask.push(text.as_bytes()));
            }
            Fragment::Other(bytes) => streamed += bytes,
        };
        let result = self.model.reply(request, &mut hear).await;
        if result.is_ok() {
            show(&mask.finish());
        }
        (result, streamed)
    }

    /// `None` if there is to be no further attempt.
    fn wait_after(&self, attempt: u32, hint: Option<Duration>) -> Option<Duration> {
        if attempt > self.setup.max_retries || (!self.reached && attempt > RETRIES_UNTIL_REACHED) {
            return None;
        }
        let longest = if self.reached { LONGEST_BACKOFF } else { WAIT_UNTIL_REACHED };
        let backoff =
            self.setup.retry_delay.saturating_mul(2u32.saturating_pow(attempt - 1)).min(longest);
        // Runs that failed together must not come back together.
        let jitter = backoff.mul_f64(fastrand::f64() / 2.0);
        Some(hint.map_or(backoff - jitter, |hint| hint.saturating_add(jitter.min(hint / 10))))
    }

    fn usage(
        &mut self,
        counted: Option<Tokens>,
        request: &ModelRequest,
        reply: &Reply,
        host: &dyn ModelHost,
    ) -> Result<Usage, Failure> {
        // A budget must hold even if the server does not count.
        if counted.is_none() && !std::mem::replace(&mut self.has_guessed_usage, true) {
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
