//! A cheap walk through a workspace's folders. It starts no git, looks at no file but the ignore
//! rules, and stays out of ignored folders.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::config::PROJECT_FOLDER;
use crate::workspace::file_backup::PathKey;
use crate::workspace::listings::{Entry, Listing, Listings};
use crate::workspace::unlocked::Unlocked;
use crate::workspace::version::Stamp;
use crate::{files, text};

pub(super) const MAX_FOLDERS: usize = 500_000;
/// What reckon loads from a project's folder, besides `.reckon`.
pub(super) const PROJECT_NAMES: &[&str] = &[
    ".mcp.json",
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
];
static FIRST_PARTS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let first_parts = PROJECT_NAMES.iter().filter_map(|name| name.split('/').next());
    first_parts.chain([PROJECT_FOLDER]).collect()
});

#[derive(Default)]
pub(super) struct Found {
    /// The folders below the workspace that have a `.git`.
    pub(super) work_trees: Vec<PathBuf>,
    /// The folders that have something that reckon loads.
    pub(super) projects: Vec<PathBuf>,
    /// The folders that were not entered.
    pub(super) skipped: BTreeSet<PathKey>,
    pub(super) is_cut_short: bool,
}

/// The ignore rules that hold in a folder, innermost first.
struct Rules {
    own: Gitignore,
    outer: Option<Rc<Rules>>,
}

impl Rules {
    /// `outer`, with the rules of `file` on top. A pipe in its place has none.
    fn read(folder: &Path, file: &Path, outer: Option<Rc<Self>>) -> Option<Rc<Self>> {
        let Ok(bytes) = files::read_regular(file, files::MIB) else { return outer };
        let mut builder = GitignoreBuilder::new(folder);
        for line in text::decode(&bytes).lines() {
            let _ = builder.add_line(None, line);
        }
        match builder.build() {
            Ok(own) if !own.is_empty() => Some(Rc::new(Self { own, outer })),
            _ => outer,
        }
    }

    fn ignore(&self, folder: &Path) -> bool {
        let mut rules = Some(self);
        while let Some(Self { own, outer }) = rules {
            let found = own.matched(folder, true);
            if !found.is_none() {
                return found.is_ignore();
            }
            rules = outer.as_deref();
        }
        false
    }
}

pub(super) struct Walk<'a> {
    pub(super) workspace: &'a Path,
    pub(super) git_dir: &'a Path,
    /// The user's own ignore rules, for every repository.
    pub(super) excludes_file: Option<&'a Path>,
    /// Whether to enter a folder although it is ignored.
    pub(super) insists_on: &'a dyn Fn(&Path) -> bool,
    pub(super) listings: &'a Listings,
}

impl Walk<'_> {
    /// Outside git, no folder below the workspace is entered.
    pub(super) fn run(&self, unlocked: &mut Unlocked) -> Found {
        let mut found = Found::default();
        unlocked.open(self.workspace, rustix::fs::Access::READ_OK);
        let is_in_git = self.workspace.join(".git").exists();
        let global = self.excludes_file.and_then(|file| Rules::read(self.workspace, file, None));
        let rules = Rules::read(self.workspace, &self.git_dir.join("info/exclude"), global.clone());
        let mut queue = VecDeque::from([(self.workspace.to_owned(), rules)]);
        let mut count = 0;
        while let Some((folder, mut rules)) = queue.pop_front() {
            let listing = match self.list(&folder, unlocked) {
                Ok(listing) => listing,
                Err(error) => {
                    found.is_cut_short |= error.kind() == io::ErrorKind::FileTooLarge;
                    continue;
                }
            };
            let Contents { subfolders, has_git, has_gitignore, has_project } =
                Contents::of(&folder, &listing, unlocked);
            if has_git && folder != self.workspace {
                rules = Rules::read(&folder, &folder.join(".git/info/exclude"), global.clone());
                found.work_trees.push(folder.clone());
            }
            if has_project {
                found.projects.push(folder.clone());
            }
            count += subfolders.len();
            if count > MAX_FOLDERS {
                found.is_cut_short = true;
                continue;
            }
            if is_in_git && has_gitignore && !subfolders.is_empty() {
                rules = Rules::read(&folder, &folder.join(".gitignore"), rules);
            }
            for subfolder in subfolders {
                let is_ignored = rules.as_ref().is_some_and(|rules| rules.ignore(&subfolder));
                if is_in_git && (!is_ignored || (self.insists_on)(&subfolder)) {
                    queue.push_back((subfolder, rules.clone()));
                } else {
                    found.skip(subfolder, unlocked);
                }
            }
        }
        found
    }

    fn list(&self, folder: &Path, unlocked: &mut Unlocked) -> io::Result<Listing> {
        let stamp = folder.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata));
        if let Some(listing) = stamp.and_then(|stamp| self.listings.recall(folder, &stamp)) {
            return Ok(listing);
        }
        unlocked.open(folder, rustix::fs::Access::READ_OK);
        self.listings.read(folder, stamp)
    }
}

impl Found {
    /// Only knocks at the two names that matter most.
    fn skip(&mut self, folder: PathBuf, unlocked: &mut Unlocked) {
        unlocked.open(&folder, rustix::fs::Access::EXEC_OK);
        if folder.join(".git").symlink_metadata().is_ok() {
            self.work_trees.push(folder.clone());
        }
        if folder.join(PROJECT_FOLDER).symlink_metadata().is_ok() {
            self.projects.push(folder.clone());
        }
        self.skipped.insert(PathKey(folder));
    }
}

/// What matters to the guard in one folder.
#[derive(Default)]
struct Contents {
    subfolders: Vec<PathBuf>,
    has_git: bool,
    has_gitignore: bool,
    has_project: bool,
}

impl Contents {
    fn of(folder: &Path, listing: &Listing, unlocked: &mut Unlocked) -> Self {
        let mut contents = Self::default();
        for Entry { name, is_folder } in listing.iter() {
            // Some file systems ignore case.
            if name.eq_ignore_ascii_case(".git") {
                unlocked.open(folder, rustix::fs::Access::EXEC_OK);
                if folder.join(".git").symlink_metadata().is_ok() {
                    contents.has_git = true;
                    continue;
                }
            }
            contents.has_gitignore |= name.eq_ignore_ascii_case(".gitignore");
            contents.has_project |= FIRST_PARTS.iter().any(|it| name.eq_ignore_ascii_case(it));
            if *is_folder {
                contents.subfolders.push(folder.join(name));
            }
        }
        contents
    }
}
