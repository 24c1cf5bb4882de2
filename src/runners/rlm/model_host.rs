//! Gives the model client the little that it needs of the run.

use std::time::Duration;

use tokio::time::Instant;

use crate::event::{EventKind, Failure, Usage};
use crate::journal::Record;
use crate::model::ModelHost;
use crate::runners::Host;

impl ModelHost for &dyn Host {
    fn show(&self, event: EventKind) {
        Host::show(*self, event);
    }

    fn warn(&self, message: String) -> Result<(), Failure> {
        self.record(Record::Warning { message })?;
        Ok(())
    }

    fn charge(&self, usage: Usage) -> Result<(), Failure> {
        self.record(Record::spent(Some(usage)))?;
        self.allowance().exhausted.map_or(Ok(()), Err)
    }

    fn charge_broken_reply(&self, usage: Usage) -> Result<(), Failure> {
        self.record(Record::Wasted { usage })?;
        self.allowance().exhausted.map_or(Ok(()), Err)
    }

    fn time_left(&self) -> Duration {
        self.allowance().deadline.saturating_duration_since(Instant::now())
    }
}
