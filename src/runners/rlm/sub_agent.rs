//! The `Agent` tool: the same loop once more, with a fresh conversation and no more rights.

use std::sync::Arc;

use itertools::Itertools;

use super::team::{Member, Relay};
use super::{Rlm, agent_types, messages, prompt};
use crate::config::LoopTool;
use crate::conversation::FileTouch;
use crate::event::{Failure, FailureKind, Place};
use crate::extensions::AgentType;
use crate::hooks::SubAgent;
use crate::journal::{Purpose, Record};
use crate::runners::{Host, Message, StopHooks};
use crate::tools::{AgentArgs, Identity, Memory, Reader, ToolOutput};

const MAX_IN_A_RUN: usize = 200;
const FILES_NAMED: usize = 30;

/// `host` is that of the `parent`, or of its script. An error ends the run.
pub(super) async fn run(
    args: AgentArgs,
    call_id: &str,
    parent: &Member,
    host: &Relay<'_>,
) -> Result<ToolOutput, Failure> {
    let team = &parent.team;
    let kind = match allowed_type(args.subagent_type.as_deref(), parent) {
        Ok(kind) => kind,
        Err(why) => return Ok(ToolOutput::error(why)),
    };
    if args.prompt.trim().is_empty() {
        return Ok(ToolOutput::error(messages::NO_PROMPT));
    }
    let prompt = team.limit.secrets.mask(&args.prompt).into_owned();
    let started_by = host.agent_id();
    let earlier = team.log.lock().interrupted(started_by.as_deref(), &kind.name, &prompt);
    let started = team.log.lock().agents_started();
    if earlier.is_none() && started >= MAX_IN_A_RUN {
        return Ok(ToolOutput::error(messages::too_many_agents(MAX_IN_A_RUN)));
    }

    let memory = Memory::default();
    let id = earlier.as_ref().map_or_else(|| format!("a{}", started + 1), |(id, _)| id.clone());
    let label = SubAgent { agent_id: id.clone(), agent_type: kind.name.clone() };
    let mut agent = Box::new(new_agent(kind, &label, &prompt, &memory, parent));
    if let Some((_, log)) = earlier {
        log.files.iter().for_each(|file| memory.remember(file));
        log.records.into_iter().for_each(|record| agent.take_in(record));
    }
    let host =
        host.at(Place { agent_id: Some(id), parent_call_id: Some(call_id.to_owned()) }, false);
    host.record(Record::SubAgent { started_by, kind: kind.name.clone(), prompt: prompt.clone() })?;
    for message in kind.warnings.iter().cloned() {
        host.record(Record::Warning { message })?;
    }
    let is_new = agent.state.history.instructions.is_empty();
    let task = is_new.then_some(Message { purpose: Purpose::Task, text: prompt });
    let ending = work_until_it_may_stop(&mut agent, task, &label, &host).await;
    parent.background.inherit(&memory.background);

    let mut output = match ending {
        Ok(answer) => ToolOutput::text(answer),
        Err(failure) if is_its_own(&failure) => ToolOutput::error(messages::agent_failed(&failure)),
        Err(failure) => return Err(team.models.blame(failure)),
    };
    let written = agent.state.history.files.iter().filter(|(_, is_written)| **is_written);
    let touch =
        |(path, _): (&String, _)| FileTouch { path: path.clone(), written: true, version: None };
    output.files = written.map(touch).collect();
    output.result.aside = changed_files(&output.files, parent);
    Ok(output)
}

/// The error is for the model.
fn allowed_type<'a>(name: Option<&str>, parent: &'a Member) -> Result<&'a AgentType, String> {
    let team = &parent.team;
    let kind = agent_types::find(&team.agent_types, name)?;
    team.check_name(&parent.identity.rights, LoopTool::Agent, &agent_types::names_of(kind))?;
    Ok(kind)
}

fn new_agent(
    kind: &AgentType,
    label: &SubAgent,
    prompt: &str,
    memory: &Memory,
    parent: &Member,
) -> Rlm {
    let team = &parent.team;
    let rights = agent_types::rights_of(kind, parent);
    let (client, fallbacks) =
        team.models.for_agent(kind.model.as_deref(), prompt, &team.limit.secrets);
    let context = prompt::of_sub_agent(team, kind, &rights, client.setup().window);
    let identity = Identity {
        reader: Reader::Model,
        rights,
        sub_agent: Some(memory.clone()),
        label: Some(label.clone()),
    };
    let member =
        Member::new(Arc::clone(team), parent.depth + 1, identity, Arc::clone(&memory.background));
    Rlm { max_replies: kind.max_turns, ..Rlm::of(member, context, client, fallbacks) }
}

async fn work_until_it_may_stop(
    agent: &mut Rlm,
    mut message: Option<Message>,
    label: &SubAgent,
    host: &Relay<'_>,
) -> Result<String, Failure> {
    let team = Arc::clone(&agent.member.team);
    let mut hooks = StopHooks::new(&team.hooks, Some(label));
    loop {
        let answer = agent.work(message, host).await?;
        message = hooks.objection_to(&answer, host).await?;
        if message.is_none() {
            return Ok(answer);
        }
    }
}

/// Whether the parent can go on after this failure, in another way.
fn is_its_own(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::GaveUp | FailureKind::Stuck | FailureKind::ContextOverflow)
}

/// The parent must read these again before it relies on them.
fn changed_files(files: &[FileTouch], parent: &Member) -> Option<String> {
    let cwd = format!("{}/", parent.team.briefing.cwd.display());
    let names = files.iter().map(|file| file.path.strip_prefix(&cwd).unwrap_or(&file.path));
    let more = if files.len() > FILES_NAMED { ", …" } else { "" };
    let names = names.take(FILES_NAMED).join(", ");
    (!files.is_empty()).then(|| format!("\n\n[It wrote or edited: {names}{more}]"))
}
