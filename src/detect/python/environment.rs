//! Where a Python project's tools run: under uv or Poetry, in the project's own virtual environment,
//! or in one that lasts for the run.

use itertools::Itertools;

use super::requirements::{Manifest, Requirements};
use super::{Python, Tool};
use crate::detect::folder::Folder;
use crate::detect::reading::shell_words;
use crate::detect::{Found, Role, Use};

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Uv,
    Poetry,
    /// The folder of the project's own virtual environment.
    Own(&'static str),
    Temporary,
}

impl Home {
    fn of(folder: &Folder) -> Self {
        let own = [".venv", "venv"].into_iter().find(|it| folder.has(&format!("{it}/bin/python")));
        if folder.has("uv.lock") {
            Self::Uv
        } else if folder.has("poetry.lock") {
            Self::Poetry
        } else {
            own.filter(|_| folder.when == Use::Now).map_or(Self::Temporary, Self::Own)
        }
    }

    /// Whether `tool` is there, or can be put there, at the version that the project wants.
    fn suits(self, tool: &Tool, folder: &Folder) -> bool {
        let is_locked =
            |file: &str| folder.text(file).contains(&format!("\nname = \"{}\"\n", tool.module));
        // pre-commit gives each hook an environment of its own.
        let is_pinned_hook =
            tool.step.is_some_and(|step| step.hook.is_some() && !step.needs.is_empty());
        let imports_code = matches!(tool.role, Role::Test | Role::TypeCheck);
        match self {
            _ if is_pinned_hook => false,
            Self::Uv => imports_code || is_locked("uv.lock"),
            Self::Poetry => tool.role == Role::Test || is_locked("poetry.lock"),
            Self::Own(own) => {
                tool.role == Role::Test || folder.has(&format!("{own}/bin/{}", tool.module))
            }
            Self::Temporary => imports_code || tool.step.is_none(),
        }
    }
}

pub(super) fn set_up(folder: &Folder, tools: &[Tool]) -> Python {
    let manifest = Manifest::of(folder);
    let home = Home::of(folder);
    let (at_home, apart): (Vec<_>, Vec<_>) =
        tools.iter().partition(|tool| home.suits(tool, folder));
    let needs = Requirements::of(&at_home, folder, &manifest);
    let is_guessed = at_home.iter().any(|tool| tool.step.is_none());
    let mut python = Python::default();
    let mut install = |label, command: String, source: &str| {
        python.found.push(Found::new(Role::Install, label, command, source));
    };

    let (interpreter, before_tasks) = match home {
        _ if at_home.is_empty() => (String::new(), String::new()),
        Home::Uv => {
            install(
                "uv",
                format!("uv sync --inexact --frozen{}", uv_flags(&needs, &at_home, folder)),
                "uv.lock",
            );
            ("uv run --no-sync python".to_owned(), "uv run --no-sync ".to_owned())
        }
        Home::Poetry => {
            let in_ci = folder.steps_of(&["poetry", "install"]).find(|step| step.is_exact);
            let flags = in_ci.map(|step| poetry_flags(&step.words)).unwrap_or_default();
            let command = format!(
                "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction{flags}"
            );
            install("poetry", command, "poetry.lock");
            ("poetry run python".to_owned(), "poetry run ".to_owned())
        }
        Home::Own(own) => (format!("{own}/bin/python"), format!(r#"PATH="$PWD/{own}/bin:$PATH" "#)),
        Home::Temporary => match needs.for_pip(&at_home, folder, &manifest) {
            wanted if wanted.is_empty() => ("python3".to_owned(), String::new()),
            wanted => {
                install(
                    "pip",
                    pip_install("venv", &wanted, is_guessed),
                    source_of(at_home[at_home.len() - 1]),
                );
                (python_in("venv"), r#"PATH="$TMPDIR/venv/bin:$PATH" "#.to_owned())
            }
        },
    };
    if let Some(first) = apart.first() {
        let wanted = Requirements::of(&apart, folder, &manifest).for_pip(&apart, folder, &manifest);
        install("linters", pip_install("linters", &wanted, false), source_of(first));
    }

    for tool in tools {
        let Tool { module, arguments, before, .. } = tool;
        let is_locked = ["unittest", "manage"].contains(module)
            || folder.text("uv.lock").contains(&format!("\nname = \"{module}\"\n"));
        let interpreter = if !home.suits(tool, folder) {
            python_in("linters")
        } else if home == Home::Uv && !is_locked {
            format!("uv run --no-sync --with {module} python")
        } else {
            interpreter.clone()
        };
        // Tests start the project's own programs by name.
        let needs_path = tool.role == Role::Test
            && manifest.has_programs(folder)
            && before_tasks.starts_with("PATH=");
        let path = if needs_path { before_tasks.as_str() } else { "" };
        let command = format!("{path}{before}{interpreter} -m {module}{arguments}");
        let is_one_of_several =
            tools.iter().filter(|it| it.role == Role::Test).count() > 1 && tool.role == Role::Test;
        let label =
            if is_one_of_several { format!("{module}{arguments}") } else { (*module).to_owned() };
        python.found.push(Found::new(tool.role, &label, command, &tool.source).run_by(tool.step));
    }
    Python { before_tasks, ..python }
}

fn source_of<'a>(tool: &'a Tool) -> &'a str {
    tool.step.map_or(&tool.source, |step| &step.source)
}

fn python_in(environment: &str) -> String {
    format!(r#""$TMPDIR/{environment}/bin/python""#)
}

fn pip_install(environment: &str, wanted: &str, is_guessed: bool) -> String {
    // A project that does not say what it needs may rely on the system's packages.
    let shared = if is_guessed { " --system-site-packages" } else { "" };
    let python = python_in(environment);
    format!(
        r#"python3 -m venv{shared} "$TMPDIR/{environment}" && {python} -m pip install -q {wanted}"#
    )
}

/// The groups and extras that the tools need, and those that CI asks for.
fn uv_flags(needs: &Requirements, tools: &[&Tool], folder: &Folder) -> String {
    let mut flags = Vec::new();
    let in_ci = folder
        .steps_of(&["uv", "sync"])
        .next()
        .into_iter()
        .chain(tools.iter().filter_map(|it| it.step));
    for step in in_ci {
        let whole = ["--all-extras", "--all-groups", "--all-packages"];
        flags.extend(whole.into_iter().filter(|flag| step.line.contains(flag)).map(str::to_owned));
        for pair in step.words.windows(2).filter(|_| step.is_exact && step.program() == "uv") {
            if ["--group", "--extra"].contains(&pair[0].as_str()) {
                flags.push(shell_words([pair[0].as_str(), &pair[1]]));
            }
        }
    }
    flags.extend(
        needs.groups.iter().filter(|it| *it != "dev").map(|it| shell_words(["--group", it])),
    );
    flags.extend(needs.extras.iter().map(|extra| shell_words(["--extra", extra])));
    // uv refuses one beside all.
    for (all, one) in [("--all-extras", "--extra "), ("--all-groups", "--group ")] {
        if flags.iter().any(|flag| flag == all) {
            flags.retain(|flag| !flag.starts_with(one));
        }
    }
    flags.iter().unique().map(|flag| format!(" {flag}")).collect()
}

fn poetry_flags(words: &[String]) -> String {
    let mut flags = Vec::new();
    for pair in words.windows(2) {
        let adds = |word: &str| {
            ["--with", "--extras", "-E", "--all-extras", "--all-groups", "--no-root"]
                .contains(&word.split('=').next().unwrap_or(word))
        };
        if adds(&pair[1]) || (["--with", "--extras", "-E"].contains(&pair[0].as_str())) {
            flags.push(format!(" {}", shell_words([pair[1].as_str()])));
        }
    }
    flags.concat()
}
