//! Finds the files of one repository that are, byte for byte, what its last commit holds.
//! It takes the index's word for a file wherever that is safe, and so reads few.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::environment::Environment;
use crate::git::{
    BlobId, CONVERTING_ATTRIBUTES, Difference, FileSettings, GitError, Layout, TrackedFile, TreeId,
    WorkTree, path_of,
};
use crate::workspace::scan::ignore_rules::read_lines;
use crate::workspace::scan::in_order::InOrder;
use crate::workspace::scan::{folders_above, key_in};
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
    key: Cow<'a, str>,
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

    /// From the top of the workspace.
    pub(crate) fn key_of<'a>(&self, file: &'a TrackedFile) -> Cow<'a, str> {
        if self.folder.is_empty() {
            Cow::from(&file.key)
        } else {
            key_in(&self.folder, &file.key).into()
        }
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
        let mut scanned = InOrder::of(files);
        let candidate = |file| self.candidate(file, &mut scanned);
        let mut candidates: Vec<_> = self.tracked.iter().filter_map(candidate).collect();
        let converted =
            self.converted(&candidates, &self.attributes(root, files, settings)).await?;
        candidates.retain(|candidate| !converted.contains(&candidate.file.key));

        // A file that changed in the instant in which the index was written may still differ.
        let is_vouched_for = |candidate: &Candidate| {
            let changed = candidate.stamp.changed;
            candidate.file.changed == Some(changed)
                && self.stamp.is_some_and(|index| changed < index.modified)
        };
        let mut doubtful: Vec<_> = candidates.extract_if(.., |one| !is_vouched_for(one)).collect();
        let mut committed = candidates;
        doubtful.retain(|candidate| candidate.stamp.is_file());
        let paths: Vec<_> = doubtful.iter().map(|one| root.join(path_of(&one.key))).collect();
        let blobs = self.tree.git().name_blobs(&paths).await.unwrap_or_default();
        for (candidate, blob) in doubtful.into_iter().zip(blobs) {
            if candidate.file.blob == blob {
                committed.push(candidate);
            }
        }

        committed.sort_by(|one, other| one.key.cmp(&other.key));
        committed.dedup_by(|one, other| one.key == other.key);
        let mut versions = files.iter_mut();
        for candidate in committed {
            if let Some((_, version)) = versions.find(|(key, _)| **key == *candidate.key) {
                version.content = Content::Git(candidate.file.blob.clone());
            }
        }
        Ok(())
    }

    fn candidate<'a>(
        &self,
        file: &'a TrackedFile,
        files: &mut InOrder<Version>,
    ) -> Option<Candidate<'a>> {
        let key = self.key_of(file);
        let stamp = files.get(&key)?.stamp;
        // A size of 0 says that git does not know.
        let may_have_its_size = file.size == 0 || file.size == stamp.size as u32;
        let fits = may_have_its_size && !stamp.is_folder() && !self.staged.contains_key(&file.key);
        fits.then_some(Candidate { file, key, stamp })
    }

    fn attributes(
        &self,
        root: &Path,
        files: &BTreeMap<String, Version>,
        settings: &FileSettings,
    ) -> Attributes {
        let everywhere = settings.attributes_file.iter().chain([&self.layout.attributes]);
        let mut text: String = everywhere.map(|path| read_lines(path)).collect();
        let mut folders = Vec::new();
        if settings.converts_line_ends || !text.trim().is_empty() {
            folders.push(String::new());
        }
        for key in files.keys().filter(|key| key.ends_with(".gitattributes")) {
            text += &read_lines(&root.join(path_of(key)));
            folders.extend(folders_above(key).next().map(str::to_owned));
        }
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer.as_str()));
        let may_filter = CONVERTING_ATTRIBUTES.iter().any(|name| text.contains(name));
        Attributes { beginnings: folders, may_filter }
    }

    /// The files that git stores otherwise than they are, such as with other line ends.
    async fn converted(
        &self,
        candidates: &[Candidate<'_>],
        attributes: &Attributes,
    ) -> Result<BTreeSet<String>, GitError> {
        let suspects: Vec<_> = candidates.iter().filter(|one| attributes.reach(&one.key)).collect();
        if suspects.is_empty() {
            return Ok(BTreeSet::new());
        }
        let blobs: Vec<&BlobId> = suspects.iter().map(|one| &one.file.blob).collect();
        let filtered = async {
            if !attributes.may_filter {
                return Ok(BTreeSet::new());
            }
            let keys: Vec<_> = suspects.iter().map(|one| &one.file.key).collect();
            self.tree.converted(&keys).await
        };
        let (sizes, mut converted) =
            tokio::try_join!(self.tree.git().blob_sizes(&blobs), filtered)?;
        let mut sizes = sizes.into_iter();
        for suspect in suspects {
            if sizes.next().flatten() != Some(suspect.stamp.size) {
                converted.insert(suspect.file.key.clone());
            }
        }
        Ok(converted)
    }
}

/// Where git may convert files.
struct Attributes {
    /// Of the keys that may have attributes. They are sorted, and none begins another.
    beginnings: Vec<String>,
    may_filter: bool,
}

impl Attributes {
    fn reach(&self, key: &str) -> bool {
        let not_after = self.beginnings.partition_point(|beginning| beginning.as_str() <= key);
        self.beginnings[..not_after].last().is_some_and(|beginning| key.starts_with(beginning))
    }
}
