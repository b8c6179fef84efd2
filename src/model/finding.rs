//! What a rule has to say.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::Event;
use super::manifest::Subject;
use super::observation::{Observation, Phase};
use super::origin::Location;
use super::traffic::{Request, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    pub const WORST_FIRST: [Self; 5] = [Self::Critical, Self::High, Self::Medium, Self::Low, Self::Info];
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Possible,
    Likely,
    /// Seen at run time.
    Confirmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Analyzer {
    Runtime,
    Manifest,
    Endpoint,
    Config,
    Discovery,
    Source,
    Llm,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
    pub rule: String,
    pub confidence: Confidence,
    pub analyzer: Analyzer,
    pub subject: Subject,
    pub phase: Phase,
    /// What was touched: a path, a host, a program.
    pub object: String,
    /// In the file that was read, if one was.
    #[serde(default)]
    pub location: Option<Location>,
    pub evidence: Vec<Evidence>,
    pub help: String,
    /// The same for the same rule, subject and object in any run.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Evidence {
    /// The call during which the evidence that follows was seen.
    Call {
        subject: Subject,
        arguments: Value,
    },
    Event {
        text: String,
        pid: Option<u32>,
        program: Option<String>,
        /// Since the start of the audit.
        at_ms: u64,
        count: u64,
    },
    Request {
        text: String,
        pid: Option<u32>,
        program: Option<String>,
        at_ms: u64,
    },
    /// Marked data where it was found, decoded, with the text around it.
    Match {
        part: String,
        before: String,
        matched: String,
        after: String,
    },
    /// The server's own words.
    Claim {
        text: String,
    },
    /// What a file says at the finding's location.
    Excerpt {
        text: String,
    },
    /// A line of source, and what happens on it.
    Code {
        path: String,
        line: usize,
        text: String,
        label: String,
    },
    Change {
        field: String,
        before: Option<Value>,
        after: Option<Value>,
    },
    Note {
        text: String,
    },
    /// A command that makes the call again.
    Replay {
        command: String,
    },
}

impl Evidence {
    pub fn of_event(event: &Event, observation: &Observation) -> Self {
        Self::Event {
            text: observation.describe(event),
            pid: event.actor.as_ref().map(|actor| actor.pid),
            program: event.actor.as_ref().map(|actor| actor.program.to_string()),
            at_ms: event.at.saturating_sub(observation.started_at) / 1000,
            count: event.count,
        }
    }

    pub fn of_request(request: &Request, observation: &Observation) -> Self {
        let remark = match (request.protocol, request.body_bytes) {
            (Wire::RefusedTls, _) => ", whose content was not seen".to_owned(),
            (_, 0) => String::new(),
            (_, bytes) => format!(", with {bytes} bytes"),
        };
        Self::Request {
            text: format!("sent {}{remark}", request.summary()),
            pid: request.actor.as_ref().map(|actor| actor.pid),
            program: request.actor.as_ref().map(|actor| actor.program.to_string()),
            at_ms: request.at.saturating_sub(observation.started_at) / 1000,
        }
    }
}
