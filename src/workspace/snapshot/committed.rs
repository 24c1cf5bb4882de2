//! Finds the files of one repository that are, byte for byte, what its last commit holds.
//! It takes the index's word for a file wherever that is safe, and so reads few.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::environment::Environment;
use crate::git::{
    BlobId, CONVERTING_ATTRIBUTES, Difference, FileSettings, GitError, Layout, TrackedFile, TreeId,
    WorkTree, path_of,
};
use crate::workspace::scan::ignore_rules::read_lines;
use crate::workspace::scan::key_in;
use crate::workspace::version::{Content, Stamp, Version};

/// A repository's index and last commit.
pub(crate) struct Index {
    /// The key of the repository's top folder. The keys below count from there.
    pub(crate) folder: String,
    pub(crate) layout: Layout,
    pub(crate) head: TreeId,
    pub(crate) staged: BTreeMap<String, Difference>,
    pub(crate) tracked: Vec<TrackedFile>,
    /// Of the index file.
    pub(crate) stamp: Option<Stamp>,
    tree: WorkTree,
}

/// A file that is in the last commit, and that git has not been asked to stage anew.
struct Candidate<'a> {
    file: &'a TrackedFile,
    /// From the top of the workspace.
    key: String,
    stamp: Stamp,
}

impl Index {
    pub(crate) async fn read(
        root: &Path,
        folder: &str,
        env: &Environment,
    ) -> Result<Self, GitError> {
        let tree = WorkTree::at(&root.join(path_of(folder)), env);
        let (layout, head) = tokio::try_join!(tree.layout(), tree.head_tree())?;
        let stamp = layout.index.metadata().ok().map(|index| Stamp::of(&index));
        let (staged, tracked) =
            tokio::try_join!(tree.git().differences_from(&head), tree.tracked_files())?;
        Ok(Self { folder: folder.to_owned(), layout, head, staged, tracked, stamp, tree })
    }

    /// Sets the content of each of `files` that is as it was committed.
    pub(crate) async fn mark_committed(
        &self,
        root: &Path,
        files: &mut BTreeMap<String, Version>,
        settings: &FileSettings,
    ) -> Result<(), GitError> {
        if !self.layout.uses_sha1 {
            return Ok(());
        }
        let candidate = |file| self.candidate(file, files);
        let mut candidates: Vec<_> = self.tracked.iter().filter_map(candidate).collect();
        let attributes = self.attributes(root, files, settings);
        if settings.converts_line_ends || !attributes.trim().is_empty() {
            self.drop_converted(&mut candidates, &attributes).await?;
        }

        // A file that changed in the instant in which the index was written may still differ.
        let is_vouched_for = |candidate: &Candidate| {
            let changed = candidate.stamp.changed;
            candidate.file.changed == Some(changed)
                && self.stamp.is_some_and(|index| changed < index.modified)
        };
        let (mut committed, mut doubtful): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(is_vouched_for);
        doubtful.retain(|candidate| candidate.stamp.is_file());
        let paths: Vec<_> = doubtful.iter().map(|one| root.join(path_of(&one.key))).collect();
        let blobs = self.tree.git().name_blobs(&paths).await.unwrap_or_default();
        for (candidate, blob) in doubtful.into_iter().zip(blobs) {
            if candidate.file.blob == blob {
                committed.push(candidate);
            }
        }

        for candidate in committed {
            if let Some(version) = files.get_mut(&candidate.key) {
                version.content = Content::Git(candidate.file.blob.clone());
            }
        }
        Ok(())
    }

    fn candidate<'a>(
        &self,
        file: &'a TrackedFile,
        files: &BTreeMap<String, Version>,
    ) -> Option<Candidate<'a>> {
        let key = key_in(&self.folder, &file.key);
        let stamp = files.get(&key)?.stamp;
        // A size of 0 says that git does not know.
        let may_have_its_size = file.size == 0 || file.size == stamp.size as u32;
        let fits = may_have_its_size && !stamp.is_folder() && !self.staged.contains_key(&file.key);
        fits.then_some(Candidate { file, key, stamp })
    }

    /// The text of every attributes file that could apply.
    fn attributes(
        &self,
        root: &Path,
        files: &BTreeMap<String, Version>,
        settings: &FileSettings,
    ) -> String {
        let of_folders = files.keys().filter(|key| key.ends_with(".gitattributes"));
        let of_folders = of_folders.map(|key| root.join(path_of(key)));
        let others = settings.attributes_file.iter().chain([&self.layout.attributes]).cloned();
        of_folders.chain(others).map(|path| read_lines(&path)).collect()
    }

    /// Drops the files that git stores otherwise than they are, such as with other line ends.
    async fn drop_converted(
        &self,
        candidates: &mut Vec<Candidate<'_>>,
        attributes: &str,
    ) -> Result<(), GitError> {
        let blobs: Vec<&BlobId> = candidates.iter().map(|one| &one.file.blob).collect();
        let filtered = async {
            if !CONVERTING_ATTRIBUTES.iter().any(|name| attributes.contains(name)) {
                return Ok(BTreeSet::new());
            }
            let keys: Vec<_> = candidates.iter().map(|one| &one.file.key).collect();
            self.tree.converted(&keys).await
        };
        let (sizes, filtered) = tokio::try_join!(self.tree.git().blob_sizes(&blobs), filtered)?;
        let mut sizes = sizes.into_iter();
        candidates.retain(|candidate| {
            sizes.next().flatten() == Some(candidate.stamp.size)
                && !filtered.contains(&candidate.file.key)
        });
        Ok(())
    }
}
