//! Copies of the workspace's files, in a git repository of reckon's own outside the workspace.
//! It borrows the objects that the workspace's repository already has, and never writes there.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::reuse_index::{Stamp, seed_index};
use crate::environment::Environment;
use crate::files;
use crate::files::MIB;
use crate::git::{Git, IndexEntry, fields, key_of, nul_separated, path_of};

/// Of a larger file only the size and time are noted.
const MAX_COPY: u64 = 64 * MIB;
/// Fewer bytes are read in less time than it takes to ask git about them.
const WORTH_SEEDING: u64 = 4 * MIB;
const MAX_NESTED_REPOSITORIES: usize = 1000;

/// One state of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Version {
    /// `mode` is git's, which knows only whether a file may be run.
    Copied { mode: String, object: String, permissions: u32 },
    /// Too large, or not readable.
    Noted { size: u64, modified: i64, modified_ns: i64 },
}

/// Files by their path from the top of the workspace. See [`key_of`] for the spelling.
pub(crate) type Manifest = BTreeMap<String, Version>;

#[derive(Default)]
pub(super) struct Listing {
    files: BTreeSet<String>,
    /// The folders of the repositories inside the workspace.
    pub(super) nested_repositories: Vec<PathBuf>,
}

pub(crate) struct Snapshots {
    pub(crate) workspace: PathBuf,
    store: PathBuf,
    /// The workspace's own repository.
    project: Git,
    pub(crate) git: Git,
}

impl Snapshots {
    pub(crate) fn new(workspace: &Path, folder: &Path, env: &Environment) -> Self {
        let store = folder.join("git");
        let project = Git::at(workspace, env);
        let git = Git::with_store(workspace, &store, env);
        Self { workspace: workspace.to_owned(), store, project, git }
    }

    pub(crate) async fn prepare(&self) -> io::Result<()> {
        // An earlier part of the run may have been killed while it held this.
        let _ = std::fs::remove_file(self.store.join("index.lock"));
        if self.store.join("HEAD").exists() {
            return Ok(());
        }
        let about = self
            .project
            .run(&["rev-parse", "--show-object-format", "--git-path", "objects"])
            .await?;
        if let Some(("sha1", objects)) = String::from_utf8_lossy(&about).trim_end().split_once('\n')
        {
            let objects = self.workspace.join(objects);
            files::write_private(
                &self.store.join("objects/info/alternates"),
                objects.as_os_str().as_bytes(),
            )?;
        }
        files::create_private_dir(&self.store.join("objects"))?;
        files::create_private_dir(&self.store.join("refs"))?;
        // Copies must be exact, whatever the project's attributes say.
        files::write_private(
            &self.store.join("info/attributes"),
            b"* -text -filter -ident -working-tree-encoding\n",
        )?;
        files::write_private(&self.store.join("HEAD"), b"ref: refs/heads/none\n")
    }

    /// The files that git tracks or would, those of repositories inside the workspace too.
    pub(crate) async fn list(&self) -> io::Result<BTreeSet<String>> {
        Ok(self.list_with_repositories().await?.files)
    }

    /// As `list`, with the folders of those repositories.
    pub(super) async fn list_with_repositories(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        let mut repositories = vec![String::new()];
        for _ in 0..MAX_NESTED_REPOSITORIES {
            let Some(prefix) = repositories.pop() else { break };
            let output = match self
                .project
                .in_subfolder(&path_of(&prefix))
                .run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
                .await
            {
                Err(_) if !prefix.is_empty() => continue,
                output => output?,
            };
            for key in
                fields(&output).map(|path| prefix.clone() + key_of(path).trim_end_matches('/'))
            {
                let path = self.workspace.join(path_of(&key));
                if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                    listing.files.insert(key);
                } else if files::git_root(&path) == Some(&path) {
                    repositories.push(key + "/");
                    listing.nested_repositories.push(path);
                }
            }
        }
        Ok(listing)
    }

    /// The files that git tracks although it would ignore them. Outside git there are none.
    pub(crate) async fn tracked_but_ignored(&self) -> Vec<String> {
        let output = self
            .project
            .run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
            .await;
        fields(&output.unwrap_or_default()).map(key_of).collect()
    }

    /// The files, and with a final slash the folders, that exist and that git ignores.
    pub(crate) async fn ignored(&self) -> io::Result<BTreeSet<String>> {
        let output = self
            .project
            .run(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
            .await?;
        let listed: BTreeSet<_> = fields(&output).map(key_of).collect();
        // Git also names a folder that merely holds nothing but ignored files, and then those too.
        let is_only_a_parent = |key: &String| {
            let mut later = listed
                .range::<String, _>((std::ops::Bound::Excluded(key), std::ops::Bound::Unbounded));
            key.ends_with('/') && later.next().is_some_and(|next| next.starts_with(key))
        };
        Ok(listed.iter().filter(|key| !is_only_a_parent(key)).cloned().collect())
    }

    /// Copies those of `paths` that are files or links, and says what each holds.
    pub(crate) async fn take(&self, paths: &BTreeSet<String>) -> io::Result<Manifest> {
        let mut manifest = Manifest::new();
        let mut to_copy = BTreeMap::new();
        let mut stamps = BTreeMap::new();
        let index = self.store.join("index");
        let user = rustix::process::geteuid().as_raw();
        let is_first = !index.exists();
        let mut last_plain_folder = PathBuf::new();
        for key in paths {
            let path = self.workspace.join(path_of(key));
            let (Ok(found), Some(folder)) = (path.symlink_metadata(), path.parent()) else {
                continue;
            };
            // What lies beyond a link is not in the workspace.
            if folder.as_os_str() != last_plain_folder.as_os_str()
                && !folder.canonicalize().is_ok_and(|real| real == folder)
            {
                continue;
            }
            folder.clone_into(&mut last_plain_folder);
            let can_copy = || {
                let is_ours_to_read = found.uid() == user && found.mode() & 0o400 != 0;
                found.len() <= MAX_COPY
                    && (is_ours_to_read
                        || rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok())
            };
            if found.is_symlink() || (found.is_file() && can_copy()) {
                to_copy.insert(key, found.mode() & 0o777);
                if is_first {
                    let changed = (found.ctime(), found.ctime_nsec());
                    stamps.insert(key, Stamp { size: found.len(), changed });
                }
            } else if found.is_file() {
                manifest.insert(
                    key.clone(),
                    Version::Noted {
                        size: found.len(),
                        modified: found.mtime(),
                        modified_ns: found.mtime_nsec(),
                    },
                );
            }
        }
        if stamps.values().map(|stamp| stamp.size).sum::<u64>() >= WORTH_SEEDING
            && let Ok(original) = self.project.line(&["rev-parse", "--git-path", "index"]).await
        {
            // Without it, git reads every file.
            let _ = seed_index(
                &self.project,
                &self.git,
                &self.workspace.join(original),
                &index,
                &stamps,
            )
            .await;
        }
        let input = nul_separated(to_copy.keys().copied());
        self.git
            .feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &input)
            .await?;
        let listing = self.git.run(IndexEntry::LIST).await?;
        for entry in IndexEntry::all_in(&listing) {
            let key = key_of(entry.path);
            if let Some(&permissions) = to_copy.get(&key) {
                let mode = entry.mode.to_owned();
                let object = entry.object.to_owned();
                manifest.insert(key, Version::Copied { mode, object, permissions });
            }
        }
        Ok(manifest)
    }

    /// Git with a fresh index that holds just these versions. The folder holds that index.
    pub(crate) async fn staged<'a>(
        &self,
        versions: impl Iterator<Item = (&'a String, &'a Version)>,
    ) -> io::Result<(Git, tempfile::TempDir)> {
        let mut input = Vec::new();
        for (key, version) in versions {
            if let Version::Copied { mode, object, .. } = version {
                input.extend(format!("{mode} {object}\t").bytes().chain(nul_separated([key])));
            }
        }
        let folder = tempfile::tempdir_in(&self.store)?;
        let git = self.git.with_index(&folder.path().join("index"));
        git.feed(&["update-index", "-z", "--index-info"], &input).await?;
        Ok((git, folder))
    }
}
