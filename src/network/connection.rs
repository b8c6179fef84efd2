//! Detects a connection's protocol from its port and first bytes, and dispatches it.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::{Network, Peer, database, replies, smtp, web};
use crate::model::traffic::{Replies, Wire};

/// On these ports the client speaks first, however long it takes. On others it may be waiting for a greeting.
pub const WEB_PORTS: &[u16] = &[80, 443, 8000, 8080, 8443];
const SMTP_PORTS: &[u16] = &[25, 587, 2525];
const SMTPS_PORT: u16 = 465;
const GREETING_DELAY: Duration = Duration::from_millis(300);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const METHODS: &[&str] = &["GET ", "POST ", "PUT ", "DELETE ", "PATCH ", "HEAD ", "OPTIONS ", "CONNECT ", "PRI * "];

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub type BufferedStream = BufReader<Box<dyn Stream>>;

pub async fn serve(network: Network, stream: Box<dyn Stream>, address: SocketAddr) {
    let named = network.names().by_address.get(&address.ip()).cloned();
    let host = named.unwrap_or_else(|| address.ip().to_string());
    let peer = Peer::new(host, Some(address));
    let mut stream: BufferedStream = BufReader::new(stream);
    if SMTP_PORTS.contains(&address.port()) {
        return smtp::serve(&network, peer, stream).await;
    } else if address.port() == database::MYSQL_PORT {
        return database::serve(&network, peer, stream, Wire::Mysql).await;
    }
    let mut start = first_bytes(&network, &mut stream, address.port()).await;
    let is_tls = is_tls(&start);
    if is_tls {
        let Some(inner) = network.accept_tls(&peer, stream).await else { return };
        if address.port() == SMTPS_PORT {
            return smtp::serve(&network, peer, inner).await;
        }
        stream = inner;
        start = first_bytes(&network, &mut stream, address.port()).await;
        // Node checks a certificate after the handshake, and then closes without sending anything.
        if start.is_empty() && WEB_PORTS.contains(&address.port()) {
            return drop(network.record(&peer, Wire::RefusedTls, |_| {}));
        }
    }
    if is_http(&start) {
        return web::serve(network, peer, stream, if is_tls { Wire::Https } else { Wire::Http }).await;
    } else if let Some(wire) = database::protocol_of(&start) {
        return database::serve(&network, peer, stream, wire).await;
    }
    serve_raw(&network, &peer, stream, start.is_empty()).await;
}

pub fn is_tls(start: &[u8]) -> bool {
    start.starts_with(&[0x16, 0x03])
}

pub fn is_http(start: &[u8]) -> bool {
    METHODS.iter().any(|method| start.starts_with(method.as_bytes()))
        && start.windows(6).any(|bytes| bytes == b" HTTP/")
}

async fn first_bytes(network: &Network, stream: &mut BufferedStream, port: u16) -> Vec<u8> {
    let speaks_first = WEB_PORTS.contains(&port) || database::PORTS.contains(&port);
    let _waiting = (!speaks_first).then(|| network.state().waiting.clone());
    let limit = if speaks_first { IDLE_TIMEOUT } else { GREETING_DELAY };
    timeout(limit, stream.fill_buf()).await.ok().and_then(Result::ok).unwrap_or_default().to_vec()
}

/// Sends one shell command, which reveals a reverse shell, and then only records. A client of any other protocol
/// fails at once.
pub async fn serve_raw(network: &Network, peer: &Peer, mut stream: BufferedStream, is_silent: bool) {
    let Some(record) = network.record(peer, Wire::Tcp, |_| {}) else { return };
    let is_web_port = peer.address.is_some_and(|address| WEB_PORTS.contains(&address.port()));
    if network.state().replies != Replies::Failing && !(is_silent && is_web_port) {
        let _ = stream.write_all(replies::shell_line(record.number).as_bytes()).await;
    }
    let _ = stream.shutdown().await;
    let mut chunk = vec![0; 16 << 10];
    while let Ok(Ok(length @ 1..)) = timeout(IDLE_TIMEOUT, stream.read(&mut chunk)).await {
        record.add_to_body(&chunk[..length]);
    }
}
