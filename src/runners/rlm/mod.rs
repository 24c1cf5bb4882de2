//! reckon's own loop: think, act, observe. `state` decides each step; this file performs it.

mod agent_types;
mod background;
mod calls;
mod catalogue;
mod clearing;
mod compaction;
mod context_meter;
mod guidance;
mod history;
mod images;
mod messages;
mod model_host;
mod prompt;
mod recovery;
mod repetition;
mod script;
mod stall;
mod state;
mod sub_agent;
mod team;
mod transcript;
mod verdict;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use itertools::Itertools;

use self::clearing::CacheRates;
use self::guidance::Visited;
use self::history::Position;
use self::state::{CompactionCause, RunState, Step};
use self::team::{Member, Relay, SubModels, Team};
use super::{Briefing, ContextUse, Equipment, Host, Message, Runner};
use crate::config::{ConfigError, LoopTool};
use crate::conversation::Image;
use crate::event::{Failure, FailureKind};
use crate::journal::{Context, Purpose, Record};
use crate::model::{Client, ModelSetup, ScriptMode};
use crate::tools::Identity;

/// The main agent, or a sub-agent.
pub(super) struct Rlm {
    member: Member,
    client: Client,
    fallbacks: VecDeque<Client>,
    /// The system prompt and tools as they are now. The state holds those that were recorded.
    context: Context,
    /// That of a context which an earlier release recorded, and which is as good as this one.
    equivalent_digest: Option<String>,
    /// These go with the first message.
    images: Vec<Image>,
    /// A type of sub-agent may have a limit of its own.
    max_replies: Option<u64>,
    visited: Visited,
    state: RunState,
}

#[async_trait]
impl Runner for Rlm {
    fn restore(&mut self, record: Record) {
        let team = &self.member.team;
        team.log.lock().apply(&record);
        if let Record::Context(recorded) = &record
            && prompt::differs_only_by_release(recorded, &self.context, &team.briefing.additions())
        {
            self.equivalent_digest = Some(recorded.context_digest.clone());
        }
        if !matches!(record, Record::Nested { .. }) {
            self.take_in(record);
        }
    }

    async fn respond(
        &mut self,
        message: Option<Message>,
        host: &dyn Host,
    ) -> Result<String, Failure> {
        let team = Arc::clone(&self.member.team);
        self.work(message, &Relay::of_main_agent(host, &team)).await
    }

    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure> {
        let team = &self.member.team;
        calls::report_interrupted(&mut self.state, team, &Relay::of_main_agent(host, team))
    }

    fn add_images(&mut self, images: Vec<Image>) {
        self.images.extend(images);
    }

    async fn compact_now(&mut self, host: &dyn Host) -> Result<(), Failure> {
        if !self.state.history.can_compact() {
            return Err(Failure::new(FailureKind::Runner, "there is nothing to compact"));
        }
        host.allowance()
            .exhausted
            .filter(|it| it.kind == FailureKind::Budget)
            .map_or(Ok(()), Err)?;
        self.compact(CompactionCause::Full, host).await
    }

    fn context_use(&self) -> Option<ContextUse> {
        let meter = &self.state.meter;
        Some(ContextUse { tokens: meter.tokens(), window: meter.window() })
    }

    /// A script that was stopped may still be running.
    async fn shut_down_turn(&mut self) {
        let history = &self.state.history;
        let is_script = |index| history.call(index).tool == LoopTool::Code.name();
        if history.running_calls().into_iter().any(is_script) {
            self.member.has_lost_variables.store(true, Ordering::Relaxed);
            self.shut_down().await;
        }
    }

    async fn shut_down(&mut self) {
        if let Some(interpreter) = self.member.interpreter.get_mut().take() {
            interpreter.shut_down().await;
        }
    }
}

impl Rlm {
    /// The main agent.
    pub(super) fn new(
        setup: &ModelSetup,
        briefing: &Briefing,
        equipment: Equipment,
    ) -> Result<Self, ConfigError> {
        let Equipment {
            toolbox,
            permissions,
            hooks,
            workspace,
            agent_models,
            background,
            limit,
            scripts,
            images,
        } = equipment;
        let connect = |setup| Client::new(setup, &limit.secrets);
        let client = connect(setup)?;
        let fallbacks = setup.fallbacks.iter().map(connect).try_collect()?;
        let sub_model = setup.sub_model.as_deref().map(connect).transpose()?;
        let models = SubModels::new(sub_model, &client, &fallbacks, agent_models);
        let team = Team {
            toolbox,
            permissions,
            hooks,
            workspace,
            briefing: briefing.clone(),
            agent_types: agent_types::all(&briefing.guidance.agent_types).into(),
            limit,
            scripts,
            models,
            log: Default::default(),
        };
        let context = prompt::of_main_agent(&team, setup.window);
        let member = Member::new(Arc::new(team), 0, Identity::default(), background);
        Ok(Self { images, ..Self::of(member, context, client, fallbacks) })
    }

    fn of(member: Member, context: Context, client: Client, fallbacks: VecDeque<Client>) -> Self {
        let setup = client.setup();
        let script_mode = if member.depth == 0 { setup.script_mode } else { ScriptMode::Play };
        let mut state = RunState::new(setup.into(), script_mode);
        state.agent_types =
            member.team.toolbox.has(LoopTool::Agent).then(|| Arc::clone(&member.team.agent_types));
        // A script's captures are found again in the results.
        state.cache_rates = (!client.is_scripted()).then(|| CacheRates::of(setup.prices));
        Self {
            member,
            client,
            fallbacks,
            context,
            equivalent_digest: None,
            images: Vec::new(),
            max_replies: None,
            visited: Visited::default(),
            state,
        }
    }

    /// Works until the agent answers.
    async fn work(
        &mut self,
        mut message: Option<Message>,
        host: &Relay<'_>,
    ) -> Result<String, Failure> {
        loop {
            host.wait_for_reader().await;
            match self.next_step(message.as_ref(), host) {
                Step::SetContext => self.record(host, Record::Context(self.context.clone()))?,
                Step::AddMessage(added) => {
                    message.take_if(|message| message.purpose == added.purpose);
                    self.add_message(added, host)?;
                }
                Step::CallModel if self.tell_of_endings(host)? => {}
                Step::CallModel if self.tell_of_instructions(host)? => {}
                Step::CallModel if let Some(text) = host.take_hook_context() => {
                    self.record(host, Record::Message { purpose: Purpose::Hook, text })?;
                }
                Step::CallModel => {
                    message = host.steering().await?;
                    if message.is_none() {
                        self.call_model(host).await?;
                    }
                }
                Step::RunTools(indices) => {
                    calls::run(indices, &mut self.state, &self.member, host).await?
                }
                Step::RejectCall { index, error } => {
                    calls::reject(index, error, &mut self.state, host)?
                }
                Step::ReportInterrupted => {
                    calls::report_interrupted(&mut self.state, &self.member.team, host)?
                }
                Step::Clear(results) => self.clear(results, host)?,
                Step::Compact(cause) => self.compact(cause, host).await?,
                // In a conversation, background commands go on from turn to turn.
                Step::End(ending)
                    if self.member.depth == 0 && self.member.team.briefing.is_attended =>
                {
                    return ending;
                }
                Step::End(Ok(_)) if self.holds_back_answer(host)? => {}
                Step::End(ending) => {
                    self.member.background.stop_moved().await;
                    return ending;
                }
            }
        }
    }

    fn next_step(&self, message: Option<&Message>, host: &dyn Host) -> Step {
        // A script has a step for its closing words.
        if message.is_none()
            && !self.client.is_scripted()
            && self.state.history.have_last_calls_succeeded()
            && let Some(answer) = host.delivered()
        {
            return Step::End(Ok(answer));
        }
        let recorded = &self.state.context.context_digest;
        let equivalent = self.equivalent_digest.as_ref().filter(|digest| *digest == recorded);
        let context_digest = equivalent.unwrap_or(&self.context.context_digest);
        let mut allowance = host.allowance();
        if let Some(most) = self.max_replies.filter(|most| self.state.history.replies >= *most) {
            allowance
                .exhausted
                .get_or_insert(Failure::new(FailureKind::GaveUp, messages::out_of_turns(most)));
        }
        self.state.next(message, context_digest, &allowance)
    }

    /// Takes in a record of this agent's own from an earlier part of the run.
    fn take_in(&mut self, record: Record) {
        if matches!(&record, Record::CallStarted { tool, .. } if tool == LoopTool::Code.name()) {
            self.member.has_lost_variables.store(true, Ordering::Relaxed);
        }
        self.state.apply(record);
    }

    fn add_message(
        &mut self,
        Message { purpose, text }: Message,
        host: &dyn Host,
    ) -> Result<(), Failure> {
        if !self.images.is_empty() {
            let images = std::mem::take(&mut self.images);
            self.record(host, Record::Images { images })?;
        }
        self.record(host, Record::Message { purpose, text })
    }

    fn clear(&mut self, results: Vec<Position>, host: &dyn Host) -> Result<(), Failure> {
        let RunState { history, meter, .. } = &self.state;
        let record = clearing::clear(results, history, meter, &self.member.team.limit);
        self.record(host, record)
    }

    fn record(&mut self, host: &dyn Host, record: Record) -> Result<(), Failure> {
        self.state.apply_live(host.record(record)?);
        Ok(())
    }

    async fn compact(&mut self, cause: CompactionCause, host: &dyn Host) -> Result<(), Failure> {
        let has_fallback = !self.fallbacks.is_empty();
        match compaction::compact(&self.state, cause, &self.client, has_fallback, host).await {
            Ok(record) => self.record(host, record)?,
            Err(unanswered) if unanswered.cause.is_outage() => {
                return self.fall_back(unanswered.failure, host);
            }
            Err(unanswered) => return Err(unanswered.failure),
        }
        self.state.meter.check_room()
    }
}
