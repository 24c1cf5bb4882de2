//! What sub-agents and scripts have left to go on from: a fold over a run's records, with no I/O.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use itertools::Itertools;

use crate::config::{BuiltInTool, LLM_CALL, LoopTool};
use crate::conversation::FileTouch;
use crate::event::Place;
use crate::journal::Record;
use crate::runners::rlm::messages;
use crate::text;

/// Of a script's calls that may have had an effect, the last so many are named.
const EFFECTS_NAMED: usize = 8;
const EFFECT_BYTES: usize = 120;

#[derive(Default)]
pub(crate) struct TeamLog {
    agents_started: usize,
    /// By id, the sub-agents whose answers have not been delivered.
    agents: BTreeMap<String, SubAgentLog>,
    /// Nested calls that have no result yet, oldest first.
    open_calls: Vec<OpenCall>,
    /// By the id of their agent.
    scripts: HashMap<Option<String>, ScriptMemory>,
    /// By the id of each script's call, until that ends.
    effects: HashMap<String, Effects>,
}

#[derive(Clone)]
pub(crate) struct SubAgentLog {
    started_by: Option<String>,
    kind: String,
    prompt: String,
    /// The call that last ran it.
    call_id: String,
    is_running: bool,
    /// Its conversation.
    pub(crate) records: Vec<Record>,
    /// What it and its scripts did with files.
    pub(crate) files: Vec<FileTouch>,
}

#[derive(Clone)]
pub(crate) struct OpenCall {
    pub(crate) place: Place,
    pub(crate) in_script: bool,
    pub(crate) index: usize,
    pub(crate) call_id: String,
    pub(crate) tool: String,
}

/// What one agent's scripts keep beside their variables.
#[derive(Clone, Default)]
pub(crate) struct ScriptMemory {
    /// Each value as JSON.
    pub(crate) stored: BTreeMap<String, String>,
    /// By the digest of the prompt, what the model answered to scripts that then failed or were
    /// interrupted. A later script need not pay for these again.
    pub(crate) answers: HashMap<String, VecDeque<String>>,
    /// The prompts of the script under way. If it ends well, their answers have served.
    in_use: HashSet<String>,
}

#[derive(Default)]
struct Effects {
    count: usize,
    last: VecDeque<String>,
}

impl TeamLog {
    pub(crate) fn apply(&mut self, record: &Record) {
        let place = record.place();
        let in_script = matches!(record, Record::Nested { in_script: true, .. });
        if let Some(agent) = place.agent_id.as_ref().and_then(|id| self.agents.get_mut(id)) {
            agent.files.extend(record.files().cloned());
            if !in_script {
                agent.records.push(record.inner().clone());
            }
        }
        match record.inner() {
            Record::Resumed { .. } | Record::Finished(_) => {
                self.agents.values_mut().for_each(|agent| agent.records.push(record.clone()));
            }
            Record::SubAgent { started_by, kind, prompt } => {
                let Some((id, call_id)) = place.agent_id.zip(place.parent_call_id) else { return };
                self.agents_started += usize::from(!self.agents.contains_key(&id));
                let agent = self.agents.entry(id).or_insert_with(|| SubAgentLog {
                    started_by: started_by.clone(),
                    kind: kind.clone(),
                    prompt: prompt.clone(),
                    call_id: String::new(),
                    is_running: true,
                    records: Vec::new(),
                    files: Vec::new(),
                });
                agent.call_id = call_id;
                agent.is_running = true;
            }
            Record::CallStarted { index, call_id, tool, input } => {
                let Some(parent) = place.parent_call_id.clone() else { return };
                let only_reads = BuiltInTool::named(tool).is_some_and(BuiltInTool::is_read_only)
                    || (tool == LoopTool::Agent.name() && input["subagent_type"] == "explore");
                if in_script && !only_reads && tool != LLM_CALL {
                    self.effects.entry(parent).or_default().add(format!("{tool} {input}"));
                }
                let (index, call_id, tool) = (*index, call_id.clone(), tool.clone());
                self.open_calls.push(OpenCall { place, in_script, index, call_id, tool });
            }
            Record::CallFinished { call_id, tool, result, .. } => {
                self.close(call_id, result.interrupted);
                if tool == LoopTool::Code.name()
                    && !in_script
                    && let Some(memory) = self.scripts.get_mut(&place.agent_id)
                {
                    let in_use = std::mem::take(&mut memory.in_use);
                    memory.answers.retain(|digest, _| result.is_error || !in_use.contains(digest));
                }
            }
            Record::Stored { key, json } => {
                let stored = &mut self.scripts.entry(place.agent_id).or_default().stored;
                match json {
                    Some(json) => stored.insert(key.clone(), json.clone()),
                    None => stored.remove(key),
                };
            }
            Record::Asked { prompt_digest, answer } => {
                let memory = self.scripts.entry(place.agent_id).or_default();
                memory.answers.entry(prompt_digest.clone()).or_default().push_back(answer.clone());
                memory.in_use.insert(prompt_digest.clone());
            }
            Record::Reused { prompt_digest } => {
                let memory = self.scripts.entry(place.agent_id).or_default();
                memory.in_use.insert(prompt_digest.clone());
            }
            _ => {}
        }
    }

    fn close(&mut self, call_id: &str, was_interrupted: bool) {
        self.open_calls.retain(|call| call.call_id != call_id);
        self.effects.remove(call_id);
        let is_its = |agent: &SubAgentLog| agent.is_running && agent.call_id == call_id;
        let Some((id, agent)) = self.agents.iter_mut().find(|(_, it)| is_its(it)) else { return };
        agent.is_running = false;
        if !was_interrupted {
            let id = Some(id.clone());
            self.agents.retain(|own, agent| Some(own) != id.as_ref() && agent.started_by != id);
            self.scripts.remove(&id);
        }
    }

    pub(crate) fn agents_started(&self) -> usize {
        self.agents_started
    }

    /// The id and the log of a sub-agent that was interrupted in this very task.
    pub(crate) fn interrupted(
        &self,
        started_by: Option<&str>,
        kind: &str,
        prompt: &str,
    ) -> Option<(String, SubAgentLog)> {
        let found = self.agents.iter().find(|(_, agent)| {
            !agent.is_running
                && agent.started_by.as_deref() == started_by
                && agent.kind == kind
                && agent.prompt == prompt
        });
        found.map(|(id, agent)| (id.clone(), agent.clone()))
    }

    pub(crate) fn open_calls(&self) -> Vec<OpenCall> {
        self.open_calls.clone()
    }

    pub(crate) fn script_memory(&self, agent_id: &Option<String>) -> ScriptMemory {
        self.scripts.get(agent_id).cloned().unwrap_or_default()
    }

    /// What the script of this call has done so far, for the model.
    pub(super) fn effects_of(&self, agent_id: &Option<String>, call_id: &str) -> String {
        let mut told = String::new();
        if let Some(Effects { count, last }) = self.effects.get(call_id) {
            told = messages::effects(*count, last.len(), &last.iter().join("\n"));
        }
        if self.scripts.get(agent_id).is_some_and(|memory| !memory.in_use.is_empty()) {
            told += messages::ANSWERS_KEPT;
        }
        told
    }
}

impl Effects {
    fn add(&mut self, call: String) {
        self.count += 1;
        if self.last.len() == EFFECTS_NAMED {
            self.last.pop_front();
        }
        self.last.push_back(text::abridge(&call, EFFECT_BYTES).into_owned());
    }
}
