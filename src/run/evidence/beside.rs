//! Compares two runs of a check of which only the outputs are left. Pure.

use super::results::Part;
use crate::event::CheckResult;
use crate::run::verify::execute::Observed;
use crate::test_report::Reader;

/// How a check ended in one place, beside how it ended in another, as far as their outputs show.
pub(in crate::run) struct Beside {
    one: Observed,
    other: Observed,
}

impl Beside {
    pub(in crate::run) fn of(one: &CheckResult, other: &CheckResult) -> Self {
        Self { one: observed(one), other: observed(other) }
    }

    pub(in crate::run) fn has_more_failures(&self) -> bool {
        !self.one.failures_beyond(&self.other).is_empty()
    }

    pub(in crate::run) fn lacks_pass_of(&self, test: &str) -> bool {
        let test = Part::Test(test.to_owned());
        self.other.passes(&test) && !self.one.passes(&test)
    }
}

fn observed(check: &CheckResult) -> Observed {
    let mut reader = Reader::new(&check.command);
    reader.push(check.output.as_bytes());
    let output = check.output.clone();
    Observed { passed: check.passed, output, report: reader.finish(), ..Observed::default() }
}
