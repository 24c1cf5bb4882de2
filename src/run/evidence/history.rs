//! Every run of the checks so far, by the files that it was made on.

use std::collections::{BTreeSet, VecDeque};

use super::results::{Results, Subject, compared};
use super::work::TreeId;

/// Beyond the first run on the starting files.
const MAX_RUNS: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A round of checks in the workspace.
    Round,
    Extra,
}

struct Entry {
    tree: TreeId,
    kind: Kind,
    results: Results,
}

#[derive(Default)]
pub(super) struct History {
    entries: VecDeque<Entry>,
    flaky: BTreeSet<Subject>,
}

impl History {
    pub(super) fn add(&mut self, tree: &TreeId, kind: Kind, results: Results) {
        for earlier in self.entries.iter().filter(|entry| entry.tree == *tree) {
            for (one, other) in [(&earlier.results, &results), (&results, &earlier.results)] {
                self.flaky.extend(compared(one, other, |failing, passing| {
                    failing.failures().into_iter().filter(|part| passing.passes(part)).collect()
                }));
            }
        }
        if self.entries.len() > MAX_RUNS {
            let start = self.entries.iter().position(|entry| entry.tree == TreeId::start());
            self.entries.remove(usize::from(start == Some(0)));
        }
        self.entries.push_back(Entry { tree: tree.clone(), kind, results });
    }

    /// The first, since a later one may have left checks out.
    pub(super) fn results_on(&self, tree: &TreeId) -> Option<&Results> {
        self.entries.iter().find(|entry| entry.tree == *tree).map(|entry| &entry.results)
    }

    /// What both passed and failed on the same files.
    pub(super) fn flaky(&self) -> &BTreeSet<Subject> {
        &self.flaky
    }

    pub(super) fn times_failed(&self, subject: &Subject, kind: Kind) -> usize {
        let of_kind = self.entries.iter().filter(|entry| entry.kind == kind);
        of_kind.filter(|entry| subject.fails_in(&entry.results)).count()
    }

    pub(super) fn has_passed_in_an_extra_run(&self, subject: &Subject) -> bool {
        self.entries.iter().any(|it| it.kind == Kind::Extra && subject.passes_in(&it.results))
    }
}
