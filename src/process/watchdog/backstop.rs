//! Loose limits that the kernel enforces, for what would do harm between two measurements.

use rustix::process::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::breach::ResourceLimits;
use crate::files::MIB;

/// The kernel counts threads, and those of the user's other programs too.
const THREADS_PER_PROCESS: u64 = 16;
const SPARE_THREADS: u64 = 4096;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Backstop {
    /// The size of any one file.
    pub(super) file_bytes: Option<u64>,
    /// Of the user, on the whole machine. It stops a fork bomb.
    threads: Option<u64>,
}

impl Backstop {
    /// The `largest_file` that is there already may grow by the whole limit too.
    pub(super) fn behind(limits: ResourceLimits, largest_file: u64) -> Self {
        let file_bytes = |mib: u64| mib.saturating_mul(MIB).checked_add(largest_file + MIB);
        let threads = |processes: u64| {
            let others = threads_on_machine()? + SPARE_THREADS;
            processes.saturating_mul(THREADS_PER_PROCESS).checked_add(others)
        };
        Self {
            // The kernel reads a size as signed.
            file_bytes: limits
                .disk_mib
                .and_then(file_bytes)
                .filter(|bytes| bytes.cast_signed() > 0),
            threads: limits.processes.and_then(threads),
        }
    }

    /// Lowers the limits of this process, and so of all that it starts.
    pub(in crate::process) fn apply(self) -> rustix::io::Result<()> {
        for (resource, most) in
            [(Resource::Fsize, self.file_bytes), (Resource::Nproc, self.threads)]
        {
            let Some(most) = most else { continue };
            let mut limit = getrlimit(resource);
            limit.current = Some(limit.current.unwrap_or(most).min(most));
            limit.maximum = Some(limit.maximum.unwrap_or(most).min(most));
            setrlimit(resource, limit)?;
        }
        Ok(())
    }
}

fn threads_on_machine() -> Option<u64> {
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;
    let (_running, rest) = load.split_once('/')?;
    rest.split(' ').next()?.parse().ok()
}
