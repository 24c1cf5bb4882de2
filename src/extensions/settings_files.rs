//! Claude Code's `settings.json` and Codex's `hooks.json`. One faulty entry costs only that entry.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::findings::{Findings, Topic};
use super::hook_files::{self, HookSource};
use super::rules;
use super::scan::{Owner, Scan, Site};
use crate::config::{self, ConfigError, Format, Hook, same_word};
use crate::permissions::Denial;
use crate::{files, text};

const FILES: [(&str, &str); 3] =
    [(".claude", "settings.json"), (".claude", "settings.local.json"), (".codex", "hooks.json")];
/// What else a team may have there.
const UNREAD: [(&str, &str); 5] = [
    (".claude", "output-styles"),
    (".codex", "config.toml"),
    (".codex", "agents"),
    (".codex", "prompts"),
    (".codex", "rules"),
];
/// What a run takes from the checkout that it works in.
const OF_CHECKOUT: [&str; 8] =
    ["skills", "commands", "agents", "rules", "hooks", "scripts", "CLAUDE.md", "CLAUDE.local.md"];
/// Keys that were surely meant to hold rules or hooks, wherever they are left over.
const MISPLACED: [&str; 7] =
    ["permission", "permissions", "hook", "hooks", "deny", "ask", "disallowedTools"];

/// What holds an agent back, beside the rules in reckon's own settings. A journal keeps it, so that no
/// agent can change it for a resume.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Controls {
    pub(crate) denials: Vec<Denial>,
    pub(crate) hooks: Vec<Hook>,
}

struct SettingsFile {
    path: PathBuf,
    /// For a project's: the folder that it is for, from the top of the workspace.
    project_folder: Option<PathBuf>,
    keys: Map<String, Value>,
}

pub(super) fn load(scan: &mut Scan) -> Result<Controls, ConfigError> {
    let found = find(scan.site, &mut scan.findings)?;
    let turns_off = |file: &&SettingsFile| file.keys.get("disableAllHooks") == Some(&true.into());
    let switches: Vec<_> = found.iter().filter(turns_off).collect();
    let mut denials = Vec::new();
    let mut sources = Vec::new();
    for SettingsFile { path, project_folder, keys } in &found {
        let findings = &mut scan.findings;
        let mut keys = keys.clone();
        match keys.shift_remove("permissions").unwrap_or_default() {
            Value::Null => {}
            Value::Object(mut lists) => {
                denials.extend(rules::take_from(&mut lists, path, project_folder, findings)?);
                note_unread_keys(&lists, "permissions.", path, findings);
            }
            _ => {
                return Err(rules::are_lost(&format!(
                    "{}: `permissions` must be an object",
                    path.display()
                )));
            }
        }
        // A project can turn off its own hooks, and not the user's.
        let switch =
            switches.iter().find(|it| it.project_folder.is_none() || project_folder.is_some());
        match (keys.shift_remove("hooks"), switch) {
            (None, _) => {}
            (Some(_), Some(switch)) => {
                let why = format!("{} sets `disableAllHooks`", switch.path.display());
                findings.unused(Topic::Hook, "hooks", path, why);
            }
            (Some(hooks), None) => {
                sources.push(HookSource {
                    file: path.clone(),
                    project_folder: project_folder.clone(),
                    hooks,
                });
            }
        }
        keys.retain(|key, _| {
            !["$schema", "disableAllHooks", "description"].contains(&key.as_str())
        });
        note_unread_keys(&keys, "", path, findings);
    }
    note_what_is_out_of_reach(scan.site, &mut scan.findings);
    for own in &scan.site.reach.hook_files {
        sources.push(HookSource {
            file: own.file.clone(),
            project_folder: own.is_projects.then(|| project_folder_of(&own.file)),
            hooks: serde_json::to_value(&own.hooks).unwrap_or_default(),
        });
    }
    Ok(Controls { denials, hooks: hook_files::load(scan, sources) })
}

/// An item or a job reads them where no story can change them for the next.
fn find(site: &Site, findings: &mut Findings) -> Result<Vec<SettingsFile>, ConfigError> {
    let project = site.reach.project.as_deref().unwrap_or(&site.cwd);
    let mut found = Vec::new();
    for (home, owner) in site.folders(project, &[".claude", ".codex"]) {
        let is_here = |(folder, _): &&(&str, &str)| {
            home.ends_with(folder) || site.own_folder(folder).as_ref() == Some(&home)
        };
        for path in FILES.iter().filter(is_here).map(|(_, name)| home.join(name)) {
            if let Some(keys) = read(&path, findings)? {
                let project_folder = (owner == Owner::Project).then(|| project_folder_of(&path));
                found.push(SettingsFile { path, project_folder, keys });
            }
        }
        for path in UNREAD.iter().filter(is_here).map(|(_, name)| home.join(name)) {
            if path.exists() {
                findings.unused(Topic::Setting, "", &path, "only its vendor's CLI reads that");
            }
        }
    }
    Ok(found)
}

/// What the user has in their folder, and the run does not get.
fn note_what_is_out_of_reach(site: &Site, findings: &mut Findings) {
    let names = [".agents/skills", ".claude", "CLAUDE.local.md"];
    let Some(project) = &site.reach.project else {
        for path in names.iter().map(|name| site.top().join(name)).filter(|path| path.exists()) {
            findings.unused(Topic::Setting, "", &path, "the project's config is turned off");
        }
        return;
    };
    let users_top = files::workspace_of(project);
    if users_top == site.top() {
        return;
    }
    let inside = users_top.join(".claude").read_dir().into_iter().flatten().flatten();
    let is_set_up = |path: &PathBuf| {
        let is_script = path.extension().is_some_and(|it| it == "sh" || it == "py" || it == "js");
        is_script || OF_CHECKOUT.iter().any(|name| path.ends_with(name))
    };
    let beside = names.iter().map(|name| users_top.join(name));
    for path in inside.map(|entry| entry.path()).chain(beside).filter(is_set_up) {
        if path.exists()
            && files::below(users_top, &path).is_some_and(|it| !site.top().join(it).exists())
        {
            let why = "the work is done in a checkout of its own, which has only what is committed";
            findings.warn(Topic::Setting, "", &path, why);
        }
    }
}

/// For a file in a folder such as `.claude`.
fn project_folder_of(file: &Path) -> PathBuf {
    let folder = file.ancestors().nth(2).unwrap_or(file);
    files::below(files::workspace_of(folder), folder).map(Path::to_owned).unwrap_or_default()
}

fn read(path: &Path, findings: &mut Findings) -> Result<Option<Map<String, Value>>, ConfigError> {
    config::load_if_present(path, Format::Foreign).or_else(|error| {
        let bytes = files::read_regular(path, 16 * files::MIB).unwrap_or_default();
        let source = text::decode(&bytes);
        let has = |word| text::word_starts(&source, word, char::is_alphanumeric).next().is_some();
        if has("deny") || has("ask") {
            return Err(rules::are_lost(&error));
        }
        findings.warn(Topic::Setting, "", path, error.to_string());
        Ok(None)
    })
}

fn note_unread_keys(keys: &Map<String, Value>, prefix: &str, file: &Path, findings: &mut Findings) {
    let is_misplaced = |key: &&String| MISPLACED.iter().any(|it| same_word(it, key));
    let (misplaced, mut others): (Vec<_>, Vec<_>) = keys.keys().partition(is_misplaced);
    others.retain(|key| {
        let name = format!("{prefix}{key}");
        let Some(why) = lapsed_restriction(&name, &keys[*key]) else { return true };
        findings.warn(Topic::Setting, &name, file, why);
        false
    });
    for key in misplaced {
        let why = "rules go in `permissions.deny`, and hooks in `hooks`";
        findings.warn(Topic::Setting, &format!("{prefix}{key}"), file, why);
    }
    if !others.is_empty() {
        let names = others.iter().map(|key| format!("{prefix}{key}")).join(", ");
        findings.unused(Topic::Setting, &names, file, "it is no permission rule and no hook");
    }
}

/// For a setting that holds Claude Code back, and not reckon.
fn lapsed_restriction(key: &str, value: &Value) -> Option<&'static str> {
    match key {
        "permissions.defaultMode" if value == "plan" => {
            Some("the agent may write, unless reckon's own sandbox is `read-only`")
        }
        "sandbox" if value.get("filesystem").or(value.get("network")).is_some() => {
            Some("reckon has a sandbox of its own, which `sandbox` in its own config sets")
        }
        _ => None,
    }
}
