//! A process group that cannot outlive its use, for commands too brief to be worth a supervisor.
//!
//! The group's leader is a small shell that waits on a pipe from reckon. If the pipe closes while
//! the group is in use, as it does when reckon is killed, the shell ends the whole group.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::process::{Child, Command};

use super::GRACE;

/// SIGTERM comes first, so that git removes its lock files. SIGKILL is in a trap, since a shell
/// that cannot fork `sleep` exits.
const LEADER: &str = r#"trap '' TERM HUP INT TTIN TTOU
while read -r line; do state=$line; done
[ "$state" = busy ] || exit 0
trap 'kill -s KILL 0' EXIT
kill -s TERM 0
command -p sleep 0.2"#;
const MAX_IDLE: usize = 4;
const MAX_DISMISSED: usize = 64;

/// Leaders whose groups are empty. With these, most commands need no process but their own.
static IDLE: Mutex<Vec<Leader>> = Mutex::new(Vec::new());
/// The groups of the last leaders that were dropped. Tokio reaps those only while it runs.
static DISMISSED: Mutex<VecDeque<Pid>> = Mutex::new(VecDeque::new());

/// For the end of the process, as the PID 1 of a container may never reap what is left to it.
pub(crate) fn reap_groups() {
    IDLE.lock().clear();
    let groups = std::mem::take(&mut *DISMISSED.lock());
    let deadline = Instant::now() + GRACE;
    for group in groups {
        // It fails once the group has no child of ours.
        while rustix::process::waitpgid(group, WaitOptions::NOHANG).is_ok()
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

struct Leader {
    process: Child,
    pipe: PipeWriter,
}

impl Leader {
    fn start() -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let process = Command::new("/bin/sh")
            .args(["-c", LEADER])
            .current_dir("/")
            .env_clear()
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { process, pipe })
    }

    /// Returns whether it is alive and has heard.
    fn tell(&mut self, state: &[u8]) -> bool {
        matches!(self.process.try_wait(), Ok(None)) && self.pipe.write_all(state).is_ok()
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        let mut dismissed = DISMISSED.lock();
        if dismissed.len() == MAX_DISMISSED {
            dismissed.pop_front();
        }
        dismissed.extend(self.process.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    }
}

/// Dropping it ends every process in it.
pub(crate) struct Group(Option<Leader>);

impl Group {
    pub(crate) fn new() -> io::Result<Self> {
        while let Some(mut leader) = IDLE.lock().pop() {
            if leader.tell(b"busy\n") {
                return Ok(Self(Some(leader)));
            }
        }
        let mut leader = Leader::start()?;
        leader.pipe.write_all(b"busy\n")?;
        Ok(Self(Some(leader)))
    }

    /// For `Command::process_group`.
    pub(crate) fn id(&self) -> i32 {
        let id = self.0.as_ref().and_then(|leader| leader.process.id());
        id.map_or(0, u32::cast_signed)
    }

    /// For when its command has ended by itself.
    pub(crate) fn release(mut self) {
        let Some(mut leader) = self.0.take() else { return };
        let mut idle = IDLE.lock();
        if leader.tell(b"idle\n") && idle.len() < MAX_IDLE {
            idle.push(leader);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The leader does the same, but reckon may be gone by then.
        if let Some(group) = Pid::from_raw(self.id()) {
            let _ = rustix::process::kill_process_group(group, Signal::TERM);
        }
    }
}
