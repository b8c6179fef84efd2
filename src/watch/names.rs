//! Names the addresses that a server reaches, from the DNS replies that it gets and the TLS greetings that it sends.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use hickory_proto::op::Message;
use tokio_rustls::rustls::server::Acceptor;

const MAX_NAMES: usize = 100_000;
/// Far fewer than there are ports, which come round again.
const MAX_CONNECTIONS: usize = 1_000;

#[derive(Default)]
pub struct Names {
    /// The last one that each real address was given for.
    latest: HashMap<IpAddr, String>,
    /// By the address that an event has.
    pub recorded: BTreeMap<IpAddr, String>,
    substitutes: HashMap<String, IpAddr>,
    /// By local port and peer. A connection keeps the name that it was made under.
    connections: HashMap<(u16, SocketAddr), IpAddr>,
}

impl Names {
    /// The name is the one that was asked for, whichever aliases it led through.
    pub fn note_reply(&mut self, datagram: &[u8]) {
        let Ok(reply) = Message::from_vec(datagram) else { return };
        let Some(query) = reply.queries.first().filter(|_| self.latest.len() < MAX_NAMES) else { return };
        let name = query.name.to_ascii().trim_end_matches('.').to_lowercase();
        self.latest.extend(reply.answers.iter().filter_map(|answer| Some((answer.data.ip_addr()?, name.clone()))));
    }

    /// A greeting is the server's own word, so a name from DNS stays.
    pub fn note_greeting(&mut self, peer: IpAddr, mut bytes: &[u8]) {
        let mut acceptor = Acceptor::default();
        while !bytes.is_empty() && self.latest.len() < MAX_NAMES && acceptor.read_tls(&mut bytes).is_ok() {
            let Ok(accepted) = acceptor.accept() else { return };
            if let Some(name) = accepted.and_then(|it| it.client_hello().server_name().map(str::to_lowercase)) {
                self.latest.entry(peer).or_insert(name);
                return;
            }
        }
    }

    /// The address to record for a peer. An observation has one name for an address, and hosts share addresses, so
    /// each further name gets a documentation address. `local_port` is for a connection that is already open.
    pub fn address_for(&mut self, peer: SocketAddr, local_port: Option<u16>) -> IpAddr {
        if let Some(known) = local_port.and_then(|port| self.connections.get(&(port, peer))) {
            return *known;
        }
        let Some(name) = self.latest.get(&peer.ip()).filter(|_| self.recorded.len() < MAX_NAMES) else {
            return peer.ip();
        };
        let mut address = peer.ip();
        if self.recorded.entry(address).or_insert_with(|| name.clone()) != name {
            let next = Ipv6Addr::from_bits((0x2001_0db8 << 96) + self.recorded.len() as u128);
            address = *self.substitutes.entry(name.clone()).or_insert(next.into());
            self.recorded.insert(address, name.clone());
        }
        if self.connections.len() >= MAX_CONNECTIONS {
            self.connections.clear();
        }
        self.connections.extend(local_port.map(|port| ((port, peer), address)));
        address
    }
}
