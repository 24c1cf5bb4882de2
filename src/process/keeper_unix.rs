//! Without Linux's means of inheriting orphans, the spawner ends the process groups that it
//! started. A process that leaves its group survives.

use std::cell::RefCell;
use std::io;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::Setup;

pub(super) struct Guard {
    groups: RefCell<Vec<Pid>>,
    setup: Setup,
}

pub(super) fn guard(_reckon: &UnixStream, setup: &Setup) -> io::Result<Guard> {
    Ok(Guard { groups: RefCell::default(), setup: setup.clone() })
}

impl Guard {
    pub(super) fn adopt(&self, group: u32) {
        let mut groups = self.groups.borrow_mut();
        groups.retain(|group| test_kill_process_group(*group).is_ok());
        groups.extend(Pid::from_raw(group.cast_signed()));
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let groups = self.groups.get_mut();
        groups.retain(|group| kill_process_group(*group, Signal::TERM).is_ok());
        if !groups.is_empty() {
            std::thread::sleep(super::GRACE);
        }
        for group in groups {
            let _ = kill_process_group(*group, Signal::KILL);
        }
        super::tidy_up(&self.setup);
    }
}

/// These systems do not say.
pub(super) fn is_busy(_keeper: rustix::process::Pid) -> bool {
    false
}
