//! What Maven prints around its tests. Their names come from the report files of Surefire.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::Failed;
use crate::test_report::command::{CommandLine, Runner};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::pattern;
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

#[derive(Default)]
pub(super) struct Maven {
    /// The command names Maven, and asks it for no tests.
    only_builds: bool,
    /// These two stand in for report files, if there are none.
    failures: Tests,
    passed: usize,
    /// The failure whose stack trace is being shown.
    shown: Option<String>,
    /// The tests have begun, and their totals have not come.
    is_testing: bool,
    compiler_errors: Excerpt,
    is_in_compiler_errors: bool,
}

impl Maven {
    pub(super) fn new(command: &CommandLine) -> Self {
        let only_builds = command.runs(&["mvn", "mvnw"]) && !command.starts(Runner::Maven);
        Self { only_builds, ..Self::default() }
    }

    fn read_totals(&mut self, totals: &str) {
        let mut counts = totals.split(", ").map(|count| {
            count.rsplit(' ').next().and_then(|number| number.parse().ok()).unwrap_or(0_usize)
        });
        let ran = counts.next().unwrap_or(0);
        self.passed = self.passed.saturating_add(counts.take(3).fold(ran, usize::saturating_sub));
        self.is_testing = false;
    }

    fn read_failed_test(&mut self, text: &str) {
        // Surefire 2 writes "method(Class)", and Surefire 3 "Class.method".
        static OLD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([^.(]+)\((.+)\)$"));
        let Some((title, _)) = text.split_once(" Time elapsed: ") else { return };
        let name = capped(&OLD.replace(title.trim_end_matches([' ', '-']), "$2.$1"));
        self.failures.set(&name, Failed);
        self.shown = Some(name);
    }

    fn read_failed_goal(&mut self, goal: &str, results: &mut Results) {
        let project = goal.split_once(" on project ").and_then(|(_, rest)| rest.split(':').next());
        if goal.contains("Compilation failure") {
            results.add_load_error(project.unwrap_or("project"), &self.compiler_errors);
            results.has_runner |= !self.only_builds && goal.contains(":testCompile");
            results.stopped_at_failure = true;
        }
    }
}

impl Parser for Maven {
    fn read(&mut self, line: &str, results: &mut Results) {
        let levels = ["[INFO]", "[WARNING]", "[ERROR]"];
        let Some(text) = levels.iter().find_map(|level| line.strip_prefix(level)) else {
            // Surefire before 2.20 writes no level.
            if line.starts_with("Tests run: ") && line.contains(", Skipped: ") {
                results.has_runner = true;
                results.report_files.has_java_runner = true;
            } else if let Some(name) = &self.shown {
                self.failures.explain(name, line);
            } else if self.is_in_compiler_errors {
                self.compiler_errors.push(line);
            }
            return;
        };
        let text = text.trim();
        self.shown = None;
        let is_plugin =
            text.starts_with("--- ") && (text.contains("surefire") || text.contains("failsafe"));
        let has_counts = text.starts_with("Tests run: ") && text.contains(", Skipped: ");
        if has_counts || text == "T E S T S" || (is_plugin && !self.only_builds) {
            results.has_runner = true;
            results.report_files.has_java_runner = true;
        }
        if text == "T E S T S" {
            results.ended_early |= std::mem::replace(&mut self.is_testing, true);
        } else if has_counts {
            // The counts of one class come with a time.
            if !text.contains("Time elapsed") {
                self.read_totals(text);
            }
        } else if text.ends_with("<<< FAILURE!") || text.ends_with("<<< ERROR!") {
            self.read_failed_test(text);
        } else if text.starts_with("COMPILATION ERROR") {
            self.is_in_compiler_errors = true;
            self.compiler_errors = Excerpt::default();
        } else if let Some(goal) = text.strip_prefix("Failed to execute goal ") {
            self.is_in_compiler_errors = false;
            self.read_failed_goal(goal, results);
        } else if self.is_in_compiler_errors && line.starts_with("[ERROR]") {
            self.compiler_errors.push(text);
        }
        results.ended_early |= text.contains("terminated without properly saying goodbye");
        // In the closing list of modules.
        results.stopped_at_failure |= text.ends_with(". SKIPPED") && !self.failures.is_empty();
    }

    fn is_quoting(&self) -> bool {
        self.is_testing
    }

    fn finish(&mut self, results: &mut Results) {
        results.ended_early |= self.is_testing;
        if results.report_files.is_empty() && (self.passed > 0 || !self.failures.is_empty()) {
            results.add_run(std::mem::take(&mut self.failures).into_list(), self.passed);
        }
    }
}
