//! Makes the run's records from what one start of a CLI prints, and judges how it ended.

use std::process::ExitStatus;

use serde_json::Value;

use super::CliSetup;
use super::dialect::{CliEvent, CliUsage, Dialect};
use super::lines::{MAX_LINE, Piece};
use super::state::{Conversation, OpenCall, spent};
use super::vendor::{CostReports, Output};
use crate::advice::{Control, Hint};
use crate::config::Prices;
use crate::conversation::CallResult;
use crate::environment::StreamMask;
use crate::event::{EventKind, Failure, FailureKind, Stream, now_ms};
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
    /// What the conversation had used before this response.
    used_before: CliUsage,
    mask: StreamMask,
    last_text: String,
    stdout: String,
    stderr: String,
    saw_signal: bool,
    /// Another model call will follow the open calls.
    goes_on: bool,
    call_starts: Vec<CallStart>,
    ending: Option<Result<String, Failure>>,
}

struct CallStart {
    id: String,
    at_ms: u64,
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
            used_before: conversation.used,
            mask: StreamMask::new(&limit.secrets),
            last_text: String::new(),
            stdout: String::new(),
            stderr: String::new(),
            saw_signal: setup.completion_signal.is_none(),
            goes_on: false,
            call_starts: Vec::new(),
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
            Piece::Event(line) => self.line(&line)?,
            Piece::Dropped => self.record(Record::Warning {
                message: format!(
                    "a line from {} was dropped, being longer than {} MiB",
                    self.setup.kind,
                    MAX_LINE >> 20
                ),
            })?,
        }
        self.check_limits()
    }

    /// Limits are checked between two model calls, as in reckon's own loop.
    fn check_limits(&self) -> Result<(), Failure> {
        if !self.goes_on || !self.call_starts.is_empty() {
            return Ok(());
        }
        let Some(failure) = self.host.allowance().exhausted else { return Ok(()) };
        let stops_by_itself = failure.kind == FailureKind::MaxIterations
            && self.setup.capabilities().limits_iterations;
        if stops_by_itself { Ok(()) } else { Err(failure) }
    }

    /// A line that is no JSON object is shown as text.
    fn line(&mut self, line: &[u8]) -> Result<(), Failure> {
        if let Ok(object @ Value::Object(_)) = serde_json::from_slice(line) {
            for event in self.dialect.parse_line(object) {
                self.event(event)?;
            }
        } else if !line.trim_ascii().is_empty() {
            let line = text::lenient(line);
            let masked = self.limit.secrets.mask(&line);
            self.text(Stream::Stdout, &text::abridge(&masked, self.limit.bytes));
        }
        Ok(())
    }

    fn text(&mut self, stream: Stream, text: &str) {
        self.host.show(EventKind::Output {
            stream,
            message: text.trim_end_matches(['\n', '\r']).to_owned(),
            server: None,
        });
        if stream == Stream::Stdout {
            self.stdout += text;
            if let Some(signal) = &self.setup.completion_signal {
                // The signal may have begun in the piece before.
                let latest = text::tail(&self.stdout, text.len() + signal.len());
                self.saw_signal |= latest.contains(signal);
            }
            keep_tail(&mut self.stdout, STDOUT_KEPT);
        } else {
            self.stderr += text;
            keep_tail(&mut self.stderr, STDERR_KEPT);
        }
    }

    fn event(&mut self, event: CliEvent) -> Result<(), Failure> {
        match event {
            CliEvent::Session(id) => {
                // The id goes on a command line, where it must not look like a flag.
                let is_safe = id.starts_with(char::is_alphanumeric);
                if is_safe && self.conversation.session.as_ref() != Some(&id) {
                    self.record(Record::Session { id })?;
                }
            }
            CliEvent::Model(model) => self.prices = self.prices.or(list_prices(&model)),
            CliEvent::Delta(text) => {
                let text = String::from_utf8_lossy(&self.mask.push(text.as_bytes())).into_owned();
                self.host.show(EventKind::TextDelta { text });
            }
            CliEvent::Text(text) => {
                let held = self.mask.finish();
                if !held.is_empty() {
                    let text = String::from_utf8_lossy(&held).into_owned();
                    self.host.show(EventKind::TextDelta { text });
                }
                self.last_text.clone_from(&text);
                self.record(Record::Said { text, is_thinking: false })?;
            }
            CliEvent::Thinking(text) => self.record(Record::Said { text, is_thinking: true })?,
            CliEvent::CallStarted { id, tool, input } => self.call_started(id, &tool, input)?,
            CliEvent::CallFinished { id, output, is_error } => {
                self.call_finished(&id, &output, is_error)?;
            }
            CliEvent::Step { usage, goes_on } => self.step(usage, goes_on)?,
            CliEvent::ResponseTotal(total) => {
                self.record_remainder(total, self.conversation.used.minus(self.used_before))?;
            }
            CliEvent::ConversationTotal(total) => {
                self.record_remainder(total, self.conversation.used)?;
            }
            CliEvent::Retry { message, attempt, wait_ms } => {
                self.host.show(EventKind::Retry { message, attempt, wait_ms });
            }
            CliEvent::Warning(message) => {
                self.record(Record::Warning {
                    message: format!("{}: {message}", self.setup.kind),
                })?;
            }
            CliEvent::Fatal(failure) => return Err(self.explained(failure)),
            CliEvent::Ended(ending) => {
                self.ending = Some(ending);
                self.goes_on = false;
            }
        }
        Ok(())
    }

    fn call_started(&mut self, id: String, tool: &str, input: Value) -> Result<(), Failure> {
        let index = self.call_starts.len();
        if index == MAX_OPEN_CALLS {
            return Ok(());
        }
        // The work goes on, so no earlier text is the answer and no earlier ending holds.
        self.last_text.clear();
        self.ending = None;
        self.call_starts.push(CallStart { id: id.clone(), at_ms: now_ms() });
        let tool = self.endpoint.and_then(|endpoint| endpoint.name_of(tool)).unwrap_or(tool);
        self.record(Record::CallStarted { index, call_id: id, tool: tool.to_owned(), input })
    }

    fn call_finished(&mut self, id: &str, output: &str, is_error: bool) -> Result<(), Failure> {
        let open = self.conversation.open_calls.iter().find(|call| call.call_id == id);
        let Some(OpenCall { index, call_id, tool }) = open.cloned() else { return Ok(()) };
        let start = self.call_starts.extract_if(.., |start| start.id == id).last();
        let started_ms = start.map_or(0, |start| start.at_ms);
        self.record(Record::CallFinished {
            index,
            call_id,
            tool,
            result: CallResult {
                text: self.limit.apply(output),
                is_error,
                ..CallResult::default()
            },
            duration_ms: now_ms().saturating_sub(started_ms),
            diff: None,
            file: None,
            more_files: Vec::new(),
        })
    }

    fn step(&mut self, usage: Option<CliUsage>, goes_on: bool) -> Result<(), Failure> {
        self.goes_on = goes_on;
        let usage = usage.map(|usage| self.priced(usage));
        self.record(spent(1, usage, None))?;

        let is_unpriced = usage.is_some_and(|used| used.usage.cost_usd.is_none());
        let needs_price = self.setup.capabilities().cost != CostReports::KeepsLimit;
        if is_unpriced && needs_price && goes_on && self.host.allowance().usd_limit.is_some() {
            let why = "the cost limit cannot be kept, as the model's price is not known";
            let hint = Hint(|front| {
                let [prices, limit] = [Control::Prices, Control::MaxCost].map(|it| front.name(it));
                format!("set {prices}, or leave out {limit}")
            });
            return Err(Failure::new(FailureKind::Budget, why).with_hint(hint));
        }
        Ok(())
    }

    /// The user's own prices go first, then the CLI's figure, then the list price.
    fn priced(&self, mut reported: CliUsage) -> CliUsage {
        let at = |prices| cost_of(prices, reported.usage, reported.cache_write);
        reported.usage.cost_usd =
            self.setup.prices.map(at).or(reported.usage.cost_usd).or(self.prices.map(at));
        reported
    }

    /// Records what a total adds to the part of it that has been `counted`.
    fn record_remainder(&mut self, total: CliUsage, counted: CliUsage) -> Result<(), Failure> {
        let mut rest = self.priced(total.minus(counted));
        let mut cost_so_far = None;
        if self.setup.prices.is_none()
            && let Some(reported) = total.usage.cost_usd
        {
            let recorded = self.conversation.used.usage.cost_usd.unwrap_or(0.0);
            let cost = reported.max(recorded);
            rest.usage.cost_usd = Some(cost - recorded);
            cost_so_far = Some(cost);
        }
        self.record(spent(0, Some(rest), cost_so_far))
    }

    fn explained(&self, failure: Failure) -> Failure {
        let kind = self.setup.kind;
        let said = &failure.message;
        match failure.kind {
            FailureKind::Authentication => Failure::new(
                failure.kind,
                format!("{kind}: {said}\n{}", self.setup.vendor.login_advice),
            ),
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
        let is_plain = self.setup.capabilities().output == Output::Text;
        match self.ending.take() {
            Some(Err(failure)) => Err(self.explained(failure)),
            _ if !status.success() => failed(&format!("failed ({status})")),
            _ if is_plain && !self.saw_signal => {
                failed("ended without printing its completionSignal")
            }
            _ if is_plain => Ok(text::tail(&self.stdout, STDOUT_KEPT).trim().to_owned()),
            None => failed("ended without saying that it had finished"),
            Some(Ok(answer)) => {
                let answer = if answer.is_empty() { &self.last_text } else { &answer };
                match answer.trim() {
                    "" => failed("ended without a final answer"),
                    answer => Ok(answer.to_owned()),
                }
            }
        }
    }
}

/// Cuts `kept` to its last `size` bytes, once it has grown to twice that.
fn keep_tail(kept: &mut String, size: usize) {
    if kept.len() > 2 * size {
        *kept = text::tail(kept, size).to_owned();
    }
}
