//! What Gradle prints around its tests. Their names come from its report files.

use super::Parser;
use crate::test_report::TestStatus::Failed;
use crate::test_report::command::{CommandLine, Runner};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::count_before;
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

#[derive(Default)]
pub(super) struct Gradle {
    /// Gradle was told to go on with other tasks after one fails.
    continues: bool,
    /// The latest task, such as ":app:test".
    task: Option<String>,
    /// What that task printed, if it compiles.
    compiler_output: Excerpt,
    has_failed_to_compile: bool,
    /// These two stand in for report files, if there are none.
    failures: Tests,
    passed: usize,
    /// The failure whose cause is being shown.
    shown: Option<String>,
}

impl Gradle {
    pub(super) fn new(command: &CommandLine) -> Self {
        Self { continues: command.shows(Runner::Gradle), ..Self::default() }
    }

    fn begin_task(&mut self, path: &str, outcome: &str, results: &mut Results) {
        if self.task.as_deref() != Some(path) {
            self.end_task(results);
            self.task = Some(capped(path));
        }
        results.report_files.has_gradle_tasks = true;
        let name = path.rsplit(':').next().unwrap_or(path);
        let builds = ["compile", "process", "assemble", "checkstyle", "pmd", "spotbugs", "clean"];
        if name == "test" || (name.ends_with("Test") && !builds.iter().any(|b| name.starts_with(b)))
        {
            results.has_runner = true;
            results.report_files.has_java_runner = true;
            if outcome == "UP-TO-DATE" {
                results.report_files.add_up_to_date_task(path);
            }
        } else if name.starts_with("compile") && outcome == "FAILED" {
            self.has_failed_to_compile = true;
            results.has_runner |= name.contains("Test");
            results.stopped_at_failure = true;
        }
        results.stopped_at_failure |= outcome == "FAILED" && !self.continues;
    }

    fn end_task(&mut self, results: &mut Results) {
        let output = std::mem::take(&mut self.compiler_output);
        if let Some(task) = self.task.take()
            && std::mem::take(&mut self.has_failed_to_compile)
        {
            results.add_load_error(&task, &output);
        }
    }
}

impl Parser for Gradle {
    fn read(&mut self, line: &str, results: &mut Results) {
        if let Some(task) = line.strip_prefix("> Task ").filter(|task| task.starts_with(':')) {
            let (path, outcome) = task.split_once(' ').unwrap_or((task, ""));
            return self.begin_task(path, outcome, results);
        }
        if line.contains(" completed, ") && line.contains(" failed") && line.contains(" test") {
            let ran = count_before(line, "tests") + count_before(line, "test");
            let others = count_before(line, "failed") + count_before(line, "skipped");
            self.passed = self.passed.saturating_add(ran.saturating_sub(others));
            results.report_files.has_java_runner |= ran > 0;
        }
        let Some(task) = &self.task else { return };
        if line.starts_with("FAILURE: ") || line.starts_with("BUILD ") {
            self.shown = None;
            self.end_task(results);
        } else if let Some(title) =
            line.strip_suffix(" FAILED").filter(|title| title.contains(" > "))
        {
            let name = capped(&title.replace(" > ", "."));
            self.failures.set(&name, Failed);
            self.shown = Some(name);
        } else if let (Some(name), Some(cause)) = (&self.shown, line.strip_prefix("    ")) {
            self.failures.explain(name, cause);
        } else {
            self.shown = None;
            if task.contains(":compile") {
                self.compiler_output.push(line);
            }
        }
    }

    fn is_quoting(&self) -> bool {
        self.shown.is_some()
    }

    fn finish(&mut self, results: &mut Results) {
        self.end_task(results);
        if results.report_files.is_empty() && !self.failures.is_empty() {
            results.add_run(std::mem::take(&mut self.failures).into_list(), self.passed);
        }
    }
}
