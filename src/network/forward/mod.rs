//! The network of a guarded server. Each name and connection is put to a `Gate`, and then really made.
//!
//! `names` answers DNS, and `upstream` dials. HTTP goes through `web`, also inside TLS, so that `swap` can exchange
//! decoys for secrets and back. Any other protocol is copied as it is.

pub(super) mod fuzzing;
mod names;
mod swap;
mod trust;
mod upstream;
mod web;

use std::io::{self, Cursor};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::server::Acceptor;

pub use self::names::{Names, canonical_host};
use self::swap::Scrubber;
pub use self::swap::Swap;
pub use self::trust::Trust;
use self::upstream::Upstream;
use super::connection::{Stream, WEB_PORTS, is_http, is_tls};
use super::{Relayed, unix_stream};

const MAX_CONNECTIONS: usize = 1_000;
const MAX_HELLO_BYTES: usize = 64 << 10;
/// A client that is silent for this long may be waiting for a greeting.
const GREETING_DELAY: Duration = Duration::from_millis(5);
const CHUNK_BYTES: usize = 32 << 10;
/// How much of one chunk is searched again with the next, since a decoy may lie across both.
const OVERLAP_BYTES: usize = 256;

/// Where the server meant to connect.
#[derive(Clone, Debug)]
pub struct Peer {
    /// A name, or else an address.
    pub host: String,
    pub port: u16,
}

/// Each refusal is also recorded.
pub trait Gate: Send + Sync {
    fn may_resolve(&self, name: &str) -> bool;
    /// Whether a connection may still be used.
    fn is_open(&self, peer: &Peer) -> bool;
    /// Those of the peer's addresses that may be dialled.
    fn may_dial(&self, peer: &Peer, addresses: Vec<SocketAddr>) -> Vec<SocketAddr>;
    /// Whether these bytes hold no secret that must not reach the peer.
    fn may_send(&self, peer: &Peer, bytes: &[u8]) -> bool;
    /// The secrets that belong to the peer.
    fn swaps(&self, peer: &Peer) -> Vec<Swap>;
    /// Records a refusal that no policy could lift.
    fn refuse(&self, peer: &Peer, why: &str);
}

pub struct Forwarder {
    gate: Arc<dyn Gate>,
    names: Arc<Names>,
    trust: Trust,
    upstream: Upstream,
    /// The hosts whose client did not trust the guard's authority.
    opaque_hosts: parking_lot::Mutex<std::collections::HashSet<String>>,
}

/// One connection of the server's.
struct Route {
    forwarder: Arc<Forwarder>,
    peer: Peer,
    /// The connection that was made in case the peer speaks first.
    early: parking_lot::Mutex<Option<TcpStream>>,
}

impl std::fmt::Display for Peer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

impl Forwarder {
    pub fn new(gate: Arc<dyn Gate>, names: Arc<Names>, trust: Trust) -> Self {
        Self { gate, names, trust, upstream: Upstream::from_environment(), opaque_hosts: Default::default() }
    }

    /// Only the supervisor can add to `relayed`, so no other process is served.
    pub async fn serve(self: Arc<Self>, mut relayed: mpsc::Receiver<Relayed>) {
        let mut connections = JoinSet::new();
        while let Some(socket) = relayed.recv().await {
            while connections.try_join_next().is_some() {}
            match socket {
                Relayed::Stream(_, address) if connections.len() >= MAX_CONNECTIONS => {
                    self.gate.refuse(&self.names.peer_at(address), "the server has too many connections");
                }
                Relayed::Stream(socket, address) => {
                    let route = Arc::new(Route {
                        forwarder: self.clone(),
                        peer: self.names.peer_at(address),
                        early: None.into(),
                    });
                    connections.spawn(async move { route.forward(unix_stream(socket)?).await });
                }
                Relayed::Datagrams(_) if connections.len() >= MAX_CONNECTIONS => {}
                Relayed::Datagrams(socket) => drop(connections.spawn(names::serve(self.clone(), socket))),
            }
        }
    }
}

impl Route {
    fn gate(&self) -> &dyn Gate {
        &*self.forwarder.gate
    }

    async fn forward(self: Arc<Self>, client: UnixStream) -> io::Result<()> {
        let mut client = BufReader::with_capacity(CHUNK_BYTES, client);
        tokio::select! {
            biased;
            start = client.fill_buf() => drop(start?),
            greeted = self.greeting(), if !WEB_PORTS.contains(&self.peer.port) => greeted?,
        }
        match client.buffer() {
            start if is_tls(start) => self.forward_tls(Box::new(client)).await,
            start if is_http(start) => web::serve(self, Box::new(client), None).await,
            _ => self.copy(Box::new(client), Box::new(self.direct().await?), Scrubber::default()).await,
        }
    }

    /// Resolves once the peer has spoken.
    async fn greeting(&self) -> io::Result<()> {
        tokio::time::sleep(GREETING_DELAY).await;
        match self.direct().await {
            Ok(stream) => {
                let watched = TcpStream::from_std(std::os::fd::AsFd::as_fd(&stream).try_clone_to_owned()?.into())?;
                *self.early.lock() = Some(stream);
                watched.peek(&mut [0]).await.map(drop)
            }
            // The proxy may reach what this machine cannot.
            Err(_) if self.proxy(true).is_some() || self.proxy(false).is_some() => std::future::pending().await,
            Err(error) => Err(error),
        }
    }

    async fn forward_tls(self: Arc<Self>, mut client: Box<dyn Stream>) -> io::Result<()> {
        let (hello, named, protocols) = read_hello(&mut client).await?;
        let (reader, writer) = tokio::io::split(client);
        let client = tokio::io::join(Cursor::new(hello).chain(reader), writer);
        let name = named.unwrap_or_else(|| self.peer.host.clone());
        if canonical_host(&name) != canonical_host(&self.peer.host) {
            self.gate().refuse(&self.peer, "its TLS names another host than the one that was dialled");
            return Ok(());
        }
        let has_secrets = !self.gate().swaps(&self.peer).is_empty();
        let is_web = match &protocols[..] {
            [] => WEB_PORTS.contains(&self.peer.port) || has_secrets,
            offered => offered.iter().any(|name| name.starts_with(b"http/") || name == b"h2"),
        };
        if !is_web || self.forwarder.opaque_hosts.lock().contains(&name) {
            let upstream = if is_web { self.tunnel().await? } else { Box::new(self.direct().await?) };
            return self.copy(Box::new(client), upstream, Scrubber::default()).await;
        }
        let config = self.forwarder.trust.authority.config_for(&name, &["http/1.1", "h2", "http/1.0"]);
        match TlsAcceptor::from(config.ok_or(io::ErrorKind::InvalidInput)?).accept(client).await {
            Ok(client) => web::serve(self, Box::new(client), Some(name)).await,
            // The client sent an alert.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                let next =
                    if has_secrets { "so give it its secret with `as_is`" } else { "and a second try will work" };
                self.gate().refuse(&self.peer, &format!("the server does not trust the guard's certificate, {next}"));
                self.forwarder.opaque_hosts.lock().extend((!has_secrets).then_some(name));
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Copies both ways, for as long as the gate allows.
    async fn copy(&self, client: Box<dyn Stream>, upstream: Box<dyn Stream>, mut scrubber: Scrubber) -> io::Result<()> {
        let ((mut from_client, mut to_client), (mut from_peer, mut to_peer)) =
            (tokio::io::split(client), tokio::io::split(upstream));
        let outward = async {
            let (mut chunk, mut recent) = (vec![0; CHUNK_BYTES], Vec::new());
            while let length @ 1.. = from_client.read(&mut chunk).await? {
                self.check(&mut recent, &chunk[..length])?;
                to_peer.write_all(&chunk[..length]).await?;
                to_peer.flush().await?;
            }
            to_peer.shutdown().await
        };
        let inward = async {
            let mut chunk = vec![0; CHUNK_BYTES];
            while let length @ 1.. = from_peer.read(&mut chunk).await? {
                to_client.write_all(&scrubber.scrub(&chunk[..length])).await?;
                to_client.flush().await?;
            }
            to_client.write_all(&scrubber.finish()).await?;
            to_client.shutdown().await
        };
        tokio::try_join!(outward, inward).map(drop)
    }

    /// Fails unless `chunk` may be sent. `recent` keeps the end of what was sent before it.
    fn check(&self, recent: &mut Vec<u8>, chunk: &[u8]) -> io::Result<()> {
        recent.extend(chunk);
        let is_allowed = self.gate().is_open(&self.peer) && self.gate().may_send(&self.peer, recent);
        recent.drain(..recent.len().saturating_sub(OVERLAP_BYTES));
        if is_allowed { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }
}

/// The bytes of a ClientHello, the host that it names, and the protocols that it offers.
async fn read_hello(client: &mut Box<dyn Stream>) -> io::Result<(Vec<u8>, Option<String>, Vec<Vec<u8>>)> {
    let (mut bytes, mut acceptor) = (Vec::with_capacity(4096), Acceptor::default());
    while bytes.len() < MAX_HELLO_BYTES
        && let length @ 1.. = client.read_buf(&mut bytes).await?
    {
        let mut new = &bytes[bytes.len() - length..];
        while !new.is_empty() {
            acceptor.read_tls(&mut new)?;
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                let hello = accepted.client_hello();
                let protocols = hello.alpn().into_iter().flatten().map(Vec::from).collect();
                return Ok((bytes, hello.server_name().map(str::to_lowercase), protocols));
            }
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
