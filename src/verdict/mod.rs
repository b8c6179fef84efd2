//! From findings to a Report: the coverage, the risk score and the verdict, with a profile and a timeline of the audit.

mod coverage;
mod profile;
mod report;
pub mod score;
mod timeline;
mod withstood;

use std::collections::{BTreeMap, BTreeSet};

pub use self::report::report;
use crate::model::finding::{Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::model::report::{Coverage, Verdict};
use crate::text::{listed, shorten};

impl Verdict {
    pub fn of(findings: &[Finding], coverage: &Coverage) -> Self {
        Self::by_worst(findings.iter().map(|finding| finding.severity).max(), coverage.complete)
    }

    pub fn by_worst(severity: Option<Severity>, is_complete: bool) -> Self {
        match severity {
            Some(Severity::High | Severity::Critical) => Self::Block,
            _ if !is_complete => Self::Inconclusive,
            Some(Severity::Medium) => Self::Conditional,
            _ => Self::Allow,
        }
    }
}

/// The conditions of a CONDITIONAL verdict: one for each rule that has a MEDIUM finding.
fn conditions(findings: &[Finding]) -> Vec<String> {
    let mut by_rule: BTreeMap<(&str, &str), BTreeSet<String>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.severity == Severity::Medium) {
        let names = by_rule.entry((&finding.rule, &finding.title)).or_default();
        names.extend((finding.subject.kind != SubjectKind::Server).then(|| shorten(&finding.subject.name, 60)));
    }
    let condition = |((rule, title), names): ((&str, &str), BTreeSet<String>)| match names.is_empty() {
        true => format!("{rule}: {title}"),
        false => format!("{rule} ({}): {title}", listed(names, 4)),
    };
    by_rule.into_iter().map(condition).collect()
}
