//! Brings the changes that a run made in a copy into the folder that was copied. That is an undo of
//! the opposite changes, so it spares the same files and writes with the same care.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::writer::Writer;
use super::{EDITED, Refused, Undo, report};
use crate::workspace::changes::Changes;
use crate::workspace::scan::shown;
use crate::workspace::version::{Change, Listing};

pub(crate) struct Applied {
    /// The project's files that are left as they were.
    pub(crate) spared: Vec<Refused>,
    /// The same of what git ignores. A folder ends in a slash.
    pub(crate) ignored: Vec<String>,
    /// The ignored files that were changed, which no list of changed files shows.
    pub(crate) applied_ignored: Vec<String>,
}

/// Leaves only the spared files in `changes`, and stores nothing. What is replaced goes to `backup`.
pub(crate) fn apply(changes: &mut Changes, original: &Path, backup: PathBuf) -> Applied {
    let mut ignored = Vec::new();
    let mut opposite = BTreeMap::new();
    for (key, Change { before, after, listing, .. }) in changes.state.changes.clone() {
        match &listing {
            Listing::Within(folder) if *folder == key => ignored.push(shown(&key) + "/"),
            Listing::Within(_) => {}
            Listing::ByName | Listing::Ignored => {
                opposite.insert(key, Change { before: after, after: before, doubt: None, listing });
            }
        }
    }
    let mut undo = Undo {
        writer: Writer { root: original, copies: &changes.storage.copies, backup },
        force: false,
        results: BTreeMap::new(),
        folder_permissions: BTreeMap::new(),
    };
    let steps = undo.plan(&opposite);
    undo.perform(&steps);
    undo.finish_folders(&steps);

    let mut refusals = BTreeMap::new();
    let mut applied_ignored = Vec::new();
    for (key, result) in undo.results {
        match (result, opposite.get(&key).map(|change| &change.listing)) {
            (Ok(()), Some(Listing::Ignored)) => applied_ignored.push(shown(&key)),
            (Ok(()), _) | (_, None) => {}
            (Err(reason), _) if reason == EDITED => {
                refusals.insert(key, Err("it was edited meanwhile".to_owned()));
            }
            (Err(_), Some(Listing::Ignored)) => ignored.push(shown(&key)),
            (refusal, _) => drop(refusals.insert(key, refusal)),
        }
    }
    changes.state.changes.retain(|key, _| refusals.contains_key(key));
    Applied { spared: report(&refusals, &opposite).refused, ignored, applied_ignored }
}
