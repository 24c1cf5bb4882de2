//! The commands that a project runs on itself: in CI, through tox and nox, and as pre-commit hooks.
//! Does not judge them.

mod ci;
mod expressions;
mod matrix;
mod nox;
mod pre_commit;
mod shell;
mod task_files;
mod tox;
mod workflows;

use std::collections::BTreeMap;
use std::path::Path;

pub(super) use self::pre_commit::Files as HookFiles;
use self::shell::Shell;
pub(super) use self::task_files::Tasks;

const MAX_STEPS: usize = 2000;
/// These start the command that follows, in an environment that reckon sets up by itself.
#[rustfmt::skip]
const WRAPPERS: &[&[&str]] = &[
    &["uv", "run"], &["uv", "tool", "run"], &["uvx"], &["poetry", "run"], &["pdm", "run"],
    &["pipenv", "run"], &["pipx", "run"], &["coverage", "run"], &["bundle", "exec"], &["corepack"],
    &["xvfb-run"], &["time"], &["env"], &["python"], &["python3"], &["{envpython}"], &["{env_python}"],
];
/// Flags of wrappers that are followed by a value.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "--with", "--group", "--only-group", "--extra", "--python", "--from", "--source", "--include",
    "--omit", "--rcfile", "-W", "-X",
];

/// One simple command.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Step {
    /// From the program's name on, without wrappers such as `uv run`.
    pub(super) words: Vec<String>,
    /// As it was written.
    pub(super) line: String,
    /// The file that holds it.
    pub(super) source: String,
    /// It has no variable and no condition, so its arguments can be taken as they are.
    pub(super) is_exact: bool,
    /// The variables that it is given, with their plain values.
    pub(super) variables: BTreeMap<String, String>,
    /// What is installed for it, as arguments of pip.
    pub(super) needs: Vec<String>,
    /// The task of make, just or Task that holds it, such as `make lint`.
    pub(super) task: Option<String>,
    /// For a pre-commit hook, which is given files and not folders.
    pub(super) hook: Option<pre_commit::Files>,
}

impl Step {
    fn of(line: &str, source: &str) -> Self {
        let words = shlex::split(line);
        let is_exact = words.is_some() && !line.contains(['$', '`', '|', '<', '>', '(']);
        let words = words.unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        Self { is_exact, line: line.to_owned(), ..Self::of_words(words, source) }
    }

    fn of_words(words: Vec<String>, source: &str) -> Self {
        let line = words.join(" ");
        let mut step = Self { line, source: source.to_owned(), is_exact: true, ..Self::default() };
        let mut rest = &words[..];
        loop {
            let wrapper =
                WRAPPERS.iter().find(|it| it.len() <= rest.len() && rest[..it.len()] == ***it);
            match (rest, wrapper) {
                (_, Some(wrapper)) => rest = &rest[wrapper.len()..],
                ([flag, value, after @ ..], _) if WITH_VALUE.contains(&flag.as_str()) => {
                    match flag.as_str() {
                        "--with" | "--from" => step.needs.push(value.clone()),
                        "--group" | "--only-group" => {
                            step.needs.extend(["--group".into(), value.clone()])
                        }
                        "--extra" => step.needs.push(format!(".[{value}]")),
                        _ => {}
                    }
                    rest = after;
                }
                ([first, after @ ..], _) if first.starts_with('-') => rest = after,
                ([first, after @ ..], _) if is_assignment(first) => {
                    let (name, value) = first.split_once('=').unwrap_or_default();
                    step.set(name, value);
                    rest = after;
                }
                _ => break,
            }
        }
        step.words = rest.to_vec();
        if let Some(program) = step.words.first_mut() {
            // As in `uvx ruff@0.5.0`.
            if let Some((name, version)) =
                program.split_once('@').filter(|_| !program.contains('/'))
            {
                step.needs.extend((version != "latest").then(|| format!("{name}=={version}")));
                *program = name.to_owned();
            }
            *program = program.rsplit('/').next().unwrap_or_default().to_owned();
        }
        step
    }

    /// An earlier value stays.
    fn set(&mut self, name: &str, value: &str) {
        if !value.contains(['$', '{', '`']) {
            self.variables.entry(name.trim().to_owned()).or_insert(value.trim().to_owned());
        }
    }

    pub(super) fn program(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    /// What it gives to pip, if it installs.
    fn installs(&self) -> &[String] {
        let words: Vec<_> = self.words.iter().take(3).map(String::as_str).collect();
        match words[..] {
            ["pip" | "pip3" | "pipx", "install", ..] => &self.words[2..],
            ["uv", "pip" | "tool", "install"] => &self.words[3..],
            _ => &[],
        }
    }
}

fn is_assignment(word: &str) -> bool {
    let name = word.split_once('=').map_or("", |(name, _)| name);
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// The steps that run in `folder`.
pub(super) fn steps(folder: &Path) -> Vec<Step> {
    let tasks = Tasks::all_in(folder);
    let mut steps = Vec::new();
    for job in ci::jobs(folder) {
        let mut expanded = Vec::new();
        for step in job {
            let inside =
                tasks.iter().flat_map(|tasks| inside_tasks(&step, tasks)).collect::<Vec<_>>();
            expanded.push(step);
            expanded.extend(inside);
        }
        steps.extend(with_needs(expanded));
        steps.truncate(MAX_STEPS);
    }
    steps.extend(tox::steps(folder));
    steps.extend(nox::steps(folder));
    steps.extend(pre_commit::steps(folder));
    steps
}

/// The commands of the tasks that `step` starts.
fn inside_tasks(step: &Step, tasks: &Tasks) -> Vec<Step> {
    let mut inside = Vec::new();
    for name in tasks.started_by(step) {
        for placed in Shell::new(&tasks.file).steps(&tasks.reach_of(name).text) {
            inside.push(Step { task: Some(format!("{} {name}", tasks.program)), ..placed.step });
        }
    }
    inside
}

/// Gives each step of a job what the earlier ones have installed.
fn with_needs(mut job: Vec<Step>) -> Vec<Step> {
    let mut installed = Vec::new();
    for step in job.iter_mut().take(MAX_STEPS) {
        installed.extend_from_slice(step.installs());
        installed.truncate(200);
        step.needs.splice(..0, installed.iter().cloned());
    }
    job
}
