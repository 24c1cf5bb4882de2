//! Which files the model has seen in full, and so may replace. Does no I/O.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::conversation::FileTouch;

/// What one Read showed of a text file. Lines are counted from 0.
pub(crate) struct ShownLines {
    pub(crate) range: Range<u64>,
    /// Those of which only the start was shown.
    pub(crate) cut: Vec<u64>,
    pub(crate) reaches_end: bool,
}

#[derive(Default)]
pub(super) struct Seen {
    /// The version of each file as the model last saw it in full.
    versions: HashMap<PathBuf, String>,
    progress: HashMap<PathBuf, Progress>,
    /// It has been told what a search of the whole folder leaves out.
    pub(super) has_searched_widely: bool,
}

/// How far the model has come in reading one version of a file from its start.
#[derive(Default)]
struct Progress {
    version: Option<String>,
    next_line: u64,
    /// The lines before `next_line` that it has only seen cut.
    cut: BTreeSet<u64>,
    reached_end: bool,
}

impl Seen {
    pub(super) fn version(&self, path: &Path) -> Option<String> {
        self.versions.get(path).cloned()
    }

    pub(in crate::tools) fn note_touch(&mut self, touch: &FileTouch) {
        if let Some(version) = &touch.version {
            self.versions.insert(PathBuf::from(&touch.path), version.clone());
        }
    }

    /// Returns whether every line of this version has now been shown in full.
    pub(super) fn note_lines(
        &mut self,
        path: &Path,
        version: &Option<String>,
        shown: &ShownLines,
    ) -> bool {
        let progress = self.progress.entry(path.to_owned()).or_default();
        if progress.version != *version {
            *progress = Progress { version: version.clone(), ..Progress::default() };
        }
        if shown.range.start > progress.next_line {
            return false;
        }
        progress.cut.retain(|line| !shown.range.contains(line) || shown.cut.contains(line));
        progress.cut.extend(shown.cut.iter().filter(|line| **line >= progress.next_line));
        progress.next_line = progress.next_line.max(shown.range.end);
        progress.reached_end |= shown.reaches_end;
        progress.reached_end && progress.cut.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn when_a_file_of_four_lines_is_seen_in_full() {
        let page = |version: &str, range: Range<u64>, cut: &[u64]| {
            let shown = ShownLines { reaches_end: range.end == 4, range, cut: cut.to_vec() };
            (Some(version.to_owned()), shown)
        };
        for (pages, expected) in [
            (vec![page("a", 0..4, &[])], vec![true]),
            (vec![page("a", 0..2, &[]), page("a", 2..4, &[])], vec![false, true]),
            (vec![page("a", 0..1, &[]), page("a", 2..4, &[])], vec![false, false]),
            (vec![page("a", 0..2, &[]), page("b", 2..4, &[])], vec![false, false]),
            (vec![page("a", 0..2, &[1]), page("a", 2..4, &[])], vec![false, false]),
            (vec![page("a", 0..4, &[1]), page("a", 1..2, &[1])], vec![false, false]),
            (vec![page("a", 0..4, &[1]), page("a", 1..2, &[])], vec![false, true]),
            (vec![page("a", 0..1, &[]), page("a", 0..4, &[0])], vec![false, true]),
        ] {
            let mut seen = Seen::default();
            let note = |(version, shown): &(_, _)| seen.note_lines(Path::new("f"), version, shown);
            assert_eq!(pages.iter().map(note).collect::<Vec<_>>(), expected);
        }
    }
}
