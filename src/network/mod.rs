//! The imitation network: answers for every name, address and port in a sealed sandbox. It sees sockets, and
//! knows nothing of processes or calls.

mod capture;
mod connection;
mod dns;
mod graphql;
mod mock;
mod replies;
pub mod reverse;
mod smtp;
mod tls;
mod web;
mod websocket;

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use capture::{CapturedRequest, Traffic};
pub use mock::Mocks;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use self::capture::Peer;
use self::tls::Authority;
use crate::model::traffic::{Replies, Wire};

const MAX_CONNECTIONS: usize = 200;

/// What one sandbox has sent, and how it is answered.
#[derive(Default)]
struct State {
    traffic: Traffic,
    kept_bytes: usize,
    replies: Replies,
    loopback_port: Option<u16>,
    /// Cloned by each connection on which the network may have to speak first.
    waiting: Arc<()>,
    /// Whether a request since the last check could have downloaded code. `None` if there was no request.
    may_fetch_code: Option<bool>,
}

/// Shared by an audit, so that a name keeps its address in every sandbox.
struct Shared {
    names: Mutex<dns::NameTable>,
    requests: AtomicUsize,
    authority: Authority,
    mocks: Mocks,
}

#[derive(Clone)]
pub struct Network {
    shared: Arc<Shared>,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub fn new(mocks: Mocks) -> io::Result<Self> {
        let authority = Authority::new().map_err(io::Error::other)?;
        let shared = Arc::new(Shared { names: Mutex::default(), requests: 0.into(), authority, mocks });
        Ok(Self { shared, state: Arc::default() })
    }

    /// For another sandbox of the same audit.
    pub fn for_another_sandbox(&self) -> Self {
        Self { shared: self.shared.clone(), state: Arc::default() }
    }

    /// A port on which it answers on the sandbox's loopback.
    pub fn loopback_port(&self) -> Option<u16> {
        self.state().loopback_port
    }

    /// The certificate of the run's authority, in PEM form.
    pub fn certificate(&self) -> &str {
        &self.shared.authority.certificate
    }

    /// Answers on these sockets until the returned tasks are dropped.
    pub fn serve(&self, tcp: Vec<std::net::TcpListener>, udp: Vec<std::net::UdpSocket>) -> io::Result<JoinSet<()>> {
        tracing::debug!(tcp = tcp.len(), udp = udp.len(), "serving the imitation network");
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

    /// The other reply modes that could reveal more, given the requests since the last check.
    pub fn take_replies_to_try(&self) -> &'static [Replies] {
        match self.state().may_fetch_code.take() {
            Some(true) => &[Replies::Failing, Replies::Scripts],
            Some(false) => &[Replies::Failing],
            None => &[],
        }
    }

    /// Whether a sleeping server is about to hear from the network.
    pub fn is_reply_pending(&self) -> bool {
        Arc::strong_count(&self.state().waiting) > 1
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
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn names(&self) -> MutexGuard<'_, dns::NameTable> {
        self.shared.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn accept(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = listener.accept().await;
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((stream, _)) if connections.len() < MAX_CONNECTIONS => {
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
            let Some(answer) = answer else {
                if let Some(record) = self.record(&Peer::new(String::new(), None), Wire::Udp, |_| {}) {
                    record.add_to_body(&datagram[..length]);
                }
                continue;
            };
            answer.host.and_then(|host| self.record(&Peer::new(host, None), Wire::Dns, |_| {}));
            let _ = socket.send_to(&answer.reply, sender).await;
        }
    }
}
