//! Answers the network calls of a supervisor's children.
//!
//! What stops a command is the sandbox, and never an answer given here. Landlock refuses every TCP
//! connection. Where the system allows it, commands also have a network of their own, with nothing in
//! it but loopback. Elsewhere their UDP sockets cannot send.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};
use tokio::net::UnixDatagram;

use super::connect::{Socket, connect, connect_to_reckon};
use super::listeners::listening_for;
use super::seccomp::{Call, Protocol};
use super::{Firewall, MAX_REMEMBERED, PROXY, dns, proxy};
use crate::advice::Control;
use crate::event::RefusedHost;
use crate::process::own_network;
use crate::sandbox;

const DNS_PORT: u16 = 53;

/// `None` leaves the call to the kernel.
type Answer = io::Result<Option<i64>>;

/// The supervisor's side. It must have one thread, and a socket to reckon as its standard output.
pub(in crate::process) fn enter() -> io::Result<()> {
    let has_own_network = own_network::enter_if_allowed()?;
    let notifier = sandbox::hand_over_network(has_own_network).map_err(io::Error::other)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    let descriptors = [notifier.as_fd()];
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    let message = [u8::from(has_own_network)];
    let reckon = rustix::stdio::stdout();
    rustix::net::sendmsg(reckon, &[IoSlice::new(&message)], &mut ancillary, SendFlags::empty())?;
    Ok(())
}

/// reckon's side, once the `supervisor` has entered. Serves for as long as any of its children live.
pub(in crate::process) fn serve(firewall: &Firewall, supervisor: &UnixStream) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut message = [0];
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(supervisor, &mut [IoSliceMut::new(&mut message)], &mut ancillary, flags)?;
    let notifier = match ancillary.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => descriptors.next(),
        _ => None,
    };
    let notifier: Arc<OwnedFd> = Arc::new(notifier.ok_or(Errno::BADF)?);
    let gate = Gate { firewall: firewall.clone(), has_own_network: message == [1] };
    let runtime = tokio::runtime::Handle::current();
    std::thread::Builder::new().spawn(move || {
        while let Some(call) = Call::next(&notifier) {
            let gate = gate.clone();
            runtime.spawn(async move {
                let answer = gate.decide(&call).await;
                call.answer(answer);
            });
        }
    })?;
    Ok(())
}

#[derive(Clone)]
struct Gate {
    firewall: Firewall,
    has_own_network: bool,
}

impl Gate {
    async fn decide(&self, call: &Call) -> Answer {
        let address = match call.number() {
            libc::SYS_socket => return mute_udp_socket(call),
            libc::SYS_listen => return self.note_listener(call),
            libc::SYS_connect => call.address(1),
            libc::SYS_sendto => call.address(4),
            _ => call.address_of_message(),
        };
        let Some(mut target) = address else { return Ok(None) };
        if target.ip().is_unspecified() {
            target = on_loopback(target);
        }
        let connects = call.number() == libc::SYS_connect;
        match call.protocol() {
            Some(Protocol::Tcp) if connects => self.connect(call, target).await.map(|()| Some(0)),
            Some(Protocol::Udp) if connects && target.port() == DNS_PORT => self.lend_dns(call),
            Some(Protocol::Udp) => self.send_udp(call, target, connects),
            _ => Ok(None),
        }
    }

    fn note_listener(&self, call: &Call) -> Answer {
        let mut own = self.firewall.shared.own_sockets.lock();
        if own.len() < MAX_REMEMBERED {
            own.extend(call.socket_inode());
        }
        Ok(None)
    }

    async fn connect(&self, call: &Call, target: SocketAddr) -> io::Result<()> {
        if target == PROXY {
            tokio::spawn(proxy::serve(self.firewall.clone(), connect_to_reckon(call).await?));
            return Ok(());
        }
        let is_loopback = target.ip().is_loopback();
        // The run's own server may also be called by the machine's name.
        let local = if is_loopback {
            Some(target)
        } else {
            UdpSocket::bind((target.ip(), 0)).ok().map(|_| on_loopback(target))
        };
        let socket = match (Socket::of(call)?, local) {
            (Socket::Inside(socket), Some(local))
                if !listening_for(Protocol::Tcp, local, &call.thread().to_string()).is_empty() =>
            {
                return connect(socket, local).await;
            }
            (socket, _) => socket,
        };
        if let Some(local) = local {
            let listening = listening_for(Protocol::Tcp, local, "self");
            let is_own = |inode| self.firewall.shared.own_sockets.lock().contains(inode);
            if !listening.is_empty() && listening.iter().all(is_own) {
                return socket.connect_outside(call, local).await;
            }
            if listening.is_empty() && is_loopback {
                // No refusal: a command may be waiting for its own server to start.
                return Err(Errno::CONNREFUSED.into());
            }
        }
        if !self.firewall.allows(target).await {
            let host = self.firewall.name_of(target.ip()).filter(|_| !is_loopback);
            let host = host.unwrap_or_else(|| target.ip().to_string());
            if !self.firewall.asks_for(&target.ip().to_string(), Some(target.port())).await {
                self.firewall.refuse(&host, Some(target.port()), None);
                return Err(Errno::ACCESS.into());
            }
        }
        socket.connect_outside(call, target).await
    }

    /// A real UDP socket could send anywhere, so the command gets one that leads only to reckon.
    fn lend_dns(&self, call: &Call) -> Answer {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (theirs, ours) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        call.replace_socket(theirs.as_fd())?;
        tokio::spawn(dns::serve(self.firewall.clone(), UnixDatagram::from_std(ours.into())?));
        Ok(Some(0))
    }

    fn send_udp(&self, call: &Call, target: SocketAddr, connects: bool) -> Answer {
        let address = target.ip();
        // Resolvers connect to each address that they were given, only to put them in order.
        let is_a_probe = connects
            && (target.port() == 0
                || (!address.is_loopback() && self.firewall.name_of(address).is_some()));
        let is_heard = |process: &str| !listening_for(Protocol::Udp, target, process).is_empty();
        // Where nothing listens, a command may be waiting for its own server to start.
        let stays_inside = || {
            let is_own = self.has_own_network && is_heard(&call.thread().to_string());
            is_own || ((self.has_own_network || connects) && !is_heard("self"))
        };
        if is_a_probe || (address.is_loopback() && stays_inside()) {
            return Ok(None);
        }
        let allow = self.firewall.shared.front.name(Control::AllowHost);
        let message = format!("UDP to {target} is not allowed, as {allow} lets only TCP out");
        let host = address.to_string();
        self.firewall.note(RefusedHost { host, port: Some(target.port()), message });
        Err(Errno::ACCESS.into())
    }
}

/// Many programs open a UDP socket only to ask about interfaces or to hold a port.
fn mute_udp_socket(call: &Call) -> Answer {
    let family = AddressFamily::from_raw(call.argument(0) as u16);
    let flags = SocketFlags::from_bits_truncate(call.argument(1));
    let socket =
        rustix::net::socket_with(family, SocketType::DGRAM, flags | SocketFlags::CLOEXEC, None)?;
    // This takes effect, though it complains that the socket is not connected.
    let _ = rustix::net::shutdown(&socket, Shutdown::Write);
    call.give(socket.as_fd(), None, flags.contains(SocketFlags::CLOEXEC)).map(Some)
}

fn on_loopback(target: SocketAddr) -> SocketAddr {
    let loopback =
        if target.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
    SocketAddr::new(loopback, target.port())
}
