//! The state of the server's sockets, which says where a call without an address listens or sends.

use std::net::SocketAddr;

use foldhash::HashMap;

use super::TraceEventKind;
use crate::model::event::{Action, Protocol};

/// Closing is not traced, so the table is emptied when it gets this large. A forgotten socket counts as TCP.
const MAX_SOCKETS: usize = 100_000;

#[derive(Clone)]
pub enum Address {
    Internet(SocketAddr),
    Unix(String),
}

/// By a name that is the same in every process, such as `socket:[1234]`.
#[derive(Default)]
pub struct Sockets(HashMap<String, Socket>);

impl Sockets {
    pub fn create(&mut self, name: String, protocol: Protocol) {
        if self.0.len() >= MAX_SOCKETS {
            self.0.clear();
        }
        self.0.insert(name, Socket::new(protocol));
    }

    pub fn get(&mut self, name: &str) -> Option<&mut Socket> {
        self.0.get_mut(name)
    }

    pub fn tcp_peer(&self, name: &str) -> Option<SocketAddr> {
        self.0.get(name).filter(|socket| socket.protocol == Protocol::Tcp)?.peer
    }
}

pub struct Socket {
    protocol: Protocol,
    pub bound: Option<Address>,
    peer: Option<SocketAddr>,
    is_listening: bool,
}

impl Socket {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, bound: None, peer: None, is_listening: false }
    }

    pub fn listen(&mut self) -> Action {
        self.is_listening = true;
        match self.bound.clone() {
            Some(Address::Unix(path)) => Action::UnixListen { path },
            Some(Address::Internet(address)) => Action::Listen { address },
            None => Action::Listen { address: ([0, 0, 0, 0], 0).into() },
        }
    }

    /// Only `getsockname` shows which port the kernel picked, so a listener is then reported again.
    pub fn learn_address(&mut self, address: SocketAddr) -> Option<Action> {
        let previous = self.bound.replace(Address::Internet(address));
        let knew_port = matches!(previous, Some(Address::Internet(known)) if known.port() != 0);
        (self.is_listening && !knew_port).then_some(Action::Listen { address })
    }

    pub fn connect(&mut self, address: Address, error: Option<&str>) -> TraceEventKind {
        if let Address::Internet(peer) = address {
            self.peer = Some(peer);
            if self.protocol != Protocol::Tcp {
                return TraceEventKind::UdpConnect(peer);
            }
        }
        TraceEventKind::action(self.contact(address), error)
    }

    /// With no address, a datagram goes to the socket's peer. `payloads` are only read for DNS.
    pub fn send(
        &self,
        mut to: Vec<Address>,
        payloads: impl Iterator<Item = Vec<u8>>,
        error: Option<&str>,
    ) -> Vec<TraceEventKind> {
        if to.is_empty() && self.protocol != Protocol::Tcp {
            to.extend(self.peer.map(Address::Internet));
        }
        let is_dns = matches!(to.first(), Some(Address::Internet(resolver)) if resolver.port() == 53);
        let hosts: Vec<String> = if is_dns { payloads.filter_map(queried_host).collect() } else { Vec::new() };
        let event = |address| match address {
            Address::Internet(resolver) if !hosts.is_empty() => {
                TraceEventKind::DnsQuery { resolver, hosts: hosts.clone() }
            }
            address => TraceEventKind::action(self.contact(address), error),
        };
        to.into_iter().map(event).collect()
    }

    fn contact(&self, address: Address) -> Action {
        match address {
            Address::Internet(address) => Action::Connect { protocol: self.protocol, address },
            Address::Unix(path) => Action::UnixConnect { path },
        }
    }
}

fn queried_host(payload: Vec<u8>) -> Option<String> {
    let message = hickory_proto::op::Message::from_vec(&payload).ok()?;
    Some(message.queries.first()?.name.to_ascii().trim_end_matches('.').to_lowercase())
}
