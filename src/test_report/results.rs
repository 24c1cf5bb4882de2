//! Collects what the parsers find, and turns it into a report.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::excerpt::Excerpt;
use super::parsing::pattern;
use super::report_files::ReportFiles;
use super::test_list::{MAX_DETAILS, Test, Tests, capped};
use super::{Report, TestStatus};

#[derive(Default)]
pub(super) struct Results {
    pub(super) has_runner: bool,
    pub(super) ended_early: bool,
    pub(super) stopped_at_failure: bool,
    pub(super) tests: Tests,
    pub(super) unnamed_passes: usize,
    pub(super) report_files: ReportFiles,
    load_errors: BTreeMap<String, String>,
}

impl Results {
    /// Takes the tests of one run of a runner, which says that `passed` of them passed.
    pub(super) fn add_run(&mut self, tests: impl IntoIterator<Item = Test>, passed: usize) {
        self.has_runner = true;
        let mut named = 0;
        for test in tests {
            if test.status == TestStatus::Passed && !self.tests.is_full() {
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

    pub(super) fn add_load_errors(&mut self, errors: &Tests) {
        for error in errors.iter() {
            self.add_load_error(&error.name, &error.details);
        }
    }

    /// Whether the output left tests without a name.
    pub(super) fn lacks_names(&self) -> bool {
        self.tests.is_empty() || self.unnamed_passes > 0
    }

    fn add_report_files(&mut self) {
        if self.report_files.is_empty() {
            return;
        }
        // Other runners than Java's print their failures too, under other names.
        if !self.report_files.has_java_runner {
            self.tests = Tests::default();
            self.load_errors.clear();
            self.unnamed_passes = 0;
        }
        let cases = std::mem::take(&mut self.report_files.cases);
        self.add_load_errors(&cases.load_errors);
        self.add_run(cases.tests.into_list(), 0);
    }

    pub(super) fn into_report(mut self) -> Report {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern("0x[0-9a-f]{9,12}(?-u:\\b)"));
        self.add_report_files();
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
        let mut tests: Vec<_> = self.tests.into_list().into_iter().enumerate().collect();
        tests.sort_by_key(|(_, test)| (test.status != TestStatus::Failed, test.status as u8));
        let mut names_by_turn = HashMap::<String, BTreeMap<usize, String>>::new();
        for (turn, test) in tests {
            let shared = ADDRESS.replace_all(&test.name, "0x…").into_owned();
            let mut name = shared.clone();
            let earlier = names_by_turn.entry(shared.clone()).or_default();
            let mut number = earlier.len().max(1);
            while report.tests.contains_key(&name) {
                number += 1;
                name = format!("{shared} ({number})");
            }
            earlier.insert(turn, name.clone());
            if test.status == TestStatus::Failed && !test.details.is_empty() {
                report.details.insert(name.clone(), test.details.text());
            }
            report.tests.insert(name, test.status);
        }
        for (shared, names) in names_by_turn.into_iter().filter(|(_, names)| names.len() > 1) {
            report.namesakes.insert(shared, names.into_values().collect());
        }
        report
    }
}
