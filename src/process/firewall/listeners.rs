//! Who listens on a port, as `/proc` tells it.

use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use super::seccomp::Protocol;

/// The inodes of the sockets that would take what is sent to `target`, in the network of `process`.
pub(super) fn listening_for(protocol: Protocol, target: SocketAddr, process: &str) -> Vec<u64> {
    let tables = match protocol {
        Protocol::Tcp => ["tcp", "tcp6"],
        Protocol::Udp => ["udp", "udp6"],
    };
    let mut inodes = Vec::new();
    for table in tables {
        let Ok(file) = std::fs::File::open(format!("/proc/{process}/net/{table}")) else {
            continue;
        };
        let lines = BufReader::new(file).lines().map_while(Result::ok).skip(1);
        // Of TCP's sockets, those that listen come first.
        for (address, inode) in lines.map_while(|line| parse(&line, protocol)) {
            let takes = address.ip() == target.ip()
                || (address.ip().is_unspecified() && target.ip().is_loopback());
            if takes && address.port() == target.port() {
                inodes.push(inode);
            }
        }
    }
    inodes
}

fn parse(line: &str, protocol: Protocol) -> Option<(SocketAddr, u64)> {
    const LISTENING: &str = "0A";
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    if protocol == Protocol::Tcp && state != LISTENING {
        return None;
    }
    let (address, port) = local.split_once(':')?;
    let mut octets = Vec::new();
    for word in address.as_bytes().chunks(8) {
        octets.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&octets[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?).to_canonical(),
    };
    Some((SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?), inode.parse().ok()?))
}
