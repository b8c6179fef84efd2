//! A rule's finding, and its evidence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::diff::excerpts;
use super::event::Event;
use super::manifest::{Subject, SubjectKind};
use super::observation::{Observation, Phase};
use super::origin::Location;
use super::traffic::{Request, Wire};
use crate::text::paths::file_name;
use crate::text::{display_as_serialized, sha256, shorten};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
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

    /// In any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::WORST_FIRST.into_iter().find(|severity| severity.to_string().eq_ignore_ascii_case(name.trim()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Possible,
    Likely,
    /// Seen at run time.
    Confirmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Analyzer {
    Runtime,
    Manifest,
    Endpoint,
    Config,
    Discovery,
    Source,
    Llm,
    /// Another scanner.
    Imported,
}

display_as_serialized!(Severity, Confidence, Analyzer);

pub const OWN_SOURCE: &str = "mcp-behave";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
    pub rule: String,
    /// The rule, in a few words.
    pub title: String,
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
    /// The scanner that found it.
    pub source: String,
    /// As in "CWE-78".
    pub cwe: Option<String>,
    /// Its place in the OWASP MCP Top 10, as in "MCP05:2025".
    pub owasp: Option<String>,
    /// Its place in Cisco's AI threat taxonomy, as in "AISubtech-12.1.2".
    #[serde(default)]
    pub cisco: Option<String>,
}

impl Finding {
    /// As in "HIGH[rug-pull]: tool add changed".
    pub fn headline(&self) -> String {
        format!("{}[{}]: {}", self.severity, self.rule, self.message)
    }

    /// Whether it is about a difference from a pin or a lock file.
    pub fn is_drift(&self) -> bool {
        ["rug-pull", "behavior-drift", "lock-mismatch"].contains(&&*self.rule)
    }

    /// All of its changes, and the first few of the rest, in order.
    pub fn main_evidence(&self, limit: usize) -> impl Iterator<Item = &Evidence> {
        let is_wanted = move |(at, evidence): &(usize, &Evidence)| *at < limit || evidence.is_a_change();
        self.evidence.iter().enumerate().filter(is_wanted).map(|(_, evidence)| evidence)
    }

    /// Two servers may have a finding with the same fingerprint. Where there are several, give this one's name.
    pub fn unique_id(&self, server: Option<&String>) -> String {
        server.map_or(self.fingerprint.clone(), |server| {
            sha256([&**server, &self.fingerprint].join("\0"))[..16].to_owned()
        })
    }
}

pub fn fingerprint(rule: &str, subject: &Subject, object: &str) -> String {
    let name = if subject.kind == SubjectKind::Server { "" } else { &subject.name };
    sha256([rule, &subject.kind.to_string(), name, object].join("\0"))[..16].to_owned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// A canary where it was found, decoded, with the text around it.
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

fn actor_prefix(program: &Option<String>, pid: Option<u32>) -> String {
    program.as_deref().zip(pid).map(|(program, pid)| format!("{} (pid {pid}) ", file_name(program))).unwrap_or_default()
}

/// On one line.
impl std::fmt::Display for Evidence {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Call { subject, arguments } => {
                write!(formatter, "{subject} {}", shorten(&arguments.to_string(), 300))
            }
            Self::Event { text, pid, program, count: times @ 2.., .. } => {
                write!(formatter, "{}{text}, {times} times", actor_prefix(program, *pid))
            }
            Self::Event { text, pid, program, .. } | Self::Request { text, pid, program, .. } => {
                write!(formatter, "{}{text}", actor_prefix(program, *pid))
            }
            Self::Match { part, before, matched, after } => write!(formatter, "{part}: {before}»{matched}«{after}"),
            Self::Claim { text } => write!(formatter, "it says: \"{text}\""),
            Self::Note { text } | Self::Excerpt { text } => write!(formatter, "{text}"),
            Self::Code { path, line, text, .. } => write!(formatter, "{path}:{line}  {text}"),
            Self::Replay { command } => write!(formatter, "replay: {command}"),
            Self::Change { field, before, after } => {
                let [before, after] =
                    excerpts(before, after).map(|side| side.map_or("nothing".to_owned(), |side| side.to_string()));
                write!(formatter, "{field}{}{before} became {after}", if field.is_empty() { "" } else { ": " })
            }
        }
    }
}

impl Evidence {
    pub fn is_a_change(&self) -> bool {
        matches!(self, Self::Change { .. })
    }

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
