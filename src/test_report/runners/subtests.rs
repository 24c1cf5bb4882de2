//! Nested tests, for output in which a parent's verdict follows those of its indented subtests.

use crate::test_report::TestStatus::{self, Failed, Passed};
use crate::test_report::excerpt::Excerpt;
use crate::test_report::parsing::file_name;
use crate::test_report::results::Results;
use crate::test_report::test_list::{MAX_DETAILS, MAX_TESTS, Test, capped};

/// Deeper lines count as this deep, which bounds how often a name is extended.
const MAX_INDENT: usize = 64;

#[derive(Default)]
pub(super) struct Subtests {
    pub(super) nodes: Vec<Node>,
    failures: usize,
}

pub(super) struct Node {
    indent: usize,
    /// Its own name, without its parents'.
    pub(super) title: String,
    pub(super) test: Test,
    /// It is among the first failures, which may hold details.
    pub(super) takes_details: bool,
}

impl Subtests {
    /// Records a verdict. Returns whether it is now the last node: a parent is not, unless it
    /// failed and none of its subtests did.
    pub(super) fn add(&mut self, indent: usize, title: &str, status: TestStatus) -> bool {
        let indent = indent.min(MAX_INDENT);
        let mut is_parent = false;
        let mut has_failed_subtest = false;
        for node in self.nodes.iter_mut().rev().take_while(|node| node.indent > indent) {
            is_parent = true;
            node.indent = indent;
            node.test.name = capped(&format!("{} > {}", as_name(title), node.test.name));
            // A failure under a parent that is left to do does not fail the run.
            if status == TestStatus::Skipped {
                node.test.status = status;
            }
            has_failed_subtest |= node.test.status == Failed;
        }
        if (is_parent && (status != Failed || has_failed_subtest)) || self.nodes.len() >= MAX_TESTS
        {
            return false;
        }
        self.failures += usize::from(status == Failed);
        let takes_details = status == Failed && self.failures <= MAX_DETAILS;
        let test = Test { name: capped(as_name(title)), status, details: Excerpt::default() };
        self.nodes.push(Node { indent, title: capped(title), test, takes_details });
        true
    }

    /// Reports a run of Node's runner. It shows a file as a test if the file failed outside its
    /// tests, or ended without reporting any.
    pub(super) fn report_for_node(self, results: &mut Results) {
        let mut tests = Vec::new();
        for node in self.nodes {
            if node.test.name != as_name(&node.title) || !is_script(&node.title) {
                tests.push(node.test);
            } else if node.test.status == Failed {
                results.add_load_error(&node.test.name, &node.test.details);
            } else if node.test.status == Passed {
                results.ended_early = true;
            }
        }
        results.add_run(tests, 0);
    }
}

pub(super) fn is_script(title: &str) -> bool {
    let extension = title.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"].contains(&extension)
        && (title.starts_with('/') || !title.contains(' '))
}

fn as_name(title: &str) -> &str {
    if is_script(title) { file_name(title) } else { title }
}
