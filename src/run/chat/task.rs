//! Carries out a conversation's orders, one at a time, and passes on all that happens meanwhile.

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use itertools::Itertools;
use tokio::sync::mpsc::{Receiver, Sender};

use super::commands::{self, Command};
use super::opening::Opener;
use super::{ChatFacts, ChatSetup, Order, Update, replies};
use crate::attendant::{Attendant, Question};
use crate::config::{Check, Provider, provider_named_by};
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Outcome, Place, now_ms};
use crate::extensions::Guidance;
use crate::journal::{Inbox, Purpose, Store};
use crate::run::session::{Goal, Session, command_in};
use crate::run::start::OpenedSession;
use crate::run::{Canceller, Run, RunSpec, StartError, Steerer, check_message, snapshot_error};
use crate::runners::Message;

pub(super) struct ChatTask {
    opener: Opener,
    /// Absent until the first message.
    session: Option<Session>,
    relay: Relay,
    known: Known,
}

/// What the latest spec said.
struct Known {
    facts: ChatFacts,
    /// Their commands.
    checks: Vec<String>,
    guidance: Arc<Guidance>,
    secrets: Secrets,
    warnings: Vec<String>,
}

/// Turns the run's events and the attendant's questions into updates, in their order.
struct Relay {
    run: Option<Run>,
    questions: Receiver<Question>,
    updates: Sender<Update>,
    /// The warnings about the set-up that were given, which each new session would repeat.
    told: HashSet<String>,
}

impl Known {
    fn of(spec: &RunSpec) -> Self {
        let started = spec.run_started(&[], false);
        let facts = ChatFacts {
            run_id: spec.workspace.run_folder.id.clone(),
            who: started.who(),
            window: spec.agent.model().map(|model| model.window),
            sandbox: started.sandbox,
            checks: spec.checks.commands.iter().map(label_of).collect(),
            commands: commands::all(&spec.extensions.guidance),
        };
        Self {
            facts,
            checks: spec.checks.commands.iter().map(|it| it.command().to_owned()).collect(),
            guidance: Arc::clone(&spec.extensions.guidance),
            secrets: spec.secrets().clone(),
            warnings: spec.warnings.clone(),
        }
    }
}

impl Relay {
    async fn send(&self, update: Update) {
        // If the front is gone, its `Chat` is too, which ends the conversation.
        let _ = self.updates.send(update).await;
    }

    /// Not the start or the end of a session, which a conversation may have several of.
    async fn pass_on(&mut self, event: Event) {
        match &event.kind {
            EventKind::RunStarted(_) | EventKind::RunFinished(_) => {}
            EventKind::Warning { message } if self.told.contains(message) => {}
            _ => self.send(Update::Event(Box::new(event))).await,
        }
    }

    async fn flush(&mut self) {
        while let Some(event) = tokio::task::unconstrained(next_event(&mut self.run)).now_or_never()
        {
            self.pass_on(event).await;
        }
    }

    /// The result of `work`. With `asks`, questions reach the front, and otherwise they are refused.
    async fn during<T>(&mut self, work: impl Future<Output = T>, asks: bool) -> T {
        let mut work = Box::pin(work);
        loop {
            tokio::select! {
                result = &mut work => {
                    self.flush().await;
                    return result;
                }
                event = next_event(&mut self.run) => self.pass_on(event).await,
                Some(question) = self.questions.recv() => if asks {
                    self.flush().await;
                    self.send(Update::Question(question)).await;
                },
            }
        }
    }
}

async fn next_event(run: &mut Option<Run>) -> Event {
    if let Some(run) = run
        && let Some(event) = run.next_event().await
    {
        return event;
    }
    std::future::pending().await
}

impl ChatTask {
    pub(super) async fn new(setup: ChatSetup, updates: Sender<Update>) -> Result<Self, StartError> {
        let (attendant, questions) = Attendant::new();
        let is_resumed = setup.earlier.is_some();
        let folder = match &setup.earlier {
            Some(folder) => folder.clone(),
            None => Store::of(&setup.input.env)?.allot(),
        };
        let opener = Opener { setup, folder, attendant };
        let mut relay = Relay { run: None, questions, updates, told: HashSet::new() };
        if !is_resumed {
            let known = Known::of(&opener.preview()?);
            return Ok(Self { opener, session: None, relay, known });
        }
        let OpenedSession { session, run, .. } = opener.resume().await?;
        relay.run = Some(run);
        Ok(Self { opener, known: Known::of(session.spec()), session: Some(session), relay })
    }

    pub(super) fn facts(&self) -> ChatFacts {
        self.known.facts.clone()
    }

    pub(super) fn steerer(&self) -> Steerer {
        Steerer { inbox: Inbox::of(&self.opener.folder), secrets: self.known.secrets.clone() }
    }

    pub(super) async fn serve(mut self, mut orders: Receiver<Order>) {
        for message in std::mem::take(&mut self.known.warnings) {
            let kind =
                EventKind::Warning { message: self.known.secrets.mask(&message).into_owned() };
            let Place { agent_id, parent_call_id } = Place::default();
            let run_id = self.known.facts.run_id.clone();
            self.relay
                .pass_on(Event { kind, run_id, ts: now_ms(), agent_id, parent_call_id })
                .await;
            self.relay.told.insert(message);
        }
        while let Some(order) = self.relay.during(orders.recv(), false).await {
            let mut result = Ok(());
            if !order.canceller.is_cancelled() {
                result = self.carry_out(order).await;
            }
            self.relay.flush().await;
            let masked = |error: StartError| {
                let error = error.worded(self.opener.setup.input.front);
                StartError {
                    message: self.known.secrets.mask(&error.message).into_owned(),
                    ..error
                }
            };
            self.relay.send(Update::Done(result.map_err(masked))).await;
        }
        self.close_session().await;
    }

    async fn close_session(&mut self) {
        if let Some(session) = self.session.take() {
            self.relay.during(session.close_conversation(), false).await;
        }
    }

    async fn adopt(&mut self, OpenedSession { session, run, .. }: OpenedSession) {
        self.known = Known::of(session.spec());
        self.session = Some(session);
        self.relay.run = Some(run);
        self.relay.send(Update::Facts(Box::new(self.facts()))).await;
    }

    async fn carry_out(&mut self, order: Order) -> Result<(), StartError> {
        let Some((command, argument)) = Command::in_line(&order.text) else {
            return self.say(order).await;
        };
        if !argument.is_empty() && !command.takes_argument() {
            return Err(StartError::usage("that command takes nothing after its name"));
        }
        if self.session.is_none() && self.opener.has_journal() {
            self.adopt(self.opener.resume().await?).await;
        }
        let reply = match command {
            Command::Help => commands::help(&self.known.facts.commands),
            Command::Cost => replies::cost(self.session.as_ref()),
            Command::Checks => self.switch_checks(argument)?,
            Command::Model => self.switch_model(argument).await?,
            Command::Diff => return self.diff().await,
            Command::Undo => self.undo(argument).await?,
            Command::Verify => return self.verify(&order.canceller).await,
            Command::Compact => {
                let outcome = self.take_turn(Goal::Compact, &order.canceller).await?;
                return outcome.error.map_or(Ok(()), |it| Err(StartError::usage(it.message)));
            }
        };
        self.relay.send(Update::Reply(reply)).await;
        Ok(())
    }

    async fn say(&mut self, order: Order) -> Result<(), StartError> {
        let Order { text, mut attachments, canceller } = order;
        check_message(&text)?;
        // Alone on its line, an unknown name is surely a slip.
        if let Err(unknown) = command_in(&self.known.guidance, &text)
            && text.split_whitespace().count() == 1
        {
            let known = self.known.facts.commands.iter().map(|it| it.name.as_str());
            let advice =
                unknown.guess_among(known).unwrap_or_else(|| "/help lists them".to_owned());
            return Err(StartError::usage(format!(
                "there is no command {}; {advice}",
                text.trim()
            )));
        }
        if self.session.is_none() {
            let opened = if self.opener.has_journal() {
                self.opener.resume().await?
            } else {
                self.opener.begin(text.clone(), &canceller).await?
            };
            self.adopt(opened).await;
        }
        attachments.append(&mut self.opener.setup.input.choices.attachments);
        let session = self.session.as_mut().ok_or_else(has_not_begun)?;
        session.attach(&attachments)?;
        let has_task = session.recorder().with_ledger(|ledger| ledger.has_task);
        let purpose = if has_task { Purpose::FollowUp } else { Purpose::Task };
        self.take_turn(Goal::Answer(Some(Message { purpose, text })), &canceller).await.map(drop)
    }

    async fn take_turn(
        &mut self,
        goal: Goal,
        canceller: &Canceller,
    ) -> Result<Outcome, StartError> {
        let session = self.session.as_mut().ok_or_else(has_not_begun)?;
        let turn = session.converse(goal, self.opener.setup.runs_checks, canceller);
        Ok(self.relay.during(turn, true).await)
    }

    async fn verify(&mut self, canceller: &Canceller) -> Result<(), StartError> {
        if self.known.facts.checks.is_empty() {
            return Err(StartError::usage(replies::NO_CHECKS));
        }
        if self.session.is_none() {
            let opened = self.opener.begin("/verify".to_owned(), canceller).await?;
            self.adopt(opened).await;
        }
        self.take_turn(Goal::Verify, canceller).await.map(drop)
    }

    async fn diff(&mut self) -> Result<(), StartError> {
        let session = self.session.as_mut().ok_or_else(has_not_begun)?;
        let diff = session.diff().await.map_err(snapshot_error)?;
        for update in replies::diff(diff, &self.known.secrets) {
            self.relay.send(update).await;
        }
        Ok(())
    }

    async fn undo(&mut self, argument: &str) -> Result<String, StartError> {
        if !matches!(argument, "" | "force" | "--force") {
            return Err(StartError::usage("write /undo, or /undo force"));
        }
        let session = self.session.as_mut().ok_or_else(has_not_begun)?;
        let undone = session.undo_turn(!argument.is_empty()).await.map_err(snapshot_error)?;
        Ok(replies::undone(undone, !argument.is_empty()))
    }

    fn switch_checks(&mut self, argument: &str) -> Result<String, StartError> {
        let runs_checks = &mut self.opener.setup.runs_checks;
        match argument {
            "" => {}
            "on" => *runs_checks = true,
            "off" => *runs_checks = false,
            _ => return Err(StartError::usage("write /checks on, or /checks off")),
        }
        Ok(replies::checks(&self.known.checks, *runs_checks))
    }

    /// The session is closed and resumed, since the model decides much of a run's spec.
    async fn switch_model(&mut self, name: &str) -> Result<String, StartError> {
        if name.is_empty() {
            return Ok(format!(
                "The model is {}. `/model NAME` goes on with another.",
                self.known.facts.who
            ));
        }
        if name.split_whitespace().exactly_one().is_err() {
            return Err(StartError::usage("write /model NAME, or /model PROVIDER:NAME"));
        }
        let flags = &mut self.opener.setup.input.flags;
        let earlier = flags.clone();
        let agent = &mut flags.agent.rlm;
        let named =
            name.split_once(':').and_then(|(start, rest)| Some((start.parse().ok()?, rest)));
        let is_own_loop = self.known.facts.window.is_some();
        let is_at_maker = agent.ai_provider.is_none_or(|it| Provider::MAKERS.contains(&it));
        match named.filter(|_| is_own_loop) {
            Some((provider, model)) => {
                if agent.ai_provider != Some(provider) {
                    *agent = agent.clone().without_endpoint();
                }
                agent.ai_provider = Some(provider);
                agent.model = Some(model.to_owned());
            }
            None => {
                if is_at_maker && agent.base_url.is_none() && provider_named_by(name).is_some() {
                    agent.ai_provider = None;
                }
                agent.model = Some(name.to_owned());
            }
        }
        let had_session = self.session.is_some();
        if let Err(error) = self.start_afresh().await {
            self.opener.setup.input.flags = earlier;
            return Err(error);
        }
        let restarted = " MCP servers were restarted, and background commands stopped.";
        Ok(format!(
            "The model is now {}.{}",
            self.known.facts.who,
            if had_session { restarted } else { "" }
        ))
    }

    /// Takes up changed flags.
    async fn start_afresh(&mut self) -> Result<(), StartError> {
        if self.opener.has_journal() {
            self.close_session().await;
            self.adopt(self.opener.resume().await?).await;
        } else {
            self.known = Known::of(&self.opener.preview()?);
            self.relay.send(Update::Facts(Box::new(self.facts()))).await;
        }
        Ok(())
    }
}

fn label_of(check: &Check) -> String {
    const LONG_COMMAND: usize = 60;
    if check.command().len() < LONG_COMMAND { check.command() } else { check.name() }.to_owned()
}

fn has_not_begun() -> StartError {
    StartError::usage("nothing has been said in this conversation yet")
}
