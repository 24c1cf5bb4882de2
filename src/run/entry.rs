//! Where every front starts a run, of one agent or of several tries.

use super::start::{RunStart, start_one};
use super::{Canceller, Run, RunRequest, StartError, tries};

/// Starts a run as a task of the current runtime.
pub(crate) async fn start(
    request: RunRequest,
    how: RunStart,
    canceller: Canceller,
) -> Result<Run, StartError> {
    match how {
        RunStart::New { prompt } if request.has_tries() => {
            tries::start(request, prompt, canceller).await
        }
        how => start_one(request, how, canceller).await,
    }
}
