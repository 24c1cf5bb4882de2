//! Sees to it that no descendant outlives reckon, however reckon ends.
//!
//! The supervisor splits in two. The child goes on as the spawner, inside the sandbox. The parent,
//! the keeper, stays outside, where no command can signal it, and inherits every orphan.

use std::collections::{HashMap, HashSet};
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::{GRACE, Setup};

/// Held by the spawner. The keeper sees its end close when the spawner is gone.
pub(super) struct Guard {
    _alive: PipeWriter,
}

impl Guard {
    /// The keeper finds descendants by itself.
    pub(super) fn adopt(&self, _group: u32) {}
}

/// Forks. Returns only in the child.
pub(super) fn guard(reckon: &UnixStream, setup: &Setup) -> io::Result<Guard> {
    // SAFETY: what is open above stderr was inherited by accident, and nothing here owns it.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
    // A command that could trace the spawner could forge a check's exit status.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    // Under another name, `pkill -9 reckon` leaves us to clean up.
    rustix::thread::set_name(c"run-supervisor")?;
    let (watched, alive) = io::pipe()?;
    // SAFETY: `main` has not started, so this process has one thread.
    let spawner = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => return Ok(Guard { _alive: alive }),
        spawner => spawner,
    };
    drop(alive);
    keep(reckon, &watched, spawner);
    super::tidy_up(setup);
    // SAFETY: ends the process without running the exit handlers of a `main` that never ran.
    unsafe { libc::_exit(0) }
}

fn keep(reckon: &UnixStream, spawner_alive: &PipeReader, spawner: i32) {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    // Orphans are reaped once a second. That also keeps a dead spawner's id from being reused.
    let second = rustix::event::Timespec { tv_sec: 1, tv_nsec: 0 };
    let mut spawner = Pid::from_raw(spawner);
    loop {
        let mut ends =
            [PollFd::new(reckon, PollFlags::RDHUP), PollFd::new(spawner_alive, PollFlags::IN)];
        if retry_on_intr(|| rustix::event::poll(&mut ends, Some(&second))) != Ok(0) {
            break;
        }
        while let Ok(Some((reaped, _))) = process::wait(WaitOptions::NOHANG) {
            spawner.take_if(|spawner| *spawner == reaped);
        }
    }
    if let Some(spawner) = spawner {
        let _ = process::kill_process(spawner, Signal::KILL);
        let _ = process::waitpid(Some(spawner), WaitOptions::empty());
    }

    let began = Instant::now();
    if has_children() {
        signal_descendants(Signal::TERM);
    }
    // A process that hangs in the kernel may never die, and we must.
    while has_children() && began.elapsed() < Duration::from_secs(30) {
        if began.elapsed() > GRACE {
            signal_descendants(Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Reaps the dead, and says whether any live.
fn has_children() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn signal_descendants(signal: Signal) {
    let keeper = process::getpid();
    let mut signalled_groups = HashSet::new();
    for (pid, group) in descendants_of(keeper) {
        // Signalling the group also reaches what was forked since /proc was read.
        if group == keeper {
            let _ = process::kill_process(pid, signal);
        } else if signalled_groups.insert(group) {
            let _ = process::kill_process_group(group, signal);
        }
    }
}

/// Whether a child of that keeper's, or something that one started, is still there.
pub(super) fn is_busy(keeper: Pid) -> bool {
    descendants_of(keeper).iter().any(|(_, group)| *group != keeper)
}

/// Each with its group.
fn descendants_of(top: Pid) -> Vec<(Pid, Pid)> {
    let mut children: HashMap<Pid, Vec<(Pid, Pid)>> = HashMap::new();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for (pid, parent, group) in entries.filter_map(|entry| lineage(&entry.path())) {
        children.entry(parent).or_default().push((pid, group));
    }
    let mut parents = vec![top];
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        for (pid, group) in children.remove(&parent).unwrap_or_default() {
            found.push((pid, group));
            parents.push(pid);
        }
    }
    found
}

/// A process's id, parent and group.
fn lineage(entry: &Path) -> Option<(Pid, Pid, Pid)> {
    let pid = |digits: &str| Pid::from_raw(digits.parse().ok()?);
    let own = pid(entry.file_name()?.to_str()?)?;
    let stat = std::fs::read(entry.join("stat")).ok()?;
    // The name before these fields may hold any byte.
    let fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    let mut fields = fields.split_ascii_whitespace().skip(1);
    Some((own, pid(fields.next()?)?, pid(fields.next()?)?))
}
