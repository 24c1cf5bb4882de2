//! Judges whether a reply with no calls is a final answer.

use serde_json::Value;

use super::messages;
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
    let text = without_thinking(&whole);
    let unusable = |why: &str| Verdict::Unusable(why.to_owned());
    match &reply.stop {
        Stop::Refused(why) => {
            Verdict::Failed(Failure::new(FailureKind::Refusal, format!("the model refused: {why}")))
        }
        Stop::CutOff => unusable(messages::REPLY_CUT_OFF),
        Stop::Unfinished(why) => Verdict::Unusable(messages::reply_unfinished(why)),
        Stop::Finished if text.trim().is_empty() => unusable(messages::REPLY_EMPTY),
        Stop::Finished if is_call_in_prose(text, tools) => unusable(messages::CALL_WRITTEN_AS_TEXT),
        Stop::Finished => judge_answer(text),
    }
}

pub(super) fn judge_answer(text: &str) -> Verdict {
    failure_in(text).map_or_else(|| Verdict::Answer(text.trim().to_owned()), Verdict::Failed)
}

/// Local servers leave the model's thinking at the start of its text.
pub(super) fn without_thinking(text: &str) -> &str {
    let Some(thinking) = text.trim_start().strip_prefix("<think>") else { return text };
    thinking.split_once("</think>").map_or("", |(_, after)| after)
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
    use crate::conversation::{Block, Content};

    #[test]
    fn verdicts() {
        let answer = |text: &str| Verdict::Answer(text.to_owned());
        let unusable = |advice: &str| Verdict::Unusable(advice.to_owned());
        let failed = |kind, message: &str| Verdict::Failed(Failure::new(kind, message));
        for (text, stop, verdict) in [
            (" Done.\n", Stop::Finished, answer("Done.")),
            ("<think>CANNOT COMPLETE: hm</think>\nDone.", Stop::Finished, answer("Done.")),
            ("It skips <think> tags.", Stop::Finished, answer("It skips <think> tags.")),
            (" \n", Stop::Finished, unusable(messages::REPLY_EMPTY)),
            ("<think>Never closed", Stop::Finished, unusable(messages::REPLY_EMPTY)),
            ("<tool_call>{}", Stop::Finished, unusable(messages::CALL_WRITTEN_AS_TEXT)),
            ("Done, and", Stop::CutOff, unusable(messages::REPLY_CUT_OFF)),
            (
                "Done.",
                Stop::Unfinished("paused".to_owned()),
                unusable("Your reply did not finish properly (paused). Go on with the task."),
            ),
            (
                "Done.",
                Stop::Refused("no".to_owned()),
                failed(FailureKind::Refusal, "the model refused: no"),
            ),
            (
                "CANNOT COMPLETE: no key",
                Stop::Finished,
                failed(FailureKind::GaveUp, "the agent could not do the task: no key"),
            ),
        ] {
            let block = Block { content: Content::Text { text: text.to_owned() }, native: None };
            let reply = Reply { blocks: vec![block], stop, origin: None };
            assert_eq!(judge(&reply, &[]), verdict, "{text}");
        }
    }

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
