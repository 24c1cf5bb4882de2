//! The commands of tox's environments, from `tox.ini`, `tox.toml` or `pyproject.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::Step;
use crate::detect::reading::{strings_in, text_of};
use crate::detect::script::role_of;

/// An environment's settings, each as its lines.
type Section = BTreeMap<String, Vec<String>>;

pub(super) fn steps(folder: &Path) -> Vec<Step> {
    let mut source = "tox.ini";
    let mut sections = of_ini(&text_of(&folder.join(source)));
    for name in ["tox.toml", "pyproject.toml"] {
        if sections.is_empty() {
            let all: Value = toml::from_str(&text_of(&folder.join(name))).unwrap_or_default();
            sections = of_toml(if name == "tox.toml" { &all } else { &all["tool"]["tox"] });
            source = name;
        }
    }
    let base = sections.get("").cloned().unwrap_or_default();
    let mut steps = Vec::new();
    for (_, section) in sections.iter().filter(|(name, _)| is_for_checks(name)) {
        let setting = |key: &str| section.get(key).or(base.get(key)).into_iter().flatten();
        let mut needs = Vec::new();
        for line in setting("deps").filter_map(|line| unconditional(line)) {
            match line.strip_prefix("-r") {
                Some(file) => needs.extend(["-r".to_owned(), file.trim().to_owned()]),
                None => needs.push(line),
            }
        }
        let names = |key| setting(key).flat_map(|line| line.split(',')).filter_map(unconditional);
        needs.extend(names("extras").map(|extra| format!(".[{extra}]")));
        needs.extend(names("dependency_groups").flat_map(|group| ["--group".to_owned(), group]));
        let has_moved = setting("changedir").chain(setting("change_dir")).next().is_some();
        for line in section.get("commands").into_iter().flatten().filter_map(|it| unconditional(it))
        {
            if !line.starts_with('-') {
                let mut step = Step::of(&line, source);
                step.is_exact &= !has_moved;
                let settings =
                    setting("setenv").chain(setting("set_env")).filter_map(|it| unconditional(it));
                for setting in settings {
                    let (name, value) = setting.split_once('=').unwrap_or_default();
                    step.set(name, value);
                }
                step.needs.extend(needs.iter().cloned());
                steps.push(step);
            }
        }
    }
    steps
}

fn is_for_checks(environment: &str) -> bool {
    let tools =
        ["", "style", "ruff", "flake8", "black", "isort", "pyright", "pep8", "linting", "linters"];
    tools.contains(&environment) || environment.starts_with("py") || role_of(environment).is_some()
}

/// `line` with its defaults filled in. `None` if it is only for some special environment.
fn unconditional(line: &str) -> Option<String> {
    let mut line = line.trim().replace("{toxinidir}/", "").replace("{tox_root}/", "");
    if let Some((condition, rest)) = line.split_once(": ")
        && !condition.contains([' ', '='])
    {
        let is_usual =
            condition.starts_with("py{") || condition.starts_with('!') || condition == "test";
        line = is_usual.then(|| rest.trim().to_owned())?;
    }
    if let Some((before, rest)) = line.split_once("{posargs")
        && let Some((default, after)) = rest.split_once('}')
    {
        line = format!("{before}{}{after}", default.trim_start_matches(':'));
    }
    Some(line.replace("{toxinidir}", ".")).filter(|line| !line.trim().is_empty())
}

/// By the environment's name, which is empty for the base of all.
fn of_ini(text: &str) -> BTreeMap<String, Section> {
    let mut sections = BTreeMap::<String, Section>::new();
    let mut name = None;
    let mut key = String::new();
    for line in text.replace("\\\n", " ").lines() {
        let mut value = line.split(" #").next().unwrap_or_default().trim();
        if value.is_empty() || value.starts_with(['#', ';']) {
            continue;
        }
        if line.starts_with('[') {
            let section = value.trim_matches(['[', ']']).strip_prefix("testenv");
            name = section.map(|name| name.trim_start_matches(':').to_owned());
            continue;
        }
        if !line.starts_with([' ', '\t']) {
            let (before, after) = value.split_once('=').unwrap_or((value, ""));
            key = before.trim().to_owned();
            value = after;
        }
        if let Some(name) = &name {
            sections
                .entry(name.clone())
                .or_default()
                .entry(key.clone())
                .or_default()
                .push(value.to_owned());
        }
    }
    sections
}

fn of_toml(tox: &Value) -> BTreeMap<String, Section> {
    if let Some(ini) = tox["legacy_tox_ini"].as_str() {
        return of_ini(ini);
    }
    let line = |value: &Value| match value.as_str() {
        Some(line) => line.to_owned(),
        None => shlex::try_join(strings_in(value)).unwrap_or_default(),
    };
    let section = |settings: &Value| -> Option<Section> {
        let lines = |value: &Value| {
            value.as_array().map_or_else(|| vec![line(value)], |all| all.iter().map(line).collect())
        };
        Some(settings.as_object()?.iter().map(|(key, value)| (key.clone(), lines(value))).collect())
    };
    let named = tox["env"].as_object().into_iter().flatten().map(|(name, it)| (name.clone(), it));
    let all = named.chain([(String::new(), &tox["env_run_base"])]);
    all.filter_map(|(name, settings)| Some((name, section(settings)?))).collect()
}
