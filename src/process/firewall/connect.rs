//! Makes a TCP connection for a command that may not make it itself. Decides nothing.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::net::{TcpListener, TcpStream};

use super::seccomp::Call;

/// The socket that a command wants connected.
pub(super) enum Socket {
    /// Its own, in the commands' network.
    Inside(OwnedFd),
    /// Its own, in reckon's network.
    Outside(OwnedFd),
    /// reckon may not borrow it.
    OutOfReach,
}

impl Socket {
    pub(super) fn of(call: &Call) -> io::Result<Self> {
        let Some(socket) = call.borrow_socket() else { return Ok(Self::OutOfReach) };
        let ours = new_socket(AddressFamily::INET)?;
        let is_ours = network_of(&socket)? == network_of(&ours)?;
        Ok(if is_ours { Self::Outside(socket) } else { Self::Inside(socket) })
    }

    /// Connects it to `target` in reckon's network. If it cannot go there, another takes its place.
    pub(super) async fn connect_outside(self, call: &Call, target: SocketAddr) -> io::Result<()> {
        if let Self::Outside(socket) = self {
            return connect(socket, target).await;
        }
        let socket =
            new_socket(if target.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 })?;
        sockopt::set_tcp_nodelay(&socket, true)?;
        call.replace_socket(socket.as_fd())?;
        connect(socket, target).await
    }
}

/// Connects the caller to reckon, and returns reckon's end. No other user can get at that.
pub(super) async fn connect_to_reckon(call: &Call) -> io::Result<TcpStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let theirs = TcpStream::connect(listener.local_addr()?).await?;
    let (ours, peer) = listener.accept().await?;
    if peer != theirs.local_addr()? {
        return Err(Errno::CONNREFUSED.into());
    }
    ours.set_nodelay(true)?;
    theirs.set_nodelay(true)?;
    call.replace_socket(theirs.into_std()?.as_fd())?;
    Ok(ours)
}

/// Ends as the command's own call would have, which for a socket that does not block is at once.
pub(super) async fn connect(socket: OwnedFd, mut target: SocketAddr) -> io::Result<()> {
    if let (SocketAddr::V4(short), AddressFamily::INET6) =
        (target, sockopt::socket_domain(&socket)?)
    {
        target.set_ip(short.ip().to_ipv6_mapped().into());
    }
    Ok(tokio::task::spawn_blocking(move || rustix::net::connect(socket, &target)).await??)
}

fn new_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?)
}

fn network_of(socket: &OwnedFd) -> io::Result<u64> {
    const SO_NETNS_COOKIE: libc::c_int = 71;
    let mut cookie = 0_u64;
    let mut size = size_of_val(&cookie) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes to `cookie`.
    let result = unsafe {
        let place = (&raw mut cookie).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            SO_NETNS_COOKIE,
            place,
            &raw mut size,
        )
    };
    if result == 0 { Ok(cookie) } else { Err(io::Error::last_os_error()) }
}
