//! A network without a namespace. Each IP socket of the server's is really one end of a pair of unix sockets, and the
//! supervisor only remembers its addresses. So no call can reach the host's network, and no port of the host's is open.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use tokio::sync::mpsc;

use super::addresses;
use super::call::{Answer, Call, DONE, Result};
use crate::network::{CATCH_ALL_PORT, DATABASE_PORTS, Relayed};
use crate::sandbox::monitor::Monitor;

/// Closing is not seen, so past these the oldest are forgotten.
const MAX_SOCKETS: usize = 20_000;
const MAX_UNCONNECTED: usize = 64;
const MAX_LISTENERS: usize = 16;
const MAX_BACKLOG: usize = 16;
const FREE_PORTS: std::ops::Range<u16> = 32768..61000;
const AT_ONCE: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stream,
    Datagram,
    Netlink,
}

#[derive(Clone, Copy)]
struct Socket {
    kind: Kind,
    local: SocketAddr,
    peer: Option<SocketAddr>,
}

struct Pair {
    /// A copy of the server's end.
    near: OwnedFd,
    far: OwnedFd,
}

/// Its pair holds one byte for each connection in the backlog, so that `poll` sees them.
struct Listener {
    inode: u64,
    pair: Pair,
    backlog: VecDeque<(OwnedFd, Socket)>,
    accepting: VecDeque<Call>,
}

pub struct Sockets {
    /// By inode.
    all: BTreeMap<u64, Socket>,
    unconnected: BTreeMap<u64, Pair>,
    /// By port.
    listeners: BTreeMap<u16, Listener>,
    ports: std::iter::Cycle<std::ops::Range<u16>>,
    network: mpsc::Sender<Relayed>,
    monitor: Option<Arc<dyn Monitor>>,
}

fn pair(kind: SocketType) -> Result<Pair> {
    let (near, far) = net::socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
    Ok(Pair { near, far })
}

/// `ip` as a socket with the address `own` would show it.
fn in_family_of(own: SocketAddr, ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V4(ip) if own.is_ipv6() => ip.to_ipv6_mapped().into(),
        IpAddr::V6(_) if own.is_ipv4() => Ipv4Addr::LOCALHOST.into(),
        ip => ip,
    }
}

impl Sockets {
    pub fn new(network: mpsc::Sender<Relayed>, monitor: Option<Arc<dyn Monitor>>) -> Self {
        let (all, unconnected, listeners) = Default::default();
        Self { all, unconnected, listeners, ports: FREE_PORTS.cycle(), network, monitor }
    }

    pub fn ports(&self) -> Vec<u16> {
        self.listeners.keys().copied().collect()
    }

    /// `None` for a call that is not about sockets.
    pub fn answer(&mut self, call: &Call) -> Option<Result> {
        let answer: fn(&mut Self, &Call, u64, Socket) -> Result = match call.number {
            libc::SYS_socket => return Some(self.create(call)),
            libc::SYS_connect => Self::connect,
            libc::SYS_bind => Self::bind,
            libc::SYS_listen => Self::listen,
            libc::SYS_accept | libc::SYS_accept4 => Self::accept,
            libc::SYS_sendto => Self::send,
            libc::SYS_getsockname | libc::SYS_getpeername => |_, call, _, socket| tell_address(call, socket),
            libc::SYS_recvfrom | libc::SYS_recvmsg => |_, call, _, socket| tell_sender(call, socket),
            _ => return None,
        };
        let name = call.name_of(call.int(0)).unwrap_or_default();
        let inode = name.to_str().and_then(|name| name.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
        Some(match inode.and_then(|inode| Some((inode, *self.all.get(&inode)?))) {
            Some((inode, socket)) => answer(self, call, inode, socket),
            // A unix socket, which may name a service of the host's.
            None if call.number == libc::SYS_connect => Err(Errno::NOENT),
            None => Ok(Answer::Continue),
        })
    }

    fn remember(&mut self, end: &OwnedFd, socket: Socket) -> Result<u64> {
        let inode = rustix::fs::fstat(end)?.st_ino;
        if self.all.len() >= MAX_SOCKETS {
            self.all.pop_first();
        }
        self.all.insert(inode, socket);
        Ok(inode)
    }

    fn create(&mut self, call: &Call) -> Result {
        let (family, flags, protocol) = (call.int(0), call.int(1), call.int(2));
        let kind = match (family, flags & 0xf, protocol) {
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => Kind::Netlink,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Kind::Stream,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Kind::Datagram,
            _ => return Err(Errno::ACCESS),
        };
        // Such a pair keeps messages apart, and ignores the address that one is sent to.
        let pair = pair(if kind == Kind::Stream { SocketType::STREAM } else { SocketType::SEQPACKET })?;
        rustix::io::ioctl_fionbio(&pair.near, flags & libc::SOCK_NONBLOCK != 0)?;
        let any =
            if family == libc::AF_INET6 { IpAddr::from(Ipv6Addr::UNSPECIFIED) } else { Ipv4Addr::UNSPECIFIED.into() };
        let inode = self.remember(&pair.near, Socket { kind, local: SocketAddr::new(any, 0), peer: None })?;
        if kind == Kind::Datagram {
            self.network.try_send(Relayed::Datagrams(pair.far)).or(Err(Errno::NOBUFS))?;
            return call.give(&pair.near, flags);
        } else if self.unconnected.len() >= MAX_UNCONNECTED {
            self.unconnected.pop_first();
        }
        call.give(&self.unconnected.entry(inode).or_insert(pair).near, flags)
    }

    /// With a free port in place of 0.
    fn with_port(&mut self, address: SocketAddr) -> SocketAddr {
        let port = Some(address.port()).filter(|port| *port != 0).or_else(|| self.ports.next());
        SocketAddr::new(address.ip(), port.unwrap_or_default())
    }

    fn bind(&mut self, call: &Call, inode: u64, socket: Socket) -> Result {
        if let Some(address) = addresses::read(call, call.arguments[1])? {
            let local = self.with_port(address);
            self.all.insert(inode, Socket { local, ..socket });
        }
        DONE
    }

    fn connect(&mut self, call: &Call, inode: u64, socket: Socket) -> Result {
        let Some(peer) = addresses::read(call, call.arguments[1])? else { return DONE };
        let local = self.with_port(SocketAddr::new(in_family_of(socket.local, peer.ip()), socket.local.port()));
        // A signal may make a thread ask twice.
        if socket.kind == Kind::Stream && socket.peer != Some(peer) {
            let (ip, port) = (peer.ip().to_canonical(), peer.port());
            let is_local = ip.is_loopback() || ip.is_unspecified();
            let is_own = is_local && self.listeners.contains_key(&port);
            let is_open = is_own
                || match &self.monitor {
                    Some(monitor) => monitor.may_connect((ip, port).into()),
                    None => !is_local || port == CATCH_ALL_PORT || DATABASE_PORTS.contains(&port),
                };
            if !is_open {
                return Err(if is_local { Errno::CONNREFUSED } else { Errno::ACCESS });
            }
            let far = self.unconnected.remove(&inode).ok_or(Errno::ISCONN)?.far;
            match is_own {
                true => self.enqueue(port, far, local)?,
                false => self.network.try_send(Relayed::Stream(far, (ip, port).into())).or(Err(Errno::NOBUFS))?,
            }
        }
        self.all.insert(inode, Socket { local, peer: Some(peer), ..socket });
        DONE
    }

    fn listen(&mut self, _: &Call, inode: u64, socket: Socket) -> Result {
        let local = self.with_port(socket.local);
        if let Some(pair) = self.unconnected.remove(&inode) {
            if self.listeners.len() >= MAX_LISTENERS {
                self.listeners.pop_last();
            }
            self.all.insert(inode, Socket { local, ..socket });
            let (backlog, accepting) = Default::default();
            // A server may listen on one port in both families. The later socket gets the connections.
            let earlier = self.listeners.insert(local.port(), Listener { inode, pair, backlog, accepting });
            self.unconnected.extend(earlier.map(|earlier| (earlier.inode, earlier.pair)));
        }
        DONE
    }

    pub fn dial(&mut self, port: u16) -> Result<OwnedFd> {
        let (Pair { near, far }, from) = (pair(SocketType::STREAM)?, self.with_port((Ipv4Addr::LOCALHOST, 0).into()));
        self.enqueue(port, near, from).map(|()| far)
    }

    fn enqueue(&mut self, port: u16, end: OwnedFd, from: SocketAddr) -> Result<()> {
        let listener = self.listeners.get_mut(&port).filter(|listener| listener.backlog.len() < MAX_BACKLOG);
        let listener = listener.ok_or(Errno::CONNREFUSED)?;
        let ip = in_family_of(self.all.get(&listener.inode).ok_or(Errno::CONNREFUSED)?.local, from.ip());
        let socket = Socket { kind: Kind::Stream, local: (ip, port).into(), peer: Some((ip, from.port()).into()) };
        net::send(&listener.pair.far, &[0], AT_ONCE)?;
        listener.backlog.push_back((end, socket));
        for call in std::mem::take(&mut listener.accepting) {
            call.answer(self.hand_over(&call, port));
        }
        Ok(())
    }

    fn accept(&mut self, call: &Call, inode: u64, socket: Socket) -> Result {
        match self.unconnected.get(&inode) {
            Some(pair) if rustix::fs::fcntl_getfl(&pair.near)?.contains(OFlags::NONBLOCK) => Err(Errno::AGAIN),
            Some(_) => Ok(Answer::Later),
            None => self.hand_over(call, socket.local.port()),
        }
    }

    fn hand_over(&mut self, call: &Call, port: u16) -> Result {
        let listener = self.listeners.get_mut(&port).ok_or(Errno::INVAL)?;
        let Some((end, socket)) = listener.backlog.front() else {
            if rustix::fs::fcntl_getfl(&listener.pair.near)?.contains(OFlags::NONBLOCK) {
                return Err(Errno::AGAIN);
            }
            listener.accepting.push_front(call.clone());
            listener.accepting.truncate(MAX_BACKLOG);
            return Ok(Answer::Later);
        };
        let flags = if call.number == libc::SYS_accept4 { call.int(3) } else { 0 };
        if let Some(peer) = socket.peer.filter(|_| call.arguments[1] != 0) {
            addresses::write(call, &addresses::encode(peer), call.arguments[1], call.arguments[2])?;
        }
        rustix::io::ioctl_fionbio(end, flags & libc::SOCK_NONBLOCK != 0)?;
        let given = call.give(end, flags)?;
        let _ = net::recv(&listener.pair.near, &mut [0], RecvFlags::DONTWAIT);
        if let Some((end, socket)) = listener.backlog.pop_front() {
            self.remember(&end, socket)?;
        }
        Ok(given)
    }

    fn send(&mut self, call: &Call, inode: u64, socket: Socket) -> Result {
        match (socket.kind, self.unconnected.get(&inode)) {
            // Every list of interfaces, addresses or routes is empty.
            (Kind::Netlink, Some(pair)) => {
                let sequence = call.read::<4>(call.arguments[1].wrapping_add(8))?;
                let (kind, flags) = ((libc::NLMSG_DONE as u16).to_ne_bytes(), (libc::NLM_F_MULTI as u16).to_ne_bytes());
                net::send(
                    &pair.far,
                    &[&20_u32.to_ne_bytes()[..], &kind, &flags, &sequence, &[0; 8]].concat(),
                    AT_ONCE,
                )?;
                return Ok(Answer::Value(call.arguments[2] as i64));
            }
            (Kind::Datagram, _) => {
                self.all.insert(inode, Socket { peer: addresses::read(call, call.arguments[4])?, ..socket });
            }
            _ => {}
        }
        Ok(Answer::Continue)
    }
}

fn encoded(socket: Socket, address: Option<SocketAddr>) -> Option<Vec<u8>> {
    match socket.kind {
        Kind::Netlink => Some([&(libc::AF_NETLINK as u16).to_ne_bytes()[..], &[0; 10]].concat()),
        _ => address.map(addresses::encode),
    }
}

fn tell_address(call: &Call, socket: Socket) -> Result {
    let address = if call.number == libc::SYS_getsockname { Some(socket.local) } else { socket.peer };
    addresses::write(call, &encoded(socket, address).ok_or(Errno::NOTCONN)?, call.arguments[1], call.arguments[2])
}

/// Resolvers check whom a reply is from. The kernel has no sender to report, so it leaves what is written here.
fn tell_sender(call: &Call, socket: Socket) -> Result {
    if let Some(sender) = encoded(socket, socket.peer).filter(|_| socket.kind != Kind::Stream) {
        let [_, header, _, _, buffer, size_at] = call.arguments;
        let (buffer, size_at) = match call.number {
            libc::SYS_recvmsg => (u64::from_ne_bytes(call.read(header)?), header.wrapping_add(8)),
            _ => (buffer, size_at),
        };
        if buffer != 0 {
            addresses::write(call, &sender, buffer, size_at)?;
        }
    }
    Ok(Answer::Continue)
}
