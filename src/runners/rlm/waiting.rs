//! Tells a call that waits on purpose from one that is merely slow. This is a guess from the call's
//! text, and a wrong one only moves the point at which a run counts as stuck.

use serde_json::{Map, Value};

use crate::config::snake_case;
use crate::conversation::Call;
use crate::tools::CALL_TOOL;

/// A shorter call is no pause, whatever it says.
const SHORTEST_WAIT_MS: u64 = 1000;
/// The arguments in which tools take a shell command.
const COMMAND_ARGUMENTS: &[&str] = &["command", "cmd", "script"];
/// How far to follow commands that are quoted inside others.
const MAX_NESTING: usize = 4;

/// Words of the shell's own that come before a command.
const KEYWORDS: &[&str] = &["if", "then", "elif", "else", "while", "until", "do", "{", "!"];
/// Programs that run the command in their later arguments.
const WRAPPERS: &[&str] = &[
    "timeout", "time", "env", "nice", "nohup", "sudo", "command", "exec", "busybox", "ssh",
    "docker", "podman", "kubectl",
];
/// Programs that take a whole command line as one argument.
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ssh", "eval"];

pub(super) fn is_wait(call: &Call, duration_ms: u64) -> bool {
    if duration_ms < SHORTEST_WAIT_MS {
        return false;
    }
    if call.tool != CALL_TOOL {
        return asks_to_wait(&call.tool, &call.arguments);
    }
    let tool = call.arguments.get("name").and_then(Value::as_str).unwrap_or_default();
    let arguments = call.arguments.get("arguments").and_then(Value::as_object);
    asks_to_wait(tool, arguments.unwrap_or(&Map::new()))
}

fn asks_to_wait(tool: &str, arguments: &Map<String, Value>) -> bool {
    // An MCP tool's name starts with its server's, which says nothing of the tool.
    let own_name = tool.rsplit("__").next().unwrap_or(tool);
    names_a_wait(own_name)
        || arguments.iter().any(|(name, value)| match value {
            Value::String(line) => COMMAND_ARGUMENTS.contains(&name.as_str()) && sleeps(line, 0),
            Value::Number(length) => names_a_wait(name) && length.as_f64() > Some(0.0),
            Value::Bool(is_on) => names_a_wait(name) && *is_on,
            _ => false,
        })
}

/// Such as `sleep`, `pollStatus` and `browser_wait_for`, but not `get_sleep_score`.
fn names_a_wait(name: &str) -> bool {
    let name = snake_case(name);
    let mut words = name.split(['_', '-', '.']).filter(|word| !word.is_empty());
    matches!(words.next(), Some("sleep" | "wait" | "await" | "poll"))
        || words.any(|word| word == "wait")
}

/// Whether a shell command line runs `sleep` or `wait`, or holds code that calls `sleep`.
fn sleeps(line: &str, nesting: usize) -> bool {
    if line.contains("sleep(") || line.trim() == "wait" {
        return true;
    }
    nesting <= MAX_NESTING && simple_commands(line).iter().any(|words| is_sleep(words, nesting))
}

fn is_sleep(words: &[String], nesting: usize) -> bool {
    let nested = |line: &str| sleeps(line, nesting + 1);
    let mut quoted_substitutions = words.iter().filter_map(|word| word.split_once("$("));
    if quoted_substitutions.any(|(_, line)| nested(line)) {
        return true;
    }
    let is_prefix = |word: &&String| KEYWORDS.contains(&word.as_str()) || word.contains('=');
    let words = &words[words.iter().take_while(is_prefix).count()..];

    // Any of a wrapper's arguments may be where its command starts.
    let is_wrapped = words.first().is_some_and(|word| WRAPPERS.contains(&file_name(word)));
    let candidates = if is_wrapped { words.len() } else { 1 };
    words.iter().enumerate().take(candidates).any(|(index, program)| {
        let arguments = &words[index + 1..];
        match file_name(program) {
            "sleep" => index == 0 || arguments.first().is_some_and(|word| is_duration(word)),
            "wait" => index == 0 && !arguments.is_empty(),
            name if SHELLS.contains(&name) => {
                arguments.iter().any(|word| word.contains(' ') && nested(word))
            }
            _ => false,
        }
    })
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_duration(word: &str) -> bool {
    word.starts_with('$') || word.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok()
}

/// Splits a command line at its operators, and each part into words without their quotes. It knows
/// nothing of here-documents, whose lines are taken for commands.
fn simple_commands(line: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    // The line break ends the last command.
    let mut characters = line.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => word.extend(characters.next().filter(|next| *next != '\n')),
            (Some(_), _) => word.push(character),
            (None, '\'' | '"') => quote = Some(character),
            (None, '#') if word.is_empty() => while characters.next_if(|c| *c != '\n').is_some() {},
            (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '`') => {
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                if !matches!(character, ' ' | '\t') {
                    commands.push(std::mem::take(&mut words));
                }
            }
            (None, _) => word.push(character),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_command_that_runs_sleep_sleeps() {
        for (line, expected) in [
            ("sleep 5", true),
            ("wait", true),
            ("wait 4711; tail log", true),
            ("curl -s localhost:3000||sleep 2", true),
            ("# it's not up yet\nsleep \"$DELAY\" && cat log", true),
            ("until test -f done; do sleep 1; done", true),
            ("(LC_ALL=C /bin/sleep 0.5m)", true),
            ("echo \"state: $(sleep 1; cat state)\"", true),
            ("timeout 60 bash -c 'while ! make ready; do sleep 1; done'", true),
            ("kubectl exec app -- sleep 10s", true),
            ("ssh build 'sleep 5; tail log'", true),
            ("python3 -c 'import time; time.sleep(5)'", true),
            ("uv run python3.12 - <<EOF\nimport time\ntime.sleep(5)\nEOF", true),
            ("pytest test_sleep.py", false),
            ("python3 sleep.py", false),
            ("bash tests/sleep", false),
            ("timeout 60 pytest -k sleep", false),
            ("timeout 60 grep -r 'sleep 1' .", false),
            ("git commit -m \"Retry; sleep 1 between tries\"", false),
            ("echo sleep 5", false),
            ("make # then; sleep 5", false),
            ("", false),
        ] {
            assert_eq!(sleeps(line, 0), expected, "{line}");
        }
    }

    #[test]
    fn a_wait_is_asked_for_and_takes_a_second() {
        for (tool, arguments, duration_ms, expected) in [
            ("Bash", json!({ "command": "sleep 1" }), 1000, true),
            ("Bash", json!({ "command": "sleep 0.1" }), 999, false),
            ("Grep", json!({ "pattern": "sleep 1" }), 5000, false),
            ("mcp__ci__wait_for_build", json!({}), 5000, true),
            ("mcp__ci__wait_for_build", json!({}), 10, false),
            ("mcp__web__browserWaitFor", json!({}), 5000, true),
            ("mcp__ci__status", json!({ "sleep_seconds": 5 }), 5000, true),
            ("mcp__ci__status", json!({ "wait": true }), 5000, true),
            ("mcp__ci__status", json!({ "wait": false, "sleep": 0 }), 5000, false),
            ("mcp__remote__exec", json!({ "command": "sleep 5; uptime" }), 5000, true),
            ("mcp__sleep__get_sleep_score", json!({ "query": "sleep" }), 5000, false),
            ("CallTool", json!({ "name": "mcp__clock__sleep" }), 5000, true),
            ("CallTool", json!({ "name": "x", "arguments": { "cmd": "sleep 5" } }), 5000, true),
            ("CallTool", json!({ "name": "x", "arguments": { "path": "sleep" } }), 5000, false),
        ] {
            let call = Call {
                id: String::new(),
                local_id: false,
                tool: tool.to_owned(),
                arguments: arguments.as_object().unwrap().clone(),
                malformed: false,
            };
            assert_eq!(is_wait(&call, duration_ms), expected, "{tool} {arguments}");
        }
    }
}
