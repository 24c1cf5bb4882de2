//! A system call that seccomp has handed over, and the ways to answer it. Decides nothing.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// Its caller waits until it is answered.
pub(super) struct Call {
    notifier: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Tcp,
    Udp,
}

impl Call {
    /// Waits for the next call. `None` once no process is left that could make one.
    pub(super) fn next(notifier: &Arc<OwnedFd>) -> Option<Self> {
        loop {
            let mut waiting = [PollFd::new(notifier, PollFlags::IN)];
            retry_on_intr(|| rustix::event::poll(&mut waiting, None)).ok()?;
            if !waiting[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: it holds only numbers, and the kernel wants them zero.
            let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // It fails if the caller has been interrupted meanwhile.
            if ioctl(notifier, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice).is_ok() {
                return Some(Self { notifier: Arc::clone(notifier), notice });
            }
        }
    }

    pub(super) fn number(&self) -> i64 {
        self.notice.data.nr.into()
    }

    pub(super) fn thread(&self) -> u32 {
        self.notice.pid
    }

    pub(super) fn argument(&self, place: usize) -> u32 {
        self.notice.data.args[place] as u32
    }

    /// The IP address to which an argument points. `None` for any other kind.
    pub(super) fn address(&self, place: usize) -> Option<SocketAddr> {
        self.address_at(self.notice.data.args[place], self.argument(place + 1))
    }

    /// The same for the first message of `sendmsg` or `sendmmsg`.
    pub(super) fn address_of_message(&self) -> Option<SocketAddr> {
        // A `msghdr` starts with the address's place and length.
        let mut header = [0; 12];
        self.read_memory(self.notice.data.args[1], &mut header)?;
        let (place, length) = header.split_at(8);
        let place = u64::from_ne_bytes(place.try_into().ok()?);
        self.address_at(place, u32::from_ne_bytes(length.try_into().ok()?))
    }

    fn read_memory(&self, place: u64, bytes: &mut [u8]) -> Option<()> {
        let memory = File::open(format!("/proc/{}/mem", self.thread())).ok()?;
        memory.read_exact_at(bytes, place).ok()
    }

    fn address_at(&self, place: u64, length: u32) -> Option<SocketAddr> {
        let mut bytes = [0; 24];
        let length = bytes.len().min(length as usize);
        self.read_memory(place, &mut bytes[..length])?;
        let address = match u16::from_ne_bytes([bytes[0], bytes[1]]).into() {
            libc::AF_INET => IpAddr::from(<[u8; 4]>::try_from(&bytes[4..8]).ok()?),
            libc::AF_INET6 => IpAddr::from(<[u8; 16]>::try_from(&bytes[8..]).ok()?),
            _ => return None,
        };
        Some(SocketAddr::new(address.to_canonical(), u16::from_be_bytes([bytes[2], bytes[3]])))
    }

    /// The socket that is the first argument.
    fn socket(&self) -> String {
        format!("/proc/{}/fd/{}", self.thread(), self.argument(0))
    }

    pub(super) fn socket_inode(&self) -> Option<u64> {
        Some(std::fs::metadata(self.socket()).ok()?.ino())
    }

    pub(super) fn protocol(&self) -> Option<Protocol> {
        let mut name = [0; 32];
        rustix::fs::getxattr(self.socket(), "system.sockprotoname", &mut name[..]).ok()?;
        match &name[..3] {
            b"TCP" => Some(Protocol::Tcp),
            b"UDP" => Some(Protocol::Udp),
            _ => None,
        }
    }

    /// The caller's own socket. Containers often refuse this.
    pub(super) fn borrow_socket(&self) -> Option<OwnedFd> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.thread())).ok()?;
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse();
        let process = pidfd_open(Pid::from_raw(process.ok()?)?, PidfdFlags::empty()).ok()?;
        // Once the caller is gone, its id may be another's.
        let mut id = self.notice.id;
        ioctl(&self.notifier, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).ok()?;
        pidfd_getfd(process, self.argument(0).cast_signed(), PidfdGetfdFlags::empty()).ok()
    }

    fn socket_flags(&self) -> io::Result<OFlags> {
        let info = std::fs::read_to_string(self.socket().replace("/fd/", "/fdinfo/"))?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap_or_default();
        let flags = u32::from_str_radix(flags.trim(), 8).map_err(io::Error::other)?;
        Ok(OFlags::from_bits_retain(flags))
    }

    /// Puts `socket` in the place of the caller's own, with the same flags.
    pub(super) fn replace_socket(&self, socket: BorrowedFd) -> io::Result<()> {
        let flags = self.socket_flags()?;
        rustix::io::ioctl_fionbio(socket, flags.contains(OFlags::NONBLOCK))?;
        self.give(socket, Some(self.argument(0)), flags.contains(OFlags::CLOEXEC))?;
        Ok(())
    }

    /// Gives the caller a copy of `socket`, and returns its number there.
    pub(super) fn give(
        &self,
        socket: BorrowedFd,
        number: Option<u32>,
        closes_on_exec: bool,
    ) -> io::Result<i64> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: socket.as_raw_fd().cast_unsigned(),
            newfd: number.unwrap_or(0),
            newfd_flags: if closes_on_exec { OFlags::CLOEXEC.bits() } else { 0 },
        };
        ioctl(&self.notifier, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    /// With `None`, the kernel carries the call out. Its arguments may have changed by then, so the
    /// sandbox must stand any.
    pub(super) fn answer(self, result: io::Result<Option<i64>>) {
        let mut response =
            libc::seccomp_notif_resp { id: self.notice.id, val: 0, error: 0, flags: 0 };
        match result {
            Ok(Some(value)) => response.val = value,
            Ok(None) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Err(error) => {
                let errno = Errno::from_io_error(&error).unwrap_or(Errno::TIMEDOUT);
                response.error = -errno.raw_os_error();
            }
        }
        // The caller may be gone.
        let _ = ioctl(&self.notifier, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}

fn ioctl<T>(notifier: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<i64> {
    // SAFETY: each caller in this file passes the type that its request takes.
    match unsafe { libc::ioctl(notifier.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value.into()),
    }
}
