//! The listener on loopback to which the browser returns from a login.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use url::{Host, Url};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REQUEST_LINE_BYTES: u64 = 16 << 10;

pub struct Callback {
    listener: TcpListener,
    pub redirect_uri: String,
}

pub fn query_value(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl Callback {
    /// A given URI is kept as it was typed, since it must match the registered one exactly.
    pub async fn listen(redirect_uri: Option<&str>) -> anyhow::Result<Self> {
        let url = redirect_uri.map(Url::parse).transpose()?;
        let ip = match url.as_ref().and_then(Url::host) {
            Some(Host::Ipv4(ip)) => ip.into(),
            Some(Host::Ipv6(ip)) => ip.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let address = SocketAddr::new(ip, url.as_ref().and_then(Url::port_or_known_default).unwrap_or(0));
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address} for `--redirect-uri`"))?;
        let any_port = format!("http://{}/callback", listener.local_addr()?);
        Ok(Self { listener, redirect_uri: redirect_uri.map_or(any_port, String::from) })
    }

    /// The URL at which the browser came back from this page.
    pub async fn wait(&self, page: &Url) -> anyhow::Result<Url> {
        let returned = tokio::time::timeout(LOGIN_TIMEOUT, self.accept(query_value(page, "state"))).await;
        returned.context("nobody logged in within 5 minutes")?
    }

    async fn accept(&self, state: Option<String>) -> anyhow::Result<Url> {
        let here = Url::parse(&self.redirect_uri)?;
        loop {
            let (mut browser, _) = self.listener.accept().await?;
            let mut line = String::new();
            let mut reader = BufReader::new((&mut browser).take(MAX_REQUEST_LINE_BYTES));
            // Browsers open spare connections, and say nothing on them.
            let _ = tokio::time::timeout(Duration::from_secs(1), reader.read_line(&mut line)).await;
            let asked = line.split(' ').nth(1).and_then(|target| here.join(target).ok());
            if let Some(url) = asked.filter(|url| url.path() == here.path() && query_value(url, "state") == state) {
                let page = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nYou can close this page.\n";
                let _ = browser.write_all(page).await;
                return Ok(url);
            }
        }
    }
}
