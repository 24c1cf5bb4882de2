//! Serves the requests of one script, and records each as a call of its own.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::llm::Question;
use crate::config::LLM_CALL;
use crate::conversation::{CallResult, FileTouch};
use crate::event::{Failure, HookRun, millis};
use crate::interpreter::{Order, Request};
use crate::journal::Record;
use crate::runners::Host;
use crate::runners::rlm::team::{Member, Relay};
use crate::runners::rlm::{guidance, messages, sub_agent};
use crate::text;
use crate::tools::{
    AgentArgs, Caller, Delegation, Identity, Reader, Rights, ToolCall, ToolOutput, dispatch,
};

const MAX_CALLS: usize = 10_000;
/// The journal and the events get so much of each argument, result and diff. No resume needs more, as
/// no script runs again.
const RECORDED_BYTES: usize = 4000;
const MAX_ASIDES: usize = 5;

pub(super) struct Requests<'a> {
    /// That of the script's own call.
    call_id: &'a str,
    agent: &'a Member,
    host: &'a Relay<'a>,
    count: AtomicUsize,
    /// From scripts that did not reach their end. Each is used once.
    earlier_answers: Mutex<HashMap<String, VecDeque<String>>>,
    reused: AtomicUsize,
    /// What tools had to say beside their data.
    asides: Mutex<Vec<String>>,
    written_files: Mutex<BTreeSet<String>>,
}

/// What a promise in the script is resolved or rejected with.
type Settled = Result<Value, String>;

impl<'a> Requests<'a> {
    pub(super) fn new(
        call_id: &'a str,
        agent: &'a Member,
        host: &'a Relay<'a>,
        earlier_answers: HashMap<String, VecDeque<String>>,
    ) -> Self {
        Self {
            call_id,
            agent,
            host,
            count: AtomicUsize::new(0),
            earlier_answers: Mutex::new(earlier_answers),
            reused: AtomicUsize::new(0),
            asides: Mutex::default(),
            written_files: Mutex::default(),
        }
    }

    pub(super) fn rights(&self) -> Rights {
        Rights { may_run_scripts: false, ..self.agent.identity.rights.clone() }
    }

    /// Gives the order that settles the request. An error ends the run.
    pub(super) fn serve(&self, id: u64, request: Request) -> BoxFuture<'_, Result<Order, Failure>> {
        let index = self.count.fetch_add(1, Ordering::Relaxed);
        let serve = async move {
            self.host.wait_for_reader().await;
            let settled = match request {
                _ if index >= MAX_CALLS => Err(messages::too_many_calls(MAX_CALLS)),
                Request::Tool { name, json } => self.call_tool(index, name, &json).await?,
                Request::Llm { prompt, schema } => self.call_model(index, &prompt, schema).await?,
            };
            Ok(match settled {
                Ok(value) => Order::Resolve { id, value },
                Err(message) => Order::Reject { id, message },
            })
        };
        serve.boxed()
    }

    async fn call_tool(&self, index: usize, tool: String, json: &str) -> Result<Settled, Failure> {
        let Ok(Value::Object(arguments)) = serde_json::from_str(json) else {
            return Ok(Err(messages::arguments_are_no_object(&tool)));
        };
        let caller = self.nested_call(index, &tool, arguments.clone().into());
        let call = ToolCall { id: caller.id.clone(), tool, arguments };
        let toolbox = &self.agent.team.toolbox;
        let output = dispatch(toolbox, call, &caller, self.host.cancellation()).await?;

        let written = output.files.into_iter().filter(|file| file.written);
        self.written_files.lock().extend(written.map(|file| file.path));
        let CallResult { text, is_error, images, aside, .. } = output.result;
        let no_images = (!images.is_empty()).then(|| messages::NO_IMAGES_IN_SCRIPTS.to_owned());
        let mut asides = self.asides.lock();
        for aside in aside.into_iter().chain(no_images) {
            if asides.len() < MAX_ASIDES && !asides.contains(&aside) {
                asides.push(aside);
            }
        }
        Ok(match output.exit_code {
            _ if is_error => Err(format!("{}: {text}", caller.tool)),
            Some(exit_code) => Ok(json!({ "output": text, "exit_code": exit_code })),
            None => Ok(text.into()),
        })
    }

    async fn call_model(
        &self,
        index: usize,
        prompt: &str,
        schema: Option<String>,
    ) -> Result<Settled, Failure> {
        let team = &self.agent.team;
        let prompt = team.limit.secrets.mask(prompt);
        let call = self.nested_call(index, LLM_CALL, json!({ "prompt": prompt }));
        call.record_start()?;
        let began = Instant::now();
        let settled = match Question::new(&prompt, schema.as_deref()) {
            Err(why) => Err(why),
            Ok(question) => {
                let earlier = self.reuse(&question.prompt_digest)?;
                match earlier.and_then(|answer| question.value_of(&answer).ok()) {
                    Some(value) => Ok(value),
                    None => question.ask(team, self.host).await?,
                }
            }
        };
        let output = match &settled {
            Ok(Value::String(text)) => ToolOutput::text(text),
            Ok(value) => ToolOutput::text(value.to_string()),
            Err(why) => ToolOutput::error(why),
        };
        call.record_finish(&output, began.elapsed())?;
        Ok(settled.map_err(|why| format!("{LLM_CALL}: {why}")))
    }

    async fn ask_agent(&self, args: AgentArgs, call_id: &str) -> Result<ToolOutput, Failure> {
        let prompt_digest = text::digest(json!([args.subagent_type, args.prompt]).to_string());
        if let Some(answer) = self.reuse(&prompt_digest)? {
            return Ok(ToolOutput::text(answer));
        }
        let output = sub_agent::run(args, call_id, self.agent, self.host).await?;
        if !output.result.is_error {
            let answer = output.result.text.clone();
            self.host.record(Record::Asked { prompt_digest, answer })?;
        }
        Ok(output)
    }

    /// Takes an answer that an earlier script got to the same prompt.
    fn reuse(&self, prompt_digest: &str) -> Result<Option<String>, Failure> {
        let answer =
            self.earlier_answers.lock().get_mut(prompt_digest).and_then(VecDeque::pop_front);
        if answer.is_some() {
            self.reused.fetch_add(1, Ordering::Relaxed);
            self.host.record(Record::Reused { prompt_digest: prompt_digest.to_owned() })?;
        }
        Ok(answer)
    }

    fn nested_call(&self, index: usize, tool: &str, input: Value) -> NestedCall<'_> {
        let input = text::rewrite_strings(input, &|text| Some(self.abridged(text)));
        let id = format!("{}.{}", self.call_id, index + 1);
        NestedCall { requests: self, index, id, tool: self.abridged(tool), input }
    }

    /// Masked first, as a cut could leave half of a secret.
    fn abridged(&self, text: &str) -> String {
        text::abridge(&self.agent.team.limit.secrets.mask(text), RECORDED_BYTES).into_owned()
    }

    /// Adds to the script's own result what its calls wrote, and what they had to say to the model.
    pub(super) fn add_findings_to(&self, output: &mut ToolOutput) {
        let touch = |path| FileTouch { path, written: true, version: None };
        output.files =
            std::mem::take(&mut *self.written_files.lock()).into_iter().map(touch).collect();
        let reused = self.reused.load(Ordering::Relaxed);
        let reused = (reused > 0).then(|| messages::answers_reused(reused));
        for aside in self.asides.lock().iter().chain(&reused) {
            output.result.aside.get_or_insert_default().extend(["\n", aside.trim()]);
        }
    }
}

struct NestedCall<'a> {
    requests: &'a Requests<'a>,
    index: usize,
    id: String,
    tool: String,
    /// As it is recorded.
    input: Value,
}

#[async_trait]
impl Caller for NestedCall<'_> {
    fn identity(&self) -> Identity {
        let agent = self.requests.agent.identity.clone();
        Identity { reader: Reader::Script, rights: self.requests.rights(), ..agent }
    }

    async fn perform(&self, delegation: Delegation, id: &str) -> Result<ToolOutput, Failure> {
        match delegation {
            Delegation::Agent(args) => self.requests.ask_agent(args, id).await,
            Delegation::Code(_) => unreachable!("a script's rights do not cover it"),
            Delegation::Skill(args) => {
                guidance::use_skill(args, id, self.requests.agent, self.requests.host).await
            }
        }
    }

    fn record_hook(&self, run: HookRun) -> Result<(), Failure> {
        self.requests.host.record(Record::Hook(run)).map(drop)
    }

    async fn before_write(&self) {
        self.requests.host.before_write().await;
    }

    fn record_start(&self) -> Result<(), Failure> {
        let (call_id, tool, input) = (self.id.clone(), self.tool.clone(), self.input.clone());
        self.requests.host.record(Record::CallStarted {
            index: self.index,
            call_id,
            tool,
            input,
        })?;
        Ok(())
    }

    fn record_finish(&self, output: &ToolOutput, duration: Duration) -> Result<(), Failure> {
        let mut text = self.requests.abridged(&output.result.text);
        let failed_with = output.exit_code.filter(|code| *code != 0);
        if let Some(code) = failed_with {
            text = format!("{}\n[exit code {code}]", text.trim_end());
        }
        let is_error = output.result.is_error || failed_with.is_some();
        let mut files = output.files.iter().cloned();
        self.requests.host.record(Record::CallFinished {
            index: self.index,
            call_id: self.id.clone(),
            tool: self.tool.clone(),
            result: CallResult { text, is_error, ..CallResult::default() },
            duration_ms: millis(duration),
            diff: output.diff.as_deref().map(|diff| self.requests.abridged(diff)),
            file: files.next(),
            more_files: files.collect(),
        })?;
        Ok(())
    }
}
