//! Starts a snapshot's index from the workspace's own, so that git reads only the files that differ
//! from what is staged.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use crate::files;
use crate::git::{Git, IndexEntry, fields, key_of, nul_separated};

/// A file is as git stores it unless one of these applies, or its size differs.
const CONVERTING: [&[u8]; 2] = [b"filter", b"working-tree-encoding"];

#[derive(PartialEq)]
pub(super) struct Stamp {
    pub(super) size: u64,
    /// The ctime, in seconds and nanoseconds.
    pub(super) changed: (i64, i64),
}

/// Writes `index` with the entries of `original` whose object is its file, byte for byte.
/// `stamps` has the files as they are now.
pub(super) async fn seed_index(
    project: &Git,
    store: &Git,
    original: &Path,
    index: &Path,
    stamps: &BTreeMap<&String, Stamp>,
) -> io::Result<()> {
    let draft = index.with_extension("draft");
    files::copy_with_time(original, &draft)?;
    let store = store.with_index(&draft);

    let listing = store.run(&["ls-files", "--stage", "-v", "--debug", "-z"]).await?;
    // What git noted of a file follows its path, and so begins the next field.
    let pieces: Vec<_> = fields(&listing).collect();
    let entries: Vec<_> =
        pieces.windows(2).filter_map(|pair| Staged::parse(pair[0], pair[1])).collect();
    if entries.len() + 1 != pieces.len() {
        return Err(io::Error::other("git lists its index in an unknown form"));
    }
    let objects: String = entries.iter().flat_map(|entry| [entry.object, "\n"]).collect();
    let paths = nul_separated(entries.iter().map(|entry| &entry.key));
    let (stored_sizes, attributes) = tokio::try_join!(
        store.feed(&["cat-file", "--buffer", "--batch-check=%(objectsize)"], objects.as_bytes()),
        project.feed(&["check-attr", "--all", "-z", "--stdin"], &paths),
    )?;
    let attributes: Vec<_> = attributes.split(|byte| *byte == 0).collect();
    let converted: BTreeSet<_> = attributes
        .chunks_exact(3)
        .filter(|about| CONVERTING.contains(&about[1]))
        .map(|about| key_of(about[0]))
        .collect();

    let stored_sizes = String::from_utf8_lossy(&stored_sizes);
    let mut stored_sizes = stored_sizes.lines().map(|line| line.parse::<u64>().ok());
    let is_doubtful = |entry: &&Staged| {
        let size = stored_sizes.next().flatten();
        // Git itself may compare only whole seconds.
        let noted = size.zip(entry.changed).map(|(size, changed)| Stamp { size, changed });
        !entry.is_watched
            || noted.is_none()
            || noted.as_ref() != stamps.get(&entry.key)
            || converted.contains(&entry.key)
    };
    let doubtful = nul_separated(entries.iter().filter(is_doubtful).map(|entry| &entry.key));
    if !doubtful.is_empty() {
        store.feed(&["update-index", "--force-remove", "-z", "--stdin"], &doubtful).await?;
    }
    std::fs::rename(draft, index)
}

struct Staged<'a> {
    key: String,
    object: &'a str,
    /// Not in conflict, and git has not been told to pass over its changes.
    is_watched: bool,
    changed: Option<(i64, i64)>,
}

impl<'a> Staged<'a> {
    fn parse(mut entry: &'a [u8], notes: &[u8]) -> Option<Self> {
        while entry.starts_with(b"  ") {
            entry = &entry[memchr::memchr(b'\n', entry)? + 1..];
        }
        // `-v` puts a letter and a space before each entry.
        let (tag, entry) = entry.split_at_checked(2)?;
        let entry = IndexEntry::parse(entry)?;
        let changed = || {
            let line = str::from_utf8(&notes[..memchr::memchr(b'\n', notes)?]).ok()?;
            let (seconds, nanoseconds) = line.strip_prefix("  ctime: ")?.split_once(':')?;
            Some((seconds.parse().ok()?, nanoseconds.parse().ok()?))
        };
        Some(Self {
            is_watched: tag == b"H ",
            object: entry.object,
            key: key_of(entry.path),
            changed: changed(),
        })
    }
}
