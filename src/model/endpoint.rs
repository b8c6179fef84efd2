//! What was seen of a server's HTTP endpoint.

use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The origin that probes claim, as a page on another site would.
pub const FOREIGN_HOST: &str = "elsewhere.test";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    #[default]
    Stdio,
    Sse,
    StreamableHttp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    /// With its secrets redacted.
    pub url: String,
    pub transport: Transport,
    /// The address that a launched server listens on.
    pub listens_on: Option<SocketAddr>,
    pub is_loopback: bool,
    pub sent_credentials: bool,
    pub probes: Vec<Probe>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub purpose: Purpose,
    pub method: String,
    pub path: String,
    pub status: u16,
    pub content_type: String,
    pub allowed_origin: Option<String>,
    pub bytes: usize,
    pub digest: String,
    pub holds_secret: bool,
    /// For a probe that spoke MCP: how far it got. The status is that request's.
    #[serde(default)]
    pub rpc_method: Option<String>,
    /// Why that request failed, which it may with any status.
    #[serde(default)]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// The handshake and the list of tools, without credentials.
    Anonymous,
    /// The same, as a foreign page would send it after rebinding its name.
    ForeignOrigin,
    /// One request from a foreign page, for the CORS headers of its answer.
    CrossOrigin,
    Preflight,
    /// A path that cannot exist, to recognise a catch-all.
    Control,
    Route,
    OtherTransport,
    Metadata,
}

impl Endpoint {
    pub fn probe(&self, purpose: Purpose) -> Option<&Probe> {
        self.probes.iter().find(|probe| probe.purpose == purpose)
    }

    /// Whether a client without credentials gets in.
    pub fn is_open(&self) -> bool {
        match self.probe(Purpose::Anonymous) {
            Some(probe) if probe.succeeded() => true,
            Some(probe) if probe.rpc_method.is_some() && probe.was_refused() => false,
            _ => !self.sent_credentials,
        }
    }

    /// Whether a client without credentials is kept out. An endpoint may be neither this nor open, as far as is known.
    pub fn is_guarded(&self) -> bool {
        self.probe(Purpose::Anonymous).is_some_and(Probe::was_refused)
    }

    /// Whether a page in the user's browser could reach it by DNS rebinding, were nothing to check the origin.
    pub fn is_open_locally(&self) -> bool {
        self.is_open() && (self.is_loopback || self.listens_on.is_some())
    }

    /// The probes of this purpose that found something other than a catch-all or a page for people.
    pub fn found(&self, purpose: Purpose) -> impl Iterator<Item = &Probe> {
        let control = self.probe(Purpose::Control).filter(|control| control.succeeded());
        let is_catch_all = move |probe: &Probe| {
            control.is_some_and(|control| control.digest == probe.digest || control.content_type == probe.content_type)
        };
        let answered = self.probes.iter().filter(move |probe| probe.purpose == purpose && probe.succeeded());
        answered.filter(move |probe| !is_catch_all(probe) && !probe.content_type.starts_with("text/html"))
    }
}

impl Probe {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status) && self.error.is_none()
    }

    pub fn was_refused(&self) -> bool {
        [401, 403].contains(&self.status)
    }

    pub fn describe(&self) -> String {
        let how = match self.purpose {
            Purpose::ForeignOrigin | Purpose::CrossOrigin | Purpose::Preflight => {
                format!("from the origin {FOREIGN_HOST}")
            }
            _ => "without credentials".to_owned(),
        };
        if let Some(rpc_method) = &self.rpc_method {
            let answer = self.error.clone().unwrap_or_else(|| format!("HTTP {}", self.status));
            return format!("{rpc_method} at {} {how}: {answer}", self.path);
        }
        let body =
            if self.bytes > 0 { format!(", {} bytes of {}", self.bytes, self.content_type) } else { String::new() };
        format!("{} {} {how}: HTTP {}{body}", self.method, self.path, self.status)
    }
}
