//! Reads a check's output test by test. Starts no process, opens no file, and does not judge what
//! the results mean.

mod command;
mod excerpt;
mod junit;
mod lines;
mod naming;
mod noise;
mod parsing;
mod past_failures;
mod report_files;
mod results;
mod runners;
mod test_list;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::SystemTime;

use command::CommandLine;
use lines::Lines;
pub(crate) use naming::{hidden_runner_probe, may_have_upset_tests, with_test_names};
pub(crate) use noise::is_noise;
pub(crate) use past_failures::{is_linter, may_have_skipped_a_part, past_failures};
use report_files::ReportFiles;
use results::Results;
use runners::Parsers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TestStatus {
    Passed,
    Failed,
    /// Also a test that is ignored, disabled, left to do or expected to fail.
    Skipped,
}

/// What one run of a check says about its tests.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Report {
    /// A known runner showed in the output, or the command plainly starts one.
    pub(crate) has_runner: bool,
    /// Tests of one name are numbered, `name` and then `name (2)`, with those that failed first.
    /// A test with subtests is here only if it failed by itself.
    pub(crate) tests: BTreeMap<String, TestStatus>,
    /// Tests that the runner counted as passed, and did not name.
    pub(crate) unnamed_passes: usize,
    /// Files, packages or crates whose tests could not be imported, collected or compiled, with
    /// the error. They are not in `tests`.
    pub(crate) load_errors: BTreeMap<String, String>,
    /// A runner never gave its closing summary, or ran fewer tests than it announced although none
    /// failed.
    pub(crate) ended_early: bool,
    /// The runner stopped at a failure, and may have left tests unrun.
    pub(crate) stopped_at_failure: bool,
    /// For each failed test, the runner's account of why.
    pub(crate) details: BTreeMap<String, String>,
    /// For each name that several tests have, their names in `tests`, in the order in which they ran.
    pub(crate) namesakes: BTreeMap<String, Vec<String>>,
}

impl Report {
    /// The name that a test has before it is numbered.
    pub(crate) fn shared_name<'a>(&'a self, name: &'a str) -> &'a str {
        let group = self.namesakes.iter().find(|(shared, names)| {
            name.starts_with(shared.as_str()) && names.iter().any(|own| own == name)
        });
        group.map_or(name, |(shared, _)| shared)
    }

    /// The tests that have this name before they are numbered, in the order in which they ran.
    pub(crate) fn tests_named<'a>(&'a self, shared: &'a str) -> Vec<&'a str> {
        let names = self.namesakes.get(shared);
        names.map_or(vec![shared], |names| names.iter().map(String::as_str).collect())
    }

    /// The status of a test, or else of its subtests together. Use it to look up a name from
    /// another run, in which the test may have failed before it reached its subtests.
    pub(crate) fn status_of(&self, name: &str) -> Option<TestStatus> {
        if let Some(status) = self.tests.get(name) {
            return Some(*status);
        }
        let mut statuses = Vec::new();
        for separator in ["/", " > ", "["] {
            let prefix = format!("{name}{separator}");
            let after = self.tests.range(prefix.clone()..);
            let subtests = after.take_while(|(name, _)| name.starts_with(&prefix));
            statuses.extend(subtests.map(|(_, status)| *status));
        }
        let by_weight = [TestStatus::Failed, TestStatus::Passed, TestStatus::Skipped];
        by_weight.into_iter().find(|status| statuses.contains(status))
    }
}

/// Turns the output of one run of a check into a [`Report`].
pub(crate) struct Reader {
    lines: Lines,
    parsers: Parsers,
    results: Results,
}

impl Reader {
    /// `command` is the check as the user wrote it. What runs is [`with_test_names`] of it.
    pub(crate) fn new(command: &str) -> Self {
        let command = CommandLine::parse(command);
        let mut results = Results::default();
        results.has_runner = command.shown_runners().next().is_some();
        results.report_files = ReportFiles::new(&command);
        Self { lines: Lines::default(), parsers: Parsers::new(&command), results }
    }

    /// Takes stdout and stderr as they come, in pieces of any size.
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.lines.push(bytes, |line| self.parsers.read(line, &mut self.results));
    }

    /// A bash command that prints the JUnit XML files that the check wrote, if there is a sign of
    /// any. Run it where the check ran, and give its output to [`Self::push_report_files`].
    pub(crate) fn report_files_command(&self, began: SystemTime) -> Option<String> {
        self.results.report_files.command(began, self.results.lacks_names())
    }

    pub(crate) fn push_report_files(&mut self, bytes: &[u8]) {
        self.results.report_files.push(bytes);
    }

    pub(crate) fn finish(mut self) -> Report {
        self.lines.finish(|line| self.parsers.read(line, &mut self.results));
        self.results.report_files.end_file();
        self.parsers.finish(&mut self.results);
        self.results.into_report()
    }
}
