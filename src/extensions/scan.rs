//! Where the files are, whose they are, and whether they may be read.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::{DirEntry, WalkBuilder};
use serde_json::Value;

use super::findings::{Findings, Topic};
use crate::advice::{Front, Hint};
use crate::config::{Reach, TrustRequest};
use crate::environment::Environment;
use crate::permissions::{Access, Permissions};
use crate::{files, text};

/// Of one folder of skills, commands, sub-agents or rules.
const MAX_FILES: usize = 2000;
const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 5;

/// The run that the files are read for.
#[derive(Clone)]
pub(crate) struct Site {
    /// With no links in it.
    pub(crate) cwd: PathBuf,
    pub(crate) env: Environment,
    pub(crate) reach: Reach,
    pub(crate) trusts_project: bool,
    pub(crate) front: Front,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    User,
    Project,
}

/// Something of a project's that needs the user's consent.
pub(crate) struct TrustNeed {
    /// It has one key.
    pub(crate) request: TrustRequest,
    pub(crate) kind: Topic,
    /// What the consent allows, for a person.
    pub(crate) lines: Vec<String>,
}

pub(super) struct Scan<'a> {
    pub(super) site: &'a Site,
    pub(super) permissions: Option<Arc<Permissions>>,
    pub(super) findings: Findings,
    pub(super) trust_needs: Vec<TrustNeed>,
}

impl Site {
    pub(super) fn top(&self) -> &Path {
        files::workspace_of(&self.cwd)
    }

    pub(super) fn reads_project(&self) -> bool {
        self.reach.project.is_some()
    }

    /// The user's own `.claude`, `.codex` or `.agents`.
    pub(super) fn own_folder(&self, name: &str) -> Option<PathBuf> {
        let folder = match name {
            ".claude" => self.env.folder("CLAUDE_CONFIG_DIR", name),
            ".codex" => self.env.folder("CODEX_HOME", name),
            _ => self.env.home().map(|home| home.join(name)),
        };
        folder.filter(|_| self.reach.has_home)
    }

    /// Each folder of these `names` that exists: the project's from `start` upwards, and then the user's.
    pub(super) fn folders(&self, start: &Path, names: &[&str]) -> Vec<(PathBuf, Owner)> {
        let own: Vec<_> = names.iter().filter_map(|name| self.own_folder(name)).collect();
        let above = files::up_to_workspace(start).filter(|_| self.reads_project());
        let projects = above.flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let projects = projects.filter(|folder| !own.contains(folder));
        let mut all: Vec<_> = projects.map(|folder| (folder, Owner::Project)).collect();
        all.extend(own.into_iter().map(|folder| (folder, Owner::User)));
        all.retain(|(folder, _)| folder.is_dir());
        all
    }

    /// An item works in a checkout of its own, and the user has trusted the files of theirs.
    fn users_path(&self, file: &Path) -> PathBuf {
        match self.reach.project.as_deref().zip(files::below(self.top(), file)) {
            Some((project, below)) => files::workspace_of(project).join(below),
            None => file.to_owned(),
        }
    }

    /// Whether a resolved path is outside the repository's own files.
    pub(super) fn is_outside(&self, real: &Path) -> bool {
        !real.starts_with(self.top()) || real.starts_with(self.top().join(".git"))
    }

    /// `why` something is skipped, and how to have it.
    pub(super) fn untrusted(&self, why: &str) -> String {
        // A job's clone is new each time, so no trust in it is recorded.
        let hint = if self.front == Front::Job { Hint::TRUST_ONCE } else { Hint::TRUST };
        hint.after(why, self.front)
    }
}

impl TrustNeed {
    /// For `key` of a project's `file`, with this very `value`.
    pub(super) fn of(
        kind: Topic,
        file: &Path,
        key: &str,
        value: Value,
        lines: Vec<String>,
    ) -> Self {
        let keys = [(key.to_owned(), value)].into();
        Self { request: TrustRequest { file: file.to_owned(), keys }, kind, lines }
    }
}

impl<'a> Scan<'a> {
    pub(super) fn new(site: &'a Site) -> Self {
        Self { site, permissions: None, findings: Findings::default(), trust_needs: Vec::new() }
    }

    pub(super) fn is_trusted(&mut self, mut need: TrustNeed) -> bool {
        let site = self.site;
        need.request.file = site.users_path(&need.request.file);
        let is_trusted = site.trusts_project || need.request.untrusted_keys(&site.env).is_empty();
        self.trust_needs.push(need);
        is_trusted
    }

    /// Where `file` leads, if it may be read. A project's link could send any of the user's files to
    /// the model.
    pub(super) fn follow(&mut self, kind: Topic, file: &Path, owner: Owner) -> Option<PathBuf> {
        let real = match file.canonicalize() {
            Ok(real) => real,
            Err(error) => {
                self.findings.warn(kind, "", file, format!("it cannot be read: {error}"));
                return None;
            }
        };
        if owner == Owner::Project && self.site.is_outside(&real) {
            let target = real.to_string_lossy().into_owned();
            let lines = vec![format!("reads {target}, outside the repository")];
            if !self.is_trusted(TrustNeed::of(kind, file, "link", target.into(), lines)) {
                let why = "it is a link that leaves the repository, and is not followed";
                self.findings.warn(kind, "", file, self.site.untrusted(why));
                return None;
            }
        }
        Some(real)
    }

    /// The first MiB of a `real` file, with LF line ends. `file` is its name in a finding.
    pub(super) fn read(&mut self, kind: Topic, file: &Path, real: &Path) -> Option<String> {
        let is_denied = |it: &Permissions| it.check_denials(Access::Read, real).is_err();
        if self.permissions.as_deref().is_some_and(is_denied) {
            self.findings.unused(kind, "", file, "a rule denies reading it");
            return None;
        }
        let mut bytes = Vec::new();
        let read =
            files::open_regular(real).and_then(|it| it.take(files::MIB).read_to_end(&mut bytes));
        let content = text::decode(&bytes);
        match read {
            Err(error) => self.findings.warn(kind, "", file, format!("it cannot be read: {error}")),
            Ok(_) if content.contains('\0') => self.findings.warn(kind, "", file, "it is not text"),
            Ok(_) => return Some(content.replace("\r\n", "\n").replace('\r', "\n")),
        }
        None
    }

    /// The Markdown files below `folder`, by name. A link to a folder is followed.
    pub(super) fn markdown_in(&mut self, kind: Topic, folder: &Path) -> Vec<PathBuf> {
        if !folder.is_dir() {
            return Vec::new();
        }
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).follow_links(true).max_depth(Some(MAX_DEPTH));
        walk.sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
            // What lies in a skill's folder is that skill's own.
            let is_in_skill = || entry.path().with_file_name("SKILL.md").exists();
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            !(is_hidden
                || (kind == Topic::Skill && entry.depth() > 1 && is_folder(entry) && is_in_skill()))
        });
        let mut found = Vec::new();
        for (count, entry) in walk.build().enumerate() {
            if count == MAX_ENTRIES || found.len() == MAX_FILES {
                let why = "it holds too many files, and the later ones are not used";
                self.findings.warn_of_part(kind, folder, why.to_owned());
                break;
            }
            match entry {
                Ok(entry) if is_wanted(kind, &entry) => found.push(entry.into_path()),
                Ok(_) => {}
                Err(error) => self.findings.warn_of_part(kind, folder, error.to_string()),
            }
        }
        found
    }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|it| it.is_dir())
}

fn is_wanted(kind: Topic, entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    let is_named = match kind {
        Topic::Skill if entry.depth() > 1 => name == "skill.md",
        // A skill that lies loose in the folder gets a warning.
        Topic::Skill | Topic::Agent => name.ends_with(".md") && name != "readme.md",
        _ => name.ends_with(".md"),
    };
    is_named && !is_folder(entry)
}
