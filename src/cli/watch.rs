//! Starts a run, and shows it until it ends.

use super::invocation::Invocation;
use super::ui::output;
use super::ui::progress::Progress;
use super::{Ended, signals};
use crate::event::Status;
use crate::run::{self, Limits, RunRequest, RunStart};

pub(super) async fn watch(invocation: &Invocation, request: RunRequest, how: RunStart) -> Ended {
    signals::exit_after(
        Limits::of(request.settings()).timeout + signals::TO_STOP,
        Status::TimedOut.exit_code(),
    );
    let mut run = run::start(request, how, signals::cancel_on_signals(signals::TO_STOP)).await?;
    let mut progress = (!invocation.global.json).then(|| Progress::new(&invocation.global));
    while let Some(event) = run.next_event().await {
        match &mut progress {
            Some(progress) => progress.show(&event.kind, &event.run_id),
            None => output::json_line(&event),
        }
    }
    Ok(run.wait().await.exit_code)
}
