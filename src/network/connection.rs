//! Works out what a connection speaks from its first bytes, and hands it on.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Network, Peer, replies, smtp, web};
use crate::model::event::now;
use crate::model::traffic::{Replies, Wire};

/// On these ports the client speaks first, however long it takes. On others it may be waiting for a greeting.
const WEB_PORTS: &[u16] = &[80, 443, 8000, 8080, 8443];
const MAIL_PORTS: &[u16] = &[25, 587, 2525];
const MAIL_OVER_TLS: u16 = 465;
const TIME_TO_SPEAK: Duration = Duration::from_millis(300);
const IDLE_TIME: Duration = Duration::from_secs(30);
const METHODS: &[&str] = &["GET ", "POST ", "PUT ", "DELETE ", "PATCH ", "HEAD ", "OPTIONS ", "CONNECT ", "PRI * "];

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub type Buffered = BufReader<Box<dyn Stream>>;

pub async fn serve(network: Network, stream: TcpStream) {
    let Some(address) = destination(&stream) else { return };
    let _ = stream.set_nodelay(true);
    let named = network.names().by_address.get(&address.ip()).cloned();
    let host = named.unwrap_or_else(|| address.ip().to_string());
    let peer = Peer { host, address: Some(address), connected_at: now(), requests: Default::default() };
    let mut stream: Buffered = BufReader::new(Box::new(stream));
    if MAIL_PORTS.contains(&address.port()) {
        return smtp::serve(&network, peer, stream).await;
    }
    let mut start = first_bytes(&network, &mut stream, address.port()).await;
    let is_tls = start.starts_with(&[0x16, 0x03]);
    if is_tls {
        let Some(inner) = network.accept_tls(&peer, stream).await else { return };
        if address.port() == MAIL_OVER_TLS {
            return smtp::serve(&network, peer, inner).await;
        }
        stream = inner;
        start = first_bytes(&network, &mut stream, address.port()).await;
        // Node checks a certificate after the handshake, and hangs up without a word.
        if start.is_empty() && WEB_PORTS.contains(&address.port()) {
            return drop(network.record(&peer, Wire::RefusedTls, |_| {}));
        }
    }
    if METHODS.iter().any(|method| start.starts_with(method.as_bytes())) && start.windows(6).any(|it| it == b" HTTP/") {
        return web::serve(network, peer, stream, is_tls).await;
    }
    serve_raw(&network, &peer, stream, start.is_empty()).await;
}

/// Where the connection was going before it was redirected.
fn destination(stream: &TcpStream) -> Option<SocketAddr> {
    use rustix::net::sockopt::{ip_original_dst, ipv6_original_dst};
    let local = stream.local_addr().ok()?;
    let original = if local.is_ipv4() {
        ip_original_dst(stream).map(SocketAddr::from)
    } else {
        ipv6_original_dst(stream).map(SocketAddr::from)
    };
    let address = original.unwrap_or(local);
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

async fn first_bytes(network: &Network, stream: &mut Buffered, port: u16) -> Vec<u8> {
    let _waiting = (!WEB_PORTS.contains(&port)).then(|| Waiting::new(network));
    let patience = if WEB_PORTS.contains(&port) { IDLE_TIME } else { TIME_TO_SPEAK };
    timeout(patience, stream.fill_buf()).await.ok().and_then(Result::ok).unwrap_or_default().to_vec()
}

struct Waiting<'a>(&'a Network);

impl<'a> Waiting<'a> {
    fn new(network: &'a Network) -> Self {
        network.state().waiting += 1;
        Self(network)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().waiting -= 1;
    }
}

/// Says one line of shell, which shows if a shell is listening, and then only listens. A client of some other protocol
/// fails at once.
async fn serve_raw(network: &Network, peer: &Peer, mut stream: Buffered, is_silent: bool) {
    let Some(record) = network.record(peer, Wire::Tcp, |_| {}) else { return };
    let is_web_port = peer.address.is_some_and(|address| WEB_PORTS.contains(&address.port()));
    if network.state().replies != Replies::Failing && !(is_silent && is_web_port) {
        let _ = stream.write_all(replies::shell_line(record.number).as_bytes()).await;
    }
    let _ = stream.shutdown().await;
    let mut chunk = vec![0; 16 << 10];
    while let Ok(Ok(length @ 1..)) = timeout(IDLE_TIME, stream.read(&mut chunk)).await {
        record.add_to_body(&chunk[..length]);
    }
}
