//! What the commands of a line come to. To deny, it is enough that one may run. To allow, it must be
//! sure that nothing else does.

use std::collections::BTreeMap;

use super::shell_line::{Part, ShellLine};
use crate::config::Rule;
use crate::text;

/// How far to follow lines that are quoted inside others.
const MAX_NESTING: usize = 4;
const MAX_WRAPPER_WORDS: usize = 32;

/// Programs that run the command in their later arguments.
const WRAPPERS: &[&str] = &[
    "builtin", "busybox", "command", "doas", "env", "exec", "flock", "ionice", "nice", "nohup",
    "setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
/// These choose no program and no file.
const HARMLESS_VARIABLES: &[&str] = &[
    "CI",
    "LANG",
    "LC_*",
    "TZ",
    "TERM",
    "NO_COLOR",
    "FORCE_COLOR",
    "COLUMNS",
    "NODE_ENV",
    "RUST_LOG",
    "RUST_BACKTRACE",
    "PYTHONUNBUFFERED",
    "PYTHONDONTWRITEBYTECODE",
    "GOOS",
    "GOARCH",
    "CGO_ENABLED",
];

/// In `Bash(...)`, `*` spans words. `git diff:*` and `git diff *` match `git diff` alone too.
pub(super) fn matches(rule: &Rule, command: &str) -> bool {
    let Some(pattern) = rule.pattern.as_deref().filter(|_| rule.tool == "Bash") else {
        return false;
    };
    let words = shlex::split(pattern).map(|words| words.join(" "));
    [pattern].into_iter().chain(words.as_deref()).any(|pattern| {
        match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
            Some(start) => {
                let start = start.trim_end();
                text::wildcard(start, command) || text::wildcard(&format!("{start} *"), command)
            }
            None => text::wildcard(pattern, command),
        }
    })
}

/// The parts of a line, and each command also as it would be without its wrappers and its folder.
pub(super) fn all_that_may_run(line: &ShellLine) -> Vec<Part> {
    let mut found = Vec::new();
    unfold(line, 0, &mut BTreeMap::new(), &mut found);
    found
}

fn unfold(
    line: &ShellLine,
    nesting: usize,
    variables: &mut BTreeMap<String, String>,
    found: &mut Vec<Part>,
) {
    for part in &line.parts {
        let Part::Command { assignments, words } = part else {
            found.push(part.clone());
            continue;
        };
        let assigned = assignments.iter().filter_map(|it| it.split_once('='));
        variables.extend(assigned.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if !assignments.is_empty() {
            let words = [&assignments[..], words].concat();
            found.push(Part::Command { assignments: Vec::new(), words });
        }
        let mut expanded = Vec::new();
        for word in words {
            let name = word.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
            match name.and_then(|name| variables.get(name)) {
                Some(value) => expanded.extend(value.split_whitespace().map(str::to_owned)),
                None => expanded.push(word.clone()),
            }
        }
        for words in with_those_inside(&expanded) {
            let mut plain = words.to_vec();
            plain[0] = program_of(words).to_owned();
            if let Some(quoted) = quoted_line(&plain).filter(|_| nesting < MAX_NESTING) {
                unfold(&ShellLine::parse(&quoted), nesting + 1, variables, found);
            }
            let named = (plain != words).then(|| words.to_vec());
            let forms = named.into_iter().chain([plain]);
            found.extend(forms.map(|words| Part::Command { assignments: Vec::new(), words }));
        }
    }
}

fn program_of(words: &[String]) -> &str {
    words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
}

/// The command, and each place in it where another may begin. None is empty.
fn with_those_inside(words: &[String]) -> Vec<&[String]> {
    let mut commands = vec![words];
    let is_option = |word: &str| word.starts_with('-');
    let is_lookup = words.get(1).is_some_and(|it| words[0] == "command" && it == "-v");
    if WRAPPERS.contains(&program_of(words)) && !is_lookup {
        for index in 1..words.len().min(MAX_WRAPPER_WORDS) {
            let word = &words[index];
            commands.push(&words[index..]);
            let may_be_its_own = is_option(word)
                || is_option(&words[index - 1])
                || word.contains('=')
                || word.starts_with(|first: char| first.is_ascii_digit())
                || WRAPPERS.contains(&program_of(&words[index..]));
            if !may_be_its_own {
                break;
            }
        }
    } else if program_of(words) == "find" {
        let runs = words.split(|word| word.starts_with("-exec") || word.starts_with("-ok")).skip(1);
        commands.extend(runs.filter_map(|run| run.split(|word| word == ";" || word == "+").next()));
    }
    commands.retain(|words| !words.is_empty());
    commands
}

/// The line that `eval` or a shell's `-c` is given.
fn quoted_line(words: &[String]) -> Option<String> {
    if words[0] == "eval" {
        return Some(words[1..].join(" "));
    }
    let takes_line =
        |word: &String| !word.starts_with("--") && word.starts_with('-') && word.contains('c');
    let option =
        words.iter().position(takes_line).filter(|_| SHELLS.contains(&words[0].as_str()))?;
    words.get(option + 1).cloned()
}

/// A command as it is written, and then without each thing before it that changes nothing of what runs.
/// One that only sets harmless variables comes to nothing.
pub(super) fn harmless_forms(assignments: &[String], words: &[String]) -> Vec<String> {
    let mut forms = vec![[assignments, words].concat().join(" ")];
    let is_harmless = |assignment: &String| {
        let name = assignment.split('=').next().unwrap_or_default();
        // Programs read no variable of the shell's own, and theirs are in capitals.
        let is_shells = words.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
            && !name.ends_with("_proxy");
        is_shells || HARMLESS_VARIABLES.iter().any(|pattern| text::wildcard(pattern, name))
    };
    let mut rest = Some(words).filter(|_| assignments.iter().all(is_harmless));
    while let Some(words) = rest.filter(|_| forms.len() < MAX_WRAPPER_WORDS) {
        forms.push(words.join(" "));
        rest = without_wrapper(words).filter(|rest| !rest.is_empty());
    }
    forms
}

fn without_wrapper(words: &[String]) -> Option<&[String]> {
    let is_number = |word: &str| word.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
    let start: Vec<_> = words.iter().take(3).map(String::as_str).collect();
    let length = match start[..] {
        ["timeout", time, ..] if is_number(time) => 2,
        ["nice", "-n", amount] if is_number(amount) => 3,
        ["stdbuf", "-oL" | "-o0" | "-eL" | "-e0", ..] => 2,
        ["time" | "nice" | "nohup" | "command" | "builtin" | "xargs", ..] => 1,
        _ => return None,
    };
    words.get(length..)
}
