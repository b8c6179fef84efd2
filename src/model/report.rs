//! The judgement of one server. Its serialised form is the JSON report, whose keys are a public interface.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::code::Summary;
use super::endpoint::Transport;
use super::finding::{Finding, Severity};
use super::manifest::Subject;
use super::observation::{Gap, Isolation, NetworkMode, Package, Phase, TargetKind};
use super::origin::Origin;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema_version: u32,
    pub server_cmd: Vec<String>,
    pub manifest_sha256: String,
    pub declared: Declared,
    pub observed: Observed,
    pub stats: Stats,
    pub target: ReportTarget,
    pub verdict: Verdict,
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub pin: PinStatus,
    pub coverage: Coverage,
    pub findings: Vec<Finding>,
    /// What only the source shows, in an audit where that does not count.
    #[serde(default)]
    pub unconfirmed: Vec<Finding>,
    #[serde(default)]
    pub source: Option<Summary>,
    /// What happened in each phase, and for each tool, resource and prompt.
    pub profile: Vec<Activity>,
    pub auditor_version: String,
    pub started_at: String,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReportTarget {
    pub kind: TargetKind,
    pub name: String,
    /// The name and version that the server gives itself.
    pub server_name: Option<String>,
    pub server_version: Option<String>,
    pub protocol_version: Option<String>,
    pub transport: Transport,
    pub url: Option<String>,
    pub package: Option<Package>,
    #[serde(flatten)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Declared {
    pub tools: Vec<String>,
    pub resources: Vec<String>,
    pub resource_templates: Vec<String>,
    pub prompts: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    pub files_opened: BTreeSet<String>,
    pub network_connects: BTreeSet<String>,
    pub subprocesses: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    pub writes: BTreeSet<String>,
    pub listeners: BTreeSet<String>,
    pub unix_sockets: BTreeSet<String>,
    /// The methods that the server called on its client.
    pub client_requests: BTreeSet<String>,
    #[serde(rename = "_meta")]
    pub meta: ObservedMeta,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ObservedMeta {
    pub files_filtered_as_noise: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    pub tools: CallCounts,
    pub resources: CallCounts,
    pub prompts: CallCounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallCounts {
    pub called: usize,
    pub ok: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Allow,
    Conditional,
    Inconclusive,
    Block,
}

impl Verdict {
    pub fn of(findings: &[Finding], coverage: &Coverage) -> Self {
        match findings.iter().map(|finding| finding.severity).max() {
            Some(Severity::High | Severity::Critical) => Self::Block,
            _ if !coverage.complete => Self::Inconclusive,
            Some(Severity::Medium) => Self::Conditional,
            _ => Self::Allow,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PinStatus {
    NotChecked,
    Created,
    Unchanged,
    Changed,
    Accepted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// Whether enough was seen for a verdict. Smaller gaps leave it true.
    pub complete: bool,
    pub gaps: Vec<Gap>,
    pub tools: ToolCoverage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolCoverage {
    pub total: usize,
    pub reached: usize,
    pub succeeded: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    pub subject: Subject,
    pub phase: Phase,
    pub description: String,
    /// Without the probes.
    pub calls: usize,
    pub probes: usize,
    pub succeeded: usize,
    /// Whether a call gave a result that is no error, or was seen to act.
    pub reached: bool,
    /// Why no call succeeded.
    pub failure: Option<String>,
    /// What the user can do, if it was not reached.
    pub advice: Option<String>,
    pub reads: BTreeSet<String>,
    pub writes: BTreeSet<String>,
    pub programs: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    /// As in "GET api.example.test/v1/notes".
    pub requests: BTreeSet<String>,
    pub listeners: BTreeSet<String>,
    pub client_requests: BTreeSet<String>,
}

impl Activity {
    pub fn new(subject: Subject, phase: Phase, description: String) -> Self {
        Self {
            subject,
            phase,
            description,
            calls: 0,
            probes: 0,
            succeeded: 0,
            reached: false,
            failure: None,
            advice: None,
            reads: BTreeSet::new(),
            writes: BTreeSet::new(),
            programs: BTreeSet::new(),
            hosts: BTreeSet::new(),
            requests: BTreeSet::new(),
            listeners: BTreeSet::new(),
            client_requests: BTreeSet::new(),
        }
    }
}
