//! Where every front starts a run, of one agent or of several tries.

use super::start::{RunStart, start_one};
use super::{Canceller, Run, RunRequest, StartError, tries};

/// Starts a run as a task of the current runtime.
pub(crate) async fn start(
    request: RunRequest,
    how: RunStart,
    canceller: Canceller,
) -> Result<Run, StartError> {
    // Boxed, or every caller up to a job's task would hold these large futures on its stack.
    match how {
        RunStart::New { prompt } if request.has_tries() => {
            Box::pin(tries::start(request, prompt, canceller)).await
        }
        how => Box::pin(start_one(request, how, canceller)).await,
    }
}
