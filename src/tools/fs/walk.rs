//! What Glob and Grep share: a parallel walk, and its results in a stable order and bounded memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::types::Types;
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::files;
use crate::process::can_start_threads;
use crate::tools::FileAccess;

const MAX_THREADS: usize = 12;
const SPARE_THREADS: usize = 4;

/// A glob as in ignore files and ripgrep: one with no slash matches a name at any depth.
pub(crate) struct PathFilter {
    glob: GlobMatcher,
    by_name: bool,
    negated: bool,
}

impl PathFilter {
    pub(crate) fn new(pattern: &str) -> Result<Self, String> {
        let (negated, pattern) =
            pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        // Models write a list where a glob has braces.
        let listed: Vec<_> = pattern.split([',', ' ']).filter(|glob| !glob.is_empty()).collect();
        let is_list = listed.len() > 1
            && !pattern.contains('{')
            && listed.iter().all(|glob| glob.contains('*'));
        let pattern = if is_list { &format!("{{{}}}", listed.join(",")) } else { pattern };
        let below = pattern.trim_start_matches("./").trim_start_matches('/');
        let glob = GlobBuilder::new(below).literal_separator(true).build();
        let glob = glob.map_err(|error| format!("bad glob: {error}"))?.compile_matcher();
        Ok(Self { glob, by_name: !pattern.contains('/'), negated })
    }

    /// A folder is entered unless a negated glob names it.
    fn admits(&self, entry: &DirEntry, bases: &[PathBuf]) -> bool {
        if self.negated {
            return !self.matches(entry, bases);
        }
        !is_file(entry) || self.matches(entry, bases)
    }

    fn matches(&self, entry: &DirEntry, bases: &[PathBuf]) -> bool {
        if self.by_name {
            return self.glob.is_match(entry.file_name());
        }
        bases
            .iter()
            .filter_map(|base| files::below(base, entry.path()))
            .any(|path| self.glob.is_match(path))
    }
}

pub(crate) struct Walk<'a> {
    pub(crate) workspace: &'a FileAccess,
    pub(crate) root: &'a Path,
    pub(crate) filter: Option<PathFilter>,
    pub(crate) types: Option<Types>,
    pub(crate) stop: &'a CancellationToken,
}

/// The lines that one file contributes. Not all of `count` need be kept.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) lines: Vec<String>,
    pub(crate) count: usize,
}

/// Of result lines. Enough is kept once either figure is reached.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) lines: usize,
    pub(crate) bytes: usize,
}

impl Amount {
    fn of(lines: &[String]) -> Self {
        Self { lines: lines.len(), bytes: lines.iter().map(String::len).sum() }
    }

    fn reaches(self, wanted: Self) -> bool {
        self.lines >= wanted.lines || self.bytes >= wanted.bytes
    }
}

/// The first lines of all findings, in the order of their paths.
#[derive(Default)]
pub(crate) struct Results {
    by_path: BTreeMap<PathBuf, Vec<String>>,
    kept: Amount,
    pub(crate) total: usize,
    /// How many files and folders could not be read, and why the first of them could not.
    pub(crate) skipped: Option<(usize, String)>,
}

impl Walk<'_> {
    /// Visits each file, on several threads, each with a visitor of its own.
    pub(crate) fn run<V>(
        self,
        wanted: Amount,
        new_visitor: impl Fn() -> V,
    ) -> Result<Results, String>
    where
        V: FnMut(&Path) -> Result<Findings, String> + Send,
    {
        let Self { workspace, root, filter, types, stop } = self;
        if !root.exists() {
            return Err(workspace.missing(root));
        }
        let mut builder = WalkBuilder::new(root);
        let sandbox = workspace.sandbox.within(root);
        // Models write a glob from the folder that they search, or from where they stand.
        let bases = [root.to_owned(), workspace.cwd.clone()];
        builder
            .hidden(false)
            .add_custom_ignore_filename(".rgignore")
            .current_dir(&workspace.cwd)
            .require_git(files::git_root(root).is_some())
            .filter_entry(move |entry| {
                entry.file_name() != ".git"
                    && filter.as_ref().is_none_or(|filter| filter.admits(entry, &bases))
                    && sandbox.may_read(entry.path())
            });
        if let Some(types) = types {
            builder.types(types);
        }

        let results = Mutex::new(Results::default());
        let take = |entry: Result<DirEntry, ignore::Error>, visit: &mut V| {
            match entry {
                _ if stop.is_cancelled() => return WalkState::Quit,
                Ok(entry) if is_file(&entry) => match visit(entry.path()) {
                    Ok(findings) if findings.count == 0 => {}
                    Ok(findings) => results.lock().add(entry.into_path(), findings, wanted),
                    Err(why) => results.lock().skip(why),
                },
                Err(error) if error.is_io() => results.lock().skip(error.to_string()),
                Ok(_) | Err(_) => {}
            }
            WalkState::Continue
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        // The parallel walk panics if it cannot start a thread. Others may be starting some too.
        if root.is_dir() && can_start_threads(threads + SPARE_THREADS) {
            builder.threads(threads).build_parallel().run(|| {
                let mut visit = new_visitor();
                Box::new(move |entry| take(entry, &mut visit))
            });
        } else {
            let mut visit = new_visitor();
            for entry in builder.build() {
                if take(entry, &mut visit) == WalkState::Quit {
                    break;
                }
            }
        }
        Ok(results.into_inner())
    }
}

fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_file())
}

impl Results {
    fn add(&mut self, path: PathBuf, findings: Findings, wanted: Amount) {
        self.total += findings.count;
        let is_past_the_end = |(last, _): (&PathBuf, _)| *last < path;
        if self.kept.reaches(wanted) && self.by_path.last_key_value().is_some_and(is_past_the_end) {
            return;
        }
        let added = Amount::of(&findings.lines);
        self.kept =
            Amount { lines: self.kept.lines + added.lines, bytes: self.kept.bytes + added.bytes };
        self.by_path.insert(path, findings.lines);
        while let Some(last) = self.by_path.last_entry() {
            let own = Amount::of(last.get());
            let rest =
                Amount { lines: self.kept.lines - own.lines, bytes: self.kept.bytes - own.bytes };
            if !rest.reaches(wanted) {
                break;
            }
            last.remove();
            self.kept = rest;
        }
    }

    fn skip(&mut self, why: String) {
        let (count, first) = self.skipped.get_or_insert((0, why.clone()));
        *count += 1;
        // The walk has no order, and the result must.
        if why < *first {
            *first = why;
        }
    }

    /// Up to `limit` lines after `offset` that fit in `room` bytes, and how many those are.
    pub(crate) fn page(&self, offset: usize, limit: usize, room: usize) -> (String, usize) {
        let (mut page, mut count) = (String::new(), 0);
        for line in self.by_path.values().flatten().skip(offset).take(limit) {
            if count > 0 && page.len() + line.len() >= room {
                break;
            }
            page.extend([line, "\n"]);
            count += 1;
        }
        (page, count)
    }

    pub(crate) fn skipped_note(&self) -> String {
        match &self.skipped {
            Some((count, why)) => format!(
                "[{} not searched in full, such as: {}]\n",
                crate::text::counted(*count, "path"),
                crate::text::abridge(why, 200)
            ),
            None => String::new(),
        }
    }
}
