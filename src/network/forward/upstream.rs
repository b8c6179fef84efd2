//! Dials the real host: directly, or for HTTP through the user's proxy.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::select_ok;
use hyper::Request;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::{Route, canonical_host};
use crate::network::Stream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address is waited for before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(100);

pub struct Upstream {
    proxies: Matcher,
}

impl Upstream {
    pub fn from_environment() -> Self {
        Self { proxies: Matcher::from_env() }
    }
}

impl Route {
    pub(super) fn proxy(&self, is_tls: bool) -> Option<Intercept> {
        let url = format!("{}://{}", if is_tls { "https" } else { "http" }, self.peer).parse().ok()?;
        self.forwarder.upstream.proxies.intercept(&url).filter(|_| canonical_host(&self.peer.host) != "localhost")
    }

    /// The name is looked up once, so the addresses that were checked are those that are dialled.
    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let (host, port) = (canonical_host(&self.peer.host), self.peer.port);
        let found = match &*host {
            "localhost" => vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()],
            _ => lookup_host((host, port))
                .await
                .map_err(|error| io::Error::new(io::ErrorKind::NotFound, error))?
                .collect(),
        };
        Some(self.gate().may_dial(&self.peer, found))
            .filter(|all| !all.is_empty())
            .ok_or(io::ErrorKind::PermissionDenied.into())
    }

    pub(super) async fn direct(&self) -> io::Result<TcpStream> {
        if let Some(stream) = self.early.lock().take() {
            return Ok(stream);
        }
        let attempt = |(address, turn)| {
            Box::pin(async move {
                if turn > 0 {
                    sleep(HEAD_START * turn).await;
                }
                TcpStream::connect(address).await
            })
        };
        let attempts = select_ok(self.addresses().await?.into_iter().zip(0..).map(attempt));
        let (stream, _) = timeout(CONNECT_TIMEOUT, attempts).await??;
        stream.set_nodelay(true).map(|()| stream)
    }

    /// A name that only the proxy can look up is left to it.
    pub(super) async fn to_proxy(&self, proxy: &Intercept) -> io::Result<TcpStream> {
        self.early.lock().take();
        if let Some(error) = self.addresses().await.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            return Err(error);
        }
        let Some(host) = proxy.uri().host().filter(|_| proxy.uri().scheme_str() == Some("http")) else {
            self.gate().refuse(&self.peer, "the guard can use only a proxy whose address starts with http://");
            return Err(io::ErrorKind::Unsupported.into());
        };
        let address = (host.trim_matches(['[', ']']), proxy.uri().port_u16().unwrap_or(80));
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
        stream.set_nodelay(true).map(|()| stream)
    }

    /// A connection to carry TLS.
    pub(super) async fn tunnel(&self) -> io::Result<Box<dyn Stream>> {
        let Some(proxy) = self.proxy(true) else { return Ok(Box::new(self.direct().await?)) };
        let stream = TokioIo::new(self.to_proxy(&proxy).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        let request = Request::connect(self.peer.to_string()).header(HOST, self.peer.to_string());
        let request =
            proxy.basic_auth().into_iter().fold(request, |request, login| request.header(PROXY_AUTHORIZATION, login));
        let request = request.body(String::new()).map_err(io::Error::other)?;
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            self.gate().refuse(&self.peer, &format!("your proxy answered {}", response.status()));
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
    }
}
