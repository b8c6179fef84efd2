//! What differs between two audits of a server, or between an audit and its pin.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::behavior::Difference;
use super::diff::Change;
use super::finding::{Finding, Severity};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Changes {
    /// The other audit, where two are compared.
    pub since: Option<String>,
    pub manifest: Vec<Change>,
    pub behavior_added: Vec<Difference>,
    /// Of the tools that the later audit examined no less closely.
    pub behavior_removed: Vec<Difference>,
    pub findings_added: Vec<Finding>,
    /// Those whose severity changed.
    pub findings_regraded: Vec<Regraded>,
    /// Those that the later audit could have seen, and did not.
    pub findings_gone: Vec<Finding>,
    /// Those that the later report counts, or may count, and does not list.
    pub findings_not_listed: Vec<Finding>,
    /// Those that the later report's policy ignores.
    pub findings_ignored: Vec<Finding>,
    /// Those that the later audit could not have seen.
    pub findings_not_checked: Vec<Finding>,
    /// How the later audit saw less, as in "tool add is no longer reached".
    pub coverage_lost: Vec<String>,
    /// Such as another verdict, or a part that could not be compared.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Regraded {
    #[serde(flatten)]
    pub finding: Finding,
    pub was: Severity,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.manifest.is_empty()
            && self.behavior_added.is_empty()
            && self.behavior_removed.is_empty()
            && self.findings_added.is_empty()
            && self.findings_regraded.is_empty()
            && self.absent_findings().iter().all(|(_, findings)| findings.is_empty())
            && self.coverage_lost.is_empty()
            && self.remarks.is_empty()
    }

    /// The earlier audit's findings that the later does not list, under the words for why.
    pub fn absent_findings(&self) -> [(&'static str, &[Finding]); 4] {
        [
            ("not checked", &self.findings_not_checked),
            ("not listed", &self.findings_not_listed),
            ("ignored", &self.findings_ignored),
            ("gone", &self.findings_gone),
        ]
    }
}

impl Regraded {
    pub fn is_worse(&self) -> bool {
        self.finding.severity > self.was
    }

    /// As in "worse, was LOW".
    pub fn label(&self) -> String {
        format!("{}, was {}", if self.is_worse() { "worse" } else { "milder" }, self.was)
    }
}
