//! `cargo nextest run`. Errors from the compiler are read as for `cargo test`.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::parsing::{count_before, pattern};
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

#[derive(Default)]
pub(super) struct Nextest {
    /// The tests of a run that has begun.
    tests: Option<Tests>,
    /// The failed test whose output follows.
    shown: Option<String>,
}

impl Parser for Nextest {
    fn read(&mut self, line: &str, results: &mut Results) {
        // The status fills twelve columns, which sets it apart from a test's indented output.
        static STATUS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^([ A-Z0-9/+-]{12}) \[[^\]]*\] +(?:\([^)]*\) +)?([^ ]+) +(.+)$")
        });
        let Some(tests) = &mut self.tests else {
            if line.starts_with("    Starting ") && line.contains(" across ") {
                self.tests = line.contains(" binar").then(Tests::default);
            }
            return;
        };
        if let Some((_, counts)) =
            line.strip_prefix("     Summary [").and_then(|s| s.split_once(']'))
        {
            // As in "2/5 tests run".
            if counts.split(':').next().is_some_and(|run| run.contains('/')) {
                let has_failed = tests.count(Failed) > 0;
                results.stopped_at_failure |= has_failed;
                results.ended_early |= !has_failed;
            }
            let tests = std::mem::take(self).tests.unwrap_or_default();
            results.add_run(tests.into_list(), count_before(counts, "passed"));
        } else if let Some(found) = STATUS.captures(line) {
            let (_, [status, binary, test]) = found.extract();
            let name = capped(&format!("{binary} {test}"));
            let status = match status.rsplit(' ').next().unwrap_or_default() {
                "PASS" | "LEAK" => Passed,
                "SKIP" => Skipped,
                "ABORT" | "TIMEOUT" | "TMT" | "SEGV" | "ABRT" => Failed,
                word if word.contains("FAIL") || word.starts_with("SIG") => Failed,
                _ => return,
            };
            tests.set(&name, status);
            self.shown = (status == Failed).then_some(name);
        } else if let Some(name) = &self.shown {
            let text = line.trim();
            let frame = ["running 1 test", "test result: ", "failures:", "note: run with"];
            if !text.is_empty()
                && !text.ends_with('─')
                && !frame.iter().any(|start| text.starts_with(start))
            {
                tests.explain(name, line);
            }
        }
    }

    fn is_quoting(&self) -> bool {
        self.tests.is_some()
    }

    fn finish(&mut self, results: &mut Results) {
        if let Some(tests) = self.tests.take() {
            results.ended_early = true;
            results.add_run(tests.into_list(), 0);
        }
    }
}
