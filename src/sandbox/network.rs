//! Takes the network from the calling process, and has the kernel hand its attempts to a
//! supervisor. Knows no host. Linux only.

use std::os::fd::{FromRawFd, OwnedFd};

use landlock::{AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr};
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::linux::{Calls, Outcome, filter, refuse};

/// The part of a socket's type that holds no flags.
const TYPE_MASK: u64 = 0xf;
const IP: [i32; 2] = [libc::AF_INET, libc::AF_INET6];

/// This process must have one thread. Returns the descriptor from which its calls are read.
pub(crate) fn hand_over_network(has_own_network: bool) -> Result<OwnedFd, String> {
    // Also in a network of its own, as it is handed sockets that belong to the real one.
    deny_tcp().map_err(|_| "this kernel's Landlock is too old (Linux 6.7 or later is needed)")?;
    deny_other_ways().and_then(|()| notify(has_own_network)).map_err(|error| {
        format!("seccomp cannot hand over connections, as when one run is inside another ({error})")
    })
}

fn deny_tcp() -> Outcome {
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    rules.handle_access(AccessNet::ConnectTcp)?.create()?.restrict_self()?;
    Ok(())
}

fn condition(argument: u8, operator: SeccompCmpOp, value: i32) -> Outcome<SeccompCondition> {
    Ok(SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value as u64)?)
}

fn is_none_of(argument: u8, values: &[i32]) -> Outcome<Vec<SeccompCondition>> {
    values.iter().map(|value| condition(argument, SeccompCmpOp::Ne, *value)).collect()
}

fn is_socket(family: i32, kind: i32) -> Outcome<SeccompRule> {
    let family = condition(0, SeccompCmpOp::Eq, family)?;
    Ok(SeccompRule::new(vec![family, condition(1, SeccompCmpOp::MaskedEq(TYPE_MASK), kind)?])?)
}

/// Landlock knows only plain TCP, and only connections that `connect` makes.
fn deny_other_ways() -> Outcome {
    let families = [libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6];
    let mut sockets = vec![SeccompRule::new(is_none_of(0, &families)?)?];
    for family in IP {
        let mut other_protocol = is_none_of(2, &[0, libc::IPPROTO_TCP, libc::IPPROTO_UDP])?;
        other_protocol.push(condition(0, SeccompCmpOp::Eq, family)?);
        sockets.push(SeccompRule::new(other_protocol)?);
        for kind in libc::SOCK_RAW..=TYPE_MASK as i32 {
            sockets.push(is_socket(family, kind)?);
        }
    }
    let opens_fast = |flags| -> Outcome<_> {
        let has_flag = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64);
        Ok(vec![SeccompRule::new(vec![condition(flags, has_flag, libc::MSG_FASTOPEN)?])?])
    };
    let denied = Calls::from([
        (libc::SYS_socket, sockets),
        (libc::SYS_sendto, opens_fast(3)?),
        (libc::SYS_sendmsg, opens_fast(2)?),
        (libc::SYS_sendmmsg, opens_fast(3)?),
        (libc::SYS_io_uring_setup, Vec::new()),
    ]);
    refuse(denied, libc::EPERM)
}

fn notify(has_own_network: bool) -> Outcome<OwnedFd> {
    let has_address = SeccompCondition::new(4, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
    // The supervisor passes the descriptor on over its standard output, before anyone can answer.
    let is_not_stdout = SeccompRule::new(is_none_of(0, &[libc::STDOUT_FILENO])?)?;
    let mut calls = Calls::from([
        (libc::SYS_connect, Vec::new()),
        (libc::SYS_sendmsg, vec![is_not_stdout]),
        (libc::SYS_sendmmsg, Vec::new()),
        (libc::SYS_sendto, vec![SeccompRule::new(vec![has_address])?]),
    ]);
    if !has_own_network {
        let udp = IP.iter().map(|family| is_socket(*family, libc::SOCK_DGRAM));
        calls.insert(libc::SYS_socket, udp.collect::<Outcome<_>>()?);
        calls.insert(libc::SYS_listen, Vec::new());
    }
    // seccompiler has no action for this, so another one holds its place.
    let mut program = filter(calls, SeccompAction::Trace(0))?;
    for instruction in &mut program {
        let returns = u32::from(instruction.code) == libc::BPF_RET;
        if returns && instruction.k == libc::SECCOMP_RET_TRACE {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let program =
        libc::sock_fprog { len: program.len().try_into()?, filter: program.as_mut_ptr().cast() };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel copies the program, and returns a descriptor that nothing else owns.
    unsafe {
        let set = libc::SECCOMP_SET_MODE_FILTER;
        match libc::syscall(libc::SYS_seccomp, set, flags, &raw const program) {
            -1 => Err(std::io::Error::last_os_error().into()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor.try_into()?)),
        }
    }
}
