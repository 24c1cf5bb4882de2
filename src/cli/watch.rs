//! Starts a run, and shows it until it ends.

use super::invocation::Invocation;
use super::ui::output;
use super::ui::progress::Progress;
use super::{Ended, signals, stdin};
use crate::event::{Event, EventKind, Outcome, Status};
use crate::run::{self, Limits, RunRequest, RunStart, StartError};

pub(super) async fn watch(invocation: &Invocation, request: RunRequest, how: RunStart) -> Ended {
    exit_when_overdue(std::slice::from_ref(&request));
    Ok(show(invocation, request, how).await?.exit_code)
}

/// Ends the process if it outlasts the time limits of all these runs.
pub(super) fn exit_when_overdue(requests: &[RunRequest]) {
    let limits =
        requests.iter().map(|request| Limits::of(request.settings()).timeout + signals::TO_STOP);
    signals::exit_after(limits.sum(), Status::TimedOut.exit_code());
}

pub(super) async fn show(
    invocation: &Invocation,
    request: RunRequest,
    how: RunStart,
) -> Result<Outcome, StartError> {
    let new_progress = if request.is_replay() { Progress::of_replay } else { Progress::new };
    let mut run = run::start(request, how, signals::cancel_on_signals(signals::TO_STOP)).await?;
    let mut progress = (!invocation.global.json).then(|| new_progress(&invocation.global));
    while let Some(event) = run.next_event().await {
        // Not before the first event, nor after the last.
        let is_first = matches!(event.kind, EventKind::RunStarted(_));
        let unread = if is_first { None } else { stdin::warning_of_unread_data() };
        let warning = unread.map(|message| Event {
            kind: EventKind::Warning { message },
            agent_id: None,
            parent_call_id: None,
            ..event.clone()
        });
        for event in warning.into_iter().chain([event]) {
            match &mut progress {
                Some(progress) => progress.show(&event.kind, &event.place(), &event.run_id),
                None => output::json_line(&event),
            }
        }
    }
    Ok(run.wait().await)
}
