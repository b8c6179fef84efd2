//! Where an audit has also read the source, each half checks the other.

use crate::model::finding::{Analyzer, Confidence, Evidence, Finding};
use crate::model::manifest::SubjectKind;
use crate::model::observation::{Isolation, Observation};

/// One flaw may be told by any rule of a group, as more or less is known of it.
const KINDRED: &[&[&str]] = &[
    &["command-injection", "code-injection", "unrestricted-exec"],
    &["path-escape", "unrestricted-read", "unrestricted-write"],
    &["ssrf", "unrestricted-fetch"],
    &["undeclared-egress", "argument-exfiltration", "telemetry", "network-egress"],
];

/// Returns the findings that count, and those that only the source shows and that do not.
pub fn reconcile(all: Vec<Finding>, observation: &Observation) -> (Vec<Finding>, Vec<Finding>) {
    let Some(code) = observation.code.as_ref().filter(|_| observation.isolation != Isolation::NotRun) else {
        return (all, Vec::new());
    };
    let (read, mut findings): (Vec<Finding>, Vec<Finding>) =
        all.into_iter().partition(|it| it.analyzer == Analyzer::Source && it.confidence != Confidence::Confirmed);
    let mut unconfirmed = Vec::new();
    for finding in read {
        let is_kindred = |seen: &Finding| {
            seen.rule == finding.rule
                || KINDRED.iter().any(|group| group.contains(&&*seen.rule) && group.contains(&&*finding.rule))
        };
        let is_about_it = |seen: &Finding| {
            seen.object == finding.object || finding.object.contains('/') && seen.message.contains(&finding.object)
        };
        // Code that no tool was found to lead to may run in any.
        let is_in_place = |seen: &Finding| {
            seen.subject == finding.subject || finding.subject.kind == SubjectKind::Server && is_about_it(seen)
        };
        let candidates = findings
            .iter_mut()
            .filter(|seen| seen.analyzer == Analyzer::Runtime && is_in_place(seen) && is_kindred(seen));
        let is_the_same = |seen: &&mut Finding| is_about_it(seen) || !finding.object.contains(['/', '.']);
        match candidates.filter(is_the_same).max_by_key(|seen| seen.object == finding.object) {
            Some(seen) if seen.evidence.iter().any(|it| matches!(it, Evidence::Code { .. })) => {}
            Some(seen) => {
                seen.evidence.extend(finding.evidence.into_iter().filter(|it| matches!(it, Evidence::Code { .. })));
                seen.location = finding.location;
            }
            None => unconfirmed.push(finding),
        }
    }
    if code.is_named {
        findings.append(&mut unconfirmed);
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    }
    (findings, unconfirmed)
}
