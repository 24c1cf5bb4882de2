//! Reads the command line.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ArgAction, ArgMatches, Command, FromArgMatches};
use itertools::Itertools;

use super::commands::Cli;
use super::ui::output;
use super::{chat, habits, help, unsupported_flags};

/// The command line as users see it.
pub(super) fn grammar() -> Command {
    help::grouped(unsupported_flags::command())
}

pub(super) fn parse() -> Result<Cli, clap::Error> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let mut command = Cli::grammar_of_run();
    let parsed = command.try_get_matches_from_mut(&arguments).or_else(|_| {
        command = grammar();
        command.try_get_matches_from_mut(&arguments)
    });
    let given = match parsed {
        Ok(given) => given,
        Err(error) if !error.use_stderr() => return Err(error),
        Err(error) => {
            let Some(translated) = translate(&arguments)? else {
                return Err(with_tip(error, &arguments));
            };
            arguments.splice(1.., translated.into_iter().map(OsString::from));
            command = grammar();
            command.try_get_matches_from_mut(&arguments).map_err(|it| with_tip(it, &arguments))?
        }
    };
    unsupported_flags::refuse(&command, &given)?;
    for flag in overridden_flags(&command, &given, &arguments) {
        output::warning(&format!("{flag} is given more than once, and only the last counts"));
    }
    Cli::from_arg_matches(&given)
}

fn translate(arguments: &[OsString]) -> Result<Option<Vec<String>>, clap::Error> {
    let texts: Option<Vec<_>> =
        arguments.iter().skip(1).map(|it| it.to_str().map(str::to_owned)).collect();
    let Some(texts) = texts else { return Ok(None) };
    habits::translate(&grammar(), &texts, chat::is_at_a_terminal())
        .map_err(|why| clap::Error::raw(ErrorKind::UnknownArgument, why + "\n"))
}

/// Adds what a newcomer has most likely meant.
fn with_tip(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    let word = |place: usize| arguments.get(place).and_then(|it| it.to_str()).unwrap_or_default();
    let command = word(1);
    let takes_task = matches!(
        (command, word(2)),
        ("run" | "chat", _) | ("job", "run" | "submit") | ("item", "add")
    );
    let is_stray_word =
        error.get(ContextKind::InvalidArg).is_some_and(|it| !it.to_string().starts_with('-'));
    let tip = match (error.kind(), command) {
        (ErrorKind::InvalidSubcommand, "diff" | "undo") => {
            error.remove(ContextKind::SuggestedSubcommand);
            format!("for the last run, use: reckon runs {command} --last")
        }
        (ErrorKind::InvalidSubcommand, _) if arguments.len() == 2 => {
            "to have the agent do a task, use: reckon run PROMPT".to_owned()
        }
        (ErrorKind::UnknownArgument, _) if is_stray_word && takes_task => {
            "put quotes around a task, or a flag's value, that has several words".to_owned()
        }
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

/// The flags that take one value, and were given several different ones.
fn overridden_flags(command: &Command, given: &ArgMatches, arguments: &[OsString]) -> Vec<String> {
    let (mut command, mut given) = (command, given);
    while let Some((name, inner)) = given.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        command = subcommand;
        given = inner;
    }
    let words: Vec<_> = arguments
        .iter()
        .skip(1)
        .take_while(|it| *it != "--")
        .map(|it| it.to_string_lossy())
        .collect();
    let mut values = Vec::new();
    for (index, word) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
        let next = words.get(index + 1).map_or("", |next| next);
        let (flag, value) = word.split_once('=').unwrap_or((word, next));
        let arg = command.get_arguments().find(|arg| habits::is_named(arg, flag));
        let takes_one = arg.filter(|arg| matches!(arg.get_action(), ArgAction::Set));
        values.extend(takes_one.and_then(|arg| Some((arg.get_long()?, value))));
    }
    values
        .into_iter()
        .unique()
        .map(|(name, _)| name)
        .duplicates()
        .map(|name| format!("--{name}"))
        .collect()
}
