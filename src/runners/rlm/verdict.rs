//! Judges whether a reply with no calls is a final answer.

use serde_json::Value;

use crate::conversation::{Reply, Stop, ToolSpec};
use crate::event::{Failure, FailureKind};
use crate::runners::giving_up::{failure_in, prose};

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Answer(String),
    Failed(Failure),
    /// Neither, with what to tell the model.
    Unusable(String),
}

pub(super) fn judge(reply: &Reply, tools: &[ToolSpec]) -> Verdict {
    let whole = reply.text();
    // Local servers leave the thinking in the text.
    let thought = whole.trim_start().strip_prefix("<think>");
    let text =
        thought.map_or(&*whole, |rest| rest.split_once("</think>").map_or("", |(_, after)| after));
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
        Stop::Finished if is_call_in_prose(text, tools) => unusable(
            "You wrote a tool call as text, so nothing ran. Make a real tool call, or give your final answer.",
        ),
        Stop::Finished => failure_in(text)
            .map_or_else(|| Verdict::Answer(text.trim().to_owned()), Verdict::Failed),
    }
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
    // A call that was meant to run ends the reply, in a code block or out of one.
    let last_block = text
        .trim_end()
        .strip_suffix("```")
        .and_then(|open| open.rsplit_once("```")?.1.split_once('\n'));
    let last_block = last_block.map_or(text, |(_language, code)| code);
    if prose(text).chain(prose(last_block)).any(|line| {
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
    let endings = [last_block, last_block.trim_end().lines().last().unwrap_or_default()];
    endings
        .iter()
        .flat_map(|ending| serde_json::from_str::<Value>(ending))
        .any(|json| is_call(&json) || is_call(&json[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_written_as_text() {
        let tools = [ToolSpec::new("Read", "", Value::Null)];
        for (text, is_call) in [
            (r#"<tool_call>[{"name": "Read"}]</tool_call>"#, true),
            ("```json\n{\"name\": \"Read\", \"arguments\": {}}\n```", true),
            ("I will read it.\n```\n<tool_call>{}\n```", true),
            ("Now:\n{\"name\": \"Read\", \"arguments\": {}}\n", true),
            (r#"{"name": "Ada", "arguments": 3}"#, false),
            ("The parser now skips `<tool_call>` tags.", false),
        ] {
            assert_eq!(is_call_in_prose(text, &tools), is_call, "{text}");
        }
    }
}
