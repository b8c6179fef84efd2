//! What a new report tells a team: a new BLOCK, drift, or a denial.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::state::{OpenFinding, State};
use crate::diff::outline::Outline;
use crate::diff::scope::Method;
use crate::model::finding::Severity;
use crate::model::report::Verdict;

const MAX_FINDINGS_PER_EVENT: usize = 50;

/// What was known before the report.
pub struct Before {
    verdict: Option<Verdict>,
    open: HashSet<(String, Severity)>,
}

impl Before {
    pub fn of(state: &State) -> Self {
        let open = state.findings().into_iter().map(|open| (identity(&open), open.finding.severity));
        Self { verdict: state.verdict(), open: open.collect() }
    }
}

fn identity(open: &OpenFinding<'_>) -> String {
    format!("{} {}", open.finding.fingerprint, open.finding.shown)
}

pub struct News<'a> {
    pub server_id: i64,
    pub server: &'a str,
    pub audit: i64,
    pub outline: &'a Outline,
    /// The report before it, if it is the newest of its series.
    pub previous: Option<&'a Outline>,
}

impl News<'_> {
    pub fn events(&self, before: &Before, state: &State) -> Vec<Value> {
        let mut new = state.findings();
        new.retain(|open| !before.open.contains(&(identity(open), open.finding.severity)));
        let among =
            |is_wanted: fn(&OpenFinding<'_>) -> bool| new.iter().filter(|open| is_wanted(open)).collect::<Vec<_>>();
        let is_blocked_anew = state.verdict() == Some(Verdict::Block) && before.verdict != Some(Verdict::Block);
        // A fresh machine has no pin, so only the dashboard can see that the server changed.
        let has_changed =
            self.previous.filter(|_| self.outline.scope.method == Method::Audit).is_some_and(|previous| {
                self.outline.has_new_manifest(previous)
                    || self.outline.new_behaviors(previous) > 0 && previous.scope.includes(&self.outline.scope)
            });
        let kinds = [
            ("block", is_blocked_anew, among(|open| open.finding.severity >= Severity::High)),
            ("drift", has_changed, among(|open| open.finding.is_drift && open.finding.severity >= Severity::Medium)),
            ("denial", false, among(|open| open.report.scope.method == Method::Guard)),
        ];
        let happened = kinds.into_iter().filter(|(_, is_so, findings)| *is_so || !findings.is_empty());
        happened.map(|(kind, _, findings)| self.event(kind, state, &findings)).collect()
    }

    fn event(&self, kind: &str, state: &State, findings: &[&OpenFinding<'_>]) -> Value {
        let brief = |OpenFinding { finding, .. }: &&OpenFinding<'_>| json!({"fingerprint": finding.fingerprint, "severity": finding.severity, "rule": finding.rule, "message": finding.message});
        json!({
            "version": 1,
            "type": kind,
            "timestamp": format!("{:.0}", jiff::Timestamp::now()),
            "server_id": self.server_id,
            "server": self.server,
            "audit_id": self.audit,
            "machine": self.outline.scope.machine,
            "verdict": state.verdict(),
            "changed": self.previous.map(|previous| self.outline.changes_since(previous)),
            "findings_total": findings.len(),
            "findings": findings.iter().take(MAX_FINDINGS_PER_EVENT).map(brief).collect::<Vec<_>>(),
        })
    }
}
