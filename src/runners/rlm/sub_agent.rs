//! The `Agent` tool: the same loop once more, with a fresh conversation and no more rights.

use std::sync::Arc;

use itertools::Itertools;

use super::team::{Member, Relay};
use super::{Rlm, messages, prompt};
use crate::conversation::FileTouch;
use crate::event::{Failure, FailureKind, Place};
use crate::journal::{Purpose, Record};
use crate::runners::{Host, Message};
use crate::tools::{AgentArgs, AgentKind, Identity, Memory, Reader, Rights, ToolOutput};

/// The main agent's sub-agents may have their own, and those may not.
const MAX_DEPTH: usize = 2;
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
    let kind = match AgentKind::named(args.subagent_type.as_deref()) {
        Ok(kind) => kind,
        Err(why) => return Ok(ToolOutput::error(why)),
    };
    if args.prompt.trim().is_empty() {
        return Ok(ToolOutput::error(messages::NO_PROMPT));
    }
    let prompt = team.limit.secrets.mask(&args.prompt).into_owned();
    let started_by = host.agent_id();
    let earlier = team.log.lock().interrupted(started_by.as_deref(), kind.name(), &prompt);
    let started = team.log.lock().agents_started();
    if earlier.is_none() && started >= MAX_IN_A_RUN {
        return Ok(ToolOutput::error(messages::too_many_agents(MAX_IN_A_RUN)));
    }

    let memory = Memory::default();
    let mut agent = Box::new(new_agent(kind, &prompt, &memory, parent));
    let mut id = format!("a{}", started + 1);
    if let Some((earlier_id, log)) = earlier {
        id = earlier_id;
        log.files.iter().for_each(|file| memory.remember(file));
        log.records.into_iter().for_each(|record| agent.take_in(record));
    }
    let host =
        host.at(Place { agent_id: Some(id), parent_call_id: Some(call_id.to_owned()) }, false);
    host.record(Record::SubAgent {
        started_by,
        kind: kind.name().to_owned(),
        prompt: prompt.clone(),
    })?;
    let is_new = agent.state.history.instructions.is_empty();
    let task = is_new.then_some(Message { purpose: Purpose::Task, text: prompt });
    let ending = agent.work(task, &host).await;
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

fn new_agent(kind: AgentKind, prompt: &str, memory: &Memory, parent: &Member) -> Rlm {
    let team = &parent.team;
    let depth = parent.depth + 1;
    let is_general = kind == AgentKind::General;
    let rights = Rights {
        may_write: parent.identity.rights.may_write && is_general,
        may_start_agents: is_general && depth < MAX_DEPTH,
        may_run_scripts: true,
    };
    let identity = Identity { reader: Reader::Model, rights, sub_agent: Some(memory.clone()) };
    let member = Member::new(Arc::clone(team), depth, identity, Arc::clone(&memory.background));
    let context = prompt::of_sub_agent(team, rights);
    Rlm::of(member, context, team.models.first(prompt), team.models.fallbacks(prompt))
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
