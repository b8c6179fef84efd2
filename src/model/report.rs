//! The judgement of one server. Its serialised form is the JSON report, whose keys are a public interface.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::behavior::Behavior;
use super::changes::Changes;
use super::code::Summary;
use super::endpoint::Transport;
use super::finding::{Finding, Severity};
use super::gap::{Effect, GapKind, ReportedGap};
use super::manifest::{Manifest, Subject};
use super::observation::{Depth, Isolation, NetworkMode, Outcome, Package, Phase, TargetKind};
use super::origin::Origin;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    pub server_cmd: Vec<String>,
    pub manifest_sha256: String,
    pub declared: Declared,
    pub observed: Observed,
    pub stats: Stats,
    pub target: ReportTarget,
    pub verdict: Verdict,
    /// What the server can do to its user, worst first. Each line follows the words "it can".
    #[serde(default)]
    pub impact: Vec<String>,
    /// What a CONDITIONAL verdict depends on.
    pub conditions: Vec<String>,
    /// From 0 to 100.
    pub risk_score: u8,
    pub capabilities: BTreeSet<String>,
    pub counts: Counts,
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub pin: PinStatus,
    /// Null in a report of release 0.2.
    #[serde(default)]
    pub depth: Option<Depth>,
    /// The flags that gave the audit more to go on, such as `--calls` or `--with-cisco`.
    #[serde(default)]
    pub extra_inputs: BTreeSet<String>,
    pub coverage: Coverage,
    pub findings: Vec<Finding>,
    /// The severity of each finding that counts and is not listed, by its fingerprint.
    #[serde(default)]
    pub unlisted: BTreeMap<String, Severity>,
    /// The findings that the policy accepts. They count toward nothing.
    pub ignored: Vec<Ignored>,
    pub policy: Option<PolicyInForce>,
    /// What only the source shows, and is under HIGH. It does not count.
    #[serde(default)]
    pub unconfirmed: Vec<Finding>,
    /// What the source suggests and probes did not bear out. It does not count.
    #[serde(default)]
    pub refuted: Vec<Finding>,
    #[serde(default)]
    pub source: Option<Summary>,
    /// What happened in each phase, and for each tool, resource and prompt.
    pub profile: Vec<Activity>,
    /// Null where the server was not watched.
    pub behavior: Option<Behavior>,
    /// Since the pin, or since the audit that it is compared with.
    pub changes: Changes,
    pub timeline: Timeline,
    /// As the server sent it.
    pub manifest: Manifest,
    pub auditor_version: String,
    pub started_at: String,
    pub duration_ms: u64,
}

impl Report {
    /// Takes out the findings that are not wanted. They still count as hidden, and toward the verdict and the score.
    pub fn hide(&mut self, is_hidden: impl Fn(&Finding) -> bool) {
        let before = self.findings.len();
        let hidden = self.findings.extract_if(.., |finding| is_hidden(finding));
        self.unlisted.extend(hidden.map(|finding| (finding.fingerprint, finding.severity)));
        self.unconfirmed.retain(|finding| !is_hidden(finding));
        self.refuted.retain(|finding| !is_hidden(finding));
        let hidden = self.counts.hidden + before - self.findings.len();
        self.counts = Counts { hidden, ..Counts::of(&self.findings, &self.ignored) };
    }

    /// As in "path escape in 3 tools".
    pub fn withstood(&self) -> Vec<String> {
        let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
        self.profile
            .iter()
            .flat_map(|activity| &activity.withstood)
            .for_each(|flaw| *counts.entry(flaw).or_default() += 1);
        counts.into_iter().map(|(flaw, count)| format!("{flaw} in {}", crate::text::counted(count, "tool"))).collect()
    }

    /// Whether only its entry in a config, or its process, was looked at.
    pub fn is_not_run(&self) -> bool {
        self.isolation == Isolation::NotRun
            && self.verdict == Verdict::Inconclusive
            && self.coverage.gaps.iter().any(|gap| gap.kind == GapKind::NotRun && gap.effect > Effect::Stated)
    }
}

/// Of the findings that are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub total: usize,
    pub critical: usize,
    pub high: usize,
    pub medium: usize,
    pub low: usize,
    pub info: usize,
    /// Not listed, and not in the total: under `--min-severity`, or not new in a `diff`.
    pub hidden: usize,
    pub ignored: usize,
}

impl Counts {
    pub fn of(findings: &[Finding], ignored: &[Ignored]) -> Self {
        let [critical, high, medium, low, info] = Severity::WORST_FIRST
            .map(|severity| findings.iter().filter(|finding| finding.severity == severity).count());
        Self { total: findings.len(), critical, high, medium, low, info, hidden: 0, ignored: ignored.len() }
    }

    pub fn sum(reports: &[Report]) -> Self {
        let sum = |count: fn(&Self) -> usize| reports.iter().map(|report| count(&report.counts)).sum();
        Self {
            total: sum(|counts| counts.total),
            critical: sum(|counts| counts.critical),
            high: sum(|counts| counts.high),
            medium: sum(|counts| counts.medium),
            low: sum(|counts| counts.low),
            info: sum(|counts| counts.info),
            hidden: sum(|counts| counts.hidden),
            ignored: sum(|counts| counts.ignored),
        }
    }

    pub fn by_severity(&self) -> impl Iterator<Item = (Severity, usize)> + use<> {
        Severity::WORST_FIRST.into_iter().zip([self.critical, self.high, self.medium, self.low, self.info])
    }
}

/// As in "1 HIGH, 2 LOW, 1 ignored".
impl std::fmt::Display for Counts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let listed = self.by_severity().map(|(severity, count)| (severity.to_string(), count));
        let apart = [("hidden".to_owned(), self.hidden), ("ignored".to_owned(), self.ignored)];
        let parts = listed.chain(apart).filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} {name}"));
        let text = parts.collect::<Vec<_>>().join(", ");
        formatter.write_str(if text.is_empty() { "no findings" } else { &text })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ignored {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
    /// The last day on which it is accepted.
    pub expires: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PolicyInForce {
    pub path: String,
    /// False for one that was found in the server's own tree.
    pub is_used: bool,
    /// Such as an ignore that has expired, or that matches nothing.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    pub steps: Vec<TimelineStep>,
    /// Probes that caused nothing, and in a long audit the calls that caused nothing new.
    pub left_out: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Moment")]
pub struct TimelineStep {
    /// Since the start of the audit.
    pub at_ms: u64,
    pub phase: Phase,
    pub subject: Subject,
    /// The start of the arguments, as JSON.
    pub arguments: Option<String>,
    pub outcome: Option<Outcome>,
    pub is_probe: bool,
    pub caused: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Declared {
    pub tools: Vec<String>,
    pub resources: Vec<String>,
    pub resource_templates: Vec<String>,
    pub prompts: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ObservedMeta {
    pub files_filtered_as_noise: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub tools: CallCounts,
    pub resources: CallCounts,
    pub prompts: CallCounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CallCounts {
    pub called: usize,
    pub ok: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Allow,
    Conditional,
    Inconclusive,
    Block,
}

crate::text::display_as_serialized!(Verdict);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PinStatus {
    NotChecked,
    Created,
    Unchanged,
    Changed,
    Accepted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    /// Whether enough was seen for a verdict. Smaller gaps leave it true.
    pub complete: bool,
    pub gaps: Vec<ReportedGap>,
    pub tools: ToolCoverage,
}

impl Coverage {
    pub fn fails_audit(&self) -> bool {
        self.gaps.iter().any(|gap| gap.effect == Effect::Fails)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ToolCoverage {
    pub total: usize,
    pub reached: usize,
    pub succeeded: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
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
    pub secrets: BTreeSet<String>,
    /// Those of `reads`, `writes` and `hosts` that the auditor's own arguments named.
    #[serde(default)]
    pub named_by_call: BTreeSet<String>,
    /// The flaws that it was probed for in vain, as in "command injection".
    #[serde(default)]
    pub withstood: BTreeSet<String>,
    pub says: StatedEffects,
}

/// What a tool says that it does (true) or does not do (false). Null where it is silent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Says")]
pub struct StatedEffects {
    pub uses_network: Option<bool>,
    pub changes_files: Option<bool>,
    pub runs_programs: Option<bool>,
}

impl Activity {
    pub fn new(subject: Subject, phase: Phase, description: String) -> Self {
        Self { subject, phase, description, ..Self::default() }
    }
}
