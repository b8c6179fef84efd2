//! Decodes calls on sockets.

use std::net::{IpAddr, SocketAddr};

use super::grammar::{Call, Value};
use crate::model::event::Protocol;
use crate::trace::TraceEventKind;
use crate::trace::sockets::{Address, Socket, Sockets};

/// `resolve` makes a unix socket's path absolute.
pub fn decode(call: &Call<'_>, sockets: &mut Sockets, resolve: impl Fn(&str) -> String) -> Vec<TraceEventKind> {
    let mut unknown = Socket::new(Protocol::Tcp);
    let name = call.arguments.first().and_then(Value::annotation);
    let socket = name.and_then(|name| sockets.get(&name)).unwrap_or(&mut unknown);
    let messages = match call.name {
        "sendmmsg" => call.arguments.get(1).map_or(&[][..], Value::items),
        _ => call.arguments.get(1..).unwrap_or_default(),
    };
    let mut addresses = messages.iter().filter_map(|value| address(value, &resolve));
    // A connection that is under way has been asked for, which is what counts.
    let error = call.error.filter(|error| !["EINPROGRESS", "EALREADY", "EISCONN"].contains(error));
    let event = match call.name {
        "bind" if error == Some("EADDRINUSE") => match addresses.next() {
            Some(Address::Internet(address)) => Some(TraceEventKind::PortTaken(address.port())),
            _ => None,
        },
        "bind" => {
            socket.bound = addresses.next().filter(|_| error.is_none());
            None
        }
        "getsockname" => match addresses.next() {
            Some(Address::Internet(address)) => {
                socket.learn_address(address).map(|action| TraceEventKind::action(action, error))
            }
            _ => None,
        },
        "listen" => Some(TraceEventKind::action(socket.listen(), error)),
        "connect" => addresses.next().map(|address| socket.connect(address, error)),
        _ => {
            let payloads = messages.iter().filter_map(|message| message.find("iov_base").unwrap_or(message).bytes());
            return socket.send(addresses.collect(), payloads, error);
        }
    };
    Vec::from_iter(event)
}

/// The protocol of a `socket` call.
pub fn protocol(call: &Call<'_>) -> Option<Protocol> {
    Some(match call.arguments.get(2)?.atom() {
        _ if call.has_flag("SOCK_STREAM") => Protocol::Tcp,
        "IPPROTO_IP" | "IPPROTO_UDP" => Protocol::Udp,
        _ => Protocol::Other,
    })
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
