//! The `Code` tool: runs a script in its agent's interpreter, and serves its requests as they come.

mod llm;
mod requests;

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

use self::requests::Requests;
use super::messages;
use super::team::{Member, Relay};
use crate::event::Failure;
use crate::interpreter::{Interpreter, ListedTool, Lost, Order, Report};
use crate::journal::Record;
use crate::runners::Host;
use crate::tools::ToolOutput;

/// The prelude keeps within this by itself.
const MAX_AT_ONCE: usize = 16;
/// Of all that a script prints, stores and gives as its answer.
const MAX_WRITTEN: usize = 64 << 20;
/// About what the journal puts around a stored value.
const STORE_OVERHEAD: usize = 200;

struct Script<'a> {
    requests: &'a Requests<'a>,
    host: &'a Relay<'a>,
    running: FuturesUnordered<BoxFuture<'a, Result<Order, Failure>>>,
    /// Results that wait until the interpreter is idle.
    settled: VecDeque<Order>,
    printed: String,
    answer: Option<String>,
    written: usize,
}

/// Why a script did not reach its end.
enum Stopped {
    Threw(String),
    Lost(Lost),
    /// This ends the run.
    Failed(Failure),
}

impl From<Lost> for Stopped {
    fn from(lost: Lost) -> Self {
        Self::Lost(lost)
    }
}

impl From<Failure> for Stopped {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// `host` is the agent's. An error ends the run.
pub(super) async fn run(
    code: String,
    call_id: &str,
    agent: &Member,
    host: &Relay<'_>,
) -> Result<ToolOutput, Failure> {
    let team = &agent.team;
    let host = &host.for_script(call_id);
    let memory = team.log.lock().script_memory(&host.agent_id());
    let requests = Requests::new(call_id, agent, host, memory.answers);
    let tools = team.toolbox.callable_with(&requests.rights()).into_iter();
    let tools = tools.map(|it| ListedTool { name: it.name, description: it.description }).collect();
    let mut script = Script {
        requests: &requests,
        host,
        running: FuturesUnordered::new(),
        settled: VecDeque::from([Order::Run { code, tools, stored: memory.stored }]),
        printed: String::new(),
        answer: None,
        written: 0,
    };
    let mut ending = script.run_in(agent).await;
    // Calls under way are paid for and may be changing files, so they run to their end.
    while let Some(finished) = script.running.next().await {
        if let Err(failure) = finished {
            ending = Err(Stopped::Failed(failure));
        }
    }

    let Script { printed, answer, .. } = script;
    let failed = |why: &str| {
        let effects = host.effects_of(call_id);
        ToolOutput::error(messages::script_failed(&printed, why, &effects))
    };
    let mut output = match ending {
        Ok(()) if !printed.is_empty() => ToolOutput::text(&printed),
        Ok(()) if answer.is_some() => ToolOutput::text(messages::ANSWER_GIVEN),
        Ok(()) => ToolOutput::text(messages::NOTHING_PRINTED),
        Err(Stopped::Threw(error)) => failed(&error),
        Err(Stopped::Lost(lost)) => failed(&format!("{lost}.{}", messages::VARIABLES_GONE)),
        Err(Stopped::Failed(failure)) => return Err(failure),
    };
    if !output.result.is_error {
        output.result.aside = answer.as_deref().map(messages::answer_was);
        output.result.answer = answer;
    }
    requests.add_findings_to(&mut output);
    if agent.has_lost_variables.swap(false, Ordering::Relaxed) {
        *output.result.aside.get_or_insert_default() += messages::RESUMED_WITHOUT_VARIABLES;
    }
    Ok(output)
}

impl Script<'_> {
    /// The interpreter is the agent's again only if the script has ended. Otherwise it is killed, also
    /// if this future is dropped.
    async fn run_in(&mut self, agent: &Member) -> Result<(), Stopped> {
        let terms = &agent.team.scripts;
        let held = agent.interpreter.lock().take();
        let mut interpreter = match held {
            Some(interpreter) => interpreter,
            None => Interpreter::start(&terms.setup, terms.time_limit).await?,
        };
        let error = self.serve(&mut interpreter).await?;
        *agent.interpreter.lock() = Some(interpreter);
        error.map_or(Ok(()), |error| Err(Stopped::Threw(error)))
    }

    /// Returns what the script threw, if it did.
    async fn serve(&mut self, interpreter: &mut Interpreter) -> Result<Option<String>, Stopped> {
        let mut timer = None;
        loop {
            if interpreter.is_idle()
                && let Some(order) = self.settled.pop_front()
            {
                timer = None;
                interpreter.send(&order).await?;
            }
            if let (Some(pause), true) = (timer, self.running.is_empty()) {
                interpreter.charge(pause)?;
            }
            tokio::select! {
                biased;
                Some(finished) = self.running.next() => self.settled.push_back(finished?),
                report = interpreter.receive(), if !interpreter.is_idle() => match report? {
                    Report::Ended { error } => return Ok(error),
                    Report::Idle { wake_in_ms } => timer = wake_in_ms.map(Duration::from_millis),
                    report => self.take(report)?,
                },
                () = tokio::time::sleep(timer.unwrap_or_default()), if timer.is_some() => {
                    self.settled.push_back(Order::Wake);
                }
                else => return Err(misbehaved("it waits for nothing")),
            }
        }
    }

    fn take(&mut self, report: Report) -> Result<(), Stopped> {
        match report {
            Report::Request { .. } if self.running.len() >= MAX_AT_ONCE => {
                return Err(misbehaved("it made too many calls at once"));
            }
            Report::Request { id, request } => self.running.push(self.requests.serve(id, request)),
            Report::Print(text) => {
                self.count(text.len())?;
                self.printed += &text;
            }
            Report::Answer(text) => {
                self.count(text.len())?;
                self.answer = Some(text);
            }
            Report::Store { key, json } => {
                self.count(STORE_OVERHEAD + key.len() + json.as_ref().map_or(0, String::len))?;
                self.host.record(Record::Stored { key, json })?;
            }
            Report::Idle { .. } | Report::Ended { .. } => {}
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<(), Lost> {
        self.written += bytes;
        if self.written > MAX_WRITTEN {
            Err(Lost::TooMuchOutput(MAX_WRITTEN as u64))
        } else {
            Ok(())
        }
    }
}

fn misbehaved(how: &str) -> Stopped {
    Stopped::Lost(Lost::Crashed(how.to_owned()))
}
