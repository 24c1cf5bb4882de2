//! What one hook's exit code and output mean. Pure.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::{Hook, HookEvent};
use crate::event::HookVerdict;
use crate::process::{Answer, Ending};
use crate::text;

const MAX_TEXT: usize = 10_000;
const BLOCKS: i32 = 2;

#[derive(Debug, Default)]
pub(super) struct Reply {
    pub(super) verdict: HookVerdict,
    /// Why, or what it has to say to the user.
    pub(super) message: String,
    /// Why it wants the user's consent. With nobody to ask, it blocks.
    pub(super) question: Option<String>,
    /// For the model.
    pub(super) context: Option<String>,
    pub(super) new_input: Option<Map<String, Value>>,
    pub(super) new_output: Option<String>,
}

/// Stdout that starts with `{`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Printed {
    #[serde(rename = "continue")]
    goes_on: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<String>,
    reason: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Specific {
    additional_context: Option<String>,
    permission_decision: Option<String>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    updated_tool_output: Option<Value>,
}

impl Reply {
    pub(super) fn failed(message: String) -> Self {
        Self { verdict: HookVerdict::Failed, message: capped(&message), ..Self::default() }
    }

    pub(super) fn of(hook: &Hook, answer: &Answer, limit: Duration) -> Self {
        let (stdout, stderr) = (answer.stdout.trim(), answer.stderr.trim());
        let code = match answer.ending {
            Ending::TimedOut => {
                return Self::failed(format!(
                    "it did not end within {}",
                    humantime::format_duration(limit)
                ));
            }
            ending => ending.exit_code(),
        };
        let is_json = stdout.starts_with('{');
        let printed = if is_json { serde_json::from_str(stdout) } else { Ok(Printed::default()) };
        let mut reply = match printed {
            Ok(printed) => Self::of_json(hook.event, printed),
            Err(error) => {
                Self::failed(format!("its output starts with {{, and cannot be read: {error}"))
            }
        };
        let has_decided = matches!(reply.verdict, HookVerdict::Blocked | HookVerdict::Stopped);
        if code == BLOCKS && !has_decided {
            reply.verdict = HookVerdict::Blocked;
            reply.message = reason(Some(stderr.to_owned()));
        } else if code != 0 && !has_decided {
            return Self::failed(format!("exit code {code}. {stderr}"));
        }
        let starts = matches!(hook.event, HookEvent::SessionStart | HookEvent::UserPromptSubmit);
        if starts && !is_json && !stdout.is_empty() {
            reply.context = Some(capped(stdout));
        }
        let can_block = !matches!(hook.event, HookEvent::SessionStart | HookEvent::SessionEnd);
        match reply.verdict {
            HookVerdict::Blocked if !can_block => Self::failed(reply.message),
            HookVerdict::Failed => reply,
            _ if hook.handler.is_async == Some(true) => {
                Self { context: reply.context, ..Self::default() }
            }
            _ => reply,
        }
    }

    fn of_json(event: HookEvent, printed: Printed) -> Self {
        let specific = printed.hook_specific_output.unwrap_or_default();
        let permission = specific.permission_decision.filter(|_| event == HookEvent::PreToolUse);
        let mut question = None;
        let (verdict, message) = match (permission.as_deref(), printed.decision.as_deref()) {
            _ if printed.goes_on == Some(false) => {
                (HookVerdict::Stopped, reason(printed.stop_reason))
            }
            (Some("deny"), _) => {
                (HookVerdict::Blocked, reason(specific.permission_decision_reason))
            }
            (Some("ask" | "defer"), _) => {
                let why = question.insert(reason(specific.permission_decision_reason));
                (
                    HookVerdict::Blocked,
                    format!("it needs consent, which nobody is here to give: {why}"),
                )
            }
            (_, Some("block" | "deny")) => (HookVerdict::Blocked, reason(printed.reason)),
            _ => (HookVerdict::Passed, capped(&printed.system_message.unwrap_or_default())),
        };
        Self {
            verdict,
            message,
            question,
            context: specific.additional_context.map(|it| capped(&it)).filter(|it| !it.is_empty()),
            new_input: specific.updated_input.filter(|_| event == HookEvent::PreToolUse),
            new_output: specific
                .updated_tool_output
                .filter(|_| event == HookEvent::PostToolUse)
                .map(as_text),
        }
    }
}

/// A hook gives a tool's output back in the shape that it got.
fn as_text(output: Value) -> String {
    let places = ["", "/stdout", "/file/content", "/content", "/0/text"];
    let text = places.into_iter().find_map(|place| output.pointer(place)?.as_str());
    text.map_or_else(|| output.to_string(), str::to_owned)
}

fn reason(given: Option<String>) -> String {
    given
        .filter(|it| !it.trim().is_empty())
        .map_or_else(|| "it gave no reason".to_owned(), |it| capped(&it))
}

fn capped(text: &str) -> String {
    text::abridge(text.trim(), MAX_TEXT).into_owned()
}
