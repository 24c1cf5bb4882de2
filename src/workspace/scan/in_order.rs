//! Looks up many keys in one pass, where a search for each would take as long as the scan itself.

use std::collections::{BTreeMap, btree_map};
use std::iter::Peekable;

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
        while self.rest.next_if(|(next, _)| next.as_str() < key).is_some() {}
        match self.rest.next_if(|(next, _)| *next == key) {
            Some((_, value)) => Some(value),
            None => self.map.get(key),
        }
    }
}
