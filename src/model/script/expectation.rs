//! Holds a call's result to what a script expects of it.

use serde_json::Value;

use super::capture::{Captured, json_in};
use super::file::{ScriptFile, ScriptedCall};
use crate::conversation::CallResult;
use crate::text;

const MAX_SHOWN: usize = 4000;

/// How `result` falls short of what the script expects. In a replay, which `is_test`, a call must
/// succeed unless it says otherwise.
pub(super) fn complaint(
    call: &ScriptedCall,
    result: &CallResult,
    captured: &Captured,
    is_test: bool,
) -> Option<String> {
    let wrong_ending = wrong_ending(call, result, is_test);
    let exact = call.expect_exact.as_ref().map(|text| anchored(text.trim_end()));
    for expected in call.expect.iter().chain(&exact) {
        if !holds(expected, result.own_text(), captured) {
            let how = wrong_ending.unwrap_or("did not give the expected text");
            return Some(format!("{how}:\n{}", diff(&captured.fill_text(expected), result)));
        }
    }
    if let Some(how) = wrong_ending {
        return Some(with_result(how, result));
    }
    let expected = call.expect_json.as_ref()?;
    let how = match json_in(result) {
        Some(json) => format!(
            "did not give the expected JSON: {}",
            difference(expected, &json, "", captured)?
        ),
        None => "was expected to give JSON".to_owned(),
    };
    Some(with_result(&how, result))
}

pub(super) fn with_result(complaint: &str, result: &CallResult) -> String {
    format!("{complaint}. It gave:\n{}", text::abridge(result.own_text(), MAX_SHOWN))
}

fn diff(expected: &str, result: &CallResult) -> String {
    let expected = expected.trim_start_matches(ScriptFile::START).trim_end_matches(ScriptFile::END);
    let got = format!("{}\n", text::abridge(result.own_text(), MAX_SHOWN).trim_end());
    // A line that differs only where it leaves something open is no difference.
    let mut closed = String::new();
    for line in expected.trim_end().lines() {
        let fits = |got: &&str| {
            line.contains(ScriptFile::ANYTHING) && is_whole(line, got, &Captured::default())
        };
        closed += got.lines().find(fits).unwrap_or(line);
        closed += "\n";
    }
    let diff = similar::TextDiff::from_lines(&closed, &got);
    diff.unified_diff().header("expected", "result").to_string().trim_end().to_owned()
}

/// Says so if the call failed where it should have succeeded, or the reverse.
fn wrong_ending(call: &ScriptedCall, result: &CallResult, is_test: bool) -> Option<&'static str> {
    let names_the_error =
        call.expect.is_some() || call.expect_exact.is_some() || call.expect_json.is_some();
    match call.expect_error {
        Some(true) if !result.is_error => Some("was expected to fail"),
        Some(true) if is_test && result.unanswered && !names_the_error => {
            Some("was expected to answer with an error, and did not answer")
        }
        Some(false) if result.is_error => Some("was expected to succeed"),
        None if is_test && result.is_error => Some("was expected to succeed"),
        _ => None,
    }
}

/// Whether a text holds the pieces of an expectation, in order.
fn holds(expected: &str, text: &str, captured: &Captured) -> bool {
    let is_anchored = expected.contains(ScriptFile::START) || expected.contains(ScriptFile::END);
    let anchored = anchored(text.trim_end());
    has_pieces(expected, if is_anchored { &anchored } else { text }, captured)
}

fn is_whole(expected: &str, text: &str, captured: &Captured) -> bool {
    has_pieces(&anchored(expected), &anchored(text), captured)
}

fn anchored(text: &str) -> String {
    [ScriptFile::START, text, ScriptFile::END].concat()
}

fn has_pieces(expected: &str, mut rest: &str, captured: &Captured) -> bool {
    for piece in expected.split(ScriptFile::ANYTHING) {
        let Some((_, after)) = rest.split_once(&captured.fill_text(piece)) else { return false };
        rest = after;
    }
    true
}

/// The first way in which `got`, which is at `pointer`, is not as `expected`.
fn difference(expected: &Value, got: &Value, pointer: &str, captured: &Captured) -> Option<String> {
    let place = if pointer.is_empty() { "the result" } else { pointer };
    let is_same = match (expected, got) {
        (Value::String(any), _) if any == ScriptFile::ANYTHING => true,
        (Value::String(name), _) if captured.named_by(name) == Some(got) => true,
        // What a regular expression has captured is text, even if it was a number.
        (Value::String(name), Value::Number(number)) => {
            captured.named_by(name).is_some_and(|value| *value == number.to_string())
        }
        (Value::String(pattern), Value::String(text)) => is_whole(pattern, text, captured),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Object(fields), Value::Object(given)) => {
            return fields.iter().find_map(|(key, field)| {
                let pointer = format!("{pointer}/{key}");
                match given.get(key) {
                    Some(value) => difference(field, value, &pointer, captured),
                    None => Some(format!("{pointer} is missing")),
                }
            });
        }
        (Value::Array(items), Value::Array(given)) if items.len() != given.len() => {
            return Some(format!(
                "{place} has {}, not {}",
                text::counted(given.len(), "item"),
                items.len()
            ));
        }
        (Value::Array(items), Value::Array(given)) => {
            let mut pairs = items.iter().zip(given).enumerate();
            return pairs.find_map(|(index, (item, value))| {
                difference(item, value, &format!("{pointer}/{index}"), captured)
            });
        }
        _ => expected == got,
    };
    if is_same {
        return None;
    }
    let mut expected = expected.clone();
    captured.fill(&mut expected);
    let shown = |value: &Value| text::abridge(&value.to_string(), 200).into_owned();
    Some(format!("{place} is {}, not {}", shown(got), shown(&expected)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_marks_only_the_lines_that_differ() {
        let result = CallResult { text: "took 3 s\nred".to_owned(), ..CallResult::default() };
        let diff = diff("took {{*}}\ngreen", &result);
        assert!(diff.ends_with("\n took 3 s\n-green\n+red"), "{diff}");
    }

    #[test]
    fn how_json_differs() {
        let captured =
            Captured([("n".to_owned(), json!("7")), ("any".to_owned(), json!("{{*}}"))].into());
        for (expected, got, said) in [
            (json!({ "a": 5 }), json!({ "a": 5.0, "b": 1 }), ""),
            (json!({ "a": 5 }), json!({ "a": 15 }), "/a is 15, not 5"),
            (json!({ "a": 5 }), json!({ "a": "5" }), "/a is \"5\", not 5"),
            (json!({ "a": null }), json!({}), "/a is missing"),
            (json!({ "a": "{{*}}" }), json!({ "a": [1] }), ""),
            (json!(["n-{{*}}", "{{n}}", "#{{n}}"]), json!(["n-1", 7, "#7"]), ""),
            (json!([{ "a": "b" }]), json!([{ "a": "abc" }]), "/0/a is \"abc\", not \"b\""),
            (json!([1]), json!([1, 2]), "the result has 2 items, not 1"),
            (json!("{{n}}"), json!(8), "the result is 8, not \"7\""),
            (json!("{{any}}"), json!("x"), "the result is \"x\", not \"{{*}}\""),
            (
                json!(9007199254740993_u64),
                json!(9007199254740992_u64),
                "the result is 9007199254740992, not 9007199254740993",
            ),
        ] {
            assert_eq!(difference(&expected, &got, "", &captured).unwrap_or_default(), said);
        }
    }
}
