//! One of an editor's sessions, which is one conversation.

use std::collections::VecDeque;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    AvailableCommand as Offer, AvailableCommandInput, AvailableCommandsUpdate, ContentChunk, Error,
    PermissionOption, PermissionOptionKind, PromptResponse, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SessionId, SessionNotification,
    SessionUpdate, StopReason, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
    UnstructuredCommandInput,
};
use serde_json::Value;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;

use super::content::Prompt;
use super::rpc::{Client, parse};
use super::updates::{Translator, title_of};
use super::{INTERNAL_ERROR, refusal};
use crate::attendant::{Consent, Question, Subject};
use crate::event::{EventKind, Failure, FailureKind};
use crate::journal::{Reader, Record, RunFolder};
use crate::run::{Canceller, Chat, ChatFacts, CommandInfo, StartError, Update};
use crate::text::code_block;

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";

/// What the editor wants of a session.
pub(super) enum Demand {
    Prompt { id: Value, prompt: Prompt },
    Cancel,
    Close,
}

pub(super) struct Session {
    /// Absent once it is being closed.
    chat: Option<Chat>,
    facts: ChatFacts,
    updates: Receiver<Update>,
    client: Client,
    translator: Translator,
    /// The first is being carried out.
    prompts: VecDeque<OpenPrompt>,
    /// Each waits for the editor's answer to a question.
    questions: JoinSet<()>,
}

struct OpenPrompt {
    id: Value,
    canceller: Canceller,
    failure: Option<Failure>,
}

impl Session {
    pub(super) fn new(
        chat: Chat,
        facts: ChatFacts,
        updates: Receiver<Update>,
        cwd: PathBuf,
        client: Client,
    ) -> Self {
        Self {
            chat: Some(chat),
            translator: Translator::new(cwd, facts.window),
            facts,
            updates,
            client,
            prompts: VecDeque::new(),
            questions: JoinSet::new(),
        }
    }

    pub(super) fn id(&self) -> SessionId {
        SessionId::new(self.facts.run_id.as_str())
    }

    async fn tell(&mut self, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            self.client.notify("session/update", SessionNotification::new(self.id(), update)).await;
        }
    }

    /// Tells the whole conversation so far once more.
    pub(super) async fn replay(&mut self, run: &RunFolder) {
        let Ok((_, records)) = Reader::open(run) else { return };
        for record in records.map_while(Result::ok) {
            if let Record::Message { purpose, text } = &record
                && purpose.is_users()
            {
                self.translator.begin_turn();
                // Notes and what hooks have said follow the user's own words.
                let ends = ["\n\n<note>\n", "\n\n<hook>\n"].map(|mark| text.find(mark));
                let own = &text[..ends.into_iter().flatten().min().unwrap_or(text.len())];
                self.tell([SessionUpdate::UserMessageChunk(ContentChunk::new(own.into()))]).await;
            }
            for event in record.events(0) {
                let updates = self.translator.updates_for(&event, &record.place());
                self.tell(updates).await;
            }
        }
    }

    pub(super) async fn serve(mut self, mut demands: Receiver<Demand>) {
        let commands = self.facts.commands.iter().map(available).collect();
        self.tell([SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands))])
            .await;
        loop {
            // Warnings about the set-up wait for the first prompt, where an editor shows them.
            let is_listening = !self.prompts.is_empty() || self.chat.is_none();
            tokio::select! {
                demand = demands.recv(), if self.chat.is_some() => self.meet(demand.unwrap_or(Demand::Close)).await,
                update = self.updates.recv(), if is_listening => match update {
                    Some(update) => self.pass_on(update).await,
                    None => return,
                },
            }
        }
    }

    async fn meet(&mut self, demand: Demand) {
        let Some(chat) = &self.chat else { return };
        if let Demand::Prompt { id, prompt } = demand {
            match chat.send(prompt.text, prompt.attachments) {
                Ok(canceller) => {
                    self.prompts.push_back(OpenPrompt { id, canceller, failure: None })
                }
                Err(error) => self.client.fail(&id, refusal(error)).await,
            }
            return;
        }
        self.prompts.iter().for_each(|prompt| prompt.canceller.cancel());
        if matches!(demand, Demand::Close) {
            self.chat = None;
        }
    }

    async fn pass_on(&mut self, update: Update) {
        let updates = match update {
            Update::Facts(facts) => {
                self.translator.window = facts.window;
                self.facts = *facts;
                return;
            }
            Update::Event(event) => {
                if let (EventKind::TurnFinished(outcome), Some(prompt)) =
                    (&event.kind, self.prompts.front_mut())
                {
                    prompt.failure.clone_from(&outcome.error);
                }
                self.translator.updates_for(&event.kind, &event.place())
            }
            Update::Question(question) => return self.ask(question).await,
            Update::Reply(text) => vec![self.translator.paragraph(&text)],
            Update::Diff(diff) => vec![self.translator.paragraph(&code_block("diff", &diff))],
            Update::Done(result) => return self.answer_prompt(result).await,
        };
        self.tell(updates).await;
    }

    async fn answer_prompt(&mut self, result: Result<(), StartError>) {
        self.questions.shutdown().await;
        self.translator.begin_turn();
        let Some(OpenPrompt { id, canceller, failure }) = self.prompts.pop_front() else { return };
        let stop_reason = match (result, failure) {
            _ if canceller.is_cancelled() => Ok(StopReason::Cancelled),
            (Err(error), _) => Err(refusal(error)),
            (Ok(()), Some(failure)) => stop_reason_for(failure),
            (Ok(()), None) => Ok(StopReason::EndTurn),
        };
        match stop_reason {
            Ok(reason) => self.client.answer(&id, PromptResponse::new(reason)).await,
            Err(error) => self.client.fail(&id, error).await,
        }
    }

    async fn ask(&mut self, question: Question) {
        let (id, fields, always) = match &question.subject {
            Subject::Call { call_id, tool, input, asker } => (
                self.translator.id_of(call_id).unwrap_or_else(|| call_id.clone()),
                ToolCallUpdateFields::new().title(title_of(tool, input)).raw_input(input.clone()),
                format!("Always allow what {asker} asks about"),
            ),
            Subject::Host(host) => (
                format!("host {host}"),
                ToolCallUpdateFields::new()
                    .title(format!("Connect to {host}"))
                    .kind(ToolKind::Fetch),
                format!("Always allow {host}"),
            ),
        };
        let options = vec![
            PermissionOption::new(ONCE, "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new(ALWAYS, always, PermissionOptionKind::AllowAlways),
            PermissionOption::new("reject_once", "Refuse", PermissionOptionKind::RejectOnce),
        ];
        let request =
            RequestPermissionRequest::new(self.id(), ToolCallUpdate::new(id, fields), options);
        let answer = self.client.request("session/request_permission", request).await;
        self.questions.spawn(async move {
            let response =
                answer.await.ok().and_then(|it| parse::<RequestPermissionResponse>(it).ok());
            question.answer(match response.map(|it| it.outcome) {
                Some(RequestPermissionOutcome::Selected(chosen))
                    if &*chosen.option_id.0 == ONCE =>
                {
                    Consent::Once
                }
                Some(RequestPermissionOutcome::Selected(chosen))
                    if &*chosen.option_id.0 == ALWAYS =>
                {
                    Consent::Always
                }
                _ => Consent::Refused,
            });
        });
    }
}

fn available(command: &CommandInfo) -> Offer {
    let input =
        Some(command.hint).filter(|hint| !hint.is_empty()).map(UnstructuredCommandInput::new);
    Offer::new(&command.name, &command.description)
        .input(input.map(AvailableCommandInput::Unstructured))
}

/// What the agent itself has ended on is no error of the protocol's, and has been said in words.
fn stop_reason_for(failure: Failure) -> Result<StopReason, Error> {
    match failure.kind {
        FailureKind::MaxIterations => Ok(StopReason::MaxTurnRequests),
        FailureKind::Budget | FailureKind::ContextOverflow => Ok(StopReason::MaxTokens),
        FailureKind::Refusal => Ok(StopReason::Refusal),
        FailureKind::Verification | FailureKind::GaveUp | FailureKind::Stuck => {
            Ok(StopReason::EndTurn)
        }
        _ => Err(Error::new(INTERNAL_ERROR, failure.message)),
    }
}
