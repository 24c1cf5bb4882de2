//! Reading and setting what the index holds, path by path.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::command::{Git, fields};
use super::error::GitError;
use super::ids::{BlobId, TreeId};
use super::index::IndexEntry;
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
        Ok(parse_index(&self.run(IndexEntry::LIST).await?))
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
        Ok(differences)
    }

    pub(crate) async fn stage(&self, paths: &[(&String, &Staged)]) -> Result<(), GitError> {
        let mut removed = Vec::new();
        let mut input = Vec::new();
        for &(key, staged) in paths {
            if !matches!(staged, Staged::One(_)) {
                removed.push(key);
            }
            for (stage, Slot { mode, blob }) in staged.by_stage() {
                input.extend(format!("{mode} {blob} {stage}\t").bytes());
                input.extend(path_of(key).as_os_str().as_bytes());
                input.push(0);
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
        let slot = Slot { mode: entry.mode.to_owned(), blob: BlobId::new(entry.object) };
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
        _ => Staged::One(Slot { mode: mode.to_owned(), blob: BlobId::new(blob) }),
    };
    Some(Difference { in_tree: staged(old_mode, old_blob), in_index: staged(new_mode, new_blob) })
}
