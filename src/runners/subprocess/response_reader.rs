//! Turns what a CLI says in one turn into the run's records, and judges how the turn ended.

use std::process::ExitStatus;

use super::CliSetup;
use super::dialect::{CliEvent, Counted, Dialect};
use super::lines::{MAX_LINE, Piece};
use super::state::Conversation;
use crate::config::{Kind, Prices};
use crate::conversation::CallResult;
use crate::environment::StreamMask;
use crate::event::{EventKind, Failure, FailureKind, Stream, Usage, now_ms};
use crate::journal::Record;
use crate::mcp::ToolEndpoint;
use crate::model::{cost_of, list_prices};
use crate::process::OutputLimit;
use crate::runners::Host;
use crate::text;

const STDERR_KEPT: usize = 2000;
/// The end of a `process`'s stdout is its answer.
const STDOUT_KEPT: usize = 1 << 20;
const MAX_OPEN_CALLS: usize = 1000;

pub(super) struct ResponseReader<'a> {
    setup: &'a CliSetup,
    dialect: Box<dyn Dialect>,
    conversation: &'a mut Conversation,
    host: &'a dyn Host,
    endpoint: Option<&'a ToolEndpoint>,
    limit: &'a OutputLimit,
    prices: Option<Prices>,
    usage_before: Usage,
    mask: StreamMask,
    last_text: String,
    stdout: String,
    stderr: String,
    saw_signal: bool,
    goes_on: bool,
    /// When each open call started, by its id.
    call_times: Vec<(String, u64)>,
    ending: Option<Result<String, Failure>>,
}

impl<'a> ResponseReader<'a> {
    pub(super) fn new(
        setup: &'a CliSetup,
        dialect: Box<dyn Dialect>,
        conversation: &'a mut Conversation,
        host: &'a dyn Host,
        endpoint: Option<&'a ToolEndpoint>,
        limit: &'a OutputLimit,
    ) -> Self {
        Self {
            prices: setup.known_prices(),
            usage_before: conversation.usage,
            mask: StreamMask::new(&limit.secrets),
            last_text: String::new(),
            stdout: String::new(),
            stderr: String::new(),
            saw_signal: setup.completion_signal.is_none(),
            goes_on: false,
            call_times: Vec::new(),
            ending: None,
            setup,
            dialect,
            conversation,
            host,
            endpoint,
            limit,
        }
    }

    fn record(&mut self, record: Record) -> Result<(), Failure> {
        self.conversation.apply(self.host.record(record)?);
        Ok(())
    }

    /// An error means that the CLI must be stopped.
    pub(super) fn take(&mut self, piece: Piece) -> Result<(), Failure> {
        match piece {
            Piece::Text(stream, text) => self.text(stream, &text),
            Piece::Dropped => self.record(Record::Warning {
                message: format!(
                    "a line from {} was dropped, being longer than {} MiB",
                    self.setup.kind,
                    MAX_LINE >> 20
                ),
            })?,
            Piece::Event(line) => match serde_json::from_slice::<serde_json::Value>(&line) {
                Ok(event) if event.is_object() => self
                    .dialect
                    .parse_line(&event)
                    .into_iter()
                    .try_for_each(|heard| self.hear(heard))?,
                _ if line.trim_ascii().is_empty() => {}
                _ => self.text(
                    Stream::Stdout,
                    &text::abridge(
                        &self.limit.secrets.mask(&text::lenient(&line)),
                        self.limit.bytes,
                    ),
                ),
            },
        }
        // Between two model calls, as in reckon's own loop.
        let exhausted = (self.goes_on && self.call_times.is_empty())
            .then(|| self.host.allowance().exhausted)
            .flatten();
        // Claude Code keeps its own count, and then ends in better order.
        exhausted
            .filter(|failure| {
                self.setup.kind != Kind::Claude || failure.kind != FailureKind::MaxIterations
            })
            .map_or(Ok(()), Err)
    }

    fn text(&mut self, stream: Stream, text: &str) {
        self.host.show(EventKind::Output {
            stream,
            message: text.trim_end_matches(['\n', '\r']).to_owned(),
            server: None,
        });
        let (kept, most) = if stream == Stream::Stdout {
            (&mut self.stdout, STDOUT_KEPT)
        } else {
            (&mut self.stderr, STDERR_KEPT)
        };
        *kept += text;
        if let Some(signal) =
            self.setup.completion_signal.as_ref().filter(|_| stream == Stream::Stdout)
        {
            self.saw_signal |= text::tail(kept, text.len() + signal.len()).contains(signal);
        }
        if kept.len() > 2 * most {
            *kept = text::tail(kept, most).to_owned();
        }
    }

    fn hear(&mut self, heard: CliEvent) -> Result<(), Failure> {
        let record = match heard {
            // It goes on a command line.
            CliEvent::Session(id)
                if self.conversation.session.as_ref() != Some(&id)
                    && id.starts_with(char::is_alphanumeric) =>
            {
                Record::Session { id }
            }
            CliEvent::Session(_) => return Ok(()),
            CliEvent::Model(model) => {
                self.prices = self.prices.or(list_prices(&model));
                return Ok(());
            }
            CliEvent::Delta(text) => {
                let text = String::from_utf8_lossy(&self.mask.push(text.as_bytes())).into_owned();
                self.host.show(EventKind::TextDelta { text });
                return Ok(());
            }
            CliEvent::Text(text) => {
                let held = self.mask.finish();
                if !held.is_empty() {
                    self.host.show(EventKind::TextDelta {
                        text: String::from_utf8_lossy(&held).into_owned(),
                    });
                }
                self.last_text.clone_from(&text);
                Record::Said { text, is_thinking: false }
            }
            CliEvent::Thinking(text) => Record::Said { text, is_thinking: true },
            CliEvent::CallStarted { .. } if self.call_times.len() == MAX_OPEN_CALLS => {
                return Ok(());
            }
            CliEvent::CallStarted { id, tool, input } => {
                // What was said before a call is no answer, and a last event before it was not the last.
                (self.last_text, self.ending) = (String::new(), None);
                self.call_times.push((id.clone(), now_ms()));
                let tool = self
                    .endpoint
                    .and_then(|endpoint| endpoint.name_of(&tool))
                    .map_or(tool.clone(), str::to_owned);
                Record::CallStarted { index: self.call_times.len() - 1, call_id: id, tool, input }
            }
            CliEvent::CallFinished { id, output, is_error } => {
                let Some((index, _, tool)) =
                    self.conversation.open_calls.iter().find(|(_, open, _)| *open == id).cloned()
                else {
                    return Ok(());
                };
                let began = self
                    .call_times
                    .extract_if(.., |(open, _)| *open == id)
                    .last()
                    .map_or(0, |(_, began)| began);
                let result = CallResult {
                    text: self.limit.apply(&output),
                    is_error,
                    ..CallResult::default()
                };
                Record::CallFinished {
                    index,
                    call_id: id,
                    tool,
                    result,
                    duration_ms: now_ms().saturating_sub(began),
                    diff: None,
                    file: None,
                }
            }
            CliEvent::Step { usage, goes_on } => {
                self.goes_on = goes_on;
                let usage = usage.map(|counted| self.priced(counted));
                // Only Claude Code, and a price of ours, can hold such a run to a cost.
                let is_unpriced = usage.is_some_and(|usage| usage.cost_usd.is_none())
                    && self.setup.kind != Kind::Claude;
                self.record(Record::Spent { iterations: 1, usage, cost_so_far: None })?;
                if is_unpriced && goes_on && self.host.allowance().usd_limit.is_some() {
                    return Err(Failure::new(
                        FailureKind::Budget,
                        "--max-cost cannot be kept, as the model's price is not known; set agent.prices",
                    ));
                }
                return Ok(());
            }
            CliEvent::ResponseTotal(total) => {
                self.remainder(total, minus(self.conversation.usage, self.usage_before))
            }
            CliEvent::ConversationTotal(total) => self.remainder(total, self.conversation.usage),
            CliEvent::Retry { message, attempt, wait_ms } => {
                self.host.show(EventKind::Retry { message, attempt, wait_ms });
                return Ok(());
            }
            CliEvent::Warning(message) => {
                Record::Warning { message: format!("{}: {message}", self.setup.kind) }
            }
            CliEvent::Hopeless(failure) => return Err(self.explained(failure)),
            CliEvent::Ended(ending) => {
                (self.ending, self.goes_on) = (Some(ending), false);
                return Ok(());
            }
        };
        self.record(record)
    }

    fn priced(&self, counted: Counted) -> Usage {
        let ours = |prices| cost_of(prices, counted.usage, counted.cache_write);
        // The user's own prices go first, then the CLI's figure, then the list price.
        Usage {
            cost_usd: self
                .setup
                .prices
                .map(ours)
                .or(counted.usage.cost_usd)
                .or(self.prices.map(ours)),
            ..counted.usage
        }
    }

    /// What a total adds to what has been `counted` of it.
    fn remainder(&self, total: Counted, counted: Usage) -> Record {
        let mut usage = self.priced(Counted { usage: minus(total.usage, counted), cache_write: 0 });
        let so_far = self.conversation.usage.cost_usd.unwrap_or(0.0);
        let cost_so_far =
            total.usage.cost_usd.filter(|_| self.setup.prices.is_none()).map(|usd| usd.max(so_far));
        usage.cost_usd = cost_so_far.map(|usd| usd - so_far).or(usage.cost_usd);
        Record::Spent { iterations: 0, usage: Some(usage), cost_so_far }
    }

    fn explained(&self, failure: Failure) -> Failure {
        let (kind, said) = (self.setup.kind, &failure.message);
        match failure.kind {
            FailureKind::Authentication => {
                Failure::new(failure.kind, format!("{kind}: {said}\n{}", self.setup.login_advice()))
            }
            FailureKind::MaxIterations | FailureKind::Budget => {
                self.host.allowance().exhausted.unwrap_or(failure)
            }
            _ => Failure::new(failure.kind, format!("{kind}: {said}")),
        }
    }

    /// Success needs exit 0 and a last event that says so.
    pub(super) fn conclude(mut self, status: ExitStatus) -> Result<String, Failure> {
        let stderr = match text::tail(&self.stderr, STDERR_KEPT).trim() {
            "" => String::new(),
            said => format!(". Its stderr ends:\n{said}"),
        };
        let failed = |what: &str| {
            Err(Failure::new(
                FailureKind::Runner,
                format!("`{}` {what}{stderr}", self.setup.command),
            ))
        };
        let is_plain = self.setup.kind == Kind::Process;
        match self.ending.take() {
            Some(Err(failure)) => Err(self.explained(failure)),
            _ if !status.success() => failed(&format!("failed ({status})")),
            _ if is_plain && !self.saw_signal => {
                failed("ended without printing its completionSignal")
            }
            _ if is_plain => Ok(text::tail(&self.stdout, STDOUT_KEPT).trim().to_owned()),
            None => failed("ended without saying that it had finished"),
            Some(Ok(answer)) => {
                match if answer.is_empty() { &self.last_text } else { &answer }.trim() {
                    "" => failed("ended without a final answer"),
                    answer => Ok(answer.to_owned()),
                }
            }
        }
    }
}

/// Without a cost.
fn minus(total: Usage, part: Usage) -> Usage {
    Usage {
        input_tokens: total.input_tokens.saturating_sub(part.input_tokens),
        cached_tokens: total.cached_tokens.saturating_sub(part.cached_tokens),
        output_tokens: total.output_tokens.saturating_sub(part.output_tokens),
        cost_usd: None,
    }
}
