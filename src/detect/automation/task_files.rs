//! The tasks of a Makefile, a justfile or a Taskfile.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::Step;
use crate::detect::reading::{strings_in, text_of, yaml_of};
use crate::detect::script::{Reach, with_all_that_it_calls};

const MAX_INCLUDED: usize = 20;

pub(in crate::detect) struct Tasks {
    pub(in crate::detect) program: &'static str,
    pub(in crate::detect) file: String,
    /// By name. The first line names the tasks that it needs, and the others are its commands.
    texts: BTreeMap<String, String>,
}

impl Tasks {
    pub(in crate::detect) fn all_in(folder: &Path) -> Vec<Self> {
        type Read = fn(&Path) -> BTreeMap<String, String>;
        let kinds: [(_, &[&str], Read); 3] = [
            ("just", &["justfile", "Justfile", ".justfile"], of_justfile),
            (
                "task",
                &["Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml"],
                of_taskfile,
            ),
            ("make", &["GNUmakefile", "makefile", "Makefile"], of_makefile),
        ];
        let mut all = Vec::new();
        for (program, names, read) in kinds {
            if let Some(file) = names.iter().find(|name| folder.join(name).is_file()) {
                all.push(Self {
                    program,
                    file: (*file).to_owned(),
                    texts: read(&folder.join(file)),
                });
            }
        }
        all
    }

    pub(in crate::detect) fn started_by<'a>(
        &self,
        step: &'a Step,
    ) -> impl Iterator<Item = &'a String> {
        let is_ours = step.program() == self.program && !step.has("-C") && !step.has("-f");
        step.words.iter().skip(1).filter(move |name| is_ours && self.texts.contains_key(*name))
    }

    /// With those of the tasks that it starts.
    pub(in crate::detect) fn reach_of(&self, name: &str) -> Reach {
        let calls = |text: &str| {
            let starts_task = |line: &str| line.contains(self.program) || line.contains("MAKE");
            let lines =
                text.lines().enumerate().filter(|(place, line)| *place == 0 || starts_task(line));
            lines
                .flat_map(|(_, line)| line.split([' ', '\t', '(', ')', ';']))
                .map(str::to_owned)
                .collect()
        };
        let whole = with_all_that_it_calls(name, |name| self.texts.get(name).cloned(), calls);
        let text =
            whole.text.lines().filter(|line| line.starts_with('\t')).map(str::trim).join("\n");
        Reach { text, ..whole }
    }

    pub(in crate::detect) fn has(&self, name: &str) -> bool {
        self.texts.contains_key(name)
    }

    pub(in crate::detect) fn is_phony(&self, name: &str) -> bool {
        self.texts.get(".PHONY").is_some_and(|it| it.split_whitespace().contains(&name))
    }
}

fn of_makefile(path: &Path) -> BTreeMap<String, String> {
    let text = text_of(path);
    let included =
        text.lines().filter_map(|line| line.trim_start_matches('-').strip_prefix("include "));
    let included = included.flat_map(str::split_whitespace).take(MAX_INCLUDED);
    let included = included.map(|name| text_of(&path.with_file_name(name))).join("\n");
    of_rules(&format!("{text}\n{included}"), |head| {
        if head.contains('=') { Vec::new() } else { head.split_whitespace().collect() }
    })
}

fn of_justfile(path: &Path) -> BTreeMap<String, String> {
    of_rules(&text_of(path), |head| {
        let mut words = head.trim_start_matches('@').split_whitespace();
        let name = words.next();
        // A recipe that must be given an argument cannot be run as it is.
        let is_optional =
            |word: &str| word.contains(['=', '\'', '"']) || word.starts_with(['*', '-']);
        name.filter(|_| words.all(is_optional)).into_iter().collect()
    })
}

/// Reads lines of the form `head: needed`, each followed by its indented commands.
fn of_rules(text: &str, names_in: fn(&str) -> Vec<&str>) -> BTreeMap<String, String> {
    let mut texts = BTreeMap::<String, String>::new();
    let mut current = Vec::new();
    let text = text.replace("\\\n", " ");
    for line in text.lines().filter(|line| !line.starts_with('#') && !line.is_empty()) {
        let mut needed = "";
        let mut command = line;
        if !line.starts_with(['\t', ' ']) {
            let rule =
                line.split_once(':').map(|(head, rest)| (head, rest.trim_start_matches(':')));
            let Some((head, rest)) = rule.filter(|(_, rest)| !rest.starts_with('=')) else {
                continue;
            };
            current = names_in(head);
            current.truncate(MAX_INCLUDED);
            let rest = rest.split('#').next().unwrap_or_default();
            (needed, command) = rest.split_once(';').unwrap_or((rest, ""));
        }
        for name in &current {
            let text = texts.entry((*name).to_owned()).or_default();
            text.insert_str(0, format!(" {needed}").trim_end());
            *text += &format!("\n\t{}", command.trim());
        }
    }
    texts
}

fn of_taskfile(path: &Path) -> BTreeMap<String, String> {
    let file = yaml_of(path).unwrap_or_default();
    let mut texts = BTreeMap::new();
    for (name, task) in file["tasks"].as_object().into_iter().flatten() {
        let mut needed = strings_in(&task["deps"]);
        let mut commands =
            [task, &task["cmd"], &task["cmds"]].into_iter().flat_map(strings_in).collect_vec();
        for entry in [task, &task["deps"], &task["cmds"]]
            .into_iter()
            .filter_map(|it| it.as_array())
            .flatten()
        {
            needed.extend(entry["task"].as_str());
            commands.extend(entry["cmd"].as_str());
        }
        let commands = commands.into_iter().flat_map(str::lines).join("\n\t");
        texts.insert(name.clone(), format!(" {}\n\t{commands}", needed.join(" ")));
    }
    texts
}
