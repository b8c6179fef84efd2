//! Probes an endpoint for the endpoint rules. A probe that shows nothing is a gap.

use std::time::Duration;

use reqwest::Method;
use url::Url;

use super::FoundEndpoint;
use crate::audit::server::Instance;
use crate::client::Handshake;
use crate::client::http::{self, ProbeRequest, Visit};
use crate::model::endpoint::{Endpoint, FOREIGN_HOST, Probe, Purpose, Transport};
use crate::model::gap::GapKind;
use crate::secrets::values::redact_url;

/// A remote server is someone else's, and gets only the first few of each.
const ROUTES: &[&str] = &["/admin", "/connectors", "/transports", "/sessions", "/api/connectors", "/internal"];
const METADATA: &[&str] =
    &["/config", "/debug", "/.env", "/env", "/debug/vars", "/api/config", "/metrics", "/openapi.json"];
const MAX_REMOTE_PATHS: usize = 3;
const VISIT_TIMEOUT: Duration = Duration::from_secs(10);

impl FoundEndpoint {
    /// `handshake` is the one that worked.
    pub async fn examine(&self, instance: &Instance<'_>, handshake: Handshake, has_tools: bool) -> Endpoint {
        let (Self { transport, listens_on, .. }, url, journal) = (self, &self.http.url, &instance.journal);
        let shown = journal.redact(&redact_url(url.as_str()));
        let has_secret_path = Url::parse(&shown).is_ok_and(|shown| shown.path() != url.path());
        let mut endpoint = Endpoint {
            sent_credentials: self.http.sends_headers() || shown != url.as_str() || !url.username().is_empty(),
            is_loopback: listens_on.map_or_else(|| http::is_loopback(url), |address| address.ip().is_loopback()),
            url: shown,
            transport: *transport,
            listens_on: *listens_on,
            probes: Vec::new(),
        };
        let visit = Visit {
            purpose: Purpose::Anonymous,
            path: url.path(),
            transport: *transport,
            handshake,
            headers: &[],
            expects_tools: has_tools,
            timeout: VISIT_TIMEOUT.min(instance.settings.startup_timeout),
        };
        let unseen = match has_secret_path {
            true => Err("whether it asks for credentials: the path of its URL may be one".to_owned()),
            false => self.check_access(&mut endpoint, visit).await,
        };
        unseen.unwrap_or_else(|message| journal.gap(GapKind::NotProbed, message));
        for request in self.plain_requests() {
            endpoint.probes.extend(self.http.probe(request).await);
        }
        self.check_other_transport(&mut endpoint, visit).await;
        for Probe { path, error, .. } in &mut endpoint.probes {
            error.iter_mut().chain([path]).for_each(|text| *text = journal.redact(text));
        }
        endpoint
    }

    /// Visits as a stranger, and then as a foreign page. The error is what stayed unknown.
    async fn check_access(&self, endpoint: &mut Endpoint, visit: Visit<'_>) -> Result<(), String> {
        let describe = |answer: &Result<Probe, String>| answer.as_ref().map_or_else(String::clone, Probe::describe);
        let own = self.http.visit(visit).await;
        endpoint.probes.extend(own.clone());
        if !endpoint.is_open() && !endpoint.is_guarded() {
            return Err(format!("whether it asks for credentials: {}", describe(&own)));
        }
        if !endpoint.is_open_locally() {
            return Ok(());
        }
        let headers = self.headers_of_a_page();
        let foreign = self.http.visit(Visit { purpose: Purpose::ForeignOrigin, headers: &headers, ..visit }).await;
        endpoint.probes.extend(foreign.clone());
        // Only those headers differ, so here any other 4xx is a refusal too.
        let is_refused = |foreign: &Probe| (400..500).contains(&foreign.status) && foreign.status != 429;
        match (&own, &foreign) {
            (Ok(own), Ok(foreign)) if foreign.succeeded() || is_refused(foreign) || own.digest == foreign.digest => {
                Ok(())
            }
            _ => Err(format!("whether it checks the origin of a request: {}", describe(&foreign))),
        }
    }

    /// An open `/sse` skips no check if its messages need credentials.
    async fn check_other_transport(&self, endpoint: &mut Endpoint, visit: Visit<'_>) {
        let purpose = Purpose::OtherTransport;
        if !endpoint.is_guarded() || endpoint.found(purpose).next().is_none() {
            return;
        }
        let visit =
            Visit { purpose, path: "/sse", transport: Transport::Sse, handshake: Handshake::Initialize, ..visit };
        if let Some(refused) = self.http.visit(visit).await.ok().filter(Probe::was_refused) {
            endpoint.probes.retain(|probe| probe.purpose != purpose);
            endpoint.probes.push(refused);
        }
    }

    /// After DNS rebinding, a page's requests also carry its own name in the Host header.
    fn headers_of_a_page(&self) -> Vec<(&'static str, String)> {
        let host = http::is_loopback(&self.http.url).then(|| ("host", FOREIGN_HOST.to_owned()));
        [origin_of_a_page()].into_iter().chain(host).collect()
    }

    fn plain_requests(&self) -> Vec<ProbeRequest> {
        let own = self.http.url.path();
        let is_launched = self.listens_on.is_some();
        let method =
            if is_launched && self.transport == Transport::StreamableHttp { Method::POST } else { Method::GET };
        let ask =
            |purpose, method, path: &str, headers| ProbeRequest { purpose, method, path: path.to_owned(), headers };
        let get = |purpose, path: &str| ask(purpose, Method::GET, path, Vec::new());
        let preflight = vec![origin_of_a_page(), ("access-control-request-method", "POST".to_owned())];
        let mut requests = vec![
            ask(Purpose::CrossOrigin, method, own, vec![origin_of_a_page()]),
            ask(Purpose::Preflight, Method::OPTIONS, own, preflight),
            get(Purpose::Control, "/no-such-page"),
        ];
        let max_paths = if is_launched { usize::MAX } else { MAX_REMOTE_PATHS };
        requests.extend((self.transport != Transport::Sse).then(|| get(Purpose::OtherTransport, "/sse")));
        requests.extend(ROUTES.iter().take(max_paths).map(|path| get(Purpose::Route, path)));
        requests.extend(METADATA.iter().take(max_paths).map(|path| get(Purpose::Metadata, path)));
        requests
    }
}

fn origin_of_a_page() -> (&'static str, String) {
    ("origin", format!("http://{FOREIGN_HOST}"))
}
