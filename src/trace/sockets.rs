//! Decodes calls on sockets.

use std::net::{IpAddr, SocketAddr};

use foldhash::HashMap;

use super::What;
use super::syntax::{Call, Value};
use crate::model::event::{Action, Protocol};

/// Closing is not traced, so the table is emptied when it gets this large. A forgotten socket counts as TCP.
const MOST_SOCKETS: usize = 100_000;

#[derive(Clone)]
enum Address {
    Internet(SocketAddr),
    Unix(String),
}

struct Socket {
    protocol: Protocol,
    bound: Option<Address>,
    peer: Option<SocketAddr>,
    /// The far end of a stream.
    connected: Option<SocketAddr>,
    is_listening: bool,
}

/// By what `-y` prints for each, which is the same in every process.
#[derive(Default)]
pub struct Sockets(HashMap<String, Socket>);

impl Sockets {
    /// `resolve` makes a unix socket's path absolute.
    pub fn decode(&mut self, call: &Call<'_>, resolve: impl Fn(&str) -> String) -> Vec<What> {
        if call.name == "socket" {
            self.create(call);
            return Vec::new();
        }
        let mut unknown =
            Socket { protocol: Protocol::Tcp, bound: None, peer: None, connected: None, is_listening: false };
        let name = call.arguments.first().and_then(Value::annotation);
        let socket = name.and_then(|name| self.0.get_mut(&*name)).unwrap_or(&mut unknown);
        let holders = match call.name {
            "sendmmsg" => call.arguments.get(1).map_or(&[][..], Value::items),
            _ => &call.arguments,
        };
        let mut addresses: Vec<Address> = holders.iter().filter_map(|it| address(it, &resolve)).collect();
        // A connection that is under way has been asked for, which is what counts.
        let error = call.error.filter(|error| !["EINPROGRESS", "EALREADY", "EISCONN"].contains(error));
        let did = |action| What::Did { action, error: error.map(String::from) };
        match (call.name, addresses.first()) {
            ("bind", _) => {
                socket.bound = addresses.pop().filter(|_| error.is_none());
                return Vec::new();
            }
            // Only this call shows which port the kernel picked.
            ("getsockname", Some(Address::Internet(address))) => {
                let is_news = !matches!(socket.bound, Some(Address::Internet(known)) if known.port() != 0);
                let listen = (is_news && socket.is_listening).then(|| did(Action::Listen { address: *address }));
                socket.bound = addresses.pop();
                return listen.into_iter().collect();
            }
            ("getsockname", _) => return Vec::new(),
            ("listen", _) => {
                socket.is_listening = true;
                return vec![did(match socket.bound.clone() {
                    Some(Address::Unix(path)) => Action::UnixListen { path },
                    Some(Address::Internet(address)) => Action::Listen { address },
                    None => Action::Listen { address: ([0, 0, 0, 0], 0).into() },
                })];
            }
            ("connect", Some(Address::Internet(peer))) if socket.protocol != Protocol::Tcp => {
                socket.peer = Some(*peer);
                return vec![What::UdpConnect(*peer)];
            }
            ("connect", Some(Address::Internet(peer))) => socket.connected = Some(*peer),
            ("connect", _) | (_, Some(_)) => {}
            (_, None) => addresses.extend(socket.peer.map(Address::Internet)),
        }
        let questions: Vec<String> = match addresses.first() {
            Some(Address::Internet(to)) if to.port() == 53 => payloads(call).filter_map(|it| question(&it)).collect(),
            _ => Vec::new(),
        };
        let reach = |address| match address {
            Address::Internet(address) if !questions.is_empty() => {
                What::DnsQuery { resolver: address, hosts: questions.clone() }
            }
            Address::Internet(address) => did(Action::Connect { protocol: socket.protocol, address }),
            Address::Unix(path) => did(Action::UnixConnect { path }),
        };
        addresses.into_iter().map(reach).collect()
    }

    pub fn far_end(&self, descriptor: &Value<'_>) -> Option<SocketAddr> {
        self.0.get(&*descriptor.annotation()?)?.connected
    }

    fn create(&mut self, call: &Call<'_>) {
        let (Some(name), [_, kind, protocol]) = (call.result.annotation(), &call.arguments[..]) else { return };
        let protocol = match protocol.atom() {
            _ if kind.has_flag("SOCK_STREAM") => Protocol::Tcp,
            "IPPROTO_IP" | "IPPROTO_UDP" => Protocol::Udp,
            _ => Protocol::Other,
        };
        if self.0.len() >= MOST_SOCKETS {
            self.0.clear();
        }
        self.0.insert(
            name.into_owned(),
            Socket { protocol, bound: None, peer: None, connected: None, is_listening: false },
        );
    }
}

fn address(value: &Value<'_>, resolve: impl Fn(&str) -> String) -> Option<Address> {
    let inside = |name: &str| value.find(name).map(Value::items);
    let (port, host) = match value.find("sa_family")?.atom() {
        "AF_INET" => (inside("sin_port")?, inside("sin_addr")?.first()?),
        "AF_INET6" => (inside("sin6_port")?, inside("inet_pton")?.get(1)?),
        "AF_UNIX" => {
            let path = value.find("sun_path").map_or(Some("@".into()), Value::text)?;
            return Some(Address::Unix(if path.starts_with('@') { path.into_owned() } else { resolve(&path) }));
        }
        _ => return None,
    };
    let host: IpAddr = host.text()?.parse().ok()?;
    Some(Address::Internet(SocketAddr::new(host.to_canonical(), port.first()?.atom().parse().ok()?)))
}

/// What the call sends, as far as strace printed it.
fn payloads<'a>(call: &'a Call<'_>) -> impl Iterator<Item = Vec<u8>> + 'a {
    let messages = call
        .arguments
        .get(1)
        .map_or(&[][..], |it| if call.name == "sendmmsg" { it.items() } else { std::slice::from_ref(it) });
    messages.iter().filter_map(|message| message.find("iov_base").unwrap_or(message).bytes())
}

fn question(payload: &[u8]) -> Option<String> {
    let message = hickory_proto::op::Message::from_vec(payload).ok()?;
    Some(message.queries.first()?.name.to_ascii().trim_end_matches('.').to_lowercase())
}
