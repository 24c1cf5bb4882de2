//! Many commands share the flags of a run. Those that would do nothing for one are refused there,
//! and left out of its help.

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, CommandFactory};

use super::commands::Cli;
use super::flags::{limits, model, tools, verification};

struct Unsupported {
    command: &'static [&'static str],
    /// Long names, or headings of the help.
    flags: &'static [&'static str],
    why: &'static str,
}

const OF_ONE_JOB: &[&str] = &["dry-run", "draft", "phase", "output-schema", "attach"];
const OF_ONE_TASK: &[&str] = &["dry-run", "output-schema"];
const FOR_A_RUN: &str = "that is for `reckon run`";
const HAS_ONE_AGENT: &str = "only `reckon run` takes tries; choose one agent with --agent";
const HAS_NO_TASK: &str = "it has no task to attach that to; pass it to `reckon run`";
const UNSUPPORTED: &[Unsupported] = &[
    Unsupported {
        command: &["verify"],
        flags: &[
            model::HEADING,
            tools::HEADING,
            "protect",
            "require",
            "allow-test-changes",
            "allow-known-failures",
            "no-evidence",
            "max-repairs",
            "max-iterations",
            "max-total-tokens",
            "max-cost",
        ],
        why: "it runs the checks with no agent",
    },
    Unsupported {
        command: &["replay"],
        flags: &[
            "provider",
            "model",
            "fallback-model",
            "sub-model",
            "try",
            "base-url",
            "effort",
            "max-repairs",
            "max-cost",
        ],
        why: "it plays the script with no model",
    },
    Unsupported {
        command: &["mcp", "serve"],
        flags: &[model::HEADING, verification::HEADING, limits::HEADING, "mcp-config"],
        why: "it only offers the built-in tools",
    },
    Unsupported {
        command: &["init"],
        flags: &[tools::HEADING, "output-schema", "append-system-prompt"],
        why: "there is no config key to write; pass it to `reckon run`",
    },
    Unsupported {
        command: &["item", "add"],
        flags: &["dry-run"],
        why: "to take an item back, remove its folder",
    },
    Unsupported {
        command: &["item", "run"],
        flags: &["phase", "output-schema"],
        why: "each phase has its own tools and result; to stop an item early, use --until",
    },
    Unsupported { command: &["chat"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["chat"], flags: OF_ONE_TASK, why: FOR_A_RUN },
    Unsupported { command: &["acp"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["acp"], flags: OF_ONE_TASK, why: FOR_A_RUN },
    Unsupported { command: &["acp"], flags: &["attach"], why: HAS_NO_TASK },
    Unsupported { command: &["init"], flags: &["attach"], why: HAS_NO_TASK },
    Unsupported { command: &["tools"], flags: &["attach"], why: HAS_NO_TASK },
    Unsupported { command: &["resume"], flags: &["try"], why: "a resumed run keeps its agent" },
    Unsupported { command: &["tools"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["demo"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["item", "add"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["item", "run"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["job", "run"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["serve"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["worker"], flags: &["try"], why: HAS_ONE_AGENT },
    Unsupported { command: &["serve"], flags: OF_ONE_JOB, why: "that is for one job or run" },
    Unsupported { command: &["worker"], flags: OF_ONE_JOB, why: "that is for one job or run" },
];

impl Unsupported {
    fn covers(&self, arg: &Arg) -> bool {
        [arg.get_long(), arg.get_help_heading()]
            .into_iter()
            .flatten()
            .any(|name| self.flags.contains(&name))
    }

    fn hide(&self, command: Command, path: &[&str]) -> Command {
        match path {
            [] => command.mut_args(|arg| if self.covers(&arg) { arg.hide(true) } else { arg }),
            [name, rest @ ..] => command.mut_subcommands(|inner| {
                if inner.get_name() == *name { self.hide(inner, rest) } else { inner }
            }),
        }
    }

    fn objection(&self, mut command: &Command, mut given: &ArgMatches) -> Option<String> {
        for name in self.command {
            command = command.find_subcommand(name)?;
            given = given.subcommand_matches(name)?;
        }
        let flag = command.get_arguments().find(|arg| {
            self.covers(arg)
                && given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
        })?;
        let (name, flag) = (self.command.join(" "), flag.get_long()?);
        Some(format!("`reckon {name}` takes no --{flag}: {}\n", self.why))
    }
}

pub(super) fn command() -> Command {
    UNSUPPORTED
        .iter()
        .fold(Cli::command(), |command, unsupported| unsupported.hide(command, unsupported.command))
}

pub(super) fn refuse(command: &Command, given: &ArgMatches) -> Result<(), clap::Error> {
    match UNSUPPORTED.iter().find_map(|unsupported| unsupported.objection(command, given)) {
        Some(why) => Err(clap::Error::raw(ErrorKind::ArgumentConflict, why)),
        None => Ok(()),
    }
}
