//! pytest, with or without xdist.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::{self, Failed, Passed, Skipped};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::{count_before, file_name, pattern};
use crate::test_report::results::Results;
use crate::test_report::test_list::{MAX_DETAILS, Test, Tests, capped};

/// How many sessions may be open, or wait inside an open one.
const MAX_SESSIONS: usize = 8;

#[derive(Default)]
pub(super) struct Pytest {
    /// A session that begins inside another was started by a test if the outer one goes on to its
    /// end. If not, the outer one had died.
    open: Vec<Session>,
    broken_conftest: Option<Failure>,
    /// The last line closed a session. pytest tells of `pytest.exit()` after that.
    has_just_closed: bool,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Progress,
    Failures,
    /// What a test printed, warnings, and plugins' reports.
    Other,
    Summary,
}

#[derive(Default)]
struct Session {
    has_header: bool,
    section: Section,
    announced: usize,
    tests: Tests,
    names_each_test: bool,
    /// The test that has begun and has no verdict yet.
    running: Option<String>,
    failures: Vec<Failure>,
    is_in_traceback: bool,
    has_reached_end: bool,
    was_interrupted: bool,
    /// The closing line, such as "1 failed, 2 passed in 0.1s".
    counts: Option<String>,
    inner: Vec<Session>,
}

struct Failure {
    title: String,
    traceback: Excerpt,
}

impl Parser for Pytest {
    fn read(&mut self, line: &str, results: &mut Results) {
        if std::mem::take(&mut self.has_just_closed) && banner(line, '!').is_some() {
            results.ended_early |= self.open.is_empty();
            return;
        }
        if line.ends_with("==") && line.contains("= test session starts =") {
            if self.open.len() == MAX_SESSIONS {
                self.finish(results);
            }
            self.open.push(Session { has_header: true, ..Session::default() });
            return;
        }
        let counts = closing_counts(line);
        if self.open.is_empty() {
            self.read_conftest_error(line, results);
            // `-q` leaves out the header.
            let title = banner(line, '=').unwrap_or_default();
            let is_test = line.contains(".py::") && progress(line).is_some_and(|p| p.is_certain);
            let is_section = ["FAILURES", "ERRORS", "short test summary info"].contains(&title);
            if counts.is_some() || is_test || (is_section && line.len() >= 70) {
                self.open.push(Session::default());
            }
        }
        let Some(session) = self.open.last_mut() else { return };
        // A session with a header has a rule around its counts. Bare counts come from a test.
        if counts.is_none() || (session.has_header && !line.starts_with('=')) {
            return session.read(line);
        }
        session.counts = counts.map(capped);
        self.has_just_closed = true;
        let Some(mut session) = self.open.pop() else { return };
        session.inner.clear();
        match self.open.last_mut() {
            Some(outer) if outer.inner.len() < MAX_SESSIONS => outer.inner.push(session),
            Some(_) => {}
            None => session.report(results),
        }
    }

    fn is_quoting(&self) -> bool {
        let quotes = |open: &Session| matches!(open.section, Section::Failures | Section::Other);
        self.open.iter().any(quotes)
    }

    fn finish(&mut self, results: &mut Results) {
        for mut session in self.open.drain(..) {
            for inner in session.inner.drain(..) {
                inner.report(results);
            }
            session.report(results);
        }
    }
}

impl Pytest {
    /// pytest gives this error in place of a session.
    fn read_conftest_error(&mut self, line: &str, results: &mut Results) {
        if let Some(path) = line.strip_prefix("ImportError while loading conftest '") {
            let title = capped(file_name(path.trim_end_matches(['\'', '.'])));
            self.broken_conftest = Some(Failure { title, traceback: Excerpt::default() });
        } else if let Some(failure) = &mut self.broken_conftest {
            failure.traceback.push(line);
            let is_place = line.starts_with("E     File ") || line.starts_with("E       ");
            if line.starts_with("E   ") && !is_place {
                results.add_load_error(&failure.title, &failure.traceback);
                results.has_runner = true;
                results.stopped_at_failure = true;
                self.broken_conftest = None;
            }
        }
    }
}

impl Session {
    fn read(&mut self, line: &str) {
        if let Some(title) = banner(line, '=') {
            let section = match title {
                "FAILURES" | "ERRORS" => Section::Failures,
                "short test summary info" => Section::Summary,
                "PASSES" | "XFAILURES" | "XPASSES" | "warnings summary" => Section::Other,
                _ => return,
            };
            self.section = section;
            self.is_in_traceback = false;
            return;
        }
        if let Some(title) = banner(line, '!') {
            let causes = ["stopping after", "Interrupt", "Exit:"];
            self.was_interrupted |= causes.iter().any(|cause| title.contains(cause));
            return;
        }
        match self.section {
            Section::Progress => self.read_progress(line),
            Section::Failures => self.read_failure(line),
            Section::Summary => self.read_summary(line),
            Section::Other => {}
        }
    }

    fn read_progress(&mut self, line: &str) {
        self.has_reached_end |= line.ends_with("[100%]");
        if let Some(Progress { name, verdict, .. }) = progress(line) {
            self.names_each_test = true;
            self.running = verdict.is_none().then(|| capped(name));
            // With `-s`, the verdict may be lost in what the test prints. The summary names the
            // tests that failed, so the others passed.
            self.record(name, verdict.unwrap_or(Passed));
        } else if let Some(name) = self.running.clone() {
            let first_word = line.split(' ').next().unwrap_or_default();
            let is_alone = line[first_word.len()..].trim_start().starts_with('[');
            let verdict = match verdict(first_word) {
                // A log line may begin with "ERROR".
                Some(Failed) if !is_alone && first_word != line => None,
                verdict => verdict,
            };
            if let Some(verdict) = verdict {
                self.record(&name, verdict);
                self.running = None;
            }
        } else if self.announced == 0
            && (line.contains("collected ") || line.contains(" workers ["))
        {
            let line = line.replace(['[', ']'], " ");
            let found = count_before(&line, "items") + count_before(&line, "item");
            self.announced = found.saturating_sub(count_before(&line, "deselected"));
        }
    }

    /// A test has a line for each phase that fails, and a failure in any of them stands.
    fn record(&mut self, name: &str, status: TestStatus) {
        if self.tests.status(name) != Some(Failed) {
            self.tests.set(name, status);
        }
    }

    fn read_failure(&mut self, line: &str) {
        // A row of "_ _ _" divides the frames of one traceback.
        if let Some(title) = banner(line, '_').filter(|title| !title.starts_with("_ _")) {
            self.is_in_traceback = self.failures.len() < MAX_DETAILS;
            if self.is_in_traceback {
                self.failures.push(Failure { title: capped(title), traceback: Excerpt::default() });
            }
        } else if line.starts_with("---") && banner(line, '-').is_some() {
            self.is_in_traceback = false;
        } else if self.is_in_traceback
            && !line.starts_with("[gw")
            && let Some(failure) = self.failures.last_mut()
        {
            failure.traceback.push(line);
        }
    }

    fn read_summary(&mut self, line: &str) {
        let Some((word, rest)) = line.split_once(' ') else { return };
        let Some(status) = verdict(word) else { return };
        // A subtest's description stands before the name.
        let Some(path_end) = rest.find("::") else { return };
        let start = if word.starts_with("SUB") { rest[..path_end].rfind(' ') } else { None };
        let rest = &rest[start.map_or(0, |space| space + 1)..];
        let ends = rest.match_indices(" - ").map(|(end, _)| end).take(20).chain([rest.len()]);
        let mut names = ends.map(|end| &rest[..end]);
        let name = if self.names_each_test {
            names.find(|name| self.tests.status(name).is_some())
        } else {
            names.find(|name| is_whole(name) && !name.starts_with('['))
        };
        if let Some(name) = name {
            self.record(name, status);
        }
    }

    fn report(self, results: &mut Results) {
        let counts = self.counts.as_deref().unwrap_or_default();
        let mut tests = self.tests.into_list();
        // `-qq` leaves out the counts.
        let is_whole = self.has_reached_end || self.section == Section::Summary;
        if self.counts.is_none() && (self.has_header || !is_whole) {
            results.ended_early = true;
        }
        let words = ["passed", "failed", "skipped", "xfailed", "xpassed", "error", "errors"];
        let ran: usize = words.iter().map(|word| count_before(counts, word)).sum();
        let has_failed = counts.contains(" failed") || counts.contains(" error");
        let is_short = ran < self.announced && !counts.contains("collected");
        if self.was_interrupted || is_short {
            results.stopped_at_failure |= has_failed;
            results.ended_early |= !has_failed;
        }
        if self.counts.is_none() || self.was_interrupted || is_short {
            tests.retain(|test| test.status != Passed || Some(&test.name) != self.running.as_ref());
        }
        let mut failed: Vec<_> = tests.iter_mut().filter(|test| test.status == Failed).collect();
        failed.truncate(MAX_DETAILS);
        for failure in self.failures {
            match failure.title.strip_prefix("ERROR collecting ") {
                Some(file) => results.add_load_error(file_name(file), &failure.traceback),
                None => explain(&mut failed, failure),
            }
        }
        let unnamed = if self.names_each_test { 0 } else { count_before(counts, "passed") };
        results.add_run(tests, unnamed);
    }
}

/// Gives a traceback to its test. Its title lacks the file, but tracebacks come in the tests' order.
fn explain(failed: &mut [&mut Test], failure: Failure) {
    let title = failure.title.as_str();
    let phases = ["ERROR at setup of ", "ERROR at teardown of ", "[doctest] "];
    let title = phases.iter().find_map(|phase| title.strip_prefix(phase)).unwrap_or(title);
    let title = title.replace("::", ".");
    for test in failed.iter_mut().filter(|test| test.details.is_empty()) {
        let Some((_, name)) = test.name.split_once("::") else { continue };
        let rest = title.strip_prefix(&name.replace("::", "."));
        if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')) {
            test.details = failure.traceback;
            return;
        }
    }
}

/// A line that tells of one test as it runs.
struct Progress<'a> {
    name: &'a str,
    verdict: Option<TestStatus>,
    /// No other program is likely to print such a line.
    is_certain: bool,
}

fn progress(line: &str) -> Option<Progress<'_>> {
    static XDIST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\[gw[0-9]+\] (?:\[[^\]]*\] )?([A-Z]+).*? ([^ ]+::.*?) ?$"));
    if line.starts_with("[gw") {
        let (_, [word, name]) = XDIST.captures(line)?.extract();
        return Some(Progress { name, verdict: verdict(word), is_certain: true });
    }
    let (path, _) = line.split_once("::")?;
    if !path.contains('.') || path.contains([' ', ':', '(', '"']) {
        return None;
    }
    let mut first = None;
    for (end, _) in line.match_indices(' ').filter(|(end, _)| is_whole(&line[..*end])) {
        let name = *first.get_or_insert(&line[..end]);
        let word = line[end + 1..].split(' ').next().unwrap_or_default();
        if let Some(verdict) = verdict(word) {
            // Unless the name has parameters, what stands between is the test's output, or with
            // `-vv` the file that it is inherited from.
            let name =
                if line[..end].ends_with(']') && name.contains('[') { &line[..end] } else { name };
            return Some(Progress { name, verdict: Some(verdict), is_certain: true });
        }
    }
    let name = first?;
    Some(Progress { name, verdict: None, is_certain: line.len() == name.len() + 1 })
}

/// Whether a test's name does not end inside its parameters.
fn is_whole(name: &str) -> bool {
    let function = name.split_once("::").map_or("", |(_, function)| function);
    name.ends_with(']') || !function.contains('[')
}

fn verdict(word: &str) -> Option<TestStatus> {
    match word {
        "FAILED" | "ERROR" => Some(Failed),
        // An unexpected pass is `Skipped` too, since its failure would not fail the check.
        "SKIPPED" | "XFAIL" | "XPASS" => Some(Skipped),
        _ if word.starts_with("SUBFAIL") => Some(Failed),
        _ if word.starts_with("PASSED") => Some(Passed),
        _ => None,
    }
}

/// The title in a line such as "==== title ====".
fn banner(line: &str, rule: char) -> Option<&str> {
    let inside = line.strip_prefix(rule)?.strip_suffix(rule)?.trim_matches(rule);
    inside.strip_prefix(' ')?.strip_suffix(' ')
}

fn closing_counts(line: &str) -> Option<&str> {
    static COUNTS: LazyLock<Regex> = LazyLock::new(|| {
        let first = "passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?";
        let counts =
            format!("no tests ran|[0-9/]+ ({first}|tests? collected.*)(, [0-9]+ [a-z ]+)*");
        pattern(&format!(r"^({counts}) in [0-9]+\.[0-9][0-9](s| seconds)( \([0-9:]+\))?$"))
    });
    let counts = banner(line, '=').unwrap_or(line);
    (counts.contains(" in ") && COUNTS.is_match(counts)).then_some(counts)
}
