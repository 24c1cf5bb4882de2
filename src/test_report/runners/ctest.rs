//! CMake's ctest.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::parsing::pattern;
use crate::test_report::results::Results;
use crate::test_report::test_list::{MAX_TESTS, Tests, capped};

#[derive(Default)]
pub(super) struct Ctest {
    run: Option<Run>,
}

#[derive(Default)]
struct Run {
    /// A test that has begun is `Failed` until its verdict.
    tests: Tests,
    /// With `-V`, each line that a test prints begins with the test's number.
    names_by_number: HashMap<u32, String>,
    announced: usize,
    verdicts: usize,
    /// The test to which output belongs.
    current: Option<String>,
    /// How many runs of ctest are open in the output of a failed test.
    inner_runs: usize,
}

impl Parser for Ctest {
    fn read(&mut self, line: &str, results: &mut Results) {
        let is_start = line.starts_with("Test project /");
        let is_end = line == "No tests were found!!!"
            || line
                .split_once("% tests passed")
                .is_some_and(|(share, _)| share.parse::<u8>().is_ok());
        match &mut self.run {
            None => self.run = is_start.then(Run::default),
            Some(run) if is_start => run.inner_runs += 1,
            Some(run) if run.inner_runs > 0 => run.inner_runs -= usize::from(is_end),
            Some(_) if is_end => self.close(results),
            Some(run) => run.read(line),
        }
    }

    fn is_quoting(&self) -> bool {
        self.run.is_some()
    }

    fn finish(&mut self, results: &mut Results) {
        results.ended_early |= self.run.is_some();
        self.close(results);
    }
}

impl Ctest {
    fn close(&mut self, results: &mut Results) {
        let Some(run) = self.run.take() else { return };
        if run.verdicts < run.announced {
            let has_failed = run.tests.count(Failed) > 0;
            results.stopped_at_failure |= has_failed;
            results.ended_early |= !has_failed;
        }
        results.add_run(run.tests.into_list(), 0);
    }
}

impl Run {
    fn read(&mut self, line: &str) {
        static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
            let test = r"^ *(?:[0-9]+/([0-9]+) )? *Test +#[0-9]+: (.+?) \.*";
            pattern(&format!(r"{test}(   Passed|\*\*\*.*?) *(?:[0-9.]+ sec|$)"))
        });
        if let Some(found) = VERDICT.captures(line) {
            let verdict = found[3].trim_start_matches([' ', '*']);
            let status = match verdict {
                "Passed" => Passed,
                "Skipped" | "Not Run (Disabled)" => Skipped,
                // ctest fails for any other test that it could not run.
                _ => Failed,
            };
            self.tests.set(&found[2], status);
            self.current = (status == Failed).then(|| capped(&found[2]));
            if status == Failed && verdict != "Failed" {
                self.tests.explain(&found[2], verdict);
            }
            self.verdicts += 1;
            if let Some(announced) = found.get(1).and_then(|all| all.as_str().parse().ok()) {
                self.announced = announced;
            }
            return;
        }
        let (before, after) = line.split_once(": ").unwrap_or_default();
        let started = before.trim_start().strip_prefix("Start ");
        if let Some(number) = started.and_then(|number| number.trim_start().parse().ok()) {
            self.tests.set(after, Failed);
            self.current = Some(capped(after));
            if self.names_by_number.len() < MAX_TESTS {
                self.names_by_number.insert(number, capped(after));
            }
        } else if ["Test command: ", "Working Directory: ", "Test timeout "]
            .iter()
            .any(|start| after.starts_with(start))
        {
            self.current = None;
        } else if let Some(name) = before.parse().ok().and_then(|n| self.names_by_number.get(&n)) {
            self.tests.explain(name, after);
        } else if line == "The following tests passed:" {
            self.current = None;
        } else if let Some(name) = &self.current
            && line.strip_prefix("test ").is_none_or(|number| number.parse::<u32>().is_err())
        {
            self.tests.explain(name, line);
        }
    }
}
