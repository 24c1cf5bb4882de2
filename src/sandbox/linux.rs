//! Enforces a policy on the calling process with Landlock, seccomp and fewer capabilities.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::thread::{self, CapabilitySet};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Policy;

pub(super) type Outcome<T = ()> = Result<T, Box<dyn Error>>;
/// By their numbers. A call with rules counts only if one of them holds.
pub(super) type Calls = BTreeMap<i64, Vec<SeccompRule>>;

/// The newest rights that we ask for. An older kernel enforces those that it knows.
const RIGHTS: ABI = ABI::V9;
/// The first version that keeps a file outside from being truncated.
const LEAST_VERSION: libc::c_long = 3;

/// The rest of /dev stays closed: root could read hidden files from a raw disk.
const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

/// Below 1 if the kernel has no Landlock.
pub(super) fn landlock_version() -> libc::c_long {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call takes no ruleset, and only returns a number.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    }
}

/// Why this kernel cannot enforce a policy, if it cannot.
pub(crate) fn kernel_gap() -> Option<String> {
    match landlock_version() {
        LEAST_VERSION.. => None,
        1.. => Some("this kernel's Landlock is too old (Linux 6.2 or later is needed)".to_owned()),
        _ => Some("this kernel or container offers no Landlock".to_owned()),
    }
}

/// Confines this process, which must have one thread, and all that it will start.
pub(crate) fn confine(policy: &Policy) -> Result<(), String> {
    restrict_files(policy)
        .and_then(|()| restrict_calls(policy))
        .and_then(|()| drop_capabilities())
        .map_err(|error| format!("the sandbox could not be set up: {error}"))
}

/// Leaves this process its memory, the clock, and the files that it has open.
pub(crate) fn confine_to_computing() -> Result<(), String> {
    let allowed = [
        libc::SYS_read,
        libc::SYS_write,
        libc::SYS_close,
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_madvise,
        libc::SYS_futex,
        libc::SYS_clock_gettime,
        libc::SYS_gettimeofday,
        libc::SYS_getrandom,
        libc::SYS_getppid,
        libc::SYS_rt_sigreturn,
        libc::SYS_restart_syscall,
        libc::SYS_exit_group,
    ];
    let apply = || -> Outcome {
        let calls = allowed.map(|call| (call, Vec::new())).into();
        let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
        let architecture = std::env::consts::ARCH.try_into()?;
        let filter = SeccompFilter::new(calls, refusal, SeccompAction::Allow, architecture)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    };
    apply().map_err(|error| format!("seccomp cannot confine it: {error}"))
}

fn restrict_files(policy: &Policy) -> Outcome {
    let all = AccessFs::from_all(RIGHTS);
    let read = AccessFs::from_read(RIGHTS);
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut rules =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(RIGHTS))?.create()?;
    // Tools list the folders above their own, and Landlock cannot make exceptions below a grant.
    grant(&mut rules, Path::new("/"), AccessFs::ReadDir.into())?;
    let closed: Vec<_> =
        policy.hidden.iter().map(AsRef::as_ref).chain([Path::new("/dev")]).collect();
    grant_around(&mut rules, Path::new("/"), &closed, read)?;
    for path in &policy.readable {
        grant(&mut rules, path, read)?;
    }
    for device in DEVICES {
        let use_device =
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        grant(&mut rules, Path::new(device), use_device)?;
    }
    for path in &policy.writable {
        grant(&mut rules, path, write)?;
    }
    rules.restrict_self()?;
    Ok(())
}

/// Grants all below `path` but the `closed` paths, by granting their siblings.
fn grant_around(
    rules: &mut RulesetCreated,
    path: &Path,
    closed: &[&Path],
    rights: BitFlags<AccessFs>,
) -> Outcome {
    let below: Vec<_> = closed.iter().copied().filter(|closed| closed.starts_with(path)).collect();
    if below.is_empty() {
        return grant(rules, path, rights);
    }
    if !below.contains(&path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            grant_around(rules, &entry.path(), &below, rights)?;
        }
    }
    Ok(())
}

/// Passes over what does not exist, and over links: a link's target is judged by its own path.
fn grant(rules: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Outcome {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(handle) = rustix::fs::open(path, flags, Mode::empty()) else { return Ok(()) };
    let rights = match FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) {
        FileType::Symlink => return Ok(()),
        FileType::Directory => rights,
        _ => rights & AccessFs::from_file(RIGHTS),
    };
    rules.add_rule(PathBeneath::new(handle, rights))?;
    Ok(())
}

fn restrict_calls(policy: &Policy) -> Outcome {
    let differs =
        |argument, width, value| SeccompCondition::new(argument, width, SeccompCmpOp::Ne, value);
    let mut denied = Calls::new();
    if !policy.network {
        let local = [libc::AF_UNIX, libc::AF_NETLINK];
        let not_local = local.map(|family| differs(0, SeccompCmpArgLen::Dword, family as u64));
        let rule = SeccompRule::new(not_local.into_iter().collect::<Result<_, _>>()?)?;
        denied.insert(libc::SYS_socket, vec![rule]);
    }
    if policy.freeze_metadata {
        denied.extend(METADATA_CALLS.iter().map(|call| (*call, Vec::new())));
        // `touch` sets the times of a file that it has just opened, and names no path.
        let by_path = SeccompRule::new(vec![differs(1, SeccompCmpArgLen::Qword, 0)?])?;
        denied.insert(libc::SYS_utimensat, vec![by_path]);
    }
    // A filter also ends 32-bit programs, so there is none unless it is needed.
    if denied.is_empty() {
        return Ok(());
    }
    // io_uring makes calls that seccomp does not see. Its refusal must be a real one.
    refuse([(libc::SYS_io_uring_setup, Vec::new())].into(), libc::EPERM)?;
    refuse(denied, if policy.feign_metadata { 0 } else { libc::EPERM })
}

pub(super) fn refuse(denied: Calls, errno: i32) -> Outcome {
    let refusal = SeccompAction::Errno(errno.cast_unsigned());
    Ok(seccompiler::apply_filter(&filter(denied, refusal)?)?)
}

/// A program that takes `action` on `calls`, and allows all others.
pub(super) fn filter(mut calls: Calls, action: SeccompAction) -> Outcome<BpfProgram> {
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        calls.extend(calls.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(calls, SeccompAction::Allow, action, architecture)?.try_into()?)
}

// These calls have one number on every architecture, and libc does not name them on all.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;

const METADATA_CALLS: &[i64] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
];

/// Root in a container needs the two that stay, to work in a checkout of another user's.
fn drop_capabilities() -> Outcome {
    let kept = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    // With this set, starting a program cannot bring back what is dropped.
    thread::set_no_new_privs(true)?;
    let mut sets = thread::capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    Ok(thread::set_capabilities(None, sets)?)
}
