//! DNS for a guarded server. An allowed name gets a made-up address, so that a connection tells which name it is for.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{RData, Record, RecordType};
use hickory_resolver::TokioResolver;
use parking_lot::Mutex;
use rustix::net::SendFlags;
use tokio::net::UnixDatagram;

use super::{Forwarder, Peer};
use crate::network::dns::begin_reply;

/// These are never dialled. They are public by their form, since servers that fetch a URL refuse reserved ones.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(11, 255, 0, 1);
/// Past these, the oldest name gives up its address.
const MAX_NAMES: usize = 10_000;
const TIME_TO_LIVE: u32 = 10;
const MAX_DATAGRAM_BYTES: usize = 4096;
/// A `mongodb+srv://` address needs these records of its cluster.
const CLUSTER_PREFIX: &str = "_mongodb._tcp.";

#[derive(Default)]
pub struct Names(Mutex<Table>);

#[derive(Default)]
struct Table {
    numbers: HashMap<String, usize>,
    names: HashMap<usize, String>,
    given_out: usize,
}

/// One spelling for each host. This machine's usual addresses are `localhost`.
pub fn canonical_host(host: &str) -> String {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) if address == Ipv4Addr::LOCALHOST || address.is_ipv6() && address.is_loopback() => {
            "localhost".to_owned()
        }
        Ok(address) => address.to_string(),
        Err(_) => host,
    }
}

impl Names {
    pub fn peer_at(&self, address: SocketAddr) -> Peer {
        let number = match address.ip() {
            IpAddr::V4(ip) => ip.to_bits().checked_sub(FIRST_ADDRESS.to_bits()),
            IpAddr::V6(_) => None,
        };
        let named = number.and_then(|number| self.0.lock().names.get(&(number as usize)).cloned());
        Peer { host: named.unwrap_or_else(|| address.ip().to_string()), port: address.port() }
    }

    fn address_of(&self, name: &str) -> Ipv4Addr {
        let table = &mut *self.0.lock();
        if !table.numbers.contains_key(name) {
            let number = table.given_out % MAX_NAMES;
            table.names.insert(number, name.to_owned()).and_then(|oldest| table.numbers.remove(&oldest));
            table.numbers.insert(name.to_owned(), number);
            table.given_out += 1;
        }
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + table.numbers[name] as u32)
    }
}

/// Answers one datagram socket of the server's, whatever address it sends to.
pub(super) async fn serve(forwarder: Arc<Forwarder>, socket: OwnedFd) -> io::Result<()> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    let (socket, mut datagram) = (UnixDatagram::from_std(socket.into())?, vec![0; MAX_DATAGRAM_BYTES]);
    while let length @ 1.. = socket.recv(&mut datagram).await? {
        match answer(&forwarder, &datagram[..length]).await {
            Some(reply) => drop(rustix::net::send(&socket, &reply, SendFlags::NOSIGNAL)),
            None => forwarder.gate.refuse(&Peer { host: "udp".to_owned(), port: 0 }, "of UDP, only DNS is answered"),
        }
    }
    Ok(())
}

async fn answer(forwarder: &Forwarder, datagram: &[u8]) -> Option<Vec<u8>> {
    let (mut reply, query, asked) = begin_reply(datagram)?;
    let asked = asked.to_lowercase();
    let host = asked.strip_prefix(CLUSTER_PREFIX).filter(|_| query.query_type == RecordType::SRV).unwrap_or(&asked);
    let record = |address: Ipv4Addr| Record::from_rdata(query.name.clone(), TIME_TO_LIVE, RData::A(address.into()));
    match query.query_type {
        _ if host.ends_with(".arpa") || host != "localhost" && !forwarder.gate.may_resolve(host) => {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        RecordType::A if host == "localhost" => _ = reply.add_answer(record(Ipv4Addr::LOCALHOST)),
        RecordType::A => _ = reply.add_answer(record(forwarder.names.address_of(host))),
        kind @ (RecordType::SRV | RecordType::TXT | RecordType::MX) => {
            reply.add_answers(look_up(&format!("{asked}."), kind).await.unwrap_or_default());
        }
        _ => {}
    }
    reply.to_vec().ok()
}

async fn look_up(name: &str, kind: RecordType) -> Option<Vec<Record>> {
    let resolver = TokioResolver::builder_tokio().and_then(|builder| builder.build()).ok()?;
    Some(resolver.lookup(name, kind).await.ok()?.answers().to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_address_until_the_table_has_come_round() {
        let names = Names::default();
        let first = SocketAddr::new(names.address_of("a.test").into(), 443);
        assert_eq!(
            (names.address_of("a.test").into(), names.peer_at(first).to_string()),
            (first.ip(), "a.test:443".into())
        );
        (0..MAX_NAMES).for_each(|number| _ = names.address_of(&format!("{number}.test")));
        assert_eq!(names.peer_at(first).host, format!("{}.test", MAX_NAMES - 1));
        assert_eq!(names.0.lock().numbers.len(), MAX_NAMES);
    }

    #[test]
    fn a_host_has_one_spelling() {
        let spellings = ["127.0.0.1", "[::1]", "::ffff:127.0.0.1", "LocalHost.", "::ffff:192.0.2.1", "127.0.0.2"];
        assert_eq!(
            spellings.map(canonical_host),
            ["localhost", "localhost", "localhost", "localhost", "192.0.2.1", "127.0.0.2"]
        );
    }
}
