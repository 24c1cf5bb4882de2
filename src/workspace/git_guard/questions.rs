//! The two things that only git can tell the guard. A pipe in a file's place can hang git, so the
//! questions have a short deadline, and none is asked before the known hooks and config are restored.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::files;
use crate::git::{Git, GitError, IndexEntry, fields};

/// For all the questions of one pass. A run that got a signal has five seconds to end.
const PATIENCE: Duration = Duration::from_millis(2500);
const MAX_INDEX: u64 = 256 * files::MIB;

pub(super) struct Questions<'a> {
    git: &'a Git,
    deadline: Instant,
}

impl<'a> Questions<'a> {
    pub(super) fn new(git: &'a Git) -> Self {
        Self { git, deadline: Instant::now() + PATIENCE }
    }

    /// The repositories that the index names. `git status` enters them even in an ignored folder.
    pub(super) async fn submodules_of(&self, work_tree: &Path) -> Result<Vec<PathBuf>, GitError> {
        let git = self.git.in_subfolder(work_tree);
        let listing = timeout_at(self.deadline, git.run(IndexEntry::LIST)).await;
        let listing = listing.map_err(|_| GitError::Timeout)??;
        let submodules = IndexEntry::all_in(&listing).filter(IndexEntry::is_submodule);
        let folders = submodules.map(|entry| work_tree.join(OsStr::from_bytes(entry.path)));
        let is_real = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| real == *folder);
        Ok(folders.filter(is_real).collect())
    }

    /// Those of `paths` that git ignores and does not track.
    pub(super) async fn hidden_among(
        &self,
        work_tree: &Path,
        paths: &[&Path],
    ) -> Result<BTreeSet<PathBuf>, GitError> {
        let mut input = Vec::new();
        for path in paths {
            input.extend(path.as_os_str().as_bytes());
            input.push(0);
        }
        let git = self.git.in_subfolder(work_tree).with([("GIT_LITERAL_PATHSPECS", "0")]);
        let answer = git.feed(&["check-ignore", "-z", "--stdin"], &input);
        match timeout_at(self.deadline, answer).await.map_err(|_| GitError::Timeout)? {
            Err(GitError::Exit { code: Some(1), .. }) => Ok(BTreeSet::new()),
            listed => Ok(fields(&listed?).map(|path| OsStr::from_bytes(path).into()).collect()),
        }
    }
}

/// Whether an index that git wrote can name a submodule. Much quicker than asking git.
pub(super) fn may_name_submodules(git_dir: &Path) -> bool {
    const SUBMODULE_MODE: [u8; 4] = 0o160000_u32.to_be_bytes();
    let Ok(mut file) = files::open_regular(&git_dir.join("index")) else { return false };
    let mut header = [0; 12];
    if file.read_exact(&mut header).is_err() {
        return false;
    }
    let Ok(entries) = files::read_bounded(file, MAX_INDEX) else { return true };
    // Before version 4, each entry's mode lies at a multiple of 8 bytes.
    let is_aligned = header[7] < 4;
    let mut modes = memchr::memmem::find_iter(&entries, &SUBMODULE_MODE);
    let mut names = git_dir.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
    modes.any(|offset| !is_aligned || offset % 8 == 0)
        || names.any(|name| name.as_bytes().starts_with(b"sharedindex."))
}
