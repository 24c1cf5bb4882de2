//! A model with retries, streamed text and prices around it. It changes a request's parameters if
//! they are refused, and never its history.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::catalog::pricing;
use super::providers::call::ProviderModel;
use super::providers::fields::Fields;
use super::{
    Answer, Cause, Fragment, Manner, Model, ModelError, ModelRequest, ModelSetup, Rejection,
    Tokens, Unanswered,
};
use crate::advice::{Control, Hint};
use crate::config::ConfigError;
use crate::conversation::history::{HistoryEntry, reply_weight, tokens_in};
use crate::conversation::{Block, Content, Reply};
use crate::environment::{Secrets, StreamMask};
use crate::event::{EventKind, Failure, FailureKind, Usage, millis};
use crate::text;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A server that has never answered is more likely a wrong address than a passing fault.
const RETRIES_UNTIL_REACHED: u32 = 4;
/// No attempt starts later than this, so the last one ends within 30 s.
const TIME_UNTIL_REACHED: Duration = Duration::from_secs(20);
const WAIT_UNTIL_REACHED: Duration = Duration::from_secs(1);
const MAX_IDLE_GROWTH: u32 = 8;
/// Of the parameters of one request.
const MAX_REFUSALS: usize = 8;
const MAX_PARTS: usize = 16;

/// The run, as the model client sees it.
pub(crate) trait ModelHost: Sync {
    fn show(&self, event: EventKind);

    fn warn(&self, message: String) -> Result<(), Failure>;

    /// Charges the budget for a part of a reply. Fails if that exhausts the budget.
    fn charge(&self, usage: Usage) -> Result<(), Failure>;

    /// Charges the budget for a reply that broke off. Fails if that exhausts the budget.
    fn charge_broken_reply(&self, usage: Usage) -> Result<(), Failure>;

    fn time_left(&self) -> Duration;
}

pub(crate) struct Client {
    model: Box<dyn Model>,
    setup: Arc<ModelSetup>,
    secrets: Secrets,
    learned: Arc<Learned>,
    /// How many tokens the provider is thought to have in its cache.
    cached: AtomicU64,
}

/// What is known of the server. It holds for every conversation.
struct Learned {
    /// It has answered at least once, if only with an error.
    reached: AtomicBool,
    /// It has given a reply.
    has_answered: AtomicBool,
    has_guessed_usage: AtomicBool,
    /// The parameters that it is known or thought to take.
    fields: Mutex<Fields>,
}

enum Verdict {
    Answered(Answer),
    Rejected(Rejection),
}

/// How one attempt at a reply went.
struct Attempt {
    result: Result<Answer, ModelError>,
    /// How much of the reply arrived.
    streamed_bytes: usize,
}

impl Client {
    pub(crate) fn new(setup: &ModelSetup, secrets: &Secrets) -> Result<Self, ConfigError> {
        let setup = Arc::new(setup.clone());
        let model: Box<dyn Model> = match &setup.script {
            Some(script) => Box::new(script.clone()),
            None => Box::new(ProviderModel::new(&setup, secrets)?),
        };
        let learned = Arc::new(Learned {
            reached: AtomicBool::new(false),
            has_answered: AtomicBool::new(false),
            has_guessed_usage: AtomicBool::new(false),
            fields: Mutex::new(Fields::of(&setup)),
        });
        Ok(Self { model, setup, secrets: secrets.clone(), learned, cached: AtomicU64::new(0) })
    }

    /// For another conversation, which begins with `prompt`. It shares the connections and the login.
    pub(crate) fn fork(&self, prompt: &str) -> Self {
        Self {
            model: self.model.fork(prompt),
            setup: Arc::clone(&self.setup),
            secrets: self.secrets.clone(),
            learned: Arc::clone(&self.learned),
            cached: AtomicU64::new(0),
        }
    }

    pub(crate) fn is_fork_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.learned, &other.learned)
    }

    pub(crate) fn setup(&self) -> &ModelSetup {
        &self.setup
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
    ) -> Result<(Reply, Usage), Unanswered> {
        let fields = self.learned.fields.lock().clone();
        let mut manner = Manner { fields, idle: self.setup.idle_timeout, continuation: None };
        let mut earlier_blocks = Vec::new();
        let mut parts = 0;
        loop {
            parts += 1;
            let answer = self.negotiate(request, &mut manner, host).await?;
            let usage = self.usage(&answer, request, host)?;
            let mut reply = answer.reply;
            reply.blocks = joined(earlier_blocks, reply.blocks);
            if answer.continuation.is_none() || parts == MAX_PARTS {
                return Ok((reply, usage));
            }
            host.charge(usage)?;
            earlier_blocks = reply.blocks;
            manner.continuation = answer.continuation;
        }
    }

    /// Changes the parameters that the server refuses. A change is kept only if the request then passes.
    async fn negotiate(
        &self,
        request: &ModelRequest<'_>,
        manner: &mut Manner,
        host: &dyn ModelHost,
    ) -> Result<Answer, Unanswered> {
        let original = manner.fields.clone();
        let mut refusals = Vec::new();
        let answer = loop {
            let rejection = match self.retry(request, manner, host).await? {
                Verdict::Answered(answer) => break answer,
                Verdict::Rejected(rejection) => rejection,
            };
            match self.remedy(&rejection, request, &manner.fields) {
                Some(fields) if refusals.len() < MAX_REFUSALS => manner.fields = fields,
                _ => return Err(Unanswered { failure: rejection.failure, cause: rejection.cause }),
            }
            refusals.push(rejection.failure.first_line().to_owned());
        };
        if !refusals.is_empty() {
            let changes = manner.fields.changes_since(&original);
            host.warn(format!("going on {changes}, as {}", refusals.join("; ")))?;
            self.learned.fields.lock().clone_from(&manner.fields);
        }
        self.learned.has_answered.store(true, Ordering::Relaxed);
        Ok(answer)
    }

    fn remedy(
        &self,
        rejection: &Rejection,
        request: &ModelRequest,
        fields: &Fields,
    ) -> Option<Fields> {
        match rejection.cause {
            Cause::Unexplained => {}
            Cause::Overflow => {
                return fields.within(&rejection.complaint, estimate(request, 0).input);
            }
            Cause::Unavailable => return fields.within(&rejection.complaint, 0),
            _ => return None,
        }
        let named = fields.answering(&rejection.complaint, self.setup.endpoint.api);
        // Parameters that have passed once are not the cause.
        if named.is_some() || self.learned.has_answered.load(Ordering::Relaxed) {
            named
        } else {
            fields.plain()
        }
    }

    /// Asks until the server answers or refuses, or the retries are spent.
    async fn retry(
        &self,
        request: &ModelRequest<'_>,
        manner: &mut Manner,
        host: &dyn ModelHost,
    ) -> Result<Verdict, Unanswered> {
        let began = Instant::now();
        let mut attempt = 0;
        let mut has_renewed_login = false;
        loop {
            let Attempt { result, streamed_bytes } = self.attempt(request, manner, host).await;
            let is_unreached = matches!(result, Err(ModelError::Unreached(_)));
            let is_stalled = matches!(result, Err(ModelError::Stalled(_)));
            self.learned.reached.fetch_or(!is_unreached, Ordering::Relaxed);
            if result.is_err() && (streamed_bytes > 0 || is_stalled) {
                // The provider bills a reply that broke off, and does not say for how much.
                let mut tokens = estimate(request, streamed_bytes);
                if request.generation.is_some() {
                    tokens.cache_read = tokens.input.min(self.cached.load(Ordering::Relaxed));
                }
                host.charge_broken_reply(self.priced(tokens))?;
            }
            let (message, hint, cause) = match result {
                Ok(answer) => return Ok(Verdict::Answered(answer)),
                Err(ModelError::Rejected(rejection)) => {
                    let is_about_key = rejection.failure.kind == FailureKind::Authentication;
                    if is_about_key && !has_renewed_login && self.model.renew_login() {
                        has_renewed_login = true;
                        continue;
                    }
                    return Ok(Verdict::Rejected(rejection));
                }
                Err(ModelError::Permanent(failure)) => return Err(failure.into()),
                Err(ModelError::Unreached(why) | ModelError::Stalled(why)) => {
                    (why, None, Cause::Unavailable)
                }
                Err(ModelError::Transient { message, wait, cause }) => (message, wait, cause),
            };
            attempt += 1;
            let kind = if is_unreached { FailureKind::Unreachable } else { FailureKind::Provider };
            if !request.is_retried || !self.may_retry(attempt, began.elapsed()) {
                let attempts = text::counted(attempt, "attempt");
                let failure = Failure::new(kind, format!("{message} (gave up after {attempts})"));
                return Err(Unanswered { failure, cause });
            }
            let wait = self.wait_after(attempt, hint);
            if hint.is_some() && wait >= host.time_left() {
                let message = format!(
                    "{message}; it asks for a wait of {} s, which ends after the run's time limit",
                    wait.as_secs()
                );
                let too_late = Hint(|front| format!("({})", front.name(Control::Timeout)));
                return Err(Unanswered {
                    failure: Failure::new(kind, message).with_hint(too_late),
                    cause,
                });
            }
            // It may have been thinking, and would be cut off at the same point again.
            if is_stalled {
                manner.idle = (manner.idle * 2).min(self.setup.idle_timeout * MAX_IDLE_GROWTH);
            }
            host.show(EventKind::Retry { message, attempt, wait_ms: millis(wait) });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        request: &ModelRequest<'_>,
        manner: &Manner,
        host: &dyn ModelHost,
    ) -> Attempt {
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
        let result = self.model.reply(request, manner, &mut on_fragment).await;
        if result.is_ok() {
            show(&mask.finish());
        }
        Attempt { result, streamed_bytes }
    }

    fn is_reached(&self) -> bool {
        self.learned.reached.load(Ordering::Relaxed)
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
        answer: &Answer,
        request: &ModelRequest,
        host: &dyn ModelHost,
    ) -> Result<Usage, Failure> {
        // A budget must hold even if the server does not count.
        if answer.tokens.is_none() && !self.learned.has_guessed_usage.swap(true, Ordering::Relaxed)
        {
            host.warn(
                "the server reports no usage, so tokens are estimated from sizes".to_owned(),
            )?;
        }
        if let Some(tokens) = answer.tokens {
            let has_cache = tokens.cache_read > 0 || tokens.cache_write > 0;
            self.cached.store(if has_cache { tokens.input } else { 0 }, Ordering::Relaxed);
        }
        let guessed = || estimate(request, reply_weight(&answer.reply));
        let mut usage = self.priced(answer.tokens.unwrap_or_else(guessed));
        if answer.cost.is_some() && !self.setup.has_own_prices {
            usage.cost_usd = answer.cost;
        }
        Ok(usage)
    }

    fn priced(&self, tokens: Tokens) -> Usage {
        Usage {
            input_tokens: tokens.input,
            cached_tokens: tokens.cache_read,
            output_tokens: tokens.output,
            cost_usd: self.setup.prices.map(|prices| pricing::cost(prices, tokens)),
        }
    }
}

/// The blocks of two parts of one reply, whose text may be cut anywhere.
fn joined(mut earlier: Vec<Block>, mut later: Vec<Block>) -> Vec<Block> {
    if let Some(Block { content: Content::Text { text: start }, .. }) = earlier.last()
        && let Some(Block { content: Content::Text { text }, native }) = later.first_mut()
    {
        text.insert_str(0, start);
        *native = None;
        earlier.pop();
    }
    earlier.extend(later);
    earlier
}

fn estimate(request: &ModelRequest, reply_bytes: usize) -> Tokens {
    let tools = serde_json::to_vec(request.tools).map_or(0, |json| json.len());
    let sent = request.system.len()
        + tools
        + request.history.iter().map(HistoryEntry::weight).sum::<usize>();
    Tokens { input: tokens_in(sent), output: tokens_in(reply_bytes), ..Tokens::default() }
}
