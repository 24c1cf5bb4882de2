//! The linters, formatters and type checkers that a Python project uses, in a form that changes no file.

use itertools::Itertools;

use super::Tool;
use crate::detect::Role;
use crate::detect::automation::{HookFiles, Step};
use crate::detect::folder::Folder;
use crate::detect::reading::shell_words;

struct Known {
    role: Role,
    /// The module, and its subcommand if it has any.
    command: &'static [&'static str],
    /// Keeps it from rewriting.
    guard: &'static str,
    /// Its sections in shared files, and its own files.
    configs: &'static [&'static str],
}

#[rustfmt::skip]
const KNOWN: &[Known] = &[
    Known { role: Role::Lint, command: &["ruff", "check"], guard: " --no-fix --no-fix-only", configs: &["[tool.ruff", "ruff.toml", ".ruff.toml"] },
    Known { role: Role::Lint, command: &["flake8"], guard: "", configs: &["[flake8]", ".flake8"] },
    Known { role: Role::Format, command: &["ruff", "format"], guard: " --check", configs: &["[tool.ruff.format]"] },
    Known { role: Role::Format, command: &["black"], guard: " --check", configs: &["[tool.black]"] },
    Known { role: Role::Format, command: &["isort"], guard: " --check", configs: &[] },
    Known { role: Role::TypeCheck, command: &["mypy"], guard: "", configs: &["[tool.mypy]", "[mypy]", "mypy.ini", ".mypy.ini"] },
    Known { role: Role::TypeCheck, command: &["pyright"], guard: "", configs: &["[tool.pyright]", "pyrightconfig.json"] },
];
/// These rewrite files, or only change how a tool talks.
#[rustfmt::skip]
const DROPPED: &[&str] = &[
    "--fix", "--no-fix", "--fix-only", "--unsafe-fixes", "--exit-non-zero-on-fix", "--show-fixes",
    "--add-noqa", "--check", "--check-only", "--diff", "--watch", "--install-types", "--non-interactive",
];
const SHARED_CONFIGS: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];

pub(super) fn find<'a>(folder: &'a Folder) -> Vec<Tool<'a>> {
    if !folder.steps.is_empty() {
        return KNOWN.iter().filter_map(|known| as_automated(known, folder)).collect();
    }
    // A config alone counts only where nothing says what the project runs.
    let mut tools = KNOWN.iter().filter_map(|known| as_configured(known, folder)).collect_vec();
    tools.dedup_by_key(|tool| tool.role);
    tools
}

fn as_automated<'a>(known: &Known, folder: &'a Folder) -> Option<Tool<'a>> {
    let module = known.command[0];
    let is_a_check = |step: &&Step| {
        // Without such a flag, a formatter is there for developers to tidy up with.
        let checks = ["--check", "--check-only", "--diff", "-c"].iter().any(|flag| step.has(flag));
        let is_clear = step.is_exact && !step.line.contains('{') && !step.has("--verifytypes");
        is_clear && (known.role != Role::Format || checks || step.hook.is_some())
    };
    // Of several runs of one tool, the one that names most is the broadest.
    let steps = folder.steps_of(known.command).filter(is_a_check).collect_vec();
    let first = steps.first()?;
    let alike = steps.iter().filter(|step| step.source == first.source).rev();
    let step =
        *alike.max_by_key(|step| step.words.iter().filter(|word| folder.has(word)).count())?;

    let given = step.words[known.command.len()..].iter().map(String::as_str);
    let given =
        given.filter(|word| !DROPPED.contains(word) && !word.starts_with("--python-version="));
    let mut arguments = format!("{}{}", subcommand(known), known.guard);
    for word in given {
        // The shell of CI would have expanded it.
        let is_glob =
            word.contains('*') && word.chars().all(|c| c.is_alphanumeric() || "*._/".contains(c));
        arguments += &format!(" {}", if is_glob { word.to_owned() } else { shell_words([word]) });
    }
    let mut before = String::new();
    if let Some(files) = step.hook.as_ref().filter(|files| !files.is_given_none) {
        before = feeder_of(files);
        arguments += match module {
            "ruff" => " --force-exclude",
            "isort" => " --filter-files",
            _ => "",
        };
    }
    Some(Tool {
        role: known.role,
        module,
        arguments,
        before,
        step: Some(step),
        source: String::new(),
    })
}

/// Lists the files that pre-commit would give to a hook.
fn feeder_of(files: &HookFiles) -> String {
    let mut before = "git grep -lz --untracked '' -- '*.py' '*.pyi'".to_owned();
    for (flags, patterns) in [("-zP", &files.wanted), ("-zvP", &files.unwanted)] {
        for pattern in patterns {
            // grep takes each line for a pattern. One of several lines is in the verbose form.
            let lines = pattern.lines().map(|line| line.split(" #").next().unwrap_or_default());
            before += &format!(
                " | grep {flags} -e {}",
                shell_words([lines.collect_vec().join(" ").trim()])
            );
        }
    }
    before + " | xargs -0 "
}

fn as_configured<'a>(known: &Known, folder: &Folder) -> Option<Tool<'a>> {
    let holds = |file: &&str, section: &str| folder.text(file).contains(section);
    let source = known.configs.iter().find_map(|config| {
        if config.starts_with('[') {
            SHARED_CONFIGS.into_iter().find(|file| holds(file, config))
        } else {
            folder.first_of(&[config])
        }
    })?;
    let module = known.command[0];
    let names_files = ["\nfiles =", "\npackages ="].iter().any(|key| holds(&source, key));
    let place = if module == "black" || (module == "mypy" && !names_files) { " ." } else { "" };
    let arguments = format!("{}{}{place}", subcommand(known), known.guard);
    Some(Tool {
        role: known.role,
        module,
        arguments,
        before: String::new(),
        step: None,
        source: source.to_owned(),
    })
}

fn subcommand(known: &Known) -> String {
    known.command.get(1).map(|word| format!(" {word}")).unwrap_or_default()
}
