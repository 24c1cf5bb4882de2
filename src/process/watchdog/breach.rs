//! The limits on what a run's processes use, and the words for one that was passed.

use std::fmt;

use crate::files::MIB;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ResourceLimits {
    pub(crate) memory_mib: Option<u64>,
    pub(crate) processes: Option<u64>,
    pub(crate) disk_mib: Option<u64>,
}

impl ResourceLimits {
    pub(super) fn memory_bytes(self) -> Option<u64> {
        self.memory_mib.map(|mib| mib.saturating_mul(MIB))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    Memory,
    Processes,
    Disk,
}

/// A limit that was passed, and what was done about it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Breach {
    pub(crate) resource: Resource,
    /// In MiB, or in processes.
    pub(super) used: u64,
    pub(super) limit: u64,
    pub(super) consequence: Consequence,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Consequence {
    /// `program` is the one most to blame, and `count` includes it.
    Killed {
        program: String,
        count: usize,
    },
    /// The agent's own program was among those to be killed.
    AgentKilled,
    /// The run has had this many breaches.
    TooOften(usize),
    RunEnds,
}

impl Breach {
    pub(crate) fn ends_run(&self) -> bool {
        !matches!(self.consequence, Consequence::Killed { .. })
    }
}

impl std::error::Error for Breach {}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { used, limit, .. } = self;
        match self.resource {
            Resource::Memory => {
                write!(f, "the run held {used} MiB of memory, past its limit of {limit} MiB")?;
            }
            Resource::Processes => {
                write!(f, "the run had {used} processes, past its limit of {limit}")?;
            }
            Resource::Disk => {
                write!(f, "the run took {used} MiB of disk, past its limit of {limit} MiB")?;
            }
        }
        match &self.consequence {
            Consequence::Killed { program, count: ..=1 } => {
                write!(f, ", so `{program}` was killed")
            }
            Consequence::Killed { program, count } => {
                write!(f, ", so `{program}` was killed, and {} more with it", count - 1)
            }
            Consequence::AgentKilled => write!(f, ", so the agent's own program was killed"),
            Consequence::TooOften(count) => {
                write!(f, ", and was stopped, having passed a limit {count} times")
            }
            Consequence::RunEnds => write!(f, ", and was stopped"),
        }
    }
}
