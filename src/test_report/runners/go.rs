//! `go test`, as text or with `-json`.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::Parser;
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::command::{CommandLine, Runner};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::pattern;
use crate::test_report::results::Results;
use crate::test_report::test_list::{MAX_DETAILS, Tests, capped};

/// How many packages may be running at once under `-json`.
const MAX_OPEN_PACKAGES: usize = 256;

#[derive(Default)]
pub(super) struct Go {
    /// With `-v`, a package that ran to its end prints "PASS" before its "ok".
    is_verbose: bool,
    /// Packages that were "ok" with no "PASS".
    silent_packages: usize,
    /// By name under `-json`. As text, a package is named only at its end, and is here under "".
    open: BTreeMap<String, Package>,
    /// What the compiler said under each "# package".
    build_errors: BTreeMap<String, Excerpt>,
    building: Option<String>,
}

#[derive(Default)]
struct Package {
    /// A test that has begun is `Failed` until its verdict, and `Skipped` while it waits its turn.
    tests: Tests,
    is_verbose: bool,
    /// The test to which output belongs.
    current: Option<String>,
    /// It printed "PASS" or "FAIL" after its tests.
    has_verdict: bool,
    has_panicked: bool,
    /// Output that belongs to no test.
    output: Excerpt,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    #[serde(default)]
    package: String,
    test: Option<String>,
    output: String,
}

impl Go {
    pub(super) fn new(command: &CommandLine) -> Self {
        Self { is_verbose: command.shows(Runner::Go), ..Self::default() }
    }

    fn read_text(&mut self, key: &str, line: &str, results: &mut Results) {
        static END: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^(ok  |FAIL|\?   )\t([^ \t]+)[ \t]([0-9.]+s|\(cached\)|\[[a-z ]+\])")
        });
        if line.get(4..5) == Some("\t")
            && let Some(found) = END.captures(line)
        {
            let (_, [verdict, name, note]) = found.extract();
            let package = self.open.remove(key).unwrap_or_default();
            self.building = None;
            results.has_runner = true;
            if note.ends_with(" failed]") {
                // The error may be in a package that this one imports.
                let errors = self.build_errors.get(name).or(self.build_errors.values().next());
                results.add_load_error(name, errors.unwrap_or(&package.output));
            } else if verdict != "?   " {
                self.close(package, name, verdict == "FAIL", results);
            }
            return;
        }
        if !self.is_quoting() && self.read_compiler(line) {
            return;
        }
        if self.open.len() < MAX_OPEN_PACKAGES && !self.open.contains_key(key) {
            self.open.insert(key.to_owned(), Package::default());
        }
        if let Some(package) = self.open.get_mut(key) {
            package.read(line);
        }
    }

    /// Returns whether the line was the compiler's.
    fn read_compiler(&mut self, line: &str) -> bool {
        if let Some(heading) = line.strip_prefix("# ") {
            let name = heading.split(' ').next().unwrap_or_default().trim_matches(['[', ']']);
            self.building = Some(capped(name.trim_end_matches("_test")));
            return true;
        }
        let is_error = line.contains(".go:") || line.starts_with(['\t', ' ']);
        let Some(name) = self.building.as_ref().filter(|_| is_error) else {
            self.building = None;
            return false;
        };
        let is_known = self.build_errors.contains_key(name);
        if is_known || (line.contains(".go") && self.build_errors.len() < MAX_DETAILS) {
            self.build_errors.entry(name.clone()).or_default().push(line);
        }
        true
    }

    fn close(&mut self, package: Package, name: &str, has_failed: bool, results: &mut Results) {
        self.is_verbose |= package.is_verbose;
        let mut tests = package.tests.into_list();
        if !has_failed {
            self.silent_packages += usize::from(!package.has_verdict);
            results.report_files.has_silent_go_package =
                self.silent_packages > 0 && !self.is_verbose;
            tests.retain(|test| test.status != Failed);
        } else if !tests.iter().any(|test| test.status == Failed) {
            // It failed outside any test, as in `init` or `TestMain`.
            results.add_load_error(name, &package.output);
        }
        results.stopped_at_failure |= has_failed && (package.has_panicked || !package.has_verdict);
        let mut parents = HashSet::new();
        let mut parents_of_failures = HashSet::new();
        for test in &tests {
            for (end, _) in test.name.match_indices('/') {
                parents.insert(test.name[..end].to_owned());
                if test.status == Failed {
                    parents_of_failures.insert(test.name[..end].to_owned());
                }
            }
        }
        tests.retain(|test| match test.status {
            // A parent that has something to say may have failed by itself too.
            Failed => !parents_of_failures.contains(&test.name) || !test.details.is_empty(),
            Passed | Skipped => !parents.contains(&test.name),
        });
        if !name.is_empty() {
            for test in &mut tests {
                test.name = format!("{name}.{}", test.name);
            }
        }
        results.add_run(tests, 0);
    }
}

impl Parser for Go {
    fn read(&mut self, line: &str, results: &mut Results) {
        let is_event = line.starts_with("{\"") && line.contains("\"Action\":\"");
        if !is_event || self.is_quoting() {
            return self.read_text("", line, results);
        }
        let Ok(event) = serde_json::from_str::<Event>(line) else { return };
        self.is_verbose = true;
        let key = format!("json {}", capped(&event.package));
        if let (Some(package), Some(test)) = (self.open.get_mut(&key), event.test) {
            package.current = Some(capped(&test));
        }
        self.read_text(&key, event.output.trim_end_matches('\n'), results);
    }

    fn is_quoting(&self) -> bool {
        self.open.get("").is_some_and(|package| package.is_verbose && !package.has_verdict)
    }

    fn finish(&mut self, results: &mut Results) {
        // A test binary that is run by itself is not followed by a line with its package.
        for (key, package) in std::mem::take(&mut self.open) {
            if !package.tests.is_empty() {
                results.ended_early |= !package.has_verdict;
                let has_failed = package.tests.count(Failed) > 0;
                self.close(package, key.trim_start_matches("json "), has_failed, results);
            }
        }
        if self.is_verbose || results.report_files.was_go_verbose {
            results.ended_early |= self.silent_packages > 0;
        } else {
            // Without `-v`, Go does not count tests, so each package counts as one.
            results.unnamed_passes = results.unnamed_passes.saturating_add(self.silent_packages);
        }
    }
}

impl Package {
    fn read(&mut self, line: &str) {
        if self.read_step(line) || self.read_verdict(line) {
            return;
        }
        if line == "FAIL" || (line.ends_with("PASS") && !line.contains(' ')) {
            self.has_verdict = true;
            self.current = None;
            return;
        }
        self.has_panicked |= line.starts_with("panic: ");
        match &self.current {
            Some(name) if self.tests.status(name) == Some(Failed) => self.tests.explain(name, line),
            _ => self.output.push(line),
        }
    }

    /// Reads a line such as "=== RUN   TestA". What a test logs is indented, and is none.
    fn read_step(&mut self, line: &str) -> bool {
        let Some((_, rest)) = line.rsplit_once("=== ").filter(|_| !line.starts_with(' ')) else {
            return false;
        };
        let Some((step, name)) = rest.split_once(' ') else { return false };
        let name = name.trim_start();
        if !is_test_name(name) {
            return false;
        }
        match step {
            "RUN" => self.tests.add(name, Failed),
            "PAUSE" => self.tests.set(name, Skipped),
            "CONT" => self.tests.set(name, Failed),
            "NAME" => {}
            _ => return false,
        }
        self.is_verbose = true;
        self.has_verdict = false;
        self.current = Some(capped(name));
        true
    }

    /// Reads a line such as "--- PASS: TestA (0.00s)".
    fn read_verdict(&mut self, line: &str) -> bool {
        let Some((_, rest)) = line.rsplit_once("--- ") else { return false };
        let Some((verdict, rest)) = rest.split_once(": ") else { return false };
        let Some((name, _)) = rest.split_once(" (").filter(|_| line.ends_with("s)")) else {
            return false;
        };
        let is_known = self.tests.status(name).is_some();
        let status = match verdict {
            "FAIL" if is_known || (!self.is_verbose && is_test_name(name)) => Failed,
            "PASS" if is_known => Passed,
            "SKIP" if is_known => Skipped,
            _ => return false,
        };
        self.tests.set(name, status);
        if status == Failed {
            self.has_verdict = false;
            self.current = Some(capped(name));
        }
        true
    }
}

fn is_test_name(name: &str) -> bool {
    ["Test", "Example", "Fuzz"].iter().any(|start| name.starts_with(start)) && !name.contains(' ')
}
