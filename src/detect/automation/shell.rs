//! The simple commands of a shell script, and of the project's own scripts that it starts. It reads
//! line by line, and runs nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{MAX_STEPS, Step};
use crate::detect::reading::ShellScript;

const MAX_NESTING: usize = 3;
const MAX_VALUE_BYTES: usize = 1000;

#[derive(PartialEq)]
pub(super) struct PlacedStep {
    pub(super) step: Step,
    /// Where it runs, from the top of the repository.
    pub(super) folder: String,
}

/// The state in which a script begins.
#[derive(Clone, Default)]
pub(super) struct Shell<'a> {
    /// The top of the repository. Without it, no other script is read.
    top: Option<&'a Path>,
    /// The file that holds the script.
    source: String,
    folder: String,
    /// Where `popd`, or the end of a subshell, leads back to.
    outer_folders: Vec<String>,
    /// Those whose values are known, the script's arguments among them.
    variables: BTreeMap<String, String>,
    /// How many scripts have led to this one.
    nesting: usize,
    /// How many conditions, loops and functions are open.
    depth: usize,
}

impl<'a> Shell<'a> {
    pub(super) fn new(source: &str) -> Self {
        Self { source: source.to_owned(), ..Self::default() }
    }

    pub(super) fn in_folder(self, top: &'a Path, folder: &str) -> Self {
        Self { top: Some(top), folder: joined("", folder), ..self }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        if value.contains(['$', '{', '`']) || value.len() > MAX_VALUE_BYTES {
            self.variables.remove(name);
        } else {
            self.variables.insert(name.to_owned(), value.to_owned());
        }
    }

    pub(super) fn steps(mut self, script: &str) -> Vec<PlacedStep> {
        let mut steps = Vec::new();
        self.read(script, &mut steps);
        steps
    }

    fn read(&mut self, script: &str, steps: &mut Vec<PlacedStep>) {
        let script = script.replace("\\\n", " ");
        for command in commands_of(&script).into_iter().take(MAX_STEPS) {
            if steps.len() >= MAX_STEPS {
                return;
            }
            let command = self.expanded(command.trim().trim_start_matches(['@', '+']));
            if self.assign(&command) {
                continue;
            }
            let mut step = Step::of(&command, &self.source);
            let is_closed = ["; fi", "; done", "; esac"].iter().any(|end| command.contains(end));
            match step.program() {
                "if" | "for" | "while" | "case" if !is_closed => self.depth += 1,
                _ if command.ends_with('{') => self.depth += 1,
                "fi" | "done" | "esac" | "}" => self.depth = self.depth.saturating_sub(1),
                "cd" => {
                    self.folder = self.destination(step.words.get(1).map_or("", String::as_str))
                }
                "pushd" | "(" => {
                    self.outer_folders.push(self.folder.clone());
                    if step.program() == "pushd" {
                        self.folder =
                            self.destination(step.words.get(1).map_or("", String::as_str));
                    }
                }
                "popd" | ")" => self.folder = self.outer_folders.pop().unwrap_or_default(),
                // In a script, that is too often a function that is never called, or an opt-in.
                _ if self.depth > 0 && self.nesting > 0 => continue,
                // What may fail is no check.
                _ if command.contains("|| true")
                    || command.starts_with('-')
                    || step.has("--exit-zero") =>
                {
                    continue;
                }
                "" | "echo" => continue,
                _ => {}
            }
            step.is_exact &= self.depth == 0 && !step.words.iter().any(|word| word.ends_with(';'));
            for (name, value) in &self.variables {
                step.set(name, value);
            }
            steps.push(PlacedStep { step, folder: self.folder.clone() });
            self.follow(&command, steps);
        }
    }

    /// With the values of the variables that are known.
    fn expanded(&self, command: &str) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""\$(@)"|\$(\w+|@)|\$\{(\w+|@)(?::?-([^{}$]*))?\}"#)
                .expect("the pattern is valid")
        });
        let value = |found: &Captures| {
            let name = found.iter().skip(1).flatten().next().map_or("", |name| name.as_str());
            let known = self.variables.get(name).map(String::as_str);
            known.or(found.get(4).map(|default| default.as_str())).unwrap_or(&found[0]).to_owned()
        };
        VARIABLE.replace_all(command, value).into_owned()
    }

    /// Returns whether `command` does nothing but set a variable.
    fn assign(&mut self, command: &str) -> bool {
        let words = shlex::split(command.trim_start_matches("export ")).unwrap_or_default();
        let [word] = &words[..] else { return false };
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some((name, value)) = word.split_once('=').filter(|(name, _)| is_name(name)) else {
            return false;
        };
        if self.depth == 0 {
            self.set(name, value);
        } else if self.variables.get(name).is_some_and(|old| !old.is_empty()) {
            // An empty one is the usual default of an option, such as a folder before a program.
            self.variables.remove(name);
        }
        true
    }

    /// Where `cd` leads. Scripts often find the top through their own path, or through git.
    fn destination(&self, way: &str) -> String {
        let after_command = way.rsplit(')').next().unwrap_or_default();
        if way.contains("dirname") {
            joined(&self.source, &format!("../{after_command}"))
        } else if way.contains("--show-toplevel") {
            joined("", after_command)
        } else {
            joined(&self.folder, way)
        }
    }

    /// Adds the steps of the project's shell script that `command` starts, if it starts one.
    fn follow(&mut self, command: &str, steps: &mut Vec<PlacedStep>) {
        let Some(top) = self.top.filter(|_| self.nesting < MAX_NESTING) else { return };
        let Some(script) = ShellScript::started_by(command, &top.join(&self.folder)) else {
            return;
        };
        let source = format!("./{}", joined(&self.folder, &script.path));
        let mut inner = Self { source, nesting: self.nesting + 1, ..self.clone() };
        let is_argument = |name: &str| name == "@" || name.parse::<usize>().is_ok();
        inner.variables.retain(|name, _| !is_argument(name));
        for (place, argument) in script.arguments.iter().enumerate() {
            inner.set(&(place + 1).to_string(), argument);
        }
        inner.set("@", &script.arguments.join(" "));
        for (name, value) in script.preamble.iter().filter_map(|word| word.split_once('=')) {
            inner.set(name, value);
        }
        inner.read(&script.text, steps);
        if script.preamble.iter().any(|word| word == "." || word == "source") {
            self.variables
                .extend(inner.variables.into_iter().filter(|(name, _)| !is_argument(name)));
        }
    }
}

/// Without comments, here-documents, and what runs only if a test such as `[ -n "$X" ]` holds.
fn commands_of(script: &str) -> Vec<&str> {
    static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[^<]<<-?\s*['"]?([A-Za-z_]+)"#).expect("the pattern is valid")
    });
    let mut commands = Vec::new();
    let mut lines = script.lines().map(str::trim);
    while let Some(line) = lines.next() {
        let is_test = line.starts_with('[') || line.starts_with("test -");
        if line.starts_with('#') || (is_test && line.contains("&&")) {
            continue;
        }
        commands.extend(line.split("&&"));
        if let Some(end) = HERE_DOCUMENT.captures(line) {
            lines.find(|line| *line == &end[1]);
        }
    }
    commands
}

/// `way` from `folder`. It never leads above the top.
pub(super) fn joined(folder: &str, way: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(way.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}
