//! Command lines that reckon's grammar refuses, and whose meaning is plain: those that `claude` and
//! `codex` have taught. Each is put into reckon's own words, or answered with those words. Pure.

use clap::{Arg, Command};

/// What becomes of another CLI's flag.
enum Fate {
    Renamed(&'static str),
    /// It asks for what reckon does anyway.
    Dropped,
    Refused(&'static str),
}

const NEVER_ASKS: &str = "a run never asks, and works in a sandbox; --sandbox off lifts that";
const FOREIGN_FLAGS: &[(&str, Fate)] = &[
    ("--allowedTools", Fate::Renamed("--allowed-tools")),
    ("--tools", Fate::Renamed("--allowed-tools")),
    ("--disallowedTools", Fate::Renamed("--disallowed-tools")),
    ("--max-turns", Fate::Renamed("--max-iterations")),
    ("--max-budget-usd", Fate::Renamed("--max-cost")),
    ("-m", Fate::Renamed("--model")),
    ("--cd", Fate::Renamed("--cwd")),
    ("-s", Fate::Renamed("--sandbox")),
    ("-i", Fate::Renamed("--attach")),
    ("--image", Fate::Renamed("--attach")),
    ("--full-auto", Fate::Dropped),
    ("--skip-git-repo-check", Fate::Dropped),
    ("--dangerously-skip-permissions", Fate::Dropped),
    (
        "--output-format",
        Fate::Refused(
            "pass --json, which prints reckon's own events, one on each line. The last is the outcome",
        ),
    ),
    ("--json-schema", Fate::Refused("put the schema in a file, and pass --output-schema FILE")),
    ("--system-prompt", Fate::Refused("--append-system-prompt adds to reckon's own")),
    (
        "--permission-mode",
        Fate::Refused("a run never asks. To keep it from writing, pass --sandbox read-only"),
    ),
    ("--ask-for-approval", Fate::Refused(NEVER_ASKS)),
    ("-a", Fate::Refused(NEVER_ASKS)),
    ("--yolo", Fate::Refused(NEVER_ASKS)),
    ("--dangerously-bypass-approvals-and-sandbox", Fate::Refused(NEVER_ASKS)),
    (
        "--settings",
        Fate::Refused(
            "reckon reads .claude/settings.json by itself, and takes its own config with --config FILE",
        ),
    ),
    (
        "--worktree",
        Fate::Refused("for work in a checkout of its own, use `reckon item` or `reckon job`"),
    ),
    ("--oss", Fate::Refused("pass --provider ollama --model NAME")),
    ("--profile", Fate::Refused("put those settings in a file, and pass --config FILE")),
    ("-o", Fate::Refused("stdout has only the answer, so write `> FILE`")),
    ("--output-last-message", Fate::Refused("stdout has only the answer, so write `> FILE`")),
];
const TOOL_LISTS: [&str; 3] = ["--allowedTools", "--disallowedTools", "--tools"];
const SANDBOX_MODES: [(&str, &str); 2] =
    [("workspace-write", "workspace"), ("danger-full-access", "off")];

/// A command line, with each flag's value told from the other words.
#[derive(Default)]
struct Line {
    /// Each with its value, if it takes one.
    flags: Vec<(String, Option<String>)>,
    words: Vec<String>,
    /// `-p`, or the command `exec`.
    prints: bool,
    goes_on: bool,
    resumed: Option<String>,
}

/// `arguments` in reckon's words. `None` if they are no habit, and an error if they cannot be met.
pub(super) fn translate(
    grammar: &Command,
    arguments: &[String],
    is_at_terminal: bool,
) -> Result<Option<Vec<String>>, String> {
    let named = |path: &[&str]| {
        path.iter().try_fold(grammar, |command, name| command.find_subcommand(name))
    };
    let [Some(chat), Some(run), Some(item_run)] =
        [&["chat"][..], &["run"], &["item", "run"]].map(named)
    else {
        return Ok(None);
    };
    let known: Vec<_> =
        [grammar, chat, item_run].into_iter().flat_map(Command::get_arguments).collect();
    let first_word = Line::first_word(arguments, &known);
    let is_command = |word: &str| word == "help" || grammar.find_subcommand(word).is_some();
    if first_word.is_some_and(|word| is_command(word) && !matches!(word, "run" | "resume" | "chat"))
    {
        return Ok(None);
    }
    let mut line = Line::read(arguments, &known)?;
    let mut command =
        line.words.first().filter(|word| is_command(word) || *word == "exec").cloned();
    if command.is_some() {
        line.words.remove(0);
    }
    if command.take_if(|name| name == "exec").is_some() {
        line.prints = true;
        if line.words.first().is_some_and(|word| word == "resume") {
            command = Some(line.words.remove(0));
        }
    }
    let is_only_for_items = |(flag, _): &(String, _)| {
        let has = |command: &Command| command.get_arguments().any(|arg| is_named(arg, flag));
        has(item_run) && !has(run) && !has(grammar)
    };
    let item_flag = line.flags.iter().find(|flag| is_only_for_items(flag));
    // An item is named by its number, or by a folder's name that starts with it.
    let is_item =
        |word: &String| word.starts_with(|it: char| it.is_ascii_digit()) && !word.contains(' ');
    let has_task = !line.words.iter().all(is_item);
    let mut start = match command.as_deref() {
        Some("run") if has_task && let Some((flag, _)) = item_flag => {
            return Err(format!(
                "`reckon run` works in the current folder, and has no {flag}; to take a task to a pull \
                 request, use `reckon job run` or `reckon item`"
            ));
        }
        Some("run") if item_flag.is_some() => vec!["item", "run"],
        Some("resume") => vec!["resume"],
        Some("chat") => vec!["chat"],
        Some(_) => vec!["run"],
        None if line.prints => vec!["run"],
        // A single word is more likely a slip for a command.
        None if line.words.iter().any(|word| !word.contains(char::is_whitespace)) => {
            return Ok(None);
        }
        None if is_at_terminal => vec!["chat"],
        None if line.goes_on || line.resumed.is_some() => {
            return Err("to go on with a run, use: reckon resume --last [MESSAGE]".to_owned());
        }
        None if line.words.is_empty() => return Ok(None),
        None => return Err("to have the agent do a task, use: reckon run PROMPT".to_owned()),
    };
    let is_chat = start == ["chat"];
    match &line.resumed {
        Some(id) if is_chat => start.extend(["--resume", id]),
        Some(id) => start = vec!["resume", id],
        None if line.goes_on && is_chat => start.push("--continue"),
        None if line.goes_on => start = vec!["resume", "--last"],
        None => {}
    }
    let mut translated: Vec<_> = start.into_iter().map(str::to_owned).collect();
    for (flag, value) in line.flags {
        translated.push(value.map_or(flag.clone(), |value| format!("{flag}={value}")));
    }
    if line.prints && line.words.is_empty() && translated[0] == "run" && !is_at_terminal {
        translated.push("-".to_owned());
    }
    if line.words.iter().any(|word| word.starts_with('-')) {
        translated.push("--".to_owned());
    }
    translated.extend(line.words);
    Ok(Some(translated))
}

pub(super) fn is_named(arg: &Arg, flag: &str) -> bool {
    match flag.strip_prefix("--") {
        Some(long) => arg.get_long() == Some(long),
        None => arg.get_short().is_some_and(|short| flag == format!("-{short}")),
    }
}

fn takes_value(flag: &str, known: &[&Arg]) -> bool {
    let renamed =
        FOREIGN_FLAGS.iter().any(|(name, fate)| *name == flag && matches!(fate, Fate::Renamed(_)));
    renamed
        || flag == "--output-format"
        || known.iter().any(|arg| is_named(arg, flag) && arg.get_action().takes_values())
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

fn is_setting(word: &str) -> bool {
    word.split_once('=').is_some_and(|(key, _)| !is_flag(key) && !key.contains(' '))
}

impl Line {
    fn first_word<'a>(arguments: &'a [String], known: &[&Arg]) -> Option<&'a str> {
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            if !is_flag(word) {
                return Some(word);
            }
            if takes_value(word, known) {
                rest.next();
            }
        }
        None
    }

    fn read(arguments: &[String], known: &[&Arg]) -> Result<Self, String> {
        let mut line = Self::default();
        let mut rest = arguments.iter().cloned().peekable();
        while let Some(word) = rest.next() {
            if word == "--" {
                line.words.extend(rest.by_ref());
            } else if !is_flag(&word) {
                line.words.push(word);
            } else if let Some((flag, value)) = word.split_once('=') {
                line.add_flag(flag, Some(value.to_owned()))?;
            } else if word == "-c" && rest.peek().is_some_and(|next| is_setting(next)) {
                return Err("reckon has no -c KEY=VALUE: pass the flag, such as --model, or a file with --config".to_owned());
            } else {
                let mut value = if takes_value(&word, known) { rest.next() } else { None };
                // Once the prompt has been given, all that follows is a tool.
                let has_prompt =
                    line.words.iter().any(|it| !matches!(it.as_str(), "run" | "exec" | "chat"));
                if let Some(list) =
                    value.as_mut().filter(|_| has_prompt && TOOL_LISTS.contains(&word.as_str()))
                {
                    while let Some(tool) = rest.next_if(|next| !is_flag(next)) {
                        *list += &format!(",{tool}");
                    }
                }
                line.add_flag(&word, value)?;
            }
        }
        Ok(line)
    }

    fn add_flag(&mut self, flag: &str, mut value: Option<String>) -> Result<(), String> {
        // After codex's `exec`, this is not claude's `--print`.
        let is_profile = flag == "-p" && self.words.first().is_some_and(|word| word == "exec");
        let flag = if is_profile { "--profile" } else { flag };
        let fate = FOREIGN_FLAGS.iter().find(|(name, _)| *name == flag).map(|(_, fate)| fate);
        match (flag, fate) {
            ("-p" | "--print", _) => self.prints = true,
            ("-c" | "--continue", _) => self.goes_on = true,
            ("-r" | "--resume", _) => {
                self.resumed =
                    Some(value.ok_or("name the run to go on with; `reckon runs list` shows them")?);
            }
            ("--output-format", _) if value.as_deref() == Some("text") => {}
            (_, Some(Fate::Dropped)) => {}
            (_, Some(Fate::Refused(advice))) => {
                return Err(format!("reckon has no {flag}: {advice}"));
            }
            _ => {
                let flag = if let Some(Fate::Renamed(ours)) = fate { ours } else { flag };
                let mode =
                    SANDBOX_MODES.iter().find(|(theirs, _)| value.as_deref() == Some(theirs));
                if let Some((_, ours)) = mode.filter(|_| flag == "--sandbox") {
                    value = Some((*ours).to_owned());
                }
                self.flags.push((flag.to_owned(), value));
            }
        }
        Ok(())
    }
}
