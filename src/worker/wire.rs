//! The protocol's messages and time limits, and conversions from and to our own types.

use std::time::Duration;

pub(super) use self::generated::*;
use crate::jobs;

mod generated {
    tonic::include_proto!("reckon.worker.v1");
}

/// How often the server sends a health check.
pub(super) const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A health check has five seconds to be answered.
pub(super) const SILENCE: Duration = Duration::from_secs(6);
/// The longest wait between a worker's tries to connect.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// An order holds a prompt of 8 MiB, and JSON may spell a byte in six.
pub(super) const MAX_MESSAGE: usize = 64 << 20;

impl Attempt {
    pub(super) fn of(order: &jobs::Order) -> Self {
        Self { job_id: order.id.clone(), number: order.attempt }
    }
}

impl From<jobs::Report> for report::Content {
    fn from(report: jobs::Report) -> Self {
        match report {
            jobs::Report::Event(event) => {
                Self::EventJson(serde_json::to_string(&event).unwrap_or_default())
            }
            jobs::Report::Patch(jobs::PatchPiece { side, offset, bytes, has_more }) => {
                let piece = PatchPiece { offset, bytes, has_more };
                match side {
                    Some(name) => Self::SidePatch(SidePatchPiece { name, piece: Some(piece) }),
                    None => Self::Patch(piece),
                }
            }
        }
    }
}

impl report::Content {
    /// `None` for an event of a later version.
    pub(super) fn read(self) -> Option<jobs::Report> {
        Some(match self {
            Self::EventJson(json) => jobs::Report::Event(serde_json::from_str(&json).ok()?),
            Self::Patch(piece) => piece.read(None),
            Self::SidePatch(SidePatchPiece { name, piece }) => piece?.read(Some(name)),
        })
    }
}

impl PatchPiece {
    fn read(self, side: Option<String>) -> jobs::Report {
        let Self { offset, bytes, has_more } = self;
        jobs::Report::Patch(jobs::PatchPiece { side, offset, bytes, has_more })
    }
}

impl From<to_worker::Kind> for ToWorker {
    fn from(kind: to_worker::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<from_worker::Kind> for FromWorker {
    fn from(kind: from_worker::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}
