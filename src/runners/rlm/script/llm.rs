//! `llm` in a script: one model call with no tools. It counts against the budget, and is no iteration.

use serde_json::Value;

use crate::conversation::history::{Exchange, HistoryEntry, tokens_in};
use crate::conversation::{Reply, Stop};
use crate::event::{Failure, FailureKind};
use crate::journal::Record;
use crate::model::{ModelRequest, OutputSchema, ScriptPosition};
use crate::runners::Host;
use crate::runners::rlm::team::Team;
use crate::runners::rlm::verdict::without_thinking;
use crate::runners::rlm::{messages, model_host};
use crate::text;

/// An answer that does not fit the schema is sent back once.
const MAX_ATTEMPTS: u64 = 2;

pub(super) struct Question<'a> {
    prompt: &'a str,
    pub(super) prompt_digest: String,
    system: String,
    schema: Option<OutputSchema>,
}

impl<'a> Question<'a> {
    /// `schema` is JSON.
    pub(super) fn new(prompt: &'a str, schema: Option<&str>) -> Result<Self, String> {
        let mut question = Self {
            prompt,
            prompt_digest: text::digest(prompt),
            system: messages::LLM_SYSTEM.to_owned(),
            schema: None,
        };
        if let Some(json) = schema.filter(|json| *json != "null") {
            let schema =
                serde_json::from_str(json).map_err(|error| format!("bad schema: {error}"))?;
            question.schema = Some(OutputSchema::new(&schema).map_err(|error| error.to_string())?);
            question.system += &messages::llm_schema(json);
        }
        Ok(question)
    }

    /// The inner error is for the script. The outer one ends the run.
    pub(super) async fn ask(
        &self,
        team: &Team,
        host: &dyn Host,
    ) -> Result<Result<Value, String>, Failure> {
        let mut history = vec![HistoryEntry::User(self.prompt.to_owned())];
        let mut complaint = String::new();
        for attempt in 0..MAX_ATTEMPTS {
            let reply = match self.reply(&history, attempt, team, host).await {
                Ok(reply) => reply,
                Err(failure) => return rejection_for(failure).map(Err),
            };
            match &reply.stop {
                Stop::Finished => {}
                Stop::CutOff => return Ok(Err(messages::LLM_CUT_OFF.to_owned())),
                Stop::Unfinished(why) => {
                    return Ok(Err(format!("the reply did not finish: {why}")));
                }
                Stop::Refused(why) => return Ok(Err(format!("the model refused: {why}"))),
            }
            let answer =
                team.limit.secrets.mask(without_thinking(&reply.text()).trim()).into_owned();
            match self.value_of(&answer) {
                Ok(value) => {
                    host.record(Record::Asked {
                        prompt_digest: self.prompt_digest.clone(),
                        answer,
                    })?;
                    return Ok(Ok(value));
                }
                Err(why) => complaint = why,
            }
            if reply.calls().next().is_none() {
                history.push(HistoryEntry::Exchange(Exchange::new(reply)));
            }
            history.push(HistoryEntry::User(messages::llm_again(&complaint)));
        }
        Ok(Err(format!("the answer does not fit the schema: {complaint}")))
    }

    pub(super) fn value_of(&self, answer: &str) -> Result<Value, String> {
        let Some(schema) = &self.schema else { return Ok(answer.into()) };
        serde_json::from_str(&schema.check(answer)?).map_err(|error| error.to_string())
    }

    /// Turns to the next model if one is gone.
    async fn reply(
        &self,
        history: &[HistoryEntry],
        attempt: u64,
        team: &Team,
        host: &dyn Host,
    ) -> Result<Reply, Failure> {
        let request = ModelRequest {
            system: &self.system,
            tools: &[],
            history,
            generation: None,
            shows_deltas: false,
            is_retried: true,
            script_position: Some(ScriptPosition { replies: attempt, last_results: Vec::new() }),
        };
        let _slot = team.models.slot().await;
        loop {
            if let Some(failure) = host.allowance().exhausted
                && failure.kind != FailureKind::MaxIterations
            {
                return Err(failure);
            }
            let client = team.models.first(self.prompt);
            if tokens_in(self.prompt.len()) > client.setup().window {
                return Err(Failure::new(FailureKind::ContextOverflow, messages::LLM_TOO_LARGE));
            }
            let unanswered = match client.ask(&request, &host).await {
                Ok((reply, usage)) => {
                    host.record(Record::spent(Some(usage)))?;
                    return model_host::check_cost_is_known(usage, host).map(|()| reply);
                }
                Err(unanswered) => unanswered,
            };
            let is_news = unanswered.cause.is_outage() && team.models.retire(&client);
            let next = team.models.first(self.prompt);
            if !unanswered.cause.is_outage() || next.is_fork_of(&client) {
                return Err(team.models.blame(unanswered.failure));
            }
            if is_news {
                host.record(model_host::switch(&client, &next, &unanswered.failure))?;
            }
        }
    }
}

/// A failure that is about one prompt is the script's to handle. Any other ends the run.
fn rejection_for(failure: Failure) -> Result<String, Failure> {
    match failure.kind {
        FailureKind::Refusal => Ok(failure.message),
        FailureKind::ContextOverflow => Ok(messages::LLM_TOO_LARGE.to_owned()),
        FailureKind::UnknownModel | FailureKind::Quota => Err(failure),
        _ if model_host::ends_the_run(&failure) => Err(failure),
        _ => Ok(failure.message),
    }
}
