//! What a branch has changed since its base, in the form that a run's evidence takes. With it a run
//! judges an item's whole change, and not only its own story.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::checkout::Checkout;
use super::error::FileError;
use crate::event::Failure;
use crate::files;
use crate::git::{CommitId, Submodule, fields, key_of, nul_separated, path_of};
use crate::process::remove_tree;
use crate::workspace::{ChangedFile, FileVersion};

impl Checkout<'_> {
    /// Holds both sides of the earlier work, out of the agent's reach.
    pub(super) fn earlier_work_folder(&self) -> PathBuf {
        self.path().with_added_extension("earlier")
    }

    /// The files' contents last until the next call, or until the checkout is removed.
    pub(crate) async fn earlier_work(
        &self,
        base: &CommitId,
        tip: &CommitId,
    ) -> Result<Vec<ChangedFile>, Failure> {
        let folder = self.earlier_work_folder();
        remove_tree(&folder);
        self.changes_between(base, tip, &folder).await
    }

    async fn changes_between(
        &self,
        base: &CommitId,
        tip: &CommitId,
        folder: &Path,
    ) -> Result<Vec<ChangedFile>, Failure> {
        if base == tip {
            return Ok(Vec::new());
        }
        let mut before = self.versions_in(base, tip, &folder.join("before")).await?;
        let mut files = Vec::new();
        for (key, after) in self.versions_in(tip, base, &folder.join("after")).await? {
            let before = before.remove(&key);
            files.push(ChangedFile { key, before, after: Some(after), is_ignored: false });
        }
        for (key, before) in before {
            files.push(ChangedFile { key, before: Some(before), after: None, is_ignored: false });
        }
        let earlier = self.repository.submodules(base).await?;
        for (index, now) in self.repository.submodules(tip).await?.iter().enumerate() {
            if let Some(was) =
                earlier.iter().find(|it| it.key == now.key && it.commit != now.commit)
            {
                let folder = folder.join(format!("submodule-{index}"));
                files.extend(Box::pin(self.changes_in_submodule(was, now, &folder)).await?);
            }
        }
        Ok(files)
    }

    /// Of one that was moved to another commit. Empty if it was not fetched, and so has no files.
    async fn changes_in_submodule(
        &self,
        was: &Submodule,
        now: &Submodule,
        folder: &Path,
    ) -> Result<Vec<ChangedFile>, Failure> {
        let Some(repository) = self.repository.of_submodule(now).await else {
            return Ok(Vec::new());
        };
        if repository.commit_named(was.commit.as_ref()).await?.is_none() {
            return Ok(Vec::new());
        }
        files::create_private_dir(folder).map_err(FileError::on("create", folder))?;
        let inner = Checkout::with_index(folder.to_owned(), folder.join("index"), &repository);
        let mut files = inner.changes_between(&was.commit, &now.commit, folder).await?;
        files.iter_mut().for_each(|file| file.key.insert_str(0, &format!("{}/", now.key)));
        Ok(files)
    }

    /// Checks out into `folder` each file of `commit` that `other` lacks or has otherwise. That
    /// converts line ends as a checkout does.
    async fn versions_in(
        &self,
        commit: &CommitId,
        other: &CommitId,
        folder: &Path,
    ) -> Result<BTreeMap<String, FileVersion>, Failure> {
        let flags = ["--name-only", "-z", "--no-renames", "--diff-filter=d"];
        let listed = self.repository.diff(other, commit, &flags).await?;
        let keys: Vec<_> = fields(&listed).map(key_of).collect();
        files::create_private_dir(folder).map_err(FileError::on("create", folder))?;
        let git = self.git.with_index(&folder.with_added_extension("index"));
        git.run(&["read-tree", commit.as_ref()]).await?;
        let prefix = format!("--prefix={}/", folder.display());
        git.feed(&["checkout-index", "--force", &prefix, "-z", "--stdin"], &nul_separated(&keys))
            .await?;

        let mut versions = BTreeMap::new();
        for key in keys {
            let path = folder.join(path_of(&key));
            let version = version_at(&path, commit).map_err(FileError::on("read", &path))?;
            versions.extend(version.map(|version| (key, version)));
        }
        Ok(versions)
    }
}

/// `None` for a submodule. A link is replaced by a file that holds its target.
fn version_at(path: &Path, commit: &CommitId) -> io::Result<Option<FileVersion>> {
    let found = path.symlink_metadata()?;
    if found.is_dir() {
        return Ok(None);
    }
    if found.is_symlink() {
        let target = path.read_link()?;
        std::fs::remove_file(path)?;
        std::fs::write(path, target.as_os_str().as_bytes())?;
    }
    FileVersion::held_in(path.to_owned(), found.mode(), commit.as_ref()).map(Some)
}
