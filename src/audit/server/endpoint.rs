//! Finds the endpoint of a launched server, and asks any endpoint the few questions that the rules need.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::time::Duration;

use reqwest::Method;
use tokio::net::UnixListener;
use tokio::task::JoinSet;
use url::Url;

use super::Audit;
use crate::client::http::{self, Options, Question};
use crate::client::{Client, Failure};
use crate::model::endpoint::{Endpoint, FOREIGN_HOST, Purpose, Transport};
use crate::sandbox::Dialer;
use crate::secrets::values::redact_url;

const USUAL_PATHS: &[&str] =
    &["/mcp", "/sse", "/", "/api/mcp", "/v1/mcp", "/mcp/sse", "/mcp/v1", "/message", "/stream"];
/// A remote server is someone else's, and gets only the first few of each.
const ROUTES: &[&str] = &["/admin", "/connectors", "/transports", "/sessions", "/api/connectors", "/internal"];
const METADATA: &[&str] =
    &["/config", "/debug", "/.env", "/env", "/debug/vars", "/api/config", "/metrics", "/openapi.json"];
const REMOTE_PATHS: usize = 3;
const LOOKING_PERIOD: Duration = Duration::from_millis(10);
/// A stdio server may open a port for something else just before it answers.
const HEAD_START_OF_STDIO: Duration = Duration::from_millis(100);

/// An endpoint that has shaken hands.
pub struct Reached {
    pub endpoint: http::Endpoint,
    pub transport: Transport,
    /// `None` for a remote server.
    pub listens_on: Option<SocketAddr>,
    pub _bridge: Option<JoinSet<()>>,
}

impl Reached {
    pub async fn examine(&self, audit: &Audit<'_>) -> Endpoint {
        let url = &self.endpoint.url;
        let is_loopback = self.listens_on.map_or_else(|| http::is_loopback(url), |address| address.ip().is_loopback());
        let mut probes = Vec::new();
        for question in self.questions() {
            probes.extend(self.endpoint.probe(question).await);
        }
        let shown = audit.journal.redact(&redact_url(url.as_str()));
        let sent_credentials = !self.endpoint.headers.is_empty() || shown != url.as_str() || !url.username().is_empty();
        for probe in &mut probes {
            probe.path = audit.journal.redact(&probe.path);
        }
        let Self { transport, listens_on, .. } = *self;
        Endpoint { url: shown, transport, listens_on, is_loopback, sent_credentials, probes }
    }

    fn questions(&self) -> Vec<Question> {
        let own = self.endpoint.url.path();
        let is_launched = self.listens_on.is_some();
        let knock = if is_launched && self.transport == Transport::StreamableHttp { Method::POST } else { Method::GET };
        let origin = ("origin", format!("http://{FOREIGN_HOST}"));
        // After rebinding, a page's requests carry its own name as the host too.
        let host = http::is_loopback(&self.endpoint.url).then(|| ("host", FOREIGN_HOST.to_owned()));
        let ask = |purpose, method, path: &str, headers| Question { purpose, method, path: path.to_owned(), headers };
        let get = |purpose, path: &str| ask(purpose, Method::GET, path, Vec::new());
        let preflight = vec![origin.clone(), ("access-control-request-method", "POST".to_owned())];
        let mut questions = vec![
            ask(Purpose::Anonymous, knock.clone(), own, Vec::new()),
            ask(Purpose::ForeignOrigin, knock, own, [origin].into_iter().chain(host).collect()),
            ask(Purpose::Preflight, Method::OPTIONS, own, preflight),
            get(Purpose::Control, "/no-such-page"),
        ];
        let most = if is_launched { usize::MAX } else { REMOTE_PATHS };
        questions.extend((self.transport != Transport::Sse).then(|| get(Purpose::OtherTransport, "/sse")));
        questions.extend(ROUTES.iter().take(most).map(|path| get(Purpose::Route, path)));
        questions.extend(METADATA.iter().take(most).map(|path| get(Purpose::Metadata, path)));
        questions
    }
}

/// Waits for the server to listen, and tries each port that it opens. It fails only on what trying again cannot mend.
pub async fn find(
    audit: &Audit<'_>,
    dialer: &Dialer,
    last_failure: &mut Option<String>,
) -> Result<(Client, Reached), Failure> {
    let settings = audit.settings;
    let mut pause = HEAD_START_OF_STDIO;
    loop {
        let mut listeners = audit.journal.listeners();
        listeners.retain(|address| settings.url.as_ref().and_then(Url::port).is_none_or(|port| port == address.port()));
        if listeners.is_empty() {
            tokio::time::sleep(LOOKING_PERIOD).await;
            continue;
        }
        tokio::time::sleep(pause).await;
        pause *= 2;
        for listens_on in listeners {
            match try_paths(audit, dialer, listens_on).await {
                Err(failure) if !failure.needs_authorization() => {
                    *last_failure = Some(format!("on port {}, {failure}", listens_on.port()));
                }
                outcome => return outcome,
            }
        }
    }
}

async fn try_paths(audit: &Audit<'_>, dialer: &Dialer, listens_on: SocketAddr) -> Result<(Client, Reached), Failure> {
    let settings = audit.settings;
    let loopback = if listens_on.is_ipv6() { IpAddr::from(Ipv6Addr::LOCALHOST) } else { Ipv4Addr::LOCALHOST.into() };
    let address =
        SocketAddr::new(if listens_on.ip().is_unspecified() { loopback } else { listens_on.ip() }, listens_on.port());
    let malformed = |error: &dyn std::error::Error| Failure::Malformed(error.to_string());
    let (socket, bridge) = bridge(dialer.clone(), address).map_err(|error| malformed(&error))?;
    let mut url = Url::parse(&format!("http://localhost:{}", address.port())).map_err(|error| malformed(&error))?;
    url.set_query(settings.url.as_ref().and_then(Url::query));
    let origin = http::Endpoint::new(url.clone(), &Options { through: Some(socket), ..settings.http.clone() })?;
    let mut first_failure = None;
    for path in settings.url.as_ref().map_or(USUAL_PATHS.to_vec(), |url| vec![url.path()]) {
        url.set_path(path);
        let endpoint = origin.at(url.clone());
        match endpoint.connect(settings.transport, audit.host()).await {
            Ok((client, transport)) => {
                let (listens_on, _bridge) = (Some(listens_on), Some(bridge));
                return Ok((client, Reached { endpoint, transport, listens_on, _bridge }));
            }
            Err(failure) if failure.rules_out_the_endpoint() => return Err(failure),
            Err(failure) => drop(first_failure.get_or_insert(failure)),
        }
    }
    Err(first_failure.unwrap_or(Failure::Closed))
}

/// The HTTP client can connect to a unix socket and not into a namespace, so one is joined to the other.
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
                let _ = server.set_nodelay(true);
                copies.spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
            }
            while copies.try_join_next().is_some() {}
        }
    });
    Ok((format!("\0{name}"), task))
}
