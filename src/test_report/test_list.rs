//! A list of tests, with caps on their number, their names and their details.

use std::collections::HashMap;

use super::TestStatus;
use super::excerpt::Excerpt;
use crate::text;

pub(super) const MAX_TESTS: usize = 200_000;
/// How many tests of one list may hold details.
pub(super) const MAX_DETAILS: usize = 1000;
const MAX_NAME_BYTES: usize = 400;

pub(super) fn capped(name: &str) -> String {
    text::abridge(name, MAX_NAME_BYTES).into_owned()
}

pub(super) struct Test {
    pub(super) name: String,
    pub(super) status: TestStatus,
    pub(super) details: Excerpt,
}

/// Tests in the order in which they came. A name stands for the latest test that has it.
#[derive(Default)]
pub(super) struct Tests {
    list: Vec<Test>,
    latest: HashMap<String, usize>,
    with_details: usize,
}

impl Tests {
    pub(super) fn add(&mut self, name: &str, status: TestStatus) {
        self.push(Test { name: name.to_owned(), status, details: Excerpt::default() });
    }

    pub(super) fn push(&mut self, mut test: Test) {
        // Failures have room of their own, so that no number of passes hides them.
        let spare = if test.status == TestStatus::Failed { MAX_DETAILS } else { 0 };
        if self.list.len() >= MAX_TESTS + spare {
            return;
        }
        if self.with_details >= MAX_DETAILS {
            test.details = Excerpt::default();
        }
        self.with_details += usize::from(!test.details.is_empty());
        test.name = capped(&test.name);
        self.latest.insert(test.name.clone(), self.list.len());
        self.list.push(test);
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.latest.get(text::abridge(name, MAX_NAME_BYTES).as_ref()).copied()
    }

    pub(super) fn status(&self, name: &str) -> Option<TestStatus> {
        Some(self.list[self.position(name)?].status)
    }

    /// Changes a test's status, or adds the test.
    pub(super) fn set(&mut self, name: &str, status: TestStatus) {
        let Some(position) = self.position(name) else { return self.add(name, status) };
        let test = &mut self.list[position];
        test.status = status;
        if status != TestStatus::Failed && !test.details.is_empty() {
            test.details = Excerpt::default();
            self.with_details -= 1;
        }
    }

    /// Adds a line to a test's details.
    pub(super) fn explain(&mut self, name: &str, line: &str) {
        let Some(position) = self.position(name) else { return };
        let details = &mut self.list[position].details;
        let was_empty = details.is_empty();
        if !was_empty || self.with_details < MAX_DETAILS {
            details.push(line);
            self.with_details += usize::from(was_empty && !details.is_empty());
        }
    }

    pub(super) fn count(&self, status: TestStatus) -> usize {
        self.list.iter().filter(|test| test.status == status).count()
    }

    pub(super) fn is_full(&self) -> bool {
        self.list.len() >= MAX_TESTS
    }

    pub(super) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Test> {
        self.list.iter()
    }

    pub(super) fn into_list(self) -> Vec<Test> {
        self.list
    }
}
