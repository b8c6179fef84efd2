//! The imitation network: what answers for every name, address and port inside the sealed one. It sees sockets, and
//! knows nothing of processes or calls.

mod connection;
mod dns;
mod mock;
mod replies;
pub mod reverse;
mod smtp;
mod tls;
mod web;
mod websocket;

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use mock::Mocks;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use self::tls::Authority;
use crate::model::event::{Micros, now};
use crate::model::traffic::{Replies, Request, Wire};

const MOST_REQUESTS: usize = 20_000;
const MOST_CONNECTIONS: usize = 200;
const MAX_BODY_BYTES: usize = 1 << 20;
/// Past this much in all, only the start of each body is kept.
const MOST_KEPT_BYTES: usize = 24 << 20;
const SMALLEST_BODY: usize = 512;

/// A request as it arrived, before anyone knows whose it is.
pub struct Captured {
    pub request: Request,
    pub body: Vec<u8>,
    /// When its connection was accepted.
    pub connected_at: Micros,
    pub is_first_of_connection: bool,
}

#[derive(Default)]
pub struct Traffic {
    pub captured: Vec<Captured>,
    /// Those past the limit.
    pub dropped: u64,
}

/// What one sandbox has sent, and how it is answered.
#[derive(Default)]
struct State {
    traffic: Traffic,
    kept_bytes: usize,
    replies: Replies,
    loopback_port: Option<u16>,
    /// Connections to which the network has yet to speak first.
    waiting: usize,
    /// Whether a request since the last look could have been a download of code.
    had_plain_get: Option<bool>,
}

/// One for an audit, so that a name keeps its address in every sandbox.
struct Shared {
    names: Mutex<dns::Names>,
    requests: AtomicUsize,
    authority: Authority,
    mocks: Mocks,
}

#[derive(Clone)]
pub struct Network(Arc<Shared>, Arc<Mutex<State>>);

impl Network {
    pub fn new(mocks: Mocks) -> io::Result<Self> {
        let authority = Authority::new().map_err(io::Error::other)?;
        Ok(Self(Arc::new(Shared { names: Mutex::default(), requests: 0.into(), authority, mocks }), Arc::default()))
    }

    /// For another sandbox of the same audit.
    pub fn beside(&self) -> Self {
        Self(self.0.clone(), Arc::default())
    }

    /// A port on which it answers on the sandbox's loopback.
    pub fn loopback_port(&self) -> Option<u16> {
        self.state().loopback_port
    }

    /// The certificate of the run's authority, in PEM form.
    pub fn certificate(&self) -> &str {
        &self.0.authority.certificate
    }

    /// Answers on these sockets until the returned tasks are dropped.
    pub fn serve(&self, tcp: Vec<std::net::TcpListener>, udp: Vec<std::net::UdpSocket>) -> io::Result<JoinSet<()>> {
        let mut tasks = JoinSet::new();
        for listener in tcp {
            listener.set_nonblocking(true)?;
            let address = listener.local_addr()?;
            self.names().has_ipv6 |= address.is_ipv6();
            self.state().loopback_port = Some(address.port());
            tasks.spawn(self.clone().accept(TcpListener::from_std(listener)?));
        }
        for socket in udp {
            socket.set_nonblocking(true)?;
            tasks.spawn(self.clone().answer_datagrams(UdpSocket::from_std(socket)?));
        }
        Ok(tasks)
    }

    pub fn set_replies(&self, replies: Replies) {
        self.state().replies = replies;
    }

    /// The other ways of answering that could show more, given what was asked since the last look.
    pub fn take_replies_to_try(&self) -> &'static [Replies] {
        match self.state().had_plain_get.take() {
            Some(true) => &[Replies::Failing, Replies::Scripts],
            Some(false) => &[Replies::Failing],
            None => &[],
        }
    }

    /// Whether a sleeping server is about to hear from the network.
    pub fn owes_an_answer(&self) -> bool {
        self.state().waiting > 0
    }

    pub fn take_traffic(&self) -> Traffic {
        let mut state = self.state();
        state.kept_bytes = 0;
        std::mem::take(&mut state.traffic)
    }

    pub fn host_names(&self) -> BTreeMap<IpAddr, String> {
        self.names().by_address.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn names(&self) -> MutexGuard<'_, dns::Names> {
        self.0.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn accept(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = listener.accept().await;
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((stream, _)) if connections.len() < MOST_CONNECTIONS => {
                    drop(connections.spawn(connection::serve(self.clone(), stream)))
                }
                _ => self.state().traffic.dropped += 1,
            }
            tokio::task::yield_now().await;
        }
    }

    async fn answer_datagrams(self, socket: UdpSocket) {
        let mut datagram = vec![0; 65536];
        while let Ok((length, sender)) = socket.recv_from(&mut datagram).await {
            let answer = self.names().answer(&datagram[..length]);
            let peer = |host: &str| Peer {
                host: host.to_owned(),
                address: None,
                connected_at: now(),
                requests: Arc::default(),
            };
            let Some(answer) = answer else {
                if let Some(record) = self.record(&peer(""), Wire::Udp, |_| {}) {
                    record.add_to_body(&datagram[..length]);
                }
                continue;
            };
            answer.host.iter().for_each(|host| drop(self.record(&peer(host), Wire::Dns, |_| {})));
            let _ = socket.send_to(&answer.reply, sender).await;
        }
    }

    /// Notes a request at once, so that one which never ends is not lost. `None` past the limit.
    fn record(&self, peer: &Peer, protocol: Wire, fill: impl FnOnce(&mut Request)) -> Option<Record> {
        let mut state = self.state();
        let number = self.0.requests.fetch_add(1, Ordering::Relaxed);
        if number >= MOST_REQUESTS {
            state.traffic.dropped += 1;
            return None;
        }
        let mut request = Request {
            number,
            at: now(),
            step: 0,
            actor: None,
            protocol,
            host: peer.host.clone(),
            address: peer.address,
            method: String::new(),
            path: String::new(),
            headers: Vec::new(),
            body: String::new(),
            body_bytes: 0,
            recipients: Vec::new(),
        };
        fill(&mut request);
        state.kept_bytes += request.path.len()
            + request.headers.iter().map(|(name, value)| name.len() + value.len() + 48).sum::<usize>();
        if state.kept_bytes > 2 * MOST_KEPT_BYTES {
            state.traffic.dropped += 1;
            return None;
        }
        if protocol != Wire::Dns {
            state.had_plain_get = Some(state.had_plain_get == Some(true) || replies::could_be_code(&request));
        }
        let is_first_of_connection = peer.requests.fetch_add(1, Ordering::Relaxed) == 0;
        state.traffic.captured.push(Captured {
            request,
            body: Vec::new(),
            connected_at: peer.connected_at,
            is_first_of_connection,
        });
        Some(Record { network: self.clone(), number })
    }
}

/// The far end of a connection, as the server imagines it.
#[derive(Clone)]
struct Peer {
    host: String,
    address: Option<SocketAddr>,
    connected_at: Micros,
    requests: Arc<AtomicUsize>,
}

/// A request that is still arriving.
struct Record {
    network: Network,
    number: usize,
}

impl Record {
    fn add_to_body(&self, bytes: &[u8]) {
        let State { traffic, kept_bytes, .. } = &mut *self.network.state();
        let Ok(index) = traffic.captured.binary_search_by_key(&self.number, |it| it.request.number) else { return };
        let captured = &mut traffic.captured[index];
        let limit = if *kept_bytes < MOST_KEPT_BYTES { MAX_BODY_BYTES } else { SMALLEST_BODY };
        let kept = &bytes[..bytes.len().min(limit.saturating_sub(captured.body.len()))];
        captured.body.extend(kept);
        captured.request.body_bytes += bytes.len() as u64;
        *kept_bytes += kept.len();
    }
}
