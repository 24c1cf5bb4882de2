//! Turns a run's events into the updates that an editor shows. Pure.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    ContentChunk, Cost, SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields, ToolKind, UsageUpdate,
};
use serde_json::Value;

use super::diffs::hunks_of;
use crate::config::APPLY_PATCH;
use crate::event::{EventKind, Outcome, Place, Status, Usage};
use crate::evidence::EvidenceLevel;
use crate::text::{self, code_block};
use crate::tools::subject_of_call;

const MAX_OUTPUT: usize = 20_000;

#[derive(Default)]
pub(super) struct Translator {
    cwd: PathBuf,
    /// The model's, in tokens.
    pub(super) window: Option<u64>,
    /// The current reply's text comes in fragments, so its `text` events say nothing new.
    is_streaming: bool,
    /// The last update was text, which an editor would join to the next.
    needs_break: bool,
    /// Providers may repeat the id of a call, and checks have none.
    calls: u64,
    /// Each running call's own id, and the id that the editor knows it by.
    open_calls: Vec<(String, String)>,
    usage: Option<Usage>,
}

impl Translator {
    pub(super) fn new(cwd: PathBuf, window: Option<u64>) -> Self {
        Self { cwd, window, ..Self::default() }
    }

    pub(super) fn updates_for(&mut self, event: &EventKind, place: &Place) -> Vec<SessionUpdate> {
        let is_main = place.parent_call_id.is_none();
        match event {
            EventKind::TextDelta { text } if is_main && self.is_streaming => vec![chunk(text)],
            EventKind::TextDelta { text } if is_main => {
                self.is_streaming = true;
                vec![self.paragraph(text)]
            }
            EventKind::Text { text } if is_main && !self.is_streaming => vec![self.paragraph(text)],
            EventKind::Thinking { text } if is_main => {
                vec![SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.as_str().into()))]
            }
            EventKind::Usage { usage, .. } => self.usage(*usage, is_main),
            EventKind::ToolStarted { call_id, tool, input } => {
                vec![self.start_call(call_id, tool, input)]
            }
            EventKind::ToolFinished { call_id, output, is_error, diff, .. } => {
                let content = match diff.as_deref().map(|diff| hunks_of(diff, &self.cwd)) {
                    Some(hunks) if !hunks.is_empty() => hunks.into_iter().map(Into::into).collect(),
                    _ => shown(output),
                };
                Vec::from_iter(self.finish(call_id, !is_error, content))
            }
            EventKind::CheckStarted { name, .. } => {
                vec![self.start_check(name, format!("Check: {name}"))]
            }
            EventKind::EvidenceRunStarted { name, .. } => {
                vec![self.start_check(name, format!("Check once more, for the evidence: {name}"))]
            }
            EventKind::CheckFinished(check) => self.finish_check(
                &check.name,
                format!("Check: {}", check.name),
                check.passed,
                &check.output,
            ),
            // To fail on the starting files is what a good test does.
            EventKind::EvidenceRunFinished(run) => {
                let title = format!("Evidence: {} {}", run.name, run.result_in_words());
                self.finish_check(&run.name, title, run.passed.is_some(), &run.output)
            }
            EventKind::TurnFinished(outcome) => self.end_turn(outcome),
            event => Vec::from_iter(remark_on(event).map(|remark| self.aside(&remark))),
        }
    }

    /// Text that stands apart from what came before.
    pub(super) fn paragraph(&mut self, text: &str) -> SessionUpdate {
        let gap = if std::mem::replace(&mut self.needs_break, true) { "\n\n" } else { "" };
        chunk(&format!("{gap}{text}"))
    }

    fn aside(&mut self, text: &str) -> SessionUpdate {
        self.is_streaming = false;
        self.paragraph(&format!("> {}", text.replace('\n', "\n> ")))
    }

    /// For the user's next message.
    pub(super) fn begin_turn(&mut self) {
        self.needs_break = false;
        self.is_streaming = false;
    }

    /// The id by which the editor knows a running call.
    pub(super) fn id_of(&self, own_id: &str) -> Option<String> {
        self.open_calls.iter().find(|(own, _)| own == own_id).map(|(_, id)| id.clone())
    }

    fn start(&mut self, own_id: &str, title: String, kind: ToolKind) -> ToolCall {
        self.calls += 1;
        self.needs_break = false;
        let id = format!("call-{}", self.calls);
        self.open_calls.push((own_id.to_owned(), id.clone()));
        ToolCall::new(id, text::abridge(&title, 300).replace('\n', " "))
            .kind(kind)
            .status(ToolCallStatus::InProgress)
    }

    fn start_call(&mut self, call_id: &str, tool: &str, input: &Value) -> SessionUpdate {
        let path = input["file_path"].as_str().map(|path| self.cwd.join(path));
        let call = self.start(call_id, title_of(tool, input), kind_of(tool));
        SessionUpdate::ToolCall(
            call.locations(Vec::from_iter(path.map(ToolCallLocation::new)))
                .raw_input(input.clone()),
        )
    }

    fn start_check(&mut self, name: &str, title: String) -> SessionUpdate {
        SessionUpdate::ToolCall(self.start(&format!("check {name}"), title, ToolKind::Execute))
    }

    /// A journal does not hold the start of a check.
    fn finish_check(
        &mut self,
        name: &str,
        title: String,
        is_good: bool,
        output: &str,
    ) -> Vec<SessionUpdate> {
        let own_id = format!("check {name}");
        let start = self.id_of(&own_id).is_none().then(|| self.start_check(name, title.clone()));
        let mut finish = self.finish(&own_id, is_good, shown(output));
        if let Some(SessionUpdate::ToolCallUpdate(update)) = &mut finish {
            update.fields.title = Some(title);
        }
        start.into_iter().chain(finish).collect()
    }

    fn finish(
        &mut self,
        own_id: &str,
        is_good: bool,
        content: Vec<ToolCallContent>,
    ) -> Option<SessionUpdate> {
        let place = self.open_calls.iter().rposition(|(own, _)| own == own_id)?;
        let (_, id) = self.open_calls.remove(place);
        let status = if is_good { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        Some(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)))
    }

    fn usage(&mut self, usage: Usage, is_main: bool) -> Vec<SessionUpdate> {
        let total = *self.usage.insert(usage.added_to(self.usage));
        self.is_streaming &= !is_main;
        let update = |window| {
            let cost = total.cost_usd.map(|usd| Cost::new(usd, "USD"));
            SessionUpdate::UsageUpdate(UsageUpdate::new(usage.total_tokens(), window).cost(cost))
        };
        Vec::from_iter(self.window.filter(|_| is_main).map(update))
    }

    /// No stop reason says how the checks went, so that is said in words.
    fn end_turn(&mut self, outcome: &Outcome) -> Vec<SessionUpdate> {
        let mut updates = Vec::new();
        while let Some((own_id, _)) = self.open_calls.last().cloned() {
            updates.extend(self.finish(&own_id, false, shown("It was stopped.")));
        }
        let evidence = outcome.evidence.clone().unwrap_or_default();
        let mut verdict = match &outcome.error {
            Some(failure) if outcome.status != Status::Cancelled => {
                format!("**Failed:** {}", failure.message)
            }
            _ if outcome.checks.is_empty() && outcome.files_changed.is_empty() => return updates,
            _ if evidence.level == EvidenceLevel::Altered => {
                "**The checks pass, but not as they were.**".to_owned()
            }
            _ if outcome.verified => {
                format!("**Verified:** {} passed.", text::counted(outcome.checks.len(), "check"))
            }
            _ => "**Not verified.**".to_owned(),
        };
        if evidence.level != EvidenceLevel::None {
            verdict += &format!(
                "\n\nEvidence: `{}`: {}",
                evidence.level.as_str(),
                evidence.level.meaning()
            );
        }
        verdict.extend(evidence.reasons.iter().map(|reason| format!("\n- {reason}")));
        updates.push(self.aside(&verdict));
        updates
    }
}

pub(super) fn title_of(tool: &str, input: &Value) -> String {
    format!("{tool} {}", subject_of_call(tool, input))
}

fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "Read" => ToolKind::Read,
        "Write" | "Edit" | APPLY_PATCH => ToolKind::Edit,
        "Glob" | "Grep" => ToolKind::Search,
        "Bash" | "Code" => ToolKind::Execute,
        "Agent" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

fn chunk(text: &str) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into()))
}

fn shown(output: &str) -> Vec<ToolCallContent> {
    if output.trim().is_empty() {
        return Vec::new();
    }
    vec![code_block("", &text::abridge(output, MAX_OUTPUT)).into()]
}

fn remark_on(event: &EventKind) -> Option<String> {
    match event {
        EventKind::Warning { message } => Some(format!("Warning: {message}")),
        EventKind::Retry { message, .. } => Some(format!("Trying again: {message}")),
        EventKind::ModelSwitched(switch) => Some(switch.message.clone()),
        EventKind::HostRefused(refused) => Some(refused.message.clone()),
        EventKind::HookFinished(run) => run.remark(),
        EventKind::Compacted { message, .. } => Some(format!("reckon has {message}.")),
        EventKind::RepairStarted { evidence } => {
            Some(format!("Sent back, as the evidence is `{}`.", evidence.level.as_str()))
        }
        _ => None,
    }
}
