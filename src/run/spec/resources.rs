//! The watchdog of a run that has limits on memory, processes or disk.

use super::WorkspaceSpec;
use crate::advice::{Control, Hint};
use crate::process::{ResourceLimits, Watchdog};
use crate::run::{Mode, RunRequest, StartError, StartErrorKind};

pub(super) fn watchdog_for(
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    limits: ResourceLimits,
) -> Result<Option<Watchdog>, StartError> {
    // That is no run, and has none of a run's limits: the user works on beside it, for days.
    if request.mode == Mode::ToolsOnly {
        return Ok(None);
    }
    let mut folders = vec![workspace.root.clone()];
    folders.extend(request.isolation.caches.clone());
    let watchdog = Watchdog::new(limits, folders);
    if watchdog.is_some() && !Watchdog::is_supported() {
        let why = "limits on memory, processes and disk need Linux, with /proc mounted";
        let hint = Hint(|front| {
            let limits = [Control::MaxMemory, Control::MaxProcesses, Control::MaxDisk];
            format!("leave out {}", limits.map(|limit| front.name(limit)).join(", "))
        });
        return Err(StartError::new(StartErrorKind::Config, why).with_hint(hint));
    }
    Ok(watchdog)
}

/// What the agent is told of the limits before it starts.
pub(super) fn conditions(limits: ResourceLimits) -> Vec<String> {
    let mut conditions = Vec::new();
    if let Some(mib) = limits.memory_mib {
        conditions.push(format!(
            "All processes together may hold {mib} MiB of memory. Past that, the largest command \
             is killed."
        ));
    }
    if let Some(count) = limits.processes {
        conditions.push(format!(
            "At most {count} processes may run at once. Past that, the newest command is killed."
        ));
    }
    if let Some(mib) = limits.disk_mib {
        conditions.push(format!(
            "The workspace and $TMPDIR may together grow by {mib} MiB. Past that, the run ends."
        ));
    }
    conditions
}
