//! Vitest's default reporter, and its `verbose` one, which also names passing tests.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::parsing::{count_before, pattern};
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

/// How many tests that share one error are each given it.
const MAX_SHARING: usize = 20;

#[derive(Default)]
pub(super) struct Vitest {
    run: Option<Run>,
}

#[derive(Default)]
struct Run {
    tests: Tests,
    load_errors: Tests,
    section: Section,
    /// What the error that is being shown belongs to.
    shown: Vec<String>,
    is_after_heading: bool,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Progress,
    /// What a test printed, up to an empty line.
    Printed,
    FailedTests,
    /// Files and suites that failed outside their tests.
    FailedSuites,
}

impl Parser for Vitest {
    fn read(&mut self, line: &str, results: &mut Results) {
        if line.starts_with(" RUN  v") && !self.is_quoting() {
            self.finish(results);
            self.run = Some(Run::default());
        }
        let Some(run) = &mut self.run else { return };
        if let Some(counts) = line.strip_prefix(" Test Files  ") {
            note_unrun(counts, results);
        } else if let Some(counts) = line.strip_prefix("      Tests  ") {
            note_unrun(counts, results);
            self.close(count_before(counts, "passed"), results);
        } else if line.starts_with("No test files found") {
            self.close(0, results);
        } else {
            run.read(line);
        }
    }

    fn is_quoting(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.section != Section::Progress)
    }

    fn finish(&mut self, results: &mut Results) {
        results.ended_early |= self.run.is_some();
        self.close(0, results);
    }
}

impl Vitest {
    fn close(&mut self, passed: usize, results: &mut Results) {
        let Some(run) = self.run.take() else { return };
        results.add_load_errors(&run.load_errors);
        results.add_run(run.tests.into_list(), passed);
    }
}

impl Run {
    fn read(&mut self, line: &str) {
        if line.starts_with('⎯') {
            return self.read_rule(line);
        }
        match self.section {
            Section::Printed if line.is_empty() => self.section = Section::Progress,
            Section::Printed => {}
            Section::Progress if line.starts_with("stdout | ") || line.starts_with("stderr | ") => {
                self.section = Section::Printed;
            }
            Section::Progress => self.read_progress(line),
            Section::FailedTests | Section::FailedSuites => self.read_failure(line),
        }
    }

    fn read_rule(&mut self, line: &str) {
        if line.contains(" Failed Tests ") {
            self.section = Section::FailedTests;
        } else if line.contains(" Failed Suites ") {
            self.section = Section::FailedSuites;
        } else if line.contains(" Unhandled Error") {
            let name = "errors outside any test";
            self.section = Section::FailedSuites;
            self.load_errors.set(name, Failed);
            self.shown = vec![name.to_owned()];
        } else if line.ends_with("]⎯") {
            self.shown.clear();
        }
    }

    fn read_progress(&mut self, line: &str) {
        static NOTES: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"( [0-9]+ms)?( \((retry|repeat) x[0-9]+\))*( [0-9]+ MB heap used)?$")
        });
        let marks = [(" ✓ ", Passed), (" × ", Failed), (" ↓ ", Skipped), (" □ ", Skipped)];
        for (mark, status) in marks {
            // Without " > ", the line is about a whole file.
            if let Some(title) = line.strip_prefix(mark).filter(|title| title.contains(" > ")) {
                self.tests.add(&name(&NOTES.replace(title, "")), status);
            }
        }
    }

    fn read_failure(&mut self, line: &str) {
        let is_test = self.section == Section::FailedTests;
        let list = if is_test { &mut self.tests } else { &mut self.load_errors };
        let heading = line.strip_prefix(" FAIL  ");
        let was_after_heading = std::mem::replace(&mut self.is_after_heading, heading.is_some());
        if let Some(heading) = heading {
            let title =
                if is_test { heading } else { heading.split(" [ ").next().unwrap_or(heading) };
            let name = name(title);
            if list.status(&name).is_none() {
                list.add(&name, Failed);
            }
            if !was_after_heading {
                self.shown.clear();
            }
            if self.shown.len() < MAX_SHARING {
                self.shown.push(name);
            }
        } else {
            for name in &self.shown {
                list.explain(name, line);
            }
        }
    }
}

/// Notes whether counts such as "1 failed | 1 passed (3)" fall short of their total.
fn note_unrun(counts: &str, results: &mut Results) {
    let total =
        counts.rsplit_once('(').and_then(|(_, total)| total.strip_suffix(')')?.parse().ok());
    let words = ["failed", "passed", "skipped", "todo", "expected"];
    let ran: usize = words.iter().map(|word| count_before(counts, word)).sum();
    if total.is_some_and(|total| ran < total) {
        results.stopped_at_failure |= counts.contains("failed");
        results.ended_early |= !counts.contains("failed");
    }
}

/// A test's name without its line and column. A project's name is written "|unit|", or in colour.
fn name(title: &str) -> String {
    let (file, test) = title.split_at(title.find(" > ").unwrap_or(title.len()));
    let file = file.trim_end_matches(|c: char| c == ':' || c.is_ascii_digit()).replace('|', " ");
    capped(&format!("{}{test}", file.split_whitespace().collect::<Vec<_>>().join(" ")))
}
