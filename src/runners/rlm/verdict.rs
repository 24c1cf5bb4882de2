//! Judges whether a reply with no calls is a final answer.

use serde_json::Value;

use crate::conversation::{Reply, Stop, ToolSpec};
use crate::event::{Failure, FailureKind};

/// How the agent says that it could not do the task.
pub(super) const GIVE_UP: &str = "CANNOT COMPLETE:";

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Answer(String),
    Failed(Failure),
    /// Neither, with what to tell the model.
    Unusable(String),
}

pub(super) fn judge(reply: &Reply, tools: &[ToolSpec]) -> Verdict {
    let text = reply.text();
    let unusable = |why: &str| Verdict::Unusable(why.to_owned());
    match &reply.stop {
        Stop::Refused(why) => {
            Verdict::Failed(Failure::new(FailureKind::Refusal, format!("the model refused: {why}")))
        }
        Stop::CutOff => unusable(
            "Your reply was cut off by the output limit. Go on with the task, or give your whole final answer more briefly.",
        ),
        Stop::Unfinished(why) => Verdict::Unusable(format!(
            "Your reply did not finish properly ({why}). Go on with the task."
        )),
        Stop::Finished if text.trim().is_empty() => {
            unusable("Your reply was empty. Call a tool, or give your final answer.")
        }
        Stop::Finished if is_call_in_prose(&text, tools) => unusable(
            "You wrote a tool call as text, so nothing ran. Make a real tool call, or give your final answer.",
        ),
        Stop::Finished => match reason_for_giving_up(&text) {
            Some(why) => Verdict::Failed(Failure::new(
                FailureKind::GaveUp,
                format!("the agent could not do the task: {why}"),
            )),
            None => Verdict::Answer(text.trim().to_owned()),
        },
    }
}

/// The lines that are not quoted in a code block.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut quoting = false;
    text.lines().map(str::trim).filter(move |line| {
        quoting ^= line.starts_with("```");
        !quoting
    })
}

fn reason_for_giving_up(text: &str) -> Option<String> {
    let marker = GIVE_UP.trim_end_matches(':');
    let line = prose(text).find(|line| {
        let line = line.trim_start_matches(['*', '#', '_', '`', ' ']);
        let has_colon = crate::text::head(line, GIVE_UP.len()).eq_ignore_ascii_case(GIVE_UP);
        has_colon || line.starts_with(marker)
    });
    // Models also run the marker into the sentence before it.
    let line = line.or_else(|| prose(text).find(|line| line.contains(&format!(". {GIVE_UP} "))))?;
    let start = text.find(line)? + line.to_ascii_uppercase().find(marker)? + marker.len();
    let reason = text[start..].trim_start_matches([':', '*', '_', '`']).trim();
    Some(if reason.is_empty() { "it gave no reason".to_owned() } else { reason.to_owned() })
}

fn is_call_in_prose(text: &str, tools: &[ToolSpec]) -> bool {
    const OPENINGS: &[&str] = &[
        "<tool_call>",
        "<function=",
        "<function_calls>",
        "<invoke name=",
        "[TOOL_CALLS]",
        "<|python_tag|>",
    ];
    if prose(text).any(|line| {
        OPENINGS.iter().any(|tag| line.starts_with(tag)) || line.ends_with("</tool_call>")
    }) {
        return true;
    }
    let is_call = |call: &Value| {
        let names_a_tool =
            tools.iter().any(|tool| call["name"] == tool.name || call["tool"] == tool.name);
        names_a_tool
            && ["arguments", "parameters", "input"].iter().any(|key| call.get(key).is_some())
    };
    serde_json::from_str::<Value>(crate::text::unfenced(text))
        .is_ok_and(|json| is_call(&json) || is_call(&json[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn giving_up() {
        for (text, reason) in [
            ("CANNOT COMPLETE: no database", Some("no database")),
            ("I tried.\n\n**CANNOT COMPLETE:** no database", Some("no database")),
            ("I tried. CANNOT COMPLETE: no database", Some("no database")),
            ("Cannot complete: no database", Some("no database")),
            ("## CANNOT COMPLETE", Some("it gave no reason")),
            ("Done. The log said:\n```\nCANNOT COMPLETE: x\n```", None),
            ("Fixed. The log said: CANNOT COMPLETE: disk full.", None),
            ("The marker is `CANNOT COMPLETE:`, as asked.", None),
        ] {
            assert_eq!(reason_for_giving_up(text).as_deref(), reason, "{text}");
        }
    }

    #[test]
    fn calls_written_as_text() {
        let tools = [ToolSpec::new("Read", "", Value::Null)];
        for (text, is_call) in [
            (r#"<tool_call>[{"name": "Read"}]</tool_call>"#, true),
            ("```json\n{\"name\": \"Read\", \"arguments\": {}}\n```", true),
            (r#"{"name": "Ada", "arguments": 3}"#, false),
            ("The parser now skips `<tool_call>` tags.", false),
        ] {
            assert_eq!(is_call_in_prose(text, &tools), is_call, "{text}");
        }
    }
}
