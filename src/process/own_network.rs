//! A network that only this process and its children have, with nothing in it but loopback. Linux only.

use std::io;
use std::os::fd::AsRawFd;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::mounts::enter_user_namespace;

/// This process must have one thread. Returns whether the system allows it.
pub(super) fn enter_if_allowed() -> io::Result<bool> {
    // Ubuntu lets a process enter a user namespace, and then denies it all rights there. As there is
    // no way back, a child tries first.
    // SAFETY: this process has one thread, and the child only makes system calls and ends.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => unsafe { libc::_exit(enter().is_err().into()) },
        child => child,
    };
    let ended = waitpid(Pid::from_raw(child), WaitOptions::empty())?;
    let is_allowed = ended.is_some_and(|(_, status)| status.exit_status() == Some(0));
    if is_allowed {
        enter()?;
    }
    Ok(is_allowed)
}

fn enter() -> io::Result<()> {
    // SAFETY: file descriptors are not unshared.
    if unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.is_err() {
        enter_user_namespace(UnshareFlags::NEWNET)?;
    }
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeros are a valid `ifreq`, and the call only reads it.
    let result = unsafe {
        let mut loopback: libc::ifreq = std::mem::zeroed();
        loopback.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        loopback.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as libc::Ioctl, &raw const loopback)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
