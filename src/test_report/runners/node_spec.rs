//! The `spec` reporter of Node's runner, which is the default from version 23.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use super::subtests::{Subtests, is_script};
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::pattern;
use crate::test_report::results::Results;
use crate::test_report::test_list::capped;

#[derive(Default)]
pub(super) struct NodeSpec {
    tests: Subtests,
    section: Section,
    has_suites: bool,
    /// A test passed, with a time finer than other runners show. The `dot` reporter lists only
    /// failures in this form.
    is_certain: bool,
    /// What was printed since the latest verdict.
    output: Excerpt,
    /// Which of `tests` failed and are still to be explained.
    unexplained: Vec<usize>,
    shown: Option<usize>,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Progress,
    Totals,
    Failures,
}

impl Parser for NodeSpec {
    fn read(&mut self, line: &str, results: &mut Results) {
        let is_kept = match self.section {
            Section::Progress => false,
            Section::Totals if line == "✖ failing tests:" => {
                self.section = Section::Failures;
                let nodes = self.tests.nodes.iter().enumerate();
                let failed = nodes.filter(|(_, node)| node.takes_details);
                self.unexplained = failed.map(|(place, _)| place).collect();
                true
            }
            Section::Totals => line.is_empty() || line.starts_with('ℹ'),
            Section::Failures => self.read_failure(line),
        };
        if is_kept {
            return;
        }
        if self.section != Section::Progress {
            self.finish(results);
        }
        self.read_progress(line);
    }

    fn is_quoting(&self) -> bool {
        self.section == Section::Failures
    }

    fn finish(&mut self, results: &mut Results) {
        let run = std::mem::take(self);
        if run.section != Section::Progress || run.is_certain {
            results.ended_early |= run.section == Section::Progress;
            run.tests.report_for_node(results);
        }
    }
}

impl NodeSpec {
    fn read_progress(&mut self, line: &str) {
        if line.strip_prefix("ℹ tests ").is_some_and(|count| count.parse::<u32>().is_ok()) {
            self.section = Section::Totals;
            return;
        }
        let text = line.trim_start();
        let indent = line.len() - text.len();
        self.has_suites |= line.starts_with("▶ ");
        // Mocha marks its tests in the same way, but indents them all.
        let Some(verdict) = verdict(text).filter(|_| indent == 0 || self.has_suites) else {
            return self.output.push(line);
        };
        self.is_certain |= verdict.mark == "✔" && verdict.time.len() > 6;
        let status = match verdict.mark {
            _ if verdict.has_directive => Skipped,
            // Older versions close a suite with the mark that opened it.
            "✔" | "▶" => Passed,
            "✖" => Failed,
            _ => Skipped,
        };
        let output = std::mem::take(&mut self.output);
        if self.tests.add(indent, verdict.title, status)
            && let Some(node) = self.tests.nodes.last_mut()
            && node.takes_details
            && is_script(verdict.title)
        {
            node.test.details = output;
        }
    }

    /// Returns whether the line belongs to the list of failures.
    fn read_failure(&mut self, line: &str) -> bool {
        if let Some(verdict) = verdict(line).filter(|verdict| verdict.mark != "✔") {
            let title = capped(verdict.title);
            let is_it = |place: &usize| self.tests.nodes[*place].title == title;
            let found = self.unexplained.iter().position(is_it).filter(|_| !verdict.has_directive);
            self.shown = found.map(|found| self.unexplained.remove(found));
        } else if line.is_empty() || line.starts_with("  ") {
            if let Some(place) = self.shown {
                self.tests.nodes[place].test.details.push(line.strip_prefix("  ").unwrap_or(line));
            }
        } else {
            return line.starts_with("test at ");
        }
        true
    }
}

struct Verdict<'a> {
    mark: &'a str,
    title: &'a str,
    time: &'a str,
    /// It is skipped or left to do, with a reason after "#".
    has_directive: bool,
}

fn verdict(text: &str) -> Option<Verdict<'_>> {
    static VERDICT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([✔✖﹣⚠▶]) (.*) \(([0-9.]+)ms\)( # .*|)$"));
    if !text.contains("ms)") || text.starts_with(' ') {
        return None;
    }
    let (_, [mark, title, time, directive]) = VERDICT.captures(text)?.extract();
    Some(Verdict { mark, title, time, has_directive: !directive.is_empty() })
}
