//! Collects what the parsers find, within caps, and turns it into a report.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::excerpt::Excerpt;
use super::{Report, TestStatus};
use crate::text;

pub(super) const MAX_TESTS: usize = 200_000;
/// How many tests of one list may hold details.
pub(super) const MAX_DETAILS: usize = 1000;
const MAX_NAME_BYTES: usize = 400;

pub(super) fn capped(name: &str) -> String {
    text::abridge(name, MAX_NAME_BYTES).into_owned()
}

pub(super) struct Test {
    pub(super) name: String,
    pub(super) status: TestStatus,
    pub(super) details: Excerpt,
}

/// Tests in the order in which they came. A name stands for the latest test that has it.
#[derive(Default)]
pub(super) struct Tests {
    list: Vec<Test>,
    latest: HashMap<String, usize>,
    with_details: usize,
}

impl Tests {
    pub(super) fn add(&mut self, name: &str, status: TestStatus) {
        self.push(Test { name: name.to_owned(), status, details: Excerpt::default() });
    }

    pub(super) fn push(&mut self, mut test: Test) {
        // Failures have room of their own, so that no number of passes hides them.
        let spare = if test.status == TestStatus::Failed { MAX_DETAILS } else { 0 };
        if self.list.len() >= MAX_TESTS + spare {
            return;
        }
        if self.with_details >= MAX_DETAILS {
            test.details = Excerpt::default();
        }
        self.with_details += usize::from(!test.details.is_empty());
        test.name = capped(&test.name);
        self.latest.insert(test.name.clone(), self.list.len());
        self.list.push(test);
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.latest.get(text::abridge(name, MAX_NAME_BYTES).as_ref()).copied()
    }

    pub(super) fn status(&self, name: &str) -> Option<TestStatus> {
        Some(self.list[self.position(name)?].status)
    }

    /// Changes a test's status, or adds the test.
    pub(super) fn set(&mut self, name: &str, status: TestStatus) {
        let Some(position) = self.position(name) else { return self.add(name, status) };
        let test = &mut self.list[position];
        test.status = status;
        if status != TestStatus::Failed && !test.details.is_empty() {
            test.details = Excerpt::default();
            self.with_details -= 1;
        }
    }

    /// Adds a line to a test's details.
    pub(super) fn explain(&mut self, name: &str, line: &str) {
        let Some(position) = self.position(name) else { return };
        let details = &mut self.list[position].details;
        let was_empty = details.is_empty();
        if !was_empty || self.with_details < MAX_DETAILS {
            details.push(line);
            self.with_details += usize::from(was_empty && !details.is_empty());
        }
    }

    pub(super) fn count(&self, status: TestStatus) -> usize {
        self.list.iter().filter(|test| test.status == status).count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Test> {
        self.list.iter()
    }

    pub(super) fn into_list(self) -> Vec<Test> {
        self.list
    }
}

#[derive(Default)]
pub(super) struct Results {
    pub(super) has_runner: bool,
    pub(super) ended_early: bool,
    pub(super) stopped_at_failure: bool,
    pub(super) tests: Tests,
    pub(super) unnamed_passes: usize,
    load_errors: BTreeMap<String, String>,
}

impl Results {
    /// Takes the tests of one run of a runner, which says that `passed` of them passed.
    pub(super) fn add_run(&mut self, tests: impl IntoIterator<Item = Test>, passed: usize) {
        self.has_runner = true;
        let mut named = 0;
        for test in tests {
            if test.status == TestStatus::Passed && self.tests.list.len() < MAX_TESTS {
                named += 1;
            }
            self.tests.push(test);
        }
        self.unnamed_passes = self.unnamed_passes.saturating_add(passed.saturating_sub(named));
    }

    pub(super) fn add_load_error(&mut self, name: &str, error: &Excerpt) {
        if self.load_errors.len() < MAX_DETAILS {
            self.load_errors.entry(capped(name)).or_insert_with(|| error.text());
        }
    }

    pub(super) fn into_report(self) -> Report {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern("0x[0-9a-f]{9,12}(?-u:\\b)"));
        if !self.has_runner {
            return Report::default();
        }
        let mut report = Report {
            has_runner: true,
            unnamed_passes: self.unnamed_passes,
            load_errors: self.load_errors,
            ended_early: self.ended_early,
            stopped_at_failure: self.stopped_at_failure,
            ..Report::default()
        };
        // Numbers go by status, so that they do not depend on the order in which tests ran.
        let mut tests = self.tests.list;
        tests.sort_by_key(|test| test.status as u8);
        let mut uses = HashMap::<String, usize>::new();
        for test in tests {
            let shared = ADDRESS.replace_all(&test.name, "0x…").into_owned();
            let mut name = shared.clone();
            while report.tests.contains_key(&name) {
                let number = uses.entry(shared.clone()).or_insert(1);
                *number += 1;
                name = format!("{shared} ({number})");
            }
            if test.status == TestStatus::Failed && !test.details.is_empty() {
                report.details.insert(name.clone(), test.details.text());
            }
            report.tests.insert(name, test.status);
        }
        report
    }
}

/// Compiles a regular expression that is part of this program.
pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern is valid")
}

/// The number before `word` in a summary such as "1 failed, 2 passed", or else 0.
pub(super) fn count_before(summary: &str, word: &str) -> usize {
    let words = summary.split([' ', ',', ';', '(', ')']).filter(|word| !word.is_empty());
    let mut pairs = words.clone().zip(words.skip(1));
    let count =
        pairs.find_map(|(number, next)| if next == word { number.parse().ok() } else { None });
    count.map_or(0, |count: u32| count as usize)
}

/// A file's path as a name. An absolute path differs between checkouts, so only its end is kept.
pub(super) fn file_name(path: &str) -> &str {
    if path.starts_with('/') { path.rsplit('/').next().unwrap_or(path) } else { path }
}
