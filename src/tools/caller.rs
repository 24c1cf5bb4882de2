//! Whoever makes a call, as `dispatch` sees them.

use std::time::Duration;

use async_trait::async_trait;

use super::{Delegation, Identity, ToolOutput};
use crate::event::{Failure, HookRun};

/// Whoever makes a call, and what they do around it. Each step does nothing by default.
#[async_trait]
pub(crate) trait Caller: Send + Sync {
    fn identity(&self) -> Identity {
        Identity::default()
    }

    /// Performs a call of `Agent`, `Code` or `Skill`, whose id is given. An error ends the run.
    async fn perform(&self, _: Delegation, _id: &str) -> Result<ToolOutput, Failure> {
        Ok(ToolOutput::error("only reckon's own loop has this tool"))
    }

    /// Comes before a call that may change the workspace. No other call is running.
    async fn before_write(&self) {}

    /// Comes after such a call, even a cancelled one. May return a note to go with the result.
    async fn after_write(&self) -> Option<String> {
        None
    }

    /// If this fails, the tool does not run.
    fn record_start(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn record_hook(&self, _: HookRun) -> Result<(), Failure> {
        Ok(())
    }

    fn record_finish(&self, _output: &ToolOutput, _duration: Duration) -> Result<(), Failure> {
        Ok(())
    }
}
