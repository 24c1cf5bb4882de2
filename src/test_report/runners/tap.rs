//! The Test Anything Protocol, which Node's runner also prints up to version 22.

use std::sync::LazyLock;

use regex::Regex;

use super::Parser;
use super::subtests::{Subtests, is_script};
use crate::test_report::TestStatus::{Failed, Passed, Skipped};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::pattern;
use crate::test_report::results::Results;
use crate::test_report::test_list::{MAX_TESTS, capped};

/// Keys of Node's YAML that say nothing about why a test failed.
const DULL_KEYS: [&str; 4] = ["duration_ms:", "type:", "failureType:", "code: 'ERR_TEST_FAILURE'"];

#[derive(Default)]
pub(super) struct Tap {
    stream: Stream,
}

#[derive(Default)]
struct Stream {
    has_version: bool,
    /// The number in "1..3".
    plan: Option<usize>,
    /// How many verdicts were not indented.
    verdicts: usize,
    tests: Subtests,
    /// The latest verdict is the last of `tests`.
    is_last_current: bool,
    is_after_verdict: bool,
    /// How far the open block of YAML is indented.
    yaml_indent: Option<usize>,
    /// Comments since the latest verdict. Node shows a file's output in them.
    comments: Excerpt,
    /// tape names a test in a comment, and gives a verdict for each assertion in it.
    headings: Vec<Heading>,
    has_subtest_comments: bool,
    /// It closed with "# tests 3", as Node and tape do.
    has_totals: bool,
    has_bailed_out: bool,
}

struct Heading {
    first_test: usize,
    title: String,
}

impl Parser for Tap {
    fn read(&mut self, line: &str, results: &mut Results) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if self.stream.read_yaml(text, indent, line) {
            return;
        }
        let is_complete = self.stream.plan.is_some_and(|plan| self.stream.verdicts >= plan);
        if line.starts_with("TAP version ") {
            self.finish(results);
            self.stream.has_version = true;
        } else if let Some(plan) = plan(line) {
            if self.stream.plan.is_some() {
                self.finish(results);
            }
            self.stream.plan = Some(plan);
        } else if let Some(comment) = text.strip_prefix('#') {
            self.stream.read_comment(comment.strip_prefix(' ').unwrap_or(comment));
        } else if text.starts_with("Bail out!") {
            self.stream.has_bailed_out = true;
        } else if let Some(verdict) = verdict(text) {
            let is_open = self.stream.has_version || self.stream.plan.is_some();
            // Outside a stream, only a numbered line may be the start of one.
            if verdict.number.is_empty() && (is_complete || !is_open) {
                return;
            }
            if is_complete
                || (!is_open && indent == 0 && verdict.number == "1" && self.stream.verdicts > 0)
            {
                self.finish(results);
            }
            self.stream.add(indent, &verdict);
        }
    }

    fn is_quoting(&self) -> bool {
        self.stream.yaml_indent.is_some()
    }

    fn finish(&mut self, results: &mut Results) {
        let mut stream = std::mem::take(&mut self.stream);
        let has_begun = stream.verdicts > 0 && (stream.plan.is_some() || stream.has_bailed_out);
        if !stream.has_version && !has_begun {
            return;
        }
        let has_failed = stream.tests.nodes.iter().any(|node| node.test.status == Failed);
        if stream.has_bailed_out || stream.plan.is_none_or(|plan| stream.verdicts < plan) {
            results.stopped_at_failure |= has_failed || stream.has_bailed_out;
            results.ended_early |= !has_failed && !stream.has_bailed_out;
        }
        if stream.has_totals && stream.has_subtest_comments {
            return stream.tests.report_for_node(results);
        }
        if stream.has_totals {
            let mut end = stream.tests.nodes.len();
            for heading in stream.headings.iter().rev() {
                let start = heading.first_test.min(end);
                for node in &mut stream.tests.nodes[start..end] {
                    node.test.name = format!("{} > {}", heading.title, node.test.name);
                }
                end = start;
            }
        }
        results.add_run(stream.tests.nodes.into_iter().map(|node| node.test), 0);
    }
}

impl Stream {
    fn add(&mut self, indent: usize, verdict: &Verdict) {
        static DIRECTIVE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?:^| )# *(?i-u:(skip|todo)|time=)| in [0-9]+ms$"));
        let directive = DIRECTIVE.captures(verdict.description);
        let end =
            directive.as_ref().map_or(verdict.description.len(), |all| all.get_match().start());
        let status = match directive.and_then(|directive| directive.get(1)) {
            Some(_) => Skipped,
            None if verdict.is_ok => Passed,
            None => Failed,
        };
        self.verdicts += usize::from(indent == 0);
        let mut title = verdict.description[..end].replace("\\#", "#").replace("\\\\", "\\");
        if title.is_empty() {
            title = format!("test {}", verdict.number);
        }
        self.is_last_current = self.tests.add(indent, title.trim(), status);
        self.is_after_verdict = true;
        let comments = std::mem::take(&mut self.comments);
        if is_script(&title) {
            for line in comments.text().lines() {
                self.explain(line);
            }
        }
    }

    fn explain(&mut self, line: &str) {
        if let Some(node) = self.tests.nodes.last_mut()
            && self.is_last_current
            && node.takes_details
        {
            node.test.details.push(line);
        }
    }

    /// Returns whether the line belongs to the block of YAML that may follow a verdict.
    fn read_yaml(&mut self, text: &str, indent: usize, line: &str) -> bool {
        if std::mem::take(&mut self.is_after_verdict) && text == "---" && indent > 0 {
            self.yaml_indent = Some(indent);
            return true;
        }
        let Some(yaml_indent) = self.yaml_indent else { return false };
        if indent < yaml_indent && !text.is_empty() {
            self.yaml_indent = None;
            return false;
        }
        if indent > yaml_indent || text.is_empty() {
            self.explain(line.get(yaml_indent..).unwrap_or(text));
        } else if text == "..." {
            self.yaml_indent = None;
            self.is_last_current = false;
        } else if text == "type: 'suite'" {
            // A suite with no tests in it is no test.
            if self.is_last_current {
                let emptied = self.tests.nodes.pop_if(|node| node.test.status == Passed);
                self.is_last_current = emptied.is_none();
            }
        } else if !DULL_KEYS.iter().any(|key| text.starts_with(key)) {
            self.explain(text);
        }
        true
    }

    fn read_comment(&mut self, comment: &str) {
        if comment.starts_with("Subtest") {
            self.has_subtest_comments = true;
            self.headings.clear();
        } else if self.plan.is_some() && comment.starts_with("tests ") {
            self.has_totals = true;
        } else {
            self.explain(comment);
            self.comments.push(comment);
            let first_test = self.tests.nodes.len();
            self.headings.pop_if(|heading| heading.first_test >= first_test);
            if self.has_version && self.headings.len() < MAX_TESTS {
                self.headings.push(Heading { first_test, title: capped(comment) });
            }
        }
    }
}

struct Verdict<'a> {
    is_ok: bool,
    number: &'a str,
    description: &'a str,
}

fn verdict(text: &str) -> Option<Verdict<'_>> {
    let failed = text.strip_prefix("not ");
    let rest = failed.unwrap_or(text).strip_prefix("ok")?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(' ')? };
    let first_word = rest.split(' ').next().unwrap_or_default();
    let number = if first_word.bytes().all(|byte| byte.is_ascii_digit()) { first_word } else { "" };
    let description = rest[number.len()..].trim_start();
    let description = description.strip_prefix("- ").unwrap_or(description);
    Some(Verdict { is_ok: failed.is_none(), number, description })
}

fn plan(line: &str) -> Option<usize> {
    line.strip_prefix("1..")?.split(" #").next()?.parse().ok()
}
