//! `cargo test`: the output of each test binary and of doc tests, and errors from the compiler.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::command::CommandLine;
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::{count_before, pattern};
use crate::test_report::results::Results;
use crate::test_report::test_list::{Tests, capped};

#[derive(Default)]
pub(super) struct Cargo {
    /// The command names cargo, and so tells whether it builds tests in order to run them.
    is_in_command: bool,
    /// What goes before the names from the current binary, such as "calc::". `-q` hides it.
    prefix: Option<String>,
    binary: Option<Binary>,
    compiler_errors: Excerpt,
    is_in_compiler_error: bool,
    /// A binary failed, and cargo has not shown that it went on.
    has_stopped: bool,
}

#[derive(Default)]
struct Binary {
    announced: usize,
    tests: Tests,
    /// The tests with a mode, such as "a - should panic". The failures are listed without it.
    modes: std::collections::HashMap<String, &'static str>,
    /// The test that has begun and has no verdict yet.
    running: Option<String>,
    /// How many tests a binary announced that one of these tests started.
    inner: Option<usize>,
    /// The tests have run, and what they printed is being shown.
    is_reporting: bool,
    shown: Option<String>,
    /// The indented names after the latest "failures:".
    listed: Option<Tests>,
}

impl Cargo {
    pub(super) fn new(command: &CommandLine) -> Self {
        Self { is_in_command: command.runs(&["cargo"]), ..Self::default() }
    }

    /// Ends the current binary. `summary` is its "test result" line, if it came that far.
    fn close(&mut self, summary: Option<&str>, results: &mut Results) {
        static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"( -)? \(line [0-9]+\)"));
        let Some(mut binary) = self.binary.take() else { return };
        for listed in binary.listed.take().unwrap_or_default().into_list() {
            binary.tests.set(&listed.name, Failed);
        }
        let mut tests = binary.tests.into_list();
        if summary.is_none() {
            // Any program may print "running 3 tests".
            if self.prefix.is_none() && tests.is_empty() && !results.has_runner {
                return;
            }
            results.ended_early = true;
            tests.retain(|test| {
                test.status != Passed || Some(&test.name) != binary.running.as_ref()
            });
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        for test in &mut tests {
            let mode = binary.modes.get(&test.name).unwrap_or(&"");
            test.name = format!("{prefix}{}{mode}", LINE_NUMBER.replace(&test.name, ""));
        }
        results.add_run(tests, count_before(summary.unwrap_or_default(), "passed"));
    }

    fn read_compiler(&mut self, line: &str, results: &mut Results) {
        if let Some(rest) = line.strip_prefix("error: could not compile `") {
            let (name, target) = rest.split_once('`').unwrap_or((rest, ""));
            results.add_load_error(name, &self.compiler_errors);
            results.has_runner |= !self.is_in_command && target.contains("test");
            results.stopped_at_failure = true;
            self.is_in_compiler_error = false;
            return;
        }
        if line.starts_with("error[") || line.starts_with("error: ") {
            self.is_in_compiler_error = true;
        }
        if self.is_in_compiler_error {
            self.compiler_errors.push(line);
            self.is_in_compiler_error = !line.is_empty();
        }
    }
}

impl Parser for Cargo {
    fn read(&mut self, line: &str, results: &mut Results) {
        let is_reporting = self.is_quoting();
        if !is_reporting && let Some(prefix) = target_prefix(line) {
            self.close(None, results);
            self.prefix = Some(prefix);
            self.has_stopped = false;
            return;
        }
        if line.contains("test failed, to rerun pass") && !is_reporting {
            if let Some(binary) = &mut self.binary
                && let Some(crashed) = binary.running.take()
            {
                binary.tests.set(&crashed, Failed);
            }
            self.close(None, results);
            // Doc tests run last.
            self.has_stopped = !line.contains("doctest");
            return;
        }
        if let Some(announced) = announcement(line) {
            match &mut self.binary {
                Some(binary) if is_reporting || self.prefix.is_some() => {
                    binary.inner = Some(announced)
                }
                _ => {
                    self.close(None, results);
                    self.binary = Some(Binary { announced, ..Binary::default() });
                    return;
                }
            }
        }
        let Some(binary) = &mut self.binary else {
            if line.starts_with("error: ") && line.ends_with(" failed:") {
                self.has_stopped = false;
            } else {
                self.read_compiler(line, results);
            }
            return;
        };
        if line.starts_with("test result: ") {
            let words = ["passed", "failed", "ignored", "measured"];
            let total: usize = words.iter().map(|word| count_before(line, word)).sum();
            // The binary's own summary directly follows its list of failures.
            let has_list = binary.listed.as_ref().is_some_and(|listed| !listed.is_empty());
            let is_inner = binary.inner.take() == Some(total);
            if !is_inner && (total == binary.announced || has_list) {
                return self.close(Some(line), results);
            }
        }
        binary.read(line);
    }

    fn is_quoting(&self) -> bool {
        self.binary.as_ref().is_some_and(|binary| binary.is_reporting)
    }

    fn finish(&mut self, results: &mut Results) {
        self.close(None, results);
        results.stopped_at_failure |= self.has_stopped;
    }
}

impl Binary {
    fn read(&mut self, line: &str) {
        if ["failures:", "successes:"].contains(&line) && self.inner.is_none() {
            self.is_reporting = true;
            self.shown = None;
            self.listed = (line == "failures:").then(Tests::default);
        } else if self.is_reporting {
            self.read_report(line);
        } else if self.inner.is_none() {
            self.read_progress(line);
        }
    }

    fn read_progress(&mut self, line: &str) {
        // Not anchored, since a test's child process may leave a line unfinished.
        static TEST: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"test ([^ ]+(?: - .*?)?) +\.\.\. (.*)"));
        const MODES: [&str; 3] = [" - should panic", " - compile fail", " - compile"];
        let mut verdict = line;
        if let Some(found) = TEST.captures(line) {
            let (_, [name, rest]) = found.extract();
            let mode = MODES.into_iter().find(|mode| name.ends_with(mode));
            let name = capped(&name[..name.len() - mode.map_or(0, str::len)]);
            // The failures are listed at the end, so a test has passed until then.
            self.tests.set(&name, Passed);
            if let Some(mode) = mode.filter(|_| self.tests.status(&name).is_some()) {
                self.modes.insert(name.clone(), mode);
            }
            self.running = Some(name);
            self.inner = announcement(rest);
            verdict = rest;
        } else if let Some(name) = line.strip_suffix(" --- FAILED") {
            self.tests.set(name, Failed);
        }
        let Some(name) = &self.running else { return };
        match verdict.split(',').next().unwrap_or_default() {
            "ok" => self.tests.set(name, Passed),
            "ignored" => self.tests.set(name, Skipped),
            "FAILED" => self.tests.set(name, Failed),
            _ => return self.tests.explain(name, verdict),
        }
        self.running = None;
    }

    fn read_report(&mut self, line: &str) {
        let heading = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"));
        if let Some(name) = heading.filter(|_| self.inner.is_none()) {
            if self.listed.is_some() && self.tests.status(name).is_none() {
                self.tests.add(name, Failed);
            }
            self.shown = Some(capped(name));
        } else if let Some(name) = &self.shown {
            if !line.starts_with("note: run with `RUST_BACKTRACE") {
                self.tests.explain(name, line);
            }
        } else if let (Some(listed), Some(name)) = (&mut self.listed, line.strip_prefix("    ")) {
            listed.add(name, Failed);
        }
    }
}

/// The number in "running 3 tests".
fn announcement(line: &str) -> Option<usize> {
    let rest = line.strip_prefix("running ")?;
    rest.strip_suffix(" tests").or(rest.strip_suffix(" test"))?.parse().ok()
}

/// What to put before the names of a binary's tests, if cargo says in `line` that it starts one.
/// That is not always at the line's start, since the binary before may have ended early.
fn target_prefix(line: &str) -> Option<String> {
    static RUNNING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"     Running (?:(unittests )?(.+) \(|`).*?([^/ ]+)-[0-9a-f]{16}[)` ]")
    });
    if line.contains("   Doc-tests ") {
        return Some(String::new());
    }
    if !line.contains("     Running ") {
        return None;
    }
    let found = RUNNING.captures(line)?;
    // A package's program and its library often have one name.
    let is_program = found.get(1).is_some() && !found[2].ends_with("lib.rs");
    Some(format!("{}{}::", if is_program { "bin/" } else { "" }, &found[3]))
}
