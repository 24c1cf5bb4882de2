//! Gives the model client the little that it needs of the run, and says what its results mean for it.

use std::time::Duration;

use tokio::time::Instant;

use crate::advice::{Control, Hint};
use crate::event::{EventKind, Failure, FailureKind, ModelSwitch, Usage};
use crate::journal::Record;
use crate::model::{Client, ModelHost};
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

/// Whether the run cannot go on after this failure, even if it can do without the reply.
pub(super) fn ends_the_run(failure: &Failure) -> bool {
    matches!(
        failure.kind,
        FailureKind::Authentication
            | FailureKind::Refusal
            | FailureKind::Budget
            | FailureKind::ResourceLimit
            | FailureKind::ScriptMismatch
            | FailureKind::Io
    )
}

pub(super) fn check_cost_is_known(usage: Usage, host: &dyn Host) -> Result<(), Failure> {
    if usage.cost_usd.is_none() && host.allowance().usd_limit.is_some() {
        let message = "the provider did not report the reply's cost, so its limit cannot be kept";
        let hint = Hint(|front| format!("set {}", front.name(Control::Prices)));
        return Err(Failure::new(FailureKind::Budget, message).with_hint(hint));
    }
    Ok(())
}

pub(super) fn switch(failed: &Client, next: &Client, failure: &Failure) -> Record {
    let from = failed.setup().endpoint.model.clone();
    let endpoint = &next.setup().endpoint;
    let why = failure.first_line();
    Record::ModelSwitched(ModelSwitch {
        message: format!("{} takes over from {from}, as {why}", endpoint.model),
        from,
        provider: endpoint.provider.to_string(),
        model: endpoint.model.clone(),
    })
}
