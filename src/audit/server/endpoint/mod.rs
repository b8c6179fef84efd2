//! Finds the HTTP endpoint of a launched server.

mod probes;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::task::JoinSet;
use url::Url;

use super::Instance;
use crate::client::http::{self, Options, USUAL_PATHS};
use crate::client::{Client, Failure};
use crate::model::endpoint::Transport;
use crate::sandbox::Dialer;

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
    let (socket, bridge) = dialer.bridge(address).map_err(|error| malformed(&error))?;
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
