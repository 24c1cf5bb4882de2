//! Answers a command that asks a name server. Only listed names have addresses.

use std::net::IpAddr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::UnixDatagram;

use super::{Firewall, NoAddress};

const MAX_PACKET: usize = 1500;
/// More would not fit a plain answer.
const MAX_ADDRESSES: usize = 8;
const TTL_SECONDS: u32 = 30;

/// Ends when the command closes its end.
pub(super) async fn serve(firewall: Firewall, socket: UnixDatagram) {
    let mut buffer = [0; MAX_PACKET];
    while let Ok(length @ 1..) = socket.recv(&mut buffer).await {
        let Some(reply) = answer(&firewall, &buffer[..length]).await else { return };
        let _ = socket.send(&reply).await;
    }
}

async fn answer(firewall: &Firewall, query: &[u8]) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?.clone();
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    let QTYPE::TYPE(wanted @ (TYPE::A | TYPE::AAAA)) = question.qtype else {
        return reply.build_bytes_vec_compressed().ok();
    };
    match firewall.resolve(&question.qname.to_string(), None).await {
        Ok(mut addresses) => {
            addresses.retain(|address| address.is_ipv4() == (wanted == TYPE::A));
            for address in addresses.into_iter().take(MAX_ADDRESSES) {
                let data = match address {
                    IpAddr::V4(address) => RData::A(address.into()),
                    IpAddr::V6(address) => RData::AAAA(address.into()),
                };
                let name = question.qname.clone();
                reply.answers.push(ResourceRecord::new(name, CLASS::IN, TTL_SECONDS, data));
            }
        }
        Err(NoAddress::Refused(_) | NoAddress::Unknown) => *reply.rcode_mut() = RCODE::NameError,
    }
    reply.build_bytes_vec_compressed().ok()
}
