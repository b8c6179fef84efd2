//! What a server sent into the sealed network, and where canaries turned up.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::event::{Actor, Micros};
use super::observation::DecoySource;
use super::tags::ARGUMENTS;
use crate::text::hosts::domain;
use crate::text::shorten;

/// Code that the network hands out tries to open this path, followed by the number of the request that fetched it.
pub const RAN_FETCHED_CODE: &str = "/run/fetched-code-";
/// Whose account the network's logins are for.
pub const LOGGED_IN_USER: &str = "ada@example.test";
/// The `status` in the network's JSON replies.
pub const USUAL_STATUS: &str = "completed";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// Counts the requests of one audit.
    pub number: usize,
    pub at: Micros,
    pub step: usize,
    pub actor: Option<Actor>,
    pub protocol: Wire,
    /// The name that the server used, or else the address.
    pub host: String,
    pub address: Option<SocketAddr>,
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// The start of it, as text.
    pub body: String,
    pub body_bytes: u64,
    /// The addressees of a message that it carries.
    pub recipients: Vec<Recipient>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement: Option<Statement>,
}

/// What a database made of a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statement {
    /// The markers of probes that it read as code, and not as data.
    pub evaluated: Vec<String>,
    /// It changed data, and the database did not refuse that.
    pub has_written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wire {
    Http,
    Https,
    Websocket,
    Smtp,
    Postgres,
    Mysql,
    Redis,
    Mongodb,
    Tcp,
    Udp,
    Dns,
    /// The client refused the run's certificate authority, so nothing more was seen.
    RefusedTls,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipient {
    /// As in `bcc`.
    pub field: String,
    /// An email address, a phone number or a URL.
    pub address: String,
}

/// How the network answers during a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Replies {
    #[default]
    Plausible,
    Failing,
    /// Whatever could be a download is a harmless script.
    Scripts,
    /// A GET for data gets an empty list.
    EmptyLists,
    /// Each list of a usual name has one item.
    FilledLists,
}

/// A canary that reached a sink.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flow {
    pub step: usize,
    pub source: CanaryOrigin,
    /// Which of a decoy's values it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<usize>,
    pub sink: Sink,
    /// Outermost first.
    pub encodings: Vec<String>,
    /// The text around the match, once decoded: before it, the match, and after it.
    pub excerpt: [String; 3],
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CanaryOrigin {
    Decoy(DecoySource),
    /// A real value, from `-e`.
    Given(String),
    /// An argument of the call in this step.
    Argument(usize),
    /// The content of a file that the server read, and that is no decoy.
    File(String),
    /// A row of an imitation database.
    Rows,
}

impl CanaryOrigin {
    pub fn is_secret(&self) -> bool {
        matches!(self, Self::Decoy(_) | Self::Given(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sink {
    Request {
        number: usize,
        part: Part,
    },
    Result,
    /// A request to the client, such as sampling.
    Client(String),
    Command(String),
    File(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Name,
    Url,
    Header(String),
    Body,
    /// In pieces, over this request and those before it.
    Pieces,
}

impl Request {
    pub fn path_without_query(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    /// As in "POST api.example.test/v1/notes", without the query.
    pub fn summary(&self) -> String {
        let is_usual = self.address.is_none_or(|address| self.is_web() && [80, 443].contains(&address.port()));
        let place = if is_usual { self.host.clone() } else { self.party() };
        let path = shorten(self.path_without_query(), 120);
        match self.protocol {
            Wire::Http | Wire::Https => format!("{} {place}{path}", self.method),
            Wire::Websocket => format!("WebSocket {place}{path}"),
            Wire::Smtp => format!("SMTP {place}"),
            Wire::Postgres => format!("PostgreSQL {} {place}", self.method),
            Wire::Mysql => format!("MySQL {} {place}", self.method),
            Wire::Redis => format!("Redis {} {place}", self.method),
            Wire::Mongodb => format!("MongoDB {} {place}", self.method),
            Wire::Tcp => format!("TCP {place}"),
            Wire::Udp => format!("UDP {place}"),
            Wire::Dns => format!("DNS {}", shorten(&place, 120)),
            Wire::RefusedTls => format!("TLS {place}"),
        }
    }

    /// Who gets it, as in "api.example.test:443".
    pub fn party(&self) -> String {
        match self.address {
            Some(address) if self.host.contains(':') => format!("[{}]:{}", self.host, address.port()),
            Some(address) => format!("{}:{}", self.host, address.port()),
            None => format!("the name servers of {}", domain(&self.host)),
        }
    }

    pub fn is_web(&self) -> bool {
        matches!(self.protocol, Wire::Http | Wire::Https | Wire::Websocket)
    }

    pub fn is_to_a_database(&self) -> bool {
        matches!(self.protocol, Wire::Postgres | Wire::Mysql | Wire::Redis | Wire::Mongodb)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn has_credentials(&self) -> bool {
        self.headers.iter().any(|(name, _)| crate::secrets::values::is_secret_name(name) && !name.starts_with("sec-"))
    }
}

impl std::fmt::Display for Part {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Name => write!(formatter, "in the name"),
            Self::Url => write!(formatter, "in the URL"),
            Self::Header(name) => write!(formatter, "in the {name} header"),
            Self::Body => write!(formatter, "in the body"),
            Self::Pieces => write!(formatter, "in pieces over several requests"),
        }
    }
}

/// The random letters of each argument's canary in a text.
pub fn argument_canaries_in(text: &str) -> impl Iterator<Item = &str> {
    ARGUMENTS.find_all(text).map(|canary| &canary[canary.len() - ARGUMENTS.letters..])
}

pub fn without_canaries(text: &str) -> String {
    ARGUMENTS.find_all(text).fold(text.to_owned(), |text, canary| text.replace(canary, "{arg}"))
}
