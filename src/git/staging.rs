//! Reading and setting what the index holds, path by path.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::command::{Git, fields};
use super::error::GitError;
use super::ids::{BlobId, TreeId};
use super::index::IndexEntry;
use super::intent::Entry;
use super::path::{key_of, nul_separated, path_of};

/// What a tree or the index holds at one path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Staged {
    #[default]
    Nothing,
    One(Slot),
    /// The sides, by their stage: 1 is the base, 2 ours and 3 theirs.
    Conflict(BTreeMap<String, Slot>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) mode: String,
    /// For a submodule, its commit.
    pub(crate) blob: BlobId,
    /// Made by `git add --intent-to-add`. The blob is then the empty one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_intended: bool,
}

impl Slot {
    pub(crate) fn new(mode: &str, blob: BlobId) -> Self {
        Self { mode: mode.to_owned(), blob, is_intended: false }
    }

    fn at<'a>(&'a self, key: &'a String) -> Entry<'a> {
        Entry { key, mode: &self.mode, blob: self.blob.as_ref() }
    }
}

/// A path at which the index differs from a tree.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub(crate) in_tree: Staged,
    pub(crate) in_index: Staged,
}

impl Staged {
    fn by_stage(&self) -> Vec<(&str, &Slot)> {
        match self {
            Self::Nothing => Vec::new(),
            Self::One(slot) => vec![("0", slot)],
            Self::Conflict(sides) => sides.iter().map(|(stage, side)| (&**stage, side)).collect(),
        }
    }

    /// The objects that the repository itself must have.
    pub(crate) fn blobs(&self) -> Vec<&BlobId> {
        let slots = self.by_stage().into_iter().map(|(_, slot)| slot);
        slots.filter(|slot| slot.mode != IndexEntry::SUBMODULE).map(|slot| &slot.blob).collect()
    }
}

impl Git {
    pub(crate) async fn staged(&self) -> Result<BTreeMap<String, Staged>, GitError> {
        let mut index = parse_index(&self.run(IndexEntry::LIST).await?);
        self.note_intents(index.iter_mut().collect()).await?;
        Ok(index)
    }

    /// Where the index differs from `tree`.
    pub(crate) async fn differences_from(
        &self,
        tree: &TreeId,
    ) -> Result<BTreeMap<String, Difference>, GitError> {
        let flags = ["--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=dirty"];
        let args = [&["diff-index"], &flags[..], &[tree.as_ref(), "--"]].concat();
        let output = self.run(&args).await?;
        let pieces: Vec<_> = fields(&output).collect();
        let parse = |pair: &[&[u8]]| Some((key_of(pair[1]), parse_difference(pair[0])?));
        let mut differences: BTreeMap<_, _> = pieces.chunks_exact(2).filter_map(parse).collect();
        // That listing marks a conflict, and does not give its sides.
        if pieces.chunks_exact(2).any(|pair| pair[0].ends_with(b" U")) {
            for (key, sides) in parse_index(&self.run(&["ls-files", "--unmerged", "-z"]).await?) {
                differences.entry(key).and_modify(|difference| difference.in_index = sides);
            }
        }
        let in_index = differences.iter_mut().map(|(key, it)| (key, &mut it.in_index));
        self.note_intents(in_index.collect()).await?;
        Ok(differences)
    }

    async fn note_intents(&self, paths: Vec<(&String, &mut Staged)>) -> Result<(), GitError> {
        let mut slots = Vec::new();
        for (key, staged) in paths {
            if let Staged::One(slot) = staged {
                slots.push((key, slot));
            }
        }
        let entries: Vec<_> = slots.iter().map(|(key, slot)| slot.at(key)).collect();
        let intended = self.intended_among(&entries).await?;
        for (key, slot) in slots {
            slot.is_intended = intended.contains(key);
        }
        Ok(())
    }

    /// As `stage`, for what was read from an index. It may make a folder in `temp` for a moment.
    pub(crate) async fn restage(
        &self,
        paths: &[(&String, &Staged)],
        temp: &Path,
    ) -> io::Result<()> {
        self.stage(paths).await?;
        let mut intended = Vec::new();
        for &(key, staged) in paths {
            if let Staged::One(slot) = staged
                && slot.is_intended
            {
                intended.push(slot.at(key));
            }
        }
        self.intend(&intended, temp).await
    }

    /// An entry that is only intended becomes an empty file.
    pub(crate) async fn stage(&self, paths: &[(&String, &Staged)]) -> Result<(), GitError> {
        let mut removed = Vec::new();
        let mut input = Vec::new();
        for &(key, staged) in paths {
            if !matches!(staged, Staged::One(_)) {
                removed.push(key);
            }
            let path = path_of(key);
            let path = path.as_os_str().as_bytes();
            for (stage, Slot { mode, blob, .. }) in staged.by_stage() {
                input.extend(IndexEntry { mode, object: blob.as_ref(), stage, path }.index_info());
            }
        }
        if !removed.is_empty() {
            let args = ["update-index", "--force-remove", "-z", "--stdin"];
            self.feed(&args, &nul_separated(removed)).await?;
        }
        self.feed(&["update-index", "--replace", "-z", "--index-info"], &input).await?;
        Ok(())
    }
}

fn parse_index(listing: &[u8]) -> BTreeMap<String, Staged> {
    let mut index = BTreeMap::new();
    for entry in IndexEntry::all_in(listing) {
        let slot = Slot::new(entry.mode, BlobId::new(entry.object));
        let stage = entry.stage.to_owned();
        match index.entry(key_of(entry.path)).or_default() {
            Staged::Conflict(sides) => drop(sides.insert(stage, slot)),
            staged if entry.is_in_conflict() => *staged = Staged::Conflict([(stage, slot)].into()),
            staged => *staged = Staged::One(slot),
        }
    }
    index
}

/// Reads `:OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS`.
fn parse_difference(field: &[u8]) -> Option<Difference> {
    let words: Vec<_> = str::from_utf8(field).ok()?.strip_prefix(':')?.split(' ').collect();
    let [old_mode, new_mode, old_blob, new_blob, _] = words[..] else { return None };
    let staged = |mode: &str, blob: &str| match mode {
        "000000" => Staged::Nothing,
        _ => Staged::One(Slot::new(mode, BlobId::new(blob))),
    };
    Some(Difference { in_tree: staged(old_mode, old_blob), in_index: staged(new_mode, new_blob) })
}
