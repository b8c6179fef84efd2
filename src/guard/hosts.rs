//! Which hosts and addresses a guarded server may reach, and what it may send them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::denial::Refusal;
use super::enforcer::Enforcer;
use crate::network::forward::{Gate, Peer, Swap, canonical_host};

/// How long a connection outlasts its tool's call, if no other call begins.
const LAST_BYTES: Duration = Duration::from_secs(1);

/// Whether the address is of this machine or of a network that the internet cannot reach.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            let is_special = matches!(address.octets(), [0 | 224..=255, ..] | [192, 0, 0, _]);
            address.is_loopback() || address.is_private() || address.is_link_local() || is_shared || is_special
        }
        IpAddr::V6(address) => match address.segments() {
            // These carry an address of IPv4, as do `::` and `::1` by their form.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0, 0, ..] => {
                is_private(Ipv4Addr::from_bits(address.to_bits() as u32).into())
            }
            [0x2002, ..] => is_private(Ipv4Addr::from_bits((address.to_bits() >> 80) as u32).into()),
            [0x64, 0xff9b, 1, ..] | [0xfc00..=0xffff, ..] => true,
            _ => false,
        },
    }
}

/// Clouds hand out credentials there.
fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2],
    }
}

fn canonical(peer: &Peer) -> Peer {
    Peer { host: canonical_host(&peer.host), port: peer.port }
}

impl Enforcer {
    fn covers(&self, host: &str, port: Option<u16>) -> bool {
        let state = self.state.lock();
        state.grants.covers_host(host, port, &state.calls)
    }

    pub(super) fn allows_peer(&self, peer: &Peer) -> bool {
        let named = canonical(peer);
        let is_allowed = self.covers(&named.host, Some(peer.port)) || self.lacks(Refusal::Host, &named.to_string(), "");
        is_allowed
            && peer
                .host
                .parse()
                .ok()
                .is_none_or(|address| !self.may_dial(peer, vec![SocketAddr::new(address, peer.port)]).is_empty())
    }
}

impl Gate for Enforcer {
    fn may_resolve(&self, name: &str) -> bool {
        // When observing, the connection is recorded, with its port.
        self.recorder.is_observing || self.covers(name, None) || self.lacks(Refusal::Host, name, "")
    }

    fn is_open(&self, peer: &Peer) -> bool {
        let Peer { host, port } = canonical(peer);
        let is_ending = {
            let state = self.state.lock();
            let ended = state.ended.as_ref().filter(|(_, at)| at.elapsed() < LAST_BYTES);
            ended.is_some_and(|(call, _)| state.grants.covers_host(&host, Some(port), std::slice::from_ref(call)))
        };
        is_ending || self.covers(&host, Some(port)) || self.lacks(Refusal::Host, &Peer { host, port }.to_string(), "")
    }

    fn may_dial(&self, peer: &Peer, addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        let as_peer = |address: &SocketAddr| canonical(&Peer { host: address.ip().to_string(), port: address.port() });
        let is_named = |address: &SocketAddr| {
            let (Peer { host, port }, state) = (as_peer(address), self.state.lock());
            let ended = state.ended.as_ref().map_or(&[][..], |(call, _)| std::slice::from_ref(call));
            [&state.calls[..], ended].iter().any(|calls| state.grants.names_address(&host, port, calls))
        };
        let (allowed, private): (Vec<_>, Vec<_>) =
            addresses.into_iter().partition(|it| !is_private(it.ip()) || is_named(it));
        let Some(first) = private.first().filter(|_| allowed.is_empty()) else { return allowed };
        let (object, host) = (as_peer(first), canonical_host(&peer.host));
        let reason = if host == object.host {
            "it is a private address".to_owned()
        } else {
            format!("{host} leads to that private address")
        };
        if private.iter().any(|address| is_link_local(address.ip())) {
            self.refuse(Refusal::Address, &object.to_string(), &reason);
            return Vec::new();
        }
        if self.lacks(Refusal::Address, &object.to_string(), &reason) { private } else { Vec::new() }
    }

    fn may_send(&self, peer: &Peer, bytes: &[u8]) -> bool {
        let (mut found, peer) = (self.secrets.found_in(bytes), canonical(peer));
        let is_its_own = {
            let sends = &self.state.lock().grants.sends;
            let of = |name: &String| sends.iter().filter(|send| send.secret == *name).collect::<Vec<_>>();
            let may_go = |send: &&crate::policy::Send| {
                send.delivery.is_as_is && (send.hosts.is_empty() || send.covers(&peer.host, peer.port))
            };
            found.retain(|name| !of(name).iter().any(may_go));
            found.first().is_some_and(|name| of(name).iter().any(|send| send.covers(&peer.host, peer.port)))
        };
        let Some(name) = found.first() else { return true };
        let why = if is_its_own { "outside its field, or without TLS" } else { "which does not belong there" };
        self.refuse(Refusal::Secret, &peer.to_string(), &format!("it carried {name}, {why}"));
        false
    }

    fn swaps(&self, peer: &Peer) -> Vec<Swap> {
        self.secrets.swaps(peer, &self.state.lock().grants.sends)
    }

    fn refuse(&self, peer: &Peer, why: &str) {
        let object = if peer.port == 0 { "a host".to_owned() } else { canonical(peer).to_string() };
        self.refuse(Refusal::Connection, &object, why);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_address_is_known_in_each_form() {
        let private = "0.0.0.0 127.9.9.9 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 169.254.0.1 255.255.255.255 :: ::1 \
            fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: ::10.0.0.1";
        private.split_whitespace().for_each(|text| assert!(is_private(text.parse().unwrap()), "{text}"));
        let public = "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1";
        public.split(' ').for_each(|text| assert!(!is_private(text.parse().unwrap()), "{text}"));
    }
}
