//! Asks a CLI about itself, under the same confinement as its work.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::CliSetup;
use crate::event::{Failure, FailureKind};
use crate::files::MIB;
use crate::process::{Launch, Pipes, Supervisor};
use crate::text;

const DEADLINE: Duration = Duration::from_secs(20);

/// Its list of features. `None` if it has none, or does not give it.
pub(super) async fn features(setup: &CliSetup, supervisor: &Supervisor) -> Option<String> {
    ask(setup, supervisor, setup.vendor.feature_listing?).await
}

/// An old CLI fails on a flag that it does not know, in words that do not name its age.
pub(super) async fn blame_age(
    setup: &CliSetup,
    supervisor: &Supervisor,
    mut failure: Failure,
) -> Failure {
    if failure.kind == FailureKind::Runner
        && setup.vendor.oldest_version.is_some()
        && let Some(printed) = ask(setup, supervisor, &["--version"]).await
        && let Some(advice) = setup.outdated(&printed)
    {
        failure.message += &format!("\nThis version is too old: {advice}.");
    }
    failure
}

/// What it prints on stdout for `args`, if it succeeds.
async fn ask(setup: &CliSetup, supervisor: &Supervisor, args: &[&str]) -> Option<String> {
    let launch = Launch {
        program: setup.executable(),
        args: args.iter().map(ToString::to_string).collect(),
        cwd: setup.cwd.clone(),
        env: BTreeMap::new(),
    };
    let (mut child, Pipes { stdin, stdout, stderr: _open }) =
        supervisor.spawn_piped(&launch).await.ok()?;
    drop(stdin);
    let answer = async {
        let mut printed = Vec::new();
        stdout.take(MIB).read_to_end(&mut printed).await.ok()?;
        child.wait().await.ok()?.success().then(|| text::lenient(&printed).into_owned())
    };
    match tokio::time::timeout(DEADLINE, answer).await {
        Ok(answer) => answer,
        Err(_) => {
            child.terminate().await;
            None
        }
    }
}
