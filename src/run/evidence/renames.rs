//! Finds the Rust files that were renamed, since their tests went along with them. Pure.

use std::collections::{BTreeMap, BTreeSet};

/// Of each side. More are not paired.
const MAX_FILES: usize = 200;

/// A file that only one side of a change has.
pub(super) struct OneSided {
    pub(super) key: String,
    pub(super) content: Vec<u8>,
}

/// For the old and the new key of each renamed file, the content under its other name.
pub(super) fn counterparts(removed: &[OneSided], added: &[OneSided]) -> BTreeMap<String, Vec<u8>> {
    let added: Vec<_> = added.iter().take(MAX_FILES).map(|file| (file, lines_of(file))).collect();
    let mut found = BTreeMap::new();
    for old in removed.iter().take(MAX_FILES) {
        let lines = lines_of(old);
        let free = added.iter().filter(|(new, _)| !found.contains_key(&new.key));
        let shares = free.map(|(new, own)| (new, own.intersection(&lines).count()));
        let Some((new, shared)) = shares.max_by_key(|(_, shared)| *shared) else { continue };
        if shared * 2 > lines.len() {
            found.insert(old.key.clone(), new.content.clone());
            found.insert(new.key.clone(), old.content.clone());
        }
    }
    found
}

fn lines_of(file: &OneSided) -> BTreeSet<&[u8]> {
    file.content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect()
}
