//! The few netlink messages that shape the sealed network, so that neither `ip` nor `nft` is needed.

use std::io;
use std::net::Ipv6Addr;

use libc::{NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE, NLM_F_REQUEST};
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketType, netlink};

const LOOPBACK_INDEX: u32 = 1;
const TABLE: &[u8] = b"sealed\0";
const CHAIN: &[u8] = b"output\0";

/// Brings `lo` up and routes every address to it, so that no packet has anywhere else to go.
pub fn make_every_address_local() -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    let link = [[0; 4], LOOPBACK_INDEX.to_ne_bytes(), up, up].concat();
    exchange(None, &message(libc::RTM_NEWLINK, NLM_F_ACK, &link), 1)?;
    let route = |family: i32| {
        let header =
            [family as u8, 0, 0, 0, libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
        let body = [&header[..], &[0; 4], &attribute(libc::RTA_OIF, &LOOPBACK_INDEX.to_ne_bytes())].concat();
        exchange(None, &message(libc::RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE, &body), 1)
    };
    // A kernel may have no IPv6.
    let _ = route(libc::AF_INET6);
    route(libc::AF_INET)
}

/// Sends TCP and UDP for any port to one port each. Loopback is exempt, or the server's own listeners would be lost.
pub fn redirect_everything(tcp_port: u16, udp_port: u16) -> io::Result<()> {
    let hook = nested(4, &[number(1, libc::NF_INET_LOCAL_OUT), number(2, libc::NF_IP_PRI_NAT_DST)]);
    let changes = [
        change(libc::NFT_MSG_NEWTABLE, &[attribute(1, TABLE)]),
        change(libc::NFT_MSG_NEWCHAIN, &[attribute(1, TABLE), attribute(3, CHAIN), hook, attribute(7, b"nat\0")]),
        exempt(libc::NFPROTO_IPV4, 16, &[127]),
        exempt(libc::NFPROTO_IPV6, 24, &Ipv6Addr::LOCALHOST.octets()),
        redirect(libc::IPPROTO_TCP, tcp_port),
        redirect(libc::IPPROTO_UDP, udp_port),
    ];
    let marker = |kind: i32| message(kind as u16, 0, &[0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8]);
    let batch = [marker(libc::NFNL_MSG_BATCH_BEGIN), changes.concat(), marker(libc::NFNL_MSG_BATCH_END)].concat();
    exchange(Some(netlink::NETFILTER), &batch, changes.len())
}

/// Accepts packets whose destination, `offset` bytes into the IP header, starts with `prefix`.
fn exempt(family: i32, offset: i32, prefix: &[u8]) -> Vec<u8> {
    let header = number(2, libc::NFT_PAYLOAD_NETWORK_HEADER);
    let accept = nested(2, &[nested(2, &[number(1, libc::NF_ACCEPT)])]);
    rule(&[
        meta_is(libc::NFT_META_NFPROTO, family),
        expression("payload", &[register(), header, number(3, offset), number(4, prefix.len() as i32)]),
        register_is(prefix),
        expression("immediate", &[number(1, libc::NFT_REG_VERDICT), accept]),
    ])
}

fn redirect(protocol: i32, port: u16) -> Vec<u8> {
    rule(&[
        meta_is(libc::NFT_META_L4PROTO, protocol),
        expression("immediate", &[register(), nested(2, &[attribute(1, &port.to_be_bytes())])]),
        expression("redir", &[register()]),
    ])
}

fn meta_is(key: i32, value: i32) -> Vec<u8> {
    [expression("meta", &[register(), number(2, key)]), register_is(&[value as u8])].concat()
}

fn register_is(value: &[u8]) -> Vec<u8> {
    expression("cmp", &[register(), number(2, libc::NFT_CMP_EQ), nested(3, &[attribute(1, value)])])
}

/// Each expression here names its register in its first attribute.
fn register() -> Vec<u8> {
    number(1, libc::NFT_REG_1)
}

fn expression(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[attribute(1, format!("{name}\0").as_bytes()), nested(2, attributes)])
}

fn rule(expressions: &[Vec<u8>]) -> Vec<u8> {
    change(libc::NFT_MSG_NEWRULE, &[attribute(1, TABLE), attribute(2, CHAIN), nested(4, expressions)])
}

/// Attribute numbers are those of `linux/netfilter/nf_tables.h`.
fn change(kind: i32, attributes: &[Vec<u8>]) -> Vec<u8> {
    let body = [vec![libc::NFPROTO_INET as u8, 0, 0, 0], attributes.concat()].concat();
    message((libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16, NLM_F_ACK | NLM_F_CREATE | NLM_F_APPEND, &body)
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(value.len() as u16 + 4).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn message(kind: u16, flags: i32, body: &[u8]) -> Vec<u8> {
    let (length, flags) = (body.len() as u32 + 16, (flags | NLM_F_REQUEST) as u16);
    [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat()
}

/// The kernel has queued its answers by the time that `send` returns.
fn exchange(protocol: Option<Protocol>, request: &[u8], acknowledgements: usize) -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, protocol)?;
    rustix::net::send(&socket, request, SendFlags::empty())?;
    for _ in 0..acknowledgements {
        let mut reply = [0; 20];
        rustix::net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
        let [.., a, b, c, d] = reply;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => {}
            error => return Err(io::Error::from_raw_os_error(-error)),
        }
    }
    Ok(())
}
