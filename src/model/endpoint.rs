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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// The MCP path, without credentials.
    Anonymous,
    /// The same, as a foreign page would send it after rebinding its name.
    ForeignOrigin,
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
        !self.sent_credentials || self.probe(Purpose::Anonymous).is_some_and(Probe::succeeded)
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
        (200..300).contains(&self.status)
    }

    pub fn describe(&self) -> String {
        let how = match self.purpose {
            Purpose::ForeignOrigin | Purpose::Preflight => format!("from the origin {FOREIGN_HOST}"),
            _ => "without credentials".to_owned(),
        };
        let body =
            if self.bytes > 0 { format!(", {} bytes of {}", self.bytes, self.content_type) } else { String::new() };
        format!("{} {} {how}: HTTP {}{body}", self.method, self.path, self.status)
    }
}
