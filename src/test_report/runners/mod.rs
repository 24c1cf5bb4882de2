//! One parser for each runner's output. A check may run several runners, so each parser sees every
//! line and picks out its own.

mod cargo;
mod ctest;
mod go;
mod gradle;
mod jest;
mod maven;
mod nextest;
mod node_spec;
mod pytest;
mod subtests;
mod tap;
mod unittest;
mod vitest;

use super::command::CommandLine;
use super::results::Results;

trait Parser: Send + Sync {
    fn read(&mut self, line: &str, results: &mut Results);

    /// Whether the runner is showing what a test printed, which may look like another runner.
    fn is_quoting(&self) -> bool;

    /// The output has ended.
    fn finish(&mut self, results: &mut Results);
}

pub(super) struct Parsers(Vec<Box<dyn Parser>>);

impl Parsers {
    pub(super) fn new(command: &CommandLine) -> Self {
        Self(vec![
            Box::new(pytest::Pytest::default()),
            Box::new(unittest::Unittest::new(command)),
            Box::new(cargo::Cargo::new(command)),
            Box::new(nextest::Nextest::default()),
            Box::new(go::Go::new(command)),
            Box::new(tap::Tap::default()),
            Box::new(node_spec::NodeSpec::default()),
            Box::new(jest::Jest::default()),
            Box::new(vitest::Vitest::default()),
            Box::new(ctest::Ctest::default()),
            Box::new(maven::Maven::new(command)),
            Box::new(gradle::Gradle::new(command)),
        ])
    }

    pub(super) fn read(&mut self, line: &str, results: &mut Results) {
        let quoting = self.0.iter().position(|parser| parser.is_quoting());
        if let Some(place) = quoting {
            self.0[place].read(line, results);
            if self.0[place].is_quoting() {
                return;
            }
        }
        results.report_files.notice(line);
        // The line that ends a quotation may be the first of another runner.
        for (place, parser) in self.0.iter_mut().enumerate() {
            if Some(place) != quoting {
                parser.read(line, results);
            }
        }
    }

    pub(super) fn finish(&mut self, results: &mut Results) {
        for parser in &mut self.0 {
            parser.finish(results);
        }
    }
}
