//! The start and the end of a text that arrives line by line.

use crate::text;

const HEAD_BYTES: usize = 1500;
const TAIL_BYTES: usize = 2500;
const LINE_BYTES: usize = 500;

#[derive(Clone, Default)]
pub(super) struct Excerpt {
    head: String,
    tail: String,
    is_cut: bool,
}

impl Excerpt {
    pub(super) fn push(&mut self, line: &str) {
        let line = line.trim_end();
        if (line.is_empty() && self.is_empty()) || is_runners_own_frame(line) {
            return;
        }
        let part = if self.head.len() < HEAD_BYTES { &mut self.head } else { &mut self.tail };
        part.push_str(&text::abridge(line, LINE_BYTES));
        part.push('\n');
        while self.tail.len() > TAIL_BYTES {
            let first_line = self.tail.find('\n').map_or(self.tail.len(), |end| end + 1);
            self.tail.drain(..first_line);
            self.is_cut = true;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.head.is_empty()
    }

    pub(super) fn text(&self) -> String {
        let cut = if self.is_cut { "[…]\n" } else { "" };
        [&self.head, cut, &self.tail].concat().trim_end().to_owned()
    }
}

/// Whether a line of a stack trace is inside Node or a Java runner, and so says nothing of the test.
fn is_runners_own_frame(line: &str) -> bool {
    const JAVA: [&str; 6] = [
        "org.junit.",
        "org.gradle.",
        "worker.org.gradle.",
        "org.apache.maven.",
        "java.base/",
        "jdk.proxy",
    ];
    let line = line.trim_start();
    let frame = line.strip_prefix("at ");
    let is_java = frame.is_some_and(|frame| JAVA.iter().any(|package| frame.starts_with(package)));
    let is_node = line.contains("(node:") || frame.unwrap_or(line).starts_with("node:internal");
    is_java || (is_node && line.ends_with(|last: char| last == ')' || last.is_ascii_digit()))
}
