//! Finds the descendants of some keepers in Linux's /proc, and kills them. Knows no limit's meaning.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::DirEntryExt;

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

/// A keeper and all below it.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub(super) keeper: Pid,
    /// What its spawner starts is the agent itself.
    pub(super) starts_agent: bool,
}

#[derive(Clone)]
pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) group: Pid,
    pub(super) name: String,
    /// In ticks since the machine started.
    pub(super) started: u64,
    /// In bytes.
    pub(super) memory: u64,
    pub(super) is_agent: bool,
}

#[derive(Default)]
pub(super) struct ProcessTable {
    /// Those that were there before any keeper, and need not be read.
    older: HashSet<Entry>,
    /// What has been killed may take a while to go, and must not be blamed again.
    killed_groups: HashSet<Pid>,
}

/// A folder of /proc. A later process with the same id has another inode.
#[derive(PartialEq, Eq, Hash)]
struct Entry {
    pid: Pid,
    inode: u64,
}

struct Stat {
    parent: Option<Pid>,
    is_zombie: bool,
    process: Process,
}

pub(super) fn is_readable() -> bool {
    cfg!(target_os = "linux") && read_stat(getpid()).is_some()
}

impl ProcessTable {
    pub(super) fn without_those_running_now() -> Self {
        Self { older: entries().collect(), killed_groups: HashSet::new() }
    }

    /// All that lives below the keepers, but for their spawners.
    ///
    /// A process's memory is at first its resident size, which is quick to read and too high. If
    /// those add up to more than `exact_above`, it is measured exactly.
    pub(super) fn descendants(&mut self, trees: &[Tree], exact_above: Option<u64>) -> Vec<Process> {
        if trees.is_empty() {
            return Vec::new();
        }
        let mut children: HashMap<Option<Pid>, Vec<Stat>> = HashMap::new();
        let newer = entries().filter(|entry| !self.older.contains(entry));
        for stat in newer.filter_map(|entry| read_stat(entry.pid)) {
            children.entry(stat.parent).or_default().push(stat);
        }
        let mut found = Vec::new();
        for tree in trees {
            collect_below(*tree, &mut children, &mut found);
        }

        let groups: HashSet<_> = found.iter().map(|process| process.group).collect();
        self.killed_groups.retain(|group| groups.contains(group));
        found.retain(|process| !self.killed_groups.contains(&process.group));
        let resident: u64 = found.iter().map(|process| process.memory).sum();
        if exact_above.is_some_and(|bytes| resident > bytes) {
            for process in &mut found {
                process.memory = own_memory(process.pid).unwrap_or(process.memory);
            }
        }
        found
    }

    /// Kills these and their groups, which also reaches what they have forked since they were read.
    pub(super) fn kill<'a>(&mut self, processes: impl Iterator<Item = &'a Process>) {
        for process in processes {
            if self.killed_groups.insert(process.group)
                && kill_process_group(process.group, Signal::KILL).is_err()
            {
                let _ = kill_process(process.pid, Signal::KILL);
            }
        }
    }
}

fn collect_below(
    tree: Tree,
    children: &mut HashMap<Option<Pid>, Vec<Stat>>,
    found: &mut Vec<Process>,
) {
    let mut spawner = None;
    let mut parents = vec![tree.keeper];
    while let Some(parent) = parents.pop() {
        for Stat { mut process, is_zombie, .. } in
            children.remove(&Some(parent)).unwrap_or_default()
        {
            parents.push(process.pid);
            if process.group == tree.keeper {
                if parent == tree.keeper && spawner.is_none() {
                    spawner = Some(process.pid);
                    continue;
                }
                // It has yet to get a group of its own, and the keeper's must never be killed.
                process.group = process.pid;
            }
            process.is_agent = tree.starts_agent && spawner == Some(parent);
            if !is_zombie {
                found.push(process);
            }
        }
    }
}

fn entries() -> impl Iterator<Item = Entry> {
    let listed = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    listed.filter_map(|entry| {
        Some(Entry { pid: parse_pid(entry.file_name().to_str()?)?, inode: entry.ino() })
    })
}

fn parse_pid(digits: &str) -> Option<Pid> {
    Pid::from_raw(digits.parse().ok().filter(|raw| *raw > 0)?)
}

fn read_stat(pid: Pid) -> Option<Stat> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The name may hold any byte.
    let name_start = memchr::memchr(b'(', &stat)? + 1;
    let name_end = memchr::memrchr(b')', &stat)?;
    let fields: Vec<_> =
        str::from_utf8(&stat[name_end + 1..]).ok()?.split_ascii_whitespace().collect();
    // As proc(5) numbers them.
    let field = |number: usize| fields.get(number - 3).copied();
    let pages: u64 = field(24)?.parse().ok()?;
    // SAFETY: only reads a constant of the system.
    let page_size = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
    let process = Process {
        pid,
        group: parse_pid(field(5)?)?,
        name: String::from_utf8_lossy(stat.get(name_start..name_end)?).into_owned(),
        started: field(22)?.parse().ok()?,
        memory: pages.saturating_mul(page_size),
        is_agent: false,
    };
    Some(Stat { parent: parse_pid(field(4)?), is_zombie: field(3)? == "Z", process })
}

/// Without mapped files, which the kernel can drop, and with shared pages divided among their users.
fn own_memory(pid: Pid) -> Option<u64> {
    let sums =
        std::fs::read_to_string(format!("/proc/{}/smaps_rollup", pid.as_raw_nonzero())).ok()?;
    let kib = |label: &str| {
        let line = sums.lines().find_map(|line| line.strip_prefix(label))?;
        line.trim().trim_end_matches(" kB").parse::<u64>().ok()
    };
    Some((kib("Pss_Anon:")? + kib("Pss_Shmem:")?) * 1024)
}
