//! Jest's default reporter, which names passing tests under `--verbose`.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use super::subtests::is_script;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::parsing::{count_before, pattern};
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

/// Suites that are nested deeper are left out of names.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Jest {
    tests: Tests,
    load_errors: Tests,
    /// The current file, and then the suites around the current line.
    path: Vec<String>,
    section: Section,
    /// "Test Suites:" has come, which "Tests:" follows.
    has_totals: bool,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Other,
    /// The tests that directly follow a file's name.
    Tree,
    Failure(String),
    LoadError,
    /// After many files, Jest shows all failures again.
    Repeats,
}

impl Parser for Jest {
    fn read(&mut self, line: &str, results: &mut Results) {
        if let Some(counts) =
            line.strip_prefix("Test Suites: ").filter(|_| line.ends_with(" total"))
        {
            self.has_totals = true;
            self.section = Section::Other;
            // As in "1 failed, 1 of 3 total", which also leaves out skipped files.
            let ran = count_before(counts, "of") + count_before(counts, "skipped");
            if counts.contains(" of ") && ran < count_before(counts, "total") {
                results.stopped_at_failure |= counts.contains("failed");
            }
        } else if self.has_totals && line.starts_with("Tests: ") {
            self.close(count_before(line, "passed"), results);
        } else if self.section == Section::Repeats || line == "Summary of all failing tests" {
            self.section = Section::Repeats;
        } else if line.starts_with("No tests found, exiting with code ") {
            results.has_runner = true;
        } else if line.starts_with("  ●  process.exit called with ") {
            results.ended_early = true;
            self.close(0, results);
        } else if let Some(file) = file_heading(line) {
            self.path = vec![file];
            self.section = Section::Tree;
        } else if !self.path.is_empty() {
            self.read_file_report(line);
        }
    }

    fn is_quoting(&self) -> bool {
        matches!(self.section, Section::Failure(_) | Section::LoadError | Section::Repeats)
    }

    fn finish(&mut self, results: &mut Results) {
        // A script of the project's own may print "PASS a.test.js" too.
        if !self.tests.is_empty() || (!self.path.is_empty() && results.has_runner) {
            results.ended_early = true;
            self.close(0, results);
        }
    }
}

impl Jest {
    fn close(&mut self, passed: usize, results: &mut Results) {
        let run = std::mem::take(self);
        results.add_load_errors(&run.load_errors);
        results.add_run(run.tests.into_list(), passed);
    }

    fn read_file_report(&mut self, line: &str) {
        let file = &self.path[0];
        if let Some(title) = line.strip_prefix("  ● ") {
            let is_warning = title.starts_with(' ') || title.starts_with("Cannot log after");
            if title == "Test suite failed to run" {
                self.load_errors.set(file, Failed);
                self.section = Section::LoadError;
            } else if title == "Console" || is_warning {
                self.section = Section::Other;
            } else {
                let name = capped(&format!("{file} > {}", title.replace(" › ", " > ")));
                if self.tests.status(&name).is_none() {
                    self.tests.add(&name, Failed);
                }
                self.section = Section::Failure(name);
            }
            return;
        }
        let is_body = line.is_empty() || line.starts_with("    ");
        match &self.section {
            Section::Tree if !line.is_empty() => self.read_tree(line),
            Section::Failure(name) if is_body => {
                self.tests.explain(name, line.get(4..).unwrap_or(""))
            }
            Section::LoadError if is_body => {
                self.load_errors.explain(file, line.get(4..).unwrap_or(""))
            }
            _ => self.section = Section::Other,
        }
    }

    fn read_tree(&mut self, line: &str) {
        static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r" \([0-9.]+ ?m?s\)$"));
        let text = line.trim_start_matches(' ');
        let depth = (line.len() - text.len()) / 2;
        if depth == 0 || text.starts_with('›') {
            return;
        }
        self.path.truncate(depth.min(MAX_DEPTH));
        let marks = [("✓ ", Passed), ("✕ ", Failed), ("○ skipped ", Skipped), ("✎ todo ", Skipped)];
        for (mark, status) in marks {
            if let Some(title) = text.strip_prefix(mark) {
                let name = format!("{} > {}", self.path.join(" > "), TIME.replace(title, ""));
                return self.tests.add(&name, status);
            }
        }
        self.path.push(capped(text));
    }
}

/// The file in "PASS src/a.test.js (5.1 s)", after its project's name if it has one.
fn file_heading(line: &str) -> Option<String> {
    // In colour, the verdict has a space on each side.
    let line = line.strip_prefix(' ').unwrap_or(line);
    let rest = line.strip_prefix("PASS ").or(line.strip_prefix("FAIL "))?;
    let file =
        rest.rsplit_once(" (").filter(|_| rest.ends_with(')')).map_or(rest, |(file, _)| file);
    let words: Vec<_> = file.split_whitespace().collect();
    is_script(words.last()?).then(|| capped(&words.join(" ")))
}
