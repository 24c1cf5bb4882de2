//! The places that the user's own config and links lead git to, such as `core.hooksPath`.
//! They are looked up before a run, and never after it: what a run names anew is undone.

use std::path::{Path, PathBuf};

use super::config::{ConfigReader, Setting, is_risky};
use super::places::{Places, Role, common_dir_of};
use crate::environment::Environment;
use crate::files;
use crate::workspace::file_backup::{Copies, FileBackup, MAX_FILE, within};

const MAX_INCLUDES: usize = 100;
/// A config with none of these names no place, which saves starting git.
const SIGNS: [&str; 4] = ["hookspath", "include", "excludesfile", ".git/"];
/// What git itself writes in its folder, besides the files with names in capitals.
const GITS_DATA: [&str; 10] = [
    "index",
    "objects",
    "refs",
    "reftable",
    "packed-refs",
    "logs",
    "shallow",
    "info",
    "modules",
    "worktrees",
];
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push \
    pre-receive update proc-receive post-receive post-update reference-transaction \
    push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman p4-changelist \
    p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change";

/// What some config files say, with all that they include, under whatever condition.
#[derive(Clone, Default)]
pub(super) struct Configs {
    files: Vec<PathBuf>,
    settings: Vec<Setting>,
}

impl Configs {
    pub(super) async fn of_user(reader: &ConfigReader, env: &Environment) -> Self {
        let mut files = Vec::new();
        if env.get("GIT_CONFIG_NOSYSTEM").is_none() {
            files.push(PathBuf::from("/etc/gitconfig"));
        }
        files.extend(env.folder("XDG_CONFIG_HOME", ".config").map(|base| base.join("git/config")));
        files.extend(env.home().map(|home| home.join(".gitconfig")));
        files.extend(env.path("GIT_CONFIG_GLOBAL"));
        Self::default().with(files, reader, env).await
    }

    /// These, and on top the config of the repository at `git_dir`.
    pub(super) async fn with_those_of(
        &self,
        git_dir: &Path,
        reader: &ConfigReader,
        env: &Environment,
    ) -> Self {
        let common = common_dir_of(git_dir).unwrap_or(git_dir);
        let files = vec![common.join("config"), git_dir.join("config.worktree")];
        self.clone().with(files, reader, env).await
    }

    async fn with(mut self, files: Vec<PathBuf>, reader: &ConfigReader, env: &Environment) -> Self {
        let mut unread = std::collections::VecDeque::from(files);
        for _ in 0..MAX_INCLUDES {
            let Some(file) = unread.pop_front() else { break };
            if self.files.contains(&file) {
                continue;
            }
            let bytes = files::read_regular(&file, MAX_FILE).unwrap_or_default();
            let lower = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
            if SIGNS.iter().any(|sign| lower.contains(sign)) {
                for setting in reader.settings_in(&bytes).await.unwrap_or_default() {
                    if setting.key.starts_with("include") && setting.key.ends_with(".path") {
                        let folder = file.parent().unwrap_or(&file);
                        unread.push_back(env.locate(folder, Path::new(&setting.value)));
                    }
                    self.settings.push(setting);
                }
            }
            self.files.push(file);
        }
        self
    }

    pub(super) fn excludes_file(&self, work_tree: &Path, env: &Environment) -> Option<PathBuf> {
        match self.settings.iter().rfind(|setting| setting.key == "core.excludesfile") {
            Some(setting) => Some(env.locate(work_tree, Path::new(&setting.value))),
            None => Some(env.folder("XDG_CONFIG_HOME", ".config")?.join("git/ignore")),
        }
    }

    /// Adds what these name for the repository at `git_dir`, whose commands start in `work_tree`.
    pub(super) fn add_to(
        &self,
        places: &mut Places,
        git_dir: &Path,
        work_tree: &Path,
        env: &Environment,
    ) {
        for file in &self.files {
            add_named(places, file, Role::Config, git_dir);
        }
        for Setting { key, value } in &self.settings {
            let locate = |path: &str| env.locate(work_tree, Path::new(path));
            if key == "core.hookspath" {
                add_named(places, &locate(value), Role::Tree, git_dir);
            } else if key == "core.attributesfile" {
                add_named(places, &locate(value), Role::Single, git_dir);
            } else if is_risky(key, value) {
                let words = value.split([' ', '\t', '"', '\'', '!', ';', '=', '|', '&', '(', ')']);
                for path in words.filter(|word| word.contains(".git/")).map(locate) {
                    if may_be_a_script(&path, git_dir) {
                        add_named(places, &path, Role::Single, git_dir);
                    }
                }
            }
        }
    }
}

/// Whether a command's word is a file in the git folder, and none that git itself keeps changing.
fn may_be_a_script(path: &Path, git_dir: &Path) -> bool {
    let Ok(real) = files::resolve(path) else { return false };
    let Ok(below) = real.strip_prefix(common_dir_of(git_dir).unwrap_or(git_dir)) else {
        return false;
    };
    let first = below.iter().next().unwrap_or_default().to_string_lossy();
    first.contains(char::is_lowercase) && !GITS_DATA.contains(&&*first)
}

/// Adds where the links among `copies` lead.
pub(super) fn add_link_targets(places: &mut Places, copies: &Copies) {
    let mut targets = Vec::new();
    for (link, _) in copies.iter().filter(|(_, copy)| matches!(copy, FileBackup::Link(_))) {
        for (path, place) in within(&places.by_path, link) {
            targets.push((path.clone(), place.clone()));
        }
        if let Some(place) = link.ancestors().find_map(|above| places.by_path.get(above)) {
            targets.push((link.clone(), place.clone()));
        }
    }
    for (path, place) in targets {
        add_named(places, &path, place.role, &place.home);
    }
}

/// Adds the place that `path` leads to, and each link and folder on the way there.
fn add_named(places: &mut Places, path: &Path, role: Role, home: &Path) {
    let Ok(real) = files::resolve(path) else { return };
    let holds_a_repository = places.git_dirs.iter().any(|git_dir| git_dir.starts_with(&real))
        || places.work_trees.contains(real.as_path());
    if role == Role::Tree && holds_a_repository {
        for hook in HOOKS.split(' ') {
            add_if_covered(places, &real.join(hook), Role::Single, home);
        }
    } else {
        add_if_covered(places, &real, role, home);
    }
    for folder in real.ancestors().skip(1) {
        add_if_covered(places, folder, Role::Single, home);
    }
    for link in path.ancestors().filter(|step| step.is_symlink()) {
        if let (Some(Ok(folder)), Some(name)) =
            (link.parent().map(files::resolve), link.file_name())
        {
            add_if_covered(places, &folder.join(name), Role::Single, home);
        }
    }
}

fn add_if_covered(places: &mut Places, path: &Path, role: Role, home: &Path) {
    if places.covers(path) && !places.work_trees.contains(path) {
        let may_be_in_diff = !places.is_in_a_git_dir(path);
        places.add(path.to_owned(), role, home, may_be_in_diff);
        // It may be known already, as a folder on the way to another place.
        if let Some(place) = places.by_path.get_mut(path)
            && place.role == Role::Single
            && role == Role::Tree
        {
            place.role = role;
        }
    }
}
