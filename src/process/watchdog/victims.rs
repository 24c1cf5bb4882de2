//! Chooses which process groups to kill, so that the rest are within the limits. Does no I/O.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use rustix::process::Pid;

use super::breach::{Breach, Consequence, Resource, ResourceLimits};
use super::process_table::Process;
use crate::files::MIB;

pub(super) struct Victims {
    pub(super) groups: HashSet<Pid>,
    pub(super) breach: Breach,
}

/// `None` if no limit is passed. For too many processes the newest go first, as if they could not
/// have started. For too much memory, the group that holds the most goes first.
pub(super) fn choose(processes: &[Process], limits: ResourceLimits) -> Option<Victims> {
    let mut suspects: Vec<_> = processes.iter().collect();
    if let Some(limit) = limits.processes
        && processes.len() as u64 > limit
    {
        suspects.sort_by_key(|process| Reverse((process.started, process.pid.as_raw_nonzero())));
        let used = processes.len() as u64;
        let groups = enough_groups(&suspects, used - limit, |_| 1);
        let consequence = consequence_of(&suspects, &groups)?;
        let breach = Breach { resource: Resource::Processes, used, limit, consequence };
        return Some(Victims { groups, breach });
    }

    let bytes: u64 = processes.iter().map(|process| process.memory).sum();
    let excess = bytes.saturating_sub(limits.memory_bytes()?);
    if excess == 0 {
        return None;
    }
    let of_group = totals(&suspects, |process| process.memory);
    suspects.sort_by_key(|process| Reverse((of_group.get(&process.group), process.memory)));
    let groups = enough_groups(&suspects, excess, |process| process.memory);
    let breach = Breach {
        resource: Resource::Memory,
        used: bytes.div_ceil(MIB),
        limit: limits.memory_mib?,
        consequence: consequence_of(&suspects, &groups)?,
    };
    Some(Victims { groups, breach })
}

fn totals(processes: &[&Process], share: fn(&Process) -> u64) -> HashMap<Pid, u64> {
    let mut totals = HashMap::new();
    for process in processes {
        *totals.entry(process.group).or_default() += share(process);
    }
    totals
}

/// The groups of the first `suspects`, until their shares make up the `excess`.
fn enough_groups(suspects: &[&Process], excess: u64, share: fn(&Process) -> u64) -> HashSet<Pid> {
    let mut remaining = totals(suspects, share);
    let mut groups = HashSet::new();
    let mut freed = 0;
    for suspect in suspects {
        if freed >= excess {
            break;
        }
        freed += remaining.remove(&suspect.group).unwrap_or(0);
        groups.insert(suspect.group);
    }
    groups
}

fn consequence_of(suspects: &[&Process], groups: &HashSet<Pid>) -> Option<Consequence> {
    let killed: Vec<_> =
        suspects.iter().filter(|process| groups.contains(&process.group)).collect();
    if killed.iter().any(|process| process.is_agent) {
        return Some(Consequence::AgentKilled);
    }
    Some(Consequence::Killed { program: killed.first()?.name.clone(), count: killed.len() })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// Each word is `name:group:MiB`, and the oldest comes first.
    fn processes(words: &str) -> Vec<Process> {
        let process = |(word, number): (&str, i32)| {
            let (name, group, mib) = word.split(':').collect_tuple().unwrap();
            Process {
                pid: Pid::from_raw(number).unwrap(),
                group: Pid::from_raw(group.parse().unwrap()).unwrap(),
                name: name.to_owned(),
                started: 0,
                memory: mib.parse::<u64>().unwrap() * MIB,
                is_agent: name == "agent",
            }
        };
        words.split(' ').zip(1..).map(process).collect()
    }

    #[test]
    fn no_more_is_killed_than_it_takes() {
        let limits = ResourceLimits { memory_mib: Some(100), processes: Some(4), disk_mib: None };
        for (running, groups, consequence) in [
            ("a:1:25 b:1:25 c:2:25 d:3:25", vec![], ""),
            ("agent:1:45 make:2:1 cc:2:30 ld:2:35", vec![2], "`ld` was killed, and 2 more with it"),
            ("a:1:60 b:2:70 c:3:65", vec![2, 3], "`b` was killed, and 1 more with it"),
            ("agent:1:10 cc:1:95 db:2:20", vec![1], "the agent's own program was killed"),
            ("db:1:1 db:1:1 db:1:1 a:2:1 b:3:1", vec![3], "`b` was killed"),
            (
                "db:1:1 a:2:1 b:3:1 c:4:1 d:5:1 e:6:1",
                vec![5, 6],
                "`e` was killed, and 1 more with it",
            ),
        ] {
            let mut found = (Vec::new(), String::new());
            if let Some(victims) = choose(&processes(running), limits) {
                found.0 = victims.groups.iter().map(|group| group.as_raw_pid()).sorted().collect();
                found.1 = victims.breach.to_string().split_once(", so ").unwrap().1.to_owned();
            }
            assert_eq!(found, (groups, consequence.to_owned()), "{running}");
        }
    }
}
