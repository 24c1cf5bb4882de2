//! Reads a checkout's `.git` as plain files. Git never opens it, as its config could name a
//! program, and its links and alternates could lead to what the agent may not read.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::{self, MIB};
use crate::git::CommitId;
use crate::process::remove_tree;

const MAX_FILES: usize = 500_000;
/// Of all refs and their logs together.
const MAX_TEXT: u64 = 64 * MIB;
/// Of a file that holds one path.
const MAX_LINK: u64 = 8192;

/// What points to an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pointer {
    /// The `HEAD` of the checkout itself.
    Head,
    /// A ref under `refs/remotes/`, whose commits are somewhere else too.
    Remote,
    /// Any other ref, by its full name.
    Ref(String),
    Stash,
    /// A line of a ref's log, or the detached `HEAD` of another work tree.
    Trace,
}

/// What the `.git` has on a folder that `git worktree add` made.
pub(super) struct WorktreeRecord {
    /// Its folder in `.git/worktrees/`.
    pub(super) name: OsString,
    /// Where it was made. It may have moved or gone since, and the agent can write anything here.
    pub(super) folder: PathBuf,
    /// The object at its `HEAD`.
    pub(super) head: Option<String>,
    pub(super) index: Option<PathBuf>,
}

/// What is checked out, and where the remotes' branches were last seen.
pub(super) struct Head {
    pub(super) commit: CommitId,
    pub(super) remote_tips: Vec<CommitId>,
}

pub(super) struct AgentsGit {
    folder: PathBuf,
    /// Its regular files, from `folder` on, that no link leads to.
    files: Vec<PathBuf>,
}

impl AgentsGit {
    /// It is empty if the agent removed it, or put a link or a file in its place.
    pub(super) fn of(checkout: &Path) -> io::Result<Self> {
        Self::at(checkout.join(".git"))
    }

    /// That of a submodule's `folder`, which usually lies in the `.git` of the `checkout`.
    pub(super) fn of_submodule(checkout: &Path, folder: &Path) -> io::Result<Self> {
        match path_in(&folder.join(".git"), "gitdir: ") {
            Some(linked) if files::is_inside(checkout, &linked) => Self::at(linked.canonicalize()?),
            _ => Self::of(folder),
        }
    }

    fn at(folder: PathBuf) -> io::Result<Self> {
        let mut files = Vec::new();
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            for entry in ignore::WalkBuilder::new(&folder).standard_filters(false).build() {
                let entry = entry.map_err(io::Error::other)?;
                if entry.file_type().is_some_and(|kind| kind.is_file()) {
                    files.extend(files::below(&folder, entry.path()).map(Path::to_owned));
                }
                if files.len() > MAX_FILES {
                    return Err(io::Error::other(format!("it has more than {MAX_FILES} files")));
                }
            }
        }
        Ok(Self { folder, files })
    }

    /// The loose objects and the packs.
    fn objects(&self) -> impl Iterator<Item = &Path> {
        let objects = self.files.iter().filter_map(|file| file.strip_prefix("objects").ok());
        objects.filter(|file| {
            let is_loose = file.parent().is_some_and(|folder| folder.as_os_str().len() == 2);
            let is_of_pack = file.extension().is_some_and(|end| end == "pack" || end == "idx");
            is_loose || (file.starts_with("pack") && is_of_pack)
        })
    }

    pub(super) fn has_objects(&self) -> bool {
        self.objects().next().is_some()
    }

    /// Makes `store` a new folder of objects with the agent's in it, which borrows those of the
    /// repository at `git_dir`.
    pub(super) fn lend_objects(&self, store: &Path, git_dir: &Path) -> io::Result<()> {
        remove_tree(store);
        let shared = git_dir.join("objects");
        files::write_private(&store.join("info/alternates"), shared.as_os_str().as_bytes())?;
        self.link_objects(store)
    }

    /// Puts those of the agent's objects into `store` that it lacks.
    pub(super) fn link_objects(&self, store: &Path) -> io::Result<()> {
        for object in self.objects() {
            let original = self.folder.join("objects").join(object);
            let link = store.join(object);
            files::create_private_dir(link.parent().unwrap_or(store))?;
            if std::fs::hard_link(&original, &link).is_err() && !link.exists() {
                std::fs::copy(&original, &link)?;
            }
        }
        Ok(())
    }

    /// Each object that something points to, with the first of its pointers in their order.
    pub(super) fn pointers(&self) -> io::Result<BTreeMap<String, Pointer>> {
        Ok(pointers_in(&self.texts()?))
    }

    /// `None` before the first commit.
    pub(super) fn head(&self) -> io::Result<Option<Head>> {
        let texts = self.texts()?;
        let refs = refs_in(&texts);
        let head = texts.get("HEAD").map(|head| object_at(head, &refs));
        let remote = refs.iter().filter(|(name, _)| name.starts_with("refs/remotes/"));
        let remote_tips =
            remote.filter(|(_, id)| is_object_id(id)).map(|(_, id)| CommitId::new(*id));
        let head = head.filter(|id| is_object_id(id)).map(CommitId::new);
        Ok(head.map(|commit| Head { commit, remote_tips: remote_tips.collect() }))
    }

    /// The commits at which a shallow clone's history ends. Empty for any other.
    pub(super) fn shallow_ends(&self) -> io::Result<Vec<u8>> {
        if !self.files.iter().any(|file| file == "shallow") {
            return Ok(Vec::new());
        }
        files::read_regular(&self.folder.join("shallow"), MIB)
    }

    pub(super) fn worktrees(&self) -> io::Result<Vec<WorktreeRecord>> {
        let texts = self.texts()?;
        let refs = refs_in(&texts);
        let mut worktrees = Vec::new();
        for file in self.files.iter().filter(|file| file.ends_with("gitdir")) {
            let Some(record) = file.parent() else { continue };
            let Some(name) = name_of_record(record) else { continue };
            let Some(link) = path_in(&self.folder.join(file), "") else { continue };
            let head = texts.get(record.join("HEAD").to_string_lossy().as_ref());
            let head = head.map(|head| object_at(head, &refs)).filter(|id| is_object_id(id));
            let index = record.join("index");
            worktrees.push(WorktreeRecord {
                name,
                folder: link.parent().unwrap_or(&link).to_owned(),
                head: head.map(str::to_owned),
                index: self.files.contains(&index).then(|| self.folder.join(index)),
            });
        }
        Ok(worktrees)
    }

    /// The contents of the refs and their logs, by their paths from `.git` on.
    fn texts(&self) -> io::Result<BTreeMap<String, String>> {
        let mut texts = BTreeMap::new();
        let mut room = MAX_TEXT;
        for file in &self.files {
            let is_in = |folder| file.starts_with(folder);
            let is_of_work_tree = is_in("worktrees") && file.ends_with("HEAD");
            if ["HEAD", "packed-refs", "refs", "logs"].into_iter().any(is_in) || is_of_work_tree {
                let bytes = files::read_regular(&self.folder.join(file), room)?;
                room -= bytes.len() as u64;
                texts.insert(
                    file.to_string_lossy().into_owned(),
                    String::from_utf8_lossy(&bytes).into_owned(),
                );
            }
        }
        Ok(texts)
    }
}

/// The name of the linked worktree of `checkout` that `folder` says it is. Only one who may write
/// to `folder` can make it say so.
pub(super) fn worktree_name(checkout: &Path, folder: &Path) -> Option<OsString> {
    let record = path_in(&folder.join(".git"), "gitdir: ")?.canonicalize().ok()?;
    let own = checkout.canonicalize().ok()?.join(".git");
    name_of_record(record.strip_prefix(own).ok()?)
}

/// The `NAME` of `worktrees/NAME`.
fn name_of_record(record: &Path) -> Option<OsString> {
    if record.parent()? != "worktrees" {
        return None;
    }
    record.file_name().map(OsStr::to_owned)
}

/// The path after `prefix` in `file`, unless that is a symbolic link.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !file.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let bytes = files::read_regular(file, MAX_LINK).ok()?;
    let path = bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    Some(file.parent()?.join(OsStr::from_bytes(path)))
}

fn is_object_id(id: &str) -> bool {
    matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Follows the text of a `HEAD` to its branch, if it has one.
fn object_at<'a>(head: &'a str, refs: &BTreeMap<&str, &'a str>) -> &'a str {
    let head = head.trim();
    head.strip_prefix("ref: ").and_then(|name| refs.get(name).copied()).unwrap_or(head)
}

fn refs_in(texts: &BTreeMap<String, String>) -> BTreeMap<&str, &str> {
    let mut refs = BTreeMap::new();
    for line in texts.get("packed-refs").into_iter().flat_map(|text| text.lines()) {
        if let Some((id, name)) = line.split_once(' ') {
            refs.insert(name, id);
        }
    }
    for (path, text) in texts.iter().filter(|(path, _)| path.starts_with("refs/")) {
        refs.insert(path.as_str(), text.trim());
    }
    refs
}

/// `texts` are the contents of files, by their paths from `.git` on.
fn pointers_in(texts: &BTreeMap<String, String>) -> BTreeMap<String, Pointer> {
    let refs = refs_in(texts);
    let mut found = Vec::new();
    for (path, text) in texts {
        if path.starts_with("logs/") || path.ends_with("/logs/HEAD") {
            let pointer = if path == "logs/refs/stash" { Pointer::Stash } else { Pointer::Trace };
            // A line is `OLD NEW WHO WHEN WHY`.
            for id in text.lines().filter_map(|line| line.split(' ').nth(1)) {
                found.push((id, pointer.clone()));
            }
        } else if path.starts_with("worktrees/") {
            found.push((text.trim(), Pointer::Trace));
        }
    }
    if let Some(head) = texts.get("HEAD") {
        found.push((object_at(head, &refs), Pointer::Head));
    }
    for (name, id) in refs {
        let pointer = match name {
            "refs/stash" => Pointer::Stash,
            _ if name.starts_with("refs/remotes/") => Pointer::Remote,
            _ => Pointer::Ref(name.to_owned()),
        };
        found.push((id, pointer));
    }
    found.sort();
    let mut pointers = BTreeMap::new();
    for (id, pointer) in found {
        if is_object_id(id) {
            pointers.entry(id.to_owned()).or_insert(pointer);
        }
    }
    pointers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_gets_the_pointer_that_says_most() {
        let id = |digit: &str| digit.repeat(40);
        let log = |digits: &[&str]| -> String {
            digits.iter().map(|digit| format!("{} {} who\twhy\n", id("0"), id(digit))).collect()
        };
        let packed =
            format!("# sorted\n{} refs/heads/job\n{} refs/remotes/origin/a\n", id("9"), id("2"));
        let texts = [
            ("HEAD", "ref: refs/heads/job\n".to_owned()),
            ("packed-refs", packed),
            ("refs/heads/job", id("1") + "\n"),
            ("refs/heads/side", id("3")),
            ("refs/heads/broken", "--output=x".to_owned()),
            ("refs/stash", id("4")),
            ("logs/refs/stash", log(&["5", "4"])),
            ("logs/HEAD", log(&["1", "3", "6"])),
            ("worktrees/other/HEAD", id("7")),
        ];
        let wanted = [
            (id("1"), Pointer::Head),
            (id("2"), Pointer::Remote),
            (id("3"), Pointer::Ref("refs/heads/side".to_owned())),
            (id("4"), Pointer::Stash),
            (id("5"), Pointer::Stash),
            (id("6"), Pointer::Trace),
            (id("7"), Pointer::Trace),
        ];
        let texts = texts.map(|(path, text)| (path.to_owned(), text)).into();
        assert_eq!(pointers_in(&texts), wanted.into());
    }
}
