//! Python's unittest, and Django's runner, which is built on it.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::command::{CommandLine, Runner};
use crate::test_report::parsing::{count_before, pattern};
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

/// What runs around tests. A failure in one of these keeps tests from running, and is no test.
const FIXTURES: [&str; 4] = ["setUpClass", "tearDownClass", "setUpModule", "tearDownModule"];

pub(super) struct Unittest {
    fails_fast: bool,
    run: Run,
}

#[derive(Default)]
struct Run {
    /// Django says how many tests it found.
    announced: usize,
    tests: Tests,
    load_errors: Tests,
    /// Some line could hardly have come from another program.
    is_certain: bool,
    /// A test with a docstring takes two lines. This is from the first.
    described: Option<Heading>,
    /// The test that has begun and has no verdict yet.
    running: Option<String>,
    /// The failure whose traceback is being shown.
    failure: Option<Heading>,
    is_after_double_rule: bool,
    /// From "Ran 3 tests", which the verdict follows.
    ran: Option<usize>,
}

/// A test, as in "test_b (tests.test_a.Case.test_b)".
struct Heading {
    name: String,
    is_test: bool,
}

impl Unittest {
    pub(super) fn new(command: &CommandLine) -> Self {
        let fails_fast = command.shown_runners().any(|invocation| {
            [Runner::Unittest, Runner::Django].contains(&invocation.runner)
                && invocation.has(&["-f", "--failfast"])
        });
        Self { fails_fast, run: Run::default() }
    }

    fn close(&mut self, ran: usize, verdict: &str, results: &mut Results) {
        let run = std::mem::take(&mut self.run);
        let mut not_passed = run.tests.count(Failed);
        for error in run.load_errors.into_list() {
            not_passed += usize::from(!FIXTURES.iter().any(|name| error.name.ends_with(name)));
            results.add_load_error(&error.name, &error.details);
        }
        for count in verdict.split(['(', ',', ')']).map(str::trim) {
            if let Some(("skipped" | "expected failures", number)) = count.split_once('=') {
                not_passed = not_passed.saturating_add(number.parse().unwrap_or(0));
            }
        }
        let has_failed = verdict.starts_with("FAILED");
        // A class that is skipped as it is set up leaves its tests out of the count.
        let is_short = ran < run.announced && !verdict.contains("skipped");
        results.stopped_at_failure |= has_failed && (self.fails_fast || is_short);
        results.ended_early |= !has_failed && is_short;
        results.add_run(run.tests.into_list(), ran.saturating_sub(not_passed));
    }
}

impl Parser for Unittest {
    fn read(&mut self, line: &str, results: &mut Results) {
        let run = &mut self.run;
        if !line.is_empty()
            && let Some(ran) = run.ran.take()
        {
            // After a failure, an "OK" is something that a test printed.
            let is_ok = line.starts_with("OK") || line.starts_with("NO TESTS RAN");
            if line.starts_with("FAILED (") || (is_ok && run.failure.is_none()) {
                return self.close(ran, line, results);
            }
        }
        let is_rule = |rule: u8| line.len() == 70 && line.bytes().all(|byte| byte == rule);
        if std::mem::replace(&mut run.is_after_double_rule, is_rule(b'='))
            && run.begin_failure(line)
        {
            return;
        }
        if line.starts_with("Ran ") && line.contains(" in ") && line.ends_with('s') {
            run.ran = Some(count_before(line, "tests") + count_before(line, "test"));
        } else if let Some(failure) = &run.failure {
            if !is_rule(b'-') && !is_rule(b'=') {
                let list = if failure.is_test { &mut run.tests } else { &mut run.load_errors };
                list.explain(&failure.name, line);
            }
        } else if line.starts_with("Found ") && line.ends_with(" test(s).") {
            run.announced = count_before(line, "test");
            run.is_certain = true;
        } else {
            run.read_progress(line);
        }
    }

    fn is_quoting(&self) -> bool {
        self.run.failure.is_some()
    }

    fn finish(&mut self, results: &mut Results) {
        let run = std::mem::take(&mut self.run);
        if run.is_certain {
            results.ended_early = true;
            let tests = run.tests.into_list().into_iter();
            results.add_run(tests.filter(|test| Some(&test.name) != run.running.as_ref()), 0);
        }
    }
}

impl Run {
    fn read_progress(&mut self, line: &str) {
        let mut rest = line;
        if let Some(described) = self.described.take()
            && let Some((_, after)) = line.rsplit_once(" ... ")
        {
            self.begin(described);
            rest = after;
        }
        // Before Python 3.11, a test whose subtest failed does not end its line.
        while let Some((heading, after)) = heading(rest) {
            if after.is_empty() {
                self.described = Some(heading);
                return;
            }
            let Some(after) = after.strip_prefix(" ... ") else { return };
            self.is_certain |= rest.starts_with("test");
            self.begin(heading);
            rest = after;
        }
        let Some(name) = &self.running else { return };
        // An indented line tells of a subtest.
        let is_skipped = rest.contains("skipped '") || rest.contains("skipped \"");
        if (is_skipped && !rest.starts_with("  ")) || rest.ends_with("expected failure") {
            self.tests.set(name, Skipped);
        } else if rest == "unexpected success" {
            self.tests.set(name, Failed);
        } else if rest != "ok" {
            return;
        }
        self.running = None;
    }

    /// The verdict may be lost in what the test prints. The failures are listed at the end, so a
    /// test has passed until then.
    fn begin(&mut self, heading: Heading) {
        self.running = None;
        if heading.is_test {
            self.tests.add(&heading.name, Passed);
            self.running = Some(heading.name);
        }
    }

    fn begin_failure(&mut self, line: &str) -> bool {
        let Some(("FAIL" | "ERROR" | "UNEXPECTED SUCCESS", rest)) = line.split_once(": ") else {
            return false;
        };
        let Some((heading, subtest)) = heading(rest) else { return false };
        let list = if heading.is_test { &mut self.tests } else { &mut self.load_errors };
        list.set(&heading.name, Failed);
        if line.starts_with("UNEXPECTED") {
            list.explain(&heading.name, "It is marked as an expected failure, and passed.");
        } else if !subtest.is_empty() {
            list.explain(&heading.name, subtest.trim_start());
        }
        self.is_certain = true;
        self.running = None;
        self.failure = Some(heading);
        true
    }
}

/// The heading with which `line` begins, and the rest of the line.
fn heading(line: &str) -> Option<(Heading, &str)> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([^ ()]+) \(([^ ()]*)\)"));
    if !line.contains(" (") {
        return None;
    }
    let (whole, [method, place]) = HEADING.captures(line)?.extract();
    let name = if place.starts_with("unittest.loader.") || place.is_empty() {
        method.to_owned()
    } else if place.ends_with(&format!(".{method}")) && place.matches('.').count() > 1 {
        place.to_owned()
    } else {
        format!("{place}.{method}")
    };
    let is_test = !place.contains("._FailedTest") && !FIXTURES.contains(&method);
    Some((Heading { name: capped(&name), is_test }, &line[whole.len()..]))
}
