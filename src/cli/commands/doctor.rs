//! `doctor`: shows whether what a run depends on works.

use crate::advice::Front;
use crate::cli::FAILED;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output::{self, Report};
use crate::run::{Diagnosis, Level, Plan, diagnose};

impl Report for Diagnosis {
    fn print_text(&self) {
        let mut rows = Vec::new();
        for found in &self.findings {
            let level = match found.level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Error => "error",
            };
            rows.push([level.to_owned(), found.name.to_owned(), found.detail.clone()]);
        }
        output::table(&rows);
    }
}

pub(crate) async fn run(invocation: &Invocation, flags: &RunFlags) -> u8 {
    let spec = invocation.request(flags).and_then(|request| {
        if request.has_tries() {
            return Plan::of(&request).map(Plan::into_first_spec);
        }
        invocation.spec(&request)
    });
    let spec = spec.map_err(|error| error.worded(Front::Run).message);
    let diagnosis = diagnose(&invocation.cwd, &invocation.env, spec).await;
    diagnosis.print(invocation.global.json);
    if diagnosis.ok { 0 } else { FAILED }
}
