//! Reads one file of JUnit XML. Of a file that is cut off or malformed, it reads the start.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::TestStatus::{Failed, Passed, Skipped};
use super::excerpt::Excerpt;
use super::parsing::file_name;
use super::test_list::{Test, Tests};
use crate::text;

/// What runners call a failure of a whole class, as in its static set-up.
const CLASS_FAILURES: [&str; 4] = ["", "classMethod", "initializationError", "executionError"];

#[derive(Default)]
pub(super) struct TestCases {
    pub(super) tests: Tests,
    pub(super) load_errors: Tests,
}

struct TestCase {
    test: Test,
    /// It stands for a class or a file, and not for one test.
    is_container: bool,
    /// The `message` of its failure, which the element's text mostly repeats.
    message: String,
    /// That text, while the element is open.
    trace: Option<String>,
}

impl TestCases {
    pub(super) fn read(&mut self, file: &[u8]) {
        let file = text::decode(file);
        let mut reader = Reader::from_str(&file);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let mut open: Option<TestCase> = None;
        while let Ok(event) = reader.read_event() {
            match (event, &mut open) {
                (Event::Eof, _) => break,
                (Event::Start(tag), _) if tag.name().as_ref() == "testcase" => {
                    open = Some(TestCase::new(&tag));
                }
                (Event::End(tag), _) if tag.name().as_ref() == "testcase" => self.add(open.take()),
                (event, Some(case)) => case.read(&event),
                (_, None) => {}
            }
        }
    }

    fn add(&mut self, case: Option<TestCase>) {
        match case {
            Some(case) if case.is_container && case.test.status == Failed => {
                self.load_errors.push(case.test);
            }
            Some(case) => self.tests.push(case.test),
            None => {}
        }
    }
}

impl TestCase {
    fn new(tag: &BytesStart) -> Self {
        let class = attribute(tag, "classname");
        let class = file_name(&class);
        let method = attribute(tag, "name");
        let is_container = CLASS_FAILURES.contains(&method.as_str());
        let name = if is_container {
            class.to_owned()
        } else if method.starts_with(class) {
            method
        } else {
            format!("{class}.{method}")
        };
        let is_skipped = ["notrun", "disabled", "skipped"].contains(&&*attribute(tag, "status"));
        let status = if is_skipped { Skipped } else { Passed };
        let test = Test { name, status, details: Excerpt::default() };
        Self { test, is_container, message: String::new(), trace: None }
    }

    fn read(&mut self, event: &Event) {
        match (event, &mut self.trace) {
            (Event::Start(tag), None) => match tag.name().as_ref() {
                "failure" | "error" => {
                    self.test.status = Failed;
                    self.message = attribute(tag, "message");
                    self.is_container |= self.message == "collection failure";
                    self.trace = Some(String::new());
                }
                "skipped" if self.test.status != Failed => self.test.status = Skipped,
                _ => {}
            },
            (Event::Text(part), Some(trace)) => trace.push_str(part),
            (Event::CData(part), Some(trace)) => trace.push_str(part),
            (Event::GeneralRef(name), Some(trace)) => {
                trace.push_str(&unescaped(&format!("&{};", &**name)));
            }
            (Event::End(_), Some(trace)) => {
                let first_line = self.message.lines().next().unwrap_or_default();
                let message = if trace.contains(first_line) { "" } else { &self.message };
                for line in message.lines().chain(trace.lines()) {
                    self.test.details.push(line);
                }
                self.trace = None;
            }
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let found = tag.try_get_attribute(name).ok().flatten();
    found.map(|attribute| unescaped(&attribute.value)).unwrap_or_default()
}

fn unescaped(text: &str) -> String {
    quick_xml::escape::unescape(text).map_or_else(|_| text.to_owned(), Into::into)
}
