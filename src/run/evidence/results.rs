//! What one run of the checks showed, and how two such runs compare. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::run::verify::execute::Observed;
use crate::test_report::{TestStatus, is_noise};

/// By the place of each check among the run's. An extra run may leave some out.
pub(super) type Results = BTreeMap<usize, Observed>;

/// Something that passes or fails.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject {
    pub(super) check: usize,
    pub(super) part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Test(String),
    /// A file or a package whose tests could not be loaded.
    Suite(String),
    /// The check, where nothing smaller can be named.
    Whole,
}

impl Observed {
    fn named(&self, status: TestStatus) -> impl Iterator<Item = &String> {
        self.report.tests.iter().filter(move |(_, own)| **own == status).map(|(name, _)| name)
    }

    /// The tests that the runner reports as failed, whatever the exit status.
    pub(super) fn reported_failures(&self) -> Vec<Part> {
        let tests = self.named(TestStatus::Failed).cloned().map(Part::Test);
        tests.chain(self.report.load_errors.keys().cloned().map(Part::Suite)).collect()
    }

    pub(super) fn failures(&self) -> Vec<Part> {
        if self.passed {
            return Vec::new();
        }
        let mut failures = self.reported_failures();
        if failures.is_empty() || self.report.ended_early {
            failures.push(Part::Whole);
        }
        failures
    }

    pub(super) fn fails(&self, part: &Part) -> bool {
        !self.passed
            && match part {
                Part::Test(name) => self.report.status_of(name) == Some(TestStatus::Failed),
                Part::Suite(name) => self.report.load_errors.contains_key(name),
                Part::Whole => true,
            }
    }

    pub(super) fn passes(&self, part: &Part) -> bool {
        let report = &self.report;
        let ran_through = !report.ended_early && !report.stopped_at_failure;
        match part {
            Part::Test(name) => match report.status_of(name) {
                Some(status) => status == TestStatus::Passed,
                None => report.unnamed_passes > 0 && ran_through,
            },
            Part::Suite(name) => {
                !report.load_errors.contains_key(name) && ran_through && self.tests_run() > 0
            }
            Part::Whole => self.passed && !self.ran_no_test() && !report.ended_early,
        }
    }

    pub(super) fn passed_tests(&self) -> impl Iterator<Item = &String> {
        self.named(TestStatus::Passed)
    }

    pub(super) fn tests_run(&self) -> usize {
        let named = self.report.tests.values().filter(|status| **status != TestStatus::Skipped);
        named.count() + self.report.unnamed_passes
    }

    /// A known runner found nothing to run, or never said that it ran anything.
    pub(super) fn ran_no_test(&self) -> bool {
        self.report.has_runner && self.tests_run() == 0 && self.report.load_errors.is_empty()
    }

    /// The check names a target of make or a script of `package.json` that is not there.
    pub(super) fn is_undefined(&self) -> bool {
        static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
            // A swapped Makefile may be dated a second ahead, of which make warns first.
            let warning = r"(g?make: [Ww]arning: .*\n)*";
            let missing =
                r"g?make: \*\*\* No rule to make target \S+\.  Stop|npm \S+ Missing script";
            Regex::new(&format!(r"\A\s*{warning}({missing})")).expect("the pattern is valid")
        });
        !self.passed && SIGNS.is_match(&self.output)
    }

    /// Whether a check that passed may not have done what it is there for.
    pub(super) fn is_doubtful(&self) -> bool {
        self.passed
            && (self.ran_no_test()
                || self.report.ended_early
                || !self.reported_failures().is_empty())
    }

    /// Whether it may have tests that it did not get to.
    pub(super) fn is_incomplete(&self) -> bool {
        let report = &self.report;
        report.stopped_at_failure
            || report.ended_early
            || !report.load_errors.is_empty()
            || (!self.passed && self.tests_run() == 0)
    }

    /// Whether a failure kept tests from running that could have run.
    pub(super) fn is_cut_short(&self) -> bool {
        let report = &self.report;
        !self.passed && (report.stopped_at_failure || (report.ended_early && self.tests_run() > 0))
    }

    /// The runner's account of a failure, or else all of the output.
    pub(super) fn account_of(&self, part: &Part) -> &str {
        let own = match part {
            Part::Test(name) => self.report.details.get(name),
            Part::Suite(name) => self.report.load_errors.get(name),
            Part::Whole => None,
        };
        own.unwrap_or(&self.output)
    }

    /// Whether a failure is only for lack of something that had yet to be written.
    pub(super) fn lacks_code_for(&self, part: &Part) -> bool {
        static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
            let signs = [
                r"ImportError|ModuleNotFoundError|NameError|AttributeError: (module|type object)",
                r"object has no attribute|Cannot find module|ERR_MODULE_NOT_FOUND|Failed to load url",
                r"does not provide an export|is not a (function|constructor)|is not defined",
                r"unresolved import|cannot find (function|type|value|struct|symbol)|no method named",
                r"no function or associated item|undefined: |has no field or method|undefined reference",
                r"implicit declaration|No rule to make target|command not found|No such file",
            ];
            Regex::new(&signs.join("|")).expect("the pattern is valid")
        });
        SIGNS.is_match(self.account_of(part))
    }

    /// How often one test failed, as it may in subtests that have no names of their own.
    fn failed_steps(&self, name: &str) -> usize {
        let account = self.report.details.get(name).map_or("", String::as_str);
        let is_step = |line: &&str| line.starts_with("Traceback (") || line.contains("_test.go:");
        account.lines().filter(is_step).count()
    }

    /// What `other` calls the test `name`. Tests of one name are told apart by their order, unless
    /// some came or went.
    fn counterpart<'a>(&'a self, name: &'a str, other: &'a Self) -> Option<&'a str> {
        let shared = self.report.shared_name(name);
        let namesakes = self.report.tests_named(shared);
        let candidates = other.report.tests_named(shared);
        let turn = namesakes.iter().position(|own| *own == name)?;
        (candidates.len() == namesakes.len()).then(|| candidates[turn])
    }

    /// Whether the failed test `name` failed in `other` too, and in no other way.
    fn failed_alike(&self, name: &str, other: &Self) -> bool {
        let shared = self.report.shared_name(name);
        if self.report.tests_named(shared).len() == 1 {
            return self.failed_steps(name) <= other.failed_steps(name);
        }
        let candidates = match self.counterpart(name, other) {
            Some(counterpart) => vec![counterpart],
            None => other.report.tests_named(shared),
        };
        let now = self.account_of(&Part::Test(name.to_owned()));
        candidates.into_iter().map(|name| Part::Test(name.to_owned())).any(|earlier| {
            let then = other.account_of(&earlier);
            other.fails(&earlier) && places(now) == places(then) && !has_more_complaints(now, then)
        })
    }

    pub(super) fn has_skipped_tests(&self) -> bool {
        self.named(TestStatus::Skipped).next().is_some()
    }

    /// The failures that `other` does not have, or not in the same way.
    pub(super) fn failures_beyond(&self, other: &Self) -> Vec<Part> {
        let mut failures = self.failures();
        failures.retain(|part| match part {
            _ if !other.fails(part) => true,
            Part::Test(name) => !self.failed_alike(name, other),
            _ => has_more_complaints(self.account_of(part), other.account_of(part)),
        });
        // One command may run more than its tests.
        let has_other_ending = || !endings(&self.output).is_subset(&endings(&other.output));
        if failures.is_empty() && !self.passed && has_other_ending() {
            failures.push(Part::Whole);
        }
        failures
    }

    /// The tests that ran in `earlier`, and are skipped or gone here. If only their number is known,
    /// that is `Whole`.
    pub(super) fn no_longer_run(&self, earlier: &Self) -> Vec<Part> {
        // What a failure kept from running is not gone.
        let has_old_load_errors = !self.report.load_errors.is_empty()
            && self.report.load_errors.keys().eq(earlier.report.load_errors.keys())
            && !(self.report.stopped_at_failure || self.report.ended_early);
        if !self.passed && self.is_incomplete() && !has_old_load_errors {
            return Vec::new();
        }
        let ran = |it: &Self, name: &String| {
            it.report.status_of(name).is_some_and(|status| status != TestStatus::Skipped)
        };
        // A test may have moved, and the names of its cases may differ from run to run.
        let mut newcomers = BTreeMap::<_, usize>::new();
        for name in self.report.tests.keys().filter(|it| ran(self, it) && !ran(earlier, it)) {
            *newcomers.entry(own_name(name)).or_default() += 1;
        }
        let mut gone = Vec::new();
        for name in earlier.report.tests.keys().filter(|it| ran(earlier, it) && !ran(self, it)) {
            let is_skipped = self.report.tests.contains_key(name);
            match newcomers.get_mut(own_name(name)) {
                Some(count @ 1..) if !is_skipped => *count -= 1,
                _ if !is_skipped && self.report.unnamed_passes > 0 => {}
                _ => gone.push(Part::Test(name.clone())),
            }
        }
        let has_unnamed = self.report.unnamed_passes + earlier.report.unnamed_passes > 0;
        if gone.is_empty() && has_unnamed && self.tests_run() < earlier.tests_run() {
            gone.push(Part::Whole);
        }
        gone
    }
}

/// A test's name without its file, its suite and its parameters.
pub(super) fn own_name(name: &str) -> &str {
    let name = name.split(['[', '(']).next().unwrap_or(name).trim_end();
    let name = name.rsplit(" > ").next().unwrap_or(name);
    let name = name.rsplit(".rs - ").next().unwrap_or(name);
    let name = name.rsplit("::").next().unwrap_or(name);
    if name.contains(' ') { name } else { name.rsplit('.').next().unwrap_or(name) }
}

/// The names of the files of tests in a runner's account of a failure.
fn places(account: &str) -> BTreeSet<&str> {
    let names = account.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    names.filter(|name| name.contains(".test.") || name.contains(".spec.")).collect()
}

/// The lines that say how a command and its targets ended.
fn endings(output: &str) -> BTreeSet<String> {
    let is_ending = |line: &&str| line.starts_with("[exit code") || line.contains(": *** [");
    let plain = |line: &str| if line.starts_with('[') { line.to_owned() } else { plain(line) };
    output.lines().filter(is_ending).map(plain).collect()
}

/// Without what differs from run to run, such as times, addresses and temp folders.
pub(super) fn plain(text: &str) -> String {
    static UNSTEADY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"/tmp/\S+|0x[0-9a-fA-F]+|\d+\.\d+|:\d+|line \d+|\d+ ?m?s\b|\d{4,}")
            .expect("the pattern is valid")
    });
    UNSTEADY.replace_all(text.trim(), "#").into_owned()
}

/// For output that is judged whole: whether it complains of something that `other` does not.
fn has_more_complaints(output: &str, other: &str) -> bool {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b\d+ (\w+ )?(fail|error|problem|pass)|(fail|error)\w*[:=] ?\d+")
            .expect("the pattern is valid")
    });
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        let signs =
            r"(?i)fail|error|not ok|panic|assert|expected|mismatch|wrong|✗|✖|^\S+:\d+:|^\s*--> ";
        Regex::new(signs).expect("the pattern is valid")
    });
    let complaints = |text: &str| {
        let mut counts = BTreeMap::<_, usize>::new();
        let lines = text.lines().filter(|line| !is_noise(line) && !COUNT.is_match(line));
        for line in lines.filter(|line| COMPLAINT.is_match(line)) {
            *counts.entry(plain(line)).or_default() += 1;
        }
        counts
    };
    let known = complaints(other);
    complaints(output).iter().any(|(line, count)| known.get(line) < Some(count))
}

/// Each of `parts` of each check that both have.
pub(super) fn compared(
    one: &Results,
    other: &Results,
    parts: impl Fn(&Observed, &Observed) -> Vec<Part>,
) -> BTreeSet<Subject> {
    let mut subjects = BTreeSet::new();
    for (check, observed) in one {
        let Some(beside) = other.get(check) else { continue };
        subjects.extend(
            parts(observed, beside).into_iter().map(|part| Subject { check: *check, part }),
        );
    }
    subjects
}

/// Whether two runs ran the same tests, and failed in the same ways.
pub(super) fn are_alike(one: &Results, other: &Results) -> bool {
    [(one, other), (other, one)].into_iter().all(|(one, other)| {
        compared(one, other, Observed::failures_beyond).is_empty()
            && compared(one, other, Observed::no_longer_run).is_empty()
    })
}

pub(super) fn failures(results: &Results) -> BTreeSet<Subject> {
    compared(results, results, |observed, _| observed.failures())
}

impl Subject {
    /// This subject of `own`, under the name that it has in `other`.
    pub(super) fn as_named_in(&self, own: &Results, other: &Results) -> Self {
        if let Part::Test(name) = &self.part
            && let Some((own, other)) = own.get(&self.check).zip(other.get(&self.check))
            && let Some(counterpart) = own.counterpart(name, other)
        {
            return Self { check: self.check, part: Part::Test(counterpart.to_owned()) };
        }
        self.clone()
    }

    pub(super) fn fails_in(&self, results: &Results) -> bool {
        results.get(&self.check).is_some_and(|observed| observed.fails(&self.part))
    }

    pub(super) fn passes_in(&self, results: &Results) -> bool {
        results.get(&self.check).is_some_and(|observed| observed.passes(&self.part))
    }
}
