//! Runs one check once, and reads its results test by test.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use crate::config::Check;
use crate::process::{Ending, Shell};
use crate::test_report::{Reader, Report, may_have_upset_tests, with_test_names};

/// Or `cargo test | tail` would always pass.
const PIPEFAIL: &str = "set -o pipefail; ";
const TIME_TO_READ_REPORTS: Duration = Duration::from_secs(30);

/// One run of one check.
#[derive(Clone, Default)]
pub(crate) struct Observed {
    pub(crate) passed: bool,
    pub(crate) output: String,
    pub(crate) report: Report,
    pub(crate) duration: Duration,
}

pub(crate) struct Executed {
    pub(crate) ending: Ending,
    pub(crate) observed: Observed,
}

pub(crate) fn time_limit(check: &Check) -> Duration {
    check.timeout_seconds().map_or(Duration::MAX, Duration::from_secs)
}

/// With `wants_names`, known runners are asked to name each test.
pub(crate) async fn execute(
    check: &Check,
    shell: &Shell,
    limit: Duration,
    wants_names: bool,
) -> io::Result<Executed> {
    let written = check.command();
    if !wants_names {
        return run(check, written, shell, limit).await;
    }
    let named = run(check, &with_test_names(written), shell, limit).await?;
    let Observed { passed, output, report, duration } = &named.observed;
    if *passed || named.ending == Ending::TimedOut || !may_have_upset_tests(written, output, report)
    {
        return Ok(named);
    }
    // The verdict must be that of the user's own command.
    let mut as_written = run(check, written, shell, limit).await?;
    as_written.observed.duration += *duration;
    Ok(as_written)
}

async fn run(check: &Check, command: &str, shell: &Shell, limit: Duration) -> io::Result<Executed> {
    let mut reader = Reader::new(check.command());
    let began = Instant::now();
    let began_on_the_clock = SystemTime::now();
    let ran = shell.run(&format!("{PIPEFAIL}{command}"), limit, |bytes| reader.push(bytes)).await?;
    let duration = began.elapsed();
    if let Some(print) = reader.report_files_command(began_on_the_clock) {
        // Without them, the check is judged by its output.
        let _ =
            shell.run(&print, TIME_TO_READ_REPORTS, |bytes| reader.push_report_files(bytes)).await;
    }
    let passed = ran.succeeded();
    let observed = Observed { passed, output: ran.output, report: reader.finish(), duration };
    Ok(Executed { ending: ran.ending, observed })
}
