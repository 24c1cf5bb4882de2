//! Goes through many keys in one pass, where to sort them, or to search for each, would take as
//! long as the scan itself.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, btree_map};
use std::iter::Peekable;
use std::vec;

use super::Found;

/// Right for keys in any order, and quick for those that rise.
pub(crate) struct InOrder<'a, T> {
    map: &'a BTreeMap<String, T>,
    rest: Peekable<btree_map::Iter<'a, String, T>>,
}

impl<'a, T> InOrder<'a, T> {
    pub(crate) fn of(map: &'a BTreeMap<String, T>) -> Self {
        Self { map, rest: map.iter().peekable() }
    }

    pub(crate) fn get(&mut self, key: &str) -> Option<&'a T> {
        while let Some((next, _)) = self.rest.peek() {
            match next.as_str().cmp(key) {
                Ordering::Less => self.rest.next(),
                Ordering::Equal => return self.rest.next().map(|(_, value)| value),
                Ordering::Greater => break,
            };
        }
        self.map.get(key)
    }
}

type Entries = Vec<(String, Found)>;

/// Appends what `folders` hold to `all`, in the order of the keys. Each one's own entries are sorted.
pub(super) fn merge(mut folders: HashMap<String, Entries>, all: &mut Entries) {
    fn next_key(entries: &vec::IntoIter<(String, Found)>) -> Option<&str> {
        entries.as_slice().first().map(|(key, _)| key.as_str())
    }
    // The folders that are begun. The one with the least next key comes last.
    let mut begun = vec![folders.remove("").unwrap_or_default().into_iter()];
    while let Some(mut entries) = begun.pop() {
        let Some((key, found)) = entries.next() else { continue };
        let inside = if found.stamp.is_folder() { folders.remove(&key) } else { None };
        all.push((key, found));
        for rest in [entries].into_iter().chain(inside.map(Vec::into_iter)) {
            let later = begun.iter().rposition(|other| next_key(other) > next_key(&rest));
            begun.insert(later.map_or(0, |at| at + 1), rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::scan::folders_above;
    use crate::workspace::version::Stamp;

    #[test]
    fn folders_are_merged_in_the_order_of_keys() {
        let sorted = ["a", "a-b", "a-b/c", "a.txt", "a/b", "a/b.txt", "a/b/c", "a0", "b"];
        let mut folders: HashMap<String, Entries> = HashMap::new();
        for key in sorted {
            let found = Found { stamp: Stamp { mode: 0o40755, ..Stamp::default() }, born: None };
            let folder = folders_above(key).next().unwrap();
            folders.entry(folder.to_owned()).or_default().push((key.to_owned(), found));
        }
        let mut all = Vec::new();
        merge(folders, &mut all);
        assert_eq!(all.iter().map(|(key, _)| key).collect::<Vec<_>>(), sorted);
    }
}
