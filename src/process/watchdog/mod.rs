//! Holds a run to its limits on memory, processes and disk, with no privileges and no cgroup.
//!
//! The kernel's own limits do not fit. `RLIMIT_NPROC` counts all of a user's threads, and
//! `RLIMIT_AS` counts address space, which Java, Go and Node reserve by the gigabyte. So two
//! threads measure what the run uses, and kill what passes a limit. A run with no limit has no
//! watchdog. Knows no tool and no runner.

mod backstop;
mod breach;
mod disk;
mod process_table;
mod victims;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Pid;
use tokio::sync::{Notify, OnceCell, RwLock, RwLockReadGuard, oneshot};

pub(crate) use backstop::Backstop;
pub(crate) use breach::{Breach, Resource, ResourceLimits};

use self::breach::Consequence;
use self::disk::DiskMeter;
use self::process_table::{Process, ProcessTable, Tree};
use crate::files::MIB;

/// The shortest pause between two measurements.
const TICK: Duration = Duration::from_millis(100);
const LONGEST_PROCESS_PAUSE: Duration = Duration::from_secs(1);
/// A pause is this many times as long as the measurement before it.
const PAUSE_FACTOR: u32 = 20;
/// Until it has started its program, a child seems to hold its parent's memory a second time.
const BEFORE_SECOND_LOOK: Duration = Duration::from_millis(20);
/// This breach of a limit on memory or processes ends the run.
const MAX_BREACHES: usize = 10;

/// One for a run, shared by its supervisors. Its threads start on demand, and end with its last
/// clone.
#[derive(Clone)]
pub(crate) struct Watchdog(Arc<Shared>);

struct Shared {
    limits: ResourceLimits,
    /// Those whose growth counts, beside the supervisors' temp folders.
    folders: Vec<PathBuf>,
    started: OnceCell<Started>,
    supervisors: Mutex<Vec<Supervised>>,
    breaches: Mutex<Breaches>,
    on_breach: Notify,
    /// Each command in the foreground holds this for reading.
    commands: RwLock<()>,
}

struct Started {
    backstop: Backstop,
    /// Asks for a measurement of the disk, which is answered with the size of the largest file.
    disk_requests: Option<mpsc::Sender<oneshot::Sender<u64>>>,
}

struct Supervised {
    tree: Tree,
    temp: Option<PathBuf>,
}

#[derive(Default)]
struct Breaches {
    /// None follows one that ends the run.
    all: Vec<Breach>,
    told_model: usize,
    told_user: usize,
}

/// What a supervisor starts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Commands,
    Servers,
    VendorCli,
    /// The program of the agent kind `process`.
    PlainAgent,
}

/// One supervisor's place under a watchdog.
#[derive(Clone)]
pub(crate) struct Watch {
    pub(super) watchdog: Watchdog,
    role: Role,
}

/// A keeper's descendants count against the limits for as long as this lives.
pub(super) struct Watched {
    watchdog: Watchdog,
    keeper: Pid,
}

impl Watchdog {
    /// `None` if there is no limit. Starts nothing.
    pub(crate) fn new(limits: ResourceLimits, folders: Vec<PathBuf>) -> Option<Self> {
        if limits == ResourceLimits::default() {
            return None;
        }
        Some(Self(Arc::new(Shared {
            limits,
            folders,
            started: OnceCell::new(),
            supervisors: Mutex::default(),
            breaches: Mutex::default(),
            on_breach: Notify::new(),
            commands: RwLock::new(()),
        })))
    }

    /// Whether this machine shows its processes in the way that a watchdog needs.
    pub(crate) fn is_supported() -> bool {
        process_table::is_readable()
    }

    pub(crate) fn watch(&self, role: Role) -> Watch {
        Watch { watchdog: self.clone(), role }
    }

    /// Must come before anything is written. Only the first call does anything.
    pub(crate) async fn start(&self) -> io::Result<()> {
        self.started().await.map(drop)
    }

    async fn started(&self) -> io::Result<&Started> {
        self.0.started.get_or_try_init(|| self.start_threads()).await
    }

    async fn start_threads(&self) -> io::Result<Started> {
        let limits = self.0.limits;
        let thread = || std::thread::Builder::new().name("watchdog".to_owned());
        let mut disk_requests = None;
        let mut largest_file = 0;
        if let Some(limit_mib) = limits.disk_mib {
            let (requests, received) = mpsc::channel();
            let shared = Arc::downgrade(&self.0);
            thread().spawn(move || watch_disk(&shared, limit_mib, &received))?;
            largest_file = ask(&requests).await.unwrap_or_default();
            disk_requests = Some(requests);
        }
        if limits.memory_mib.is_some() || limits.processes.is_some() {
            let table = ProcessTable::without_those_running_now();
            let shared = Arc::downgrade(&self.0);
            thread().spawn(move || watch_processes(&shared, table))?;
        }
        Ok(Started { backstop: Backstop::behind(limits, largest_file), disk_requests })
    }

    /// Measures the disk now, and not when that is next due.
    pub(crate) async fn measure_disk(&self) {
        let started = self.0.started.get();
        if let Some(requests) = started.and_then(|started| started.disk_requests.as_ref()) {
            ask(requests).await;
        }
    }

    /// Waits for a breach. It may return for one that has been taken already.
    pub(crate) async fn next_breach(&self) {
        self.0.on_breach.notified().await;
    }

    /// The breach after which the run cannot go on.
    pub(crate) fn fatal_breach(&self) -> Option<Breach> {
        self.0.breaches.lock().all.last().filter(|last| last.ends_run()).cloned()
    }

    /// The breaches since the last call.
    pub(crate) fn take_for_user(&self) -> Vec<Breach> {
        let Breaches { all, told_user, .. } = &mut *self.0.breaches.lock();
        all[std::mem::replace(told_user, all.len())..].to_vec()
    }

    /// What to add to the output of a command that has ended.
    pub(super) async fn notes_for_model(&self, hit_file_size: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if hit_file_size && let Some(limit) = self.0.limits.disk_mib {
            notes.push(format!("[a file grew past the run's limit of {limit} MiB of disk]"));
            self.measure_disk().await;
        }
        let Breaches { all, told_model, .. } = &mut *self.0.breaches.lock();
        let untold = &all[std::mem::replace(told_model, all.len())..];
        notes.extend(untold.iter().map(|breach| format!("[{breach}]")));
        notes
    }

    /// To be held while a command runs in the foreground.
    pub(super) async fn command_guard(&self) -> RwLockReadGuard<'_, ()> {
        self.0.commands.read().await
    }

    /// Waits until the commands in the foreground have given their results.
    pub(crate) async fn commands_ended(&self) {
        drop(self.0.commands.write().await);
    }
}

impl Watch {
    /// Fails if nothing more may be started.
    pub(super) fn admit(&self) -> io::Result<()> {
        match self.watchdog.fatal_breach() {
            Some(breach) => Err(io::Error::other(breach)),
            None => Ok(()),
        }
    }

    /// Starts the watchdog, and returns what the kernel is to hold this supervisor's children to.
    pub(super) async fn backstop(&self) -> io::Result<Backstop> {
        let mut backstop = self.watchdog.started().await?.backstop;
        if matches!(self.role, Role::Servers | Role::VendorCli) {
            // These write to databases and logs of their own, which may be of any size.
            backstop.file_bytes = None;
        }
        Ok(backstop)
    }

    pub(super) fn add(&self, keeper: Pid, temp: Option<PathBuf>) -> Watched {
        let starts_agent = matches!(self.role, Role::VendorCli | Role::PlainAgent);
        let tree = Tree { keeper, starts_agent };
        self.watchdog.0.supervisors.lock().push(Supervised { tree, temp });
        Watched { watchdog: self.watchdog.clone(), keeper }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.watchdog.0.supervisors.lock().retain(|other| other.tree.keeper != self.keeper);
    }
}

impl Shared {
    fn trees(&self) -> Vec<Tree> {
        self.supervisors.lock().iter().map(|supervised| supervised.tree).collect()
    }

    fn all_folders(&self) -> Vec<PathBuf> {
        let supervisors = self.supervisors.lock();
        let temps = supervisors.iter().filter_map(|supervised| supervised.temp.as_ref());
        let outside = temps.filter(|temp| !self.folders.iter().any(|top| temp.starts_with(top)));
        self.folders.iter().chain(outside).cloned().collect()
    }

    /// Comes before the killing, so that whoever sees a process die can say why. Returns whether
    /// the run ends.
    fn report(&self, mut breach: Breach) -> bool {
        let mut breaches = self.breaches.lock();
        if breaches.all.last().is_some_and(Breach::ends_run) {
            return true;
        }
        if breaches.all.len() + 1 == MAX_BREACHES && !breach.ends_run() {
            breach.consequence = Consequence::TooOften(MAX_BREACHES);
        }
        let ends_run = breach.ends_run();
        breaches.all.push(breach);
        self.on_breach.notify_one();
        ends_run
    }
}

async fn ask(requests: &mpsc::Sender<oneshot::Sender<u64>>) -> Option<u64> {
    let (reply, replied) = oneshot::channel();
    requests.send(reply).ok()?;
    replied.await.ok()
}

fn watch_processes(shared: &Weak<Shared>, mut table: ProcessTable) {
    let mut was_over = false;
    while let Some(shared) = shared.upgrade() {
        let began = Instant::now();
        let processes = table.descendants(&shared.trees(), shared.limits.memory_bytes());
        let mut pause = (began.elapsed() * PAUSE_FACTOR).clamp(TICK, LONGEST_PROCESS_PAUSE);
        match victims::choose(&processes, shared.limits) {
            None => was_over = false,
            Some(_) if !was_over => {
                was_over = true;
                pause = BEFORE_SECOND_LOOK;
            }
            Some(victims) => {
                was_over = false;
                let ends_run = shared.report(victims.breach);
                let is_doomed =
                    |process: &&Process| ends_run || victims.groups.contains(&process.group);
                table.kill(processes.iter().filter(is_doomed));
            }
        }
        drop(shared);
        std::thread::sleep(pause);
    }
}

fn watch_disk(
    shared: &Weak<Shared>,
    limit_mib: u64,
    requests: &mpsc::Receiver<oneshot::Sender<u64>>,
) {
    let Some(folders) = shared.upgrade().map(|shared| shared.all_folders()) else { return };
    let mut meter = DiskMeter::new(&folders, limit_mib.saturating_mul(MIB));
    // The first request is answered by the measurement that the meter starts from.
    let Ok(first) = requests.recv() else { return };
    let _ = first.send(meter.largest_file());
    loop {
        let request = match requests.recv_timeout(TICK) {
            Ok(request) => Some(request),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let Some(shared) = shared.upgrade() else { return };
        let folders = shared.all_folders();
        if (request.is_some() || meter.is_due(&folders))
            && let Some(growth) = meter.excess_growth(&folders, PAUSE_FACTOR)
        {
            shared.report(Breach {
                resource: Resource::Disk,
                used: growth.div_ceil(MIB),
                limit: limit_mib,
                consequence: Consequence::RunEnds,
            });
            let mut table = ProcessTable::default();
            let processes = table.descendants(&shared.trees(), None);
            table.kill(processes.iter());
            return;
        }
        if let Some(request) = request {
            let _ = request.send(meter.largest_file());
        }
    }
}
