//! Finds the HTTP endpoint of a launched server.

mod probes;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::task::JoinSet;
use url::Url;

use super::Instance;
use crate::client::http::{self, Options};
use crate::client::{Client, Failure};
use crate::model::endpoint::Transport;
use crate::sandbox::Dialer;

const USUAL_PATHS: &[&str] =
    &["/mcp", "/sse", "/", "/api/mcp", "/v1/mcp", "/mcp/sse", "/mcp/v1", "/message", "/stream"];
const POLL_PERIOD: Duration = Duration::from_millis(10);
/// A stdio server may open a port for something else just before it answers.
const STDIO_HEAD_START: Duration = Duration::from_millis(100);

/// An endpoint that has completed the handshake.
pub struct FoundEndpoint {
    pub http: http::Endpoint,
    pub transport: Transport,
    /// `None` for a remote server.
    pub listens_on: Option<SocketAddr>,
    pub _bridge: Option<JoinSet<()>>,
}

/// Waits for the server to listen, and tries each port that it opens. Fails only if it needs authorization.
pub async fn find(
    instance: &Instance<'_>,
    dialer: &Dialer,
    last_failure: &mut Option<String>,
) -> Result<(Client, FoundEndpoint), Failure> {
    let settings = instance.settings;
    let mut pause = STDIO_HEAD_START;
    loop {
        let mut listeners = instance.journal.listeners();
        listeners.retain(|address| settings.url.as_ref().and_then(Url::port).is_none_or(|port| port == address.port()));
        if listeners.is_empty() {
            tokio::time::sleep(POLL_PERIOD).await;
            continue;
        }
        tokio::time::sleep(pause).await;
        pause *= 2;
        for listens_on in listeners {
            match try_paths(instance, dialer, listens_on).await {
                Err(failure) if !failure.needs_authorization() => {
                    *last_failure = Some(format!("on port {}, {failure}", listens_on.port()));
                }
                outcome => return outcome,
            }
        }
    }
}

async fn try_paths(
    instance: &Instance<'_>,
    dialer: &Dialer,
    listens_on: SocketAddr,
) -> Result<(Client, FoundEndpoint), Failure> {
    let settings = instance.settings;
    let loopback = if listens_on.is_ipv6() { IpAddr::from(Ipv6Addr::LOCALHOST) } else { Ipv4Addr::LOCALHOST.into() };
    let address =
        SocketAddr::new(if listens_on.ip().is_unspecified() { loopback } else { listens_on.ip() }, listens_on.port());
    let malformed = |error: &dyn std::error::Error| Failure::Malformed(error.to_string());
    let (socket, bridge) = bridge(dialer.clone(), address).map_err(|error| malformed(&error))?;
    let mut url = Url::parse(&format!("http://localhost:{}", address.port())).map_err(|error| malformed(&error))?;
    url.set_query(settings.url.as_ref().and_then(Url::query));
    let origin = http::Endpoint::new(url.clone(), &Options { unix_socket: Some(socket), ..settings.http.clone() })?;
    let mut first_failure = None;
    for path in settings.url.as_ref().map_or(USUAL_PATHS.to_vec(), |url| vec![url.path()]) {
        url.set_path(path);
        let endpoint = origin.at(url.clone());
        match endpoint.connect(settings.transport, instance.host()).await {
            Ok((client, transport)) => {
                let (listens_on, _bridge) = (Some(listens_on), Some(bridge));
                return Ok((client, FoundEndpoint { http: endpoint, transport, listens_on, _bridge }));
            }
            Err(failure) if failure.rules_out_the_endpoint() => return Err(failure),
            Err(failure) => drop(first_failure.get_or_insert(failure)),
        }
    }
    Err(first_failure.unwrap_or(Failure::Closed))
}

/// The HTTP client cannot connect into a network namespace, so a unix socket forwards to `address` there.
fn bridge(dialer: Dialer, address: SocketAddr) -> io::Result<(String, JoinSet<()>)> {
    let name = format!("mcp-behave-{:x}", rand::random::<u128>());
    let listener =
        std::os::unix::net::UnixListener::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(&name)?)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let mut task = JoinSet::new();
    task.spawn(async move {
        let mut copies = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            let is_ours = client.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id() as i32));
            if is_ours && let Ok(mut server) = dialer.connect(address).await {
                copies.spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
            }
            while copies.try_join_next().is_some() {}
        }
    });
    Ok((format!("\0{name}"), task))
}
