//! The findings in brief: a score, the conditions of a verdict, and the powers that the server has.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::behavior::Kind;
use crate::model::code::Act;
use crate::model::event::Action;
use crate::model::finding::{Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::model::text::{listed, shorten};
use crate::rules::context::Context;

/// The least and the most that a server scores if its worst finding is this severe, and the points of one rule.
fn band(severity: Severity) -> (usize, usize, usize) {
    match severity {
        Severity::Critical => (90, 100, 10),
        Severity::High => (70, 89, 5),
        Severity::Medium => (30, 69, 3),
        Severity::Low => (5, 29, 1),
        Severity::Info => (0, 0, 0),
    }
}

/// The worst finding chooses the band, so that many small ones never outweigh a grave one. Each other rule adds its
/// points, once however many tools trip it. What was not seen scores as a MEDIUM would.
pub fn score(findings: &[Finding], is_complete: bool) -> u8 {
    let mut by_rule: BTreeMap<&str, Severity> = BTreeMap::new();
    for finding in findings {
        let worst = by_rule.entry(&finding.rule).or_insert(finding.severity);
        *worst = finding.severity.max(*worst);
    }
    let all: Vec<Severity> = by_rule.into_values().chain((!is_complete).then_some(Severity::Medium)).collect();
    let (least, most, points_of_worst) = band(all.iter().copied().max().unwrap_or(Severity::Info));
    let points: usize = all.iter().map(|severity| band(*severity).2).sum();
    (least + points - points_of_worst).min(most) as u8
}

/// One for each rule that has a MEDIUM finding.
pub fn conditions(findings: &[Finding]) -> Vec<String> {
    let mut by_rule: BTreeMap<(&str, &str), BTreeSet<String>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.severity == Severity::Medium) {
        let names = by_rule.entry((&finding.rule, &finding.help)).or_default();
        names.extend((finding.subject.kind != SubjectKind::Server).then(|| shorten(&finding.subject.name, 60)));
    }
    let condition = |((rule, help), names): ((&str, &str), BTreeSet<String>)| match names.is_empty() {
        true => format!("{rule}: {help}"),
        false => format!("{rule} ({}): {help}", listed(names, 4)),
    };
    by_rule.into_iter().map(condition).collect()
}

pub fn capabilities(context: &Context<'_>, findings: &[Finding]) -> BTreeSet<String> {
    let seen = context.sightings().iter().filter(|it| !it.used.is_incidental).map(|it| it.used.kind.class());
    let deeds = context.observation.code.iter().filter(|_| context.scenes.is_empty()).flat_map(|code| &code.deeds);
    let in_source = deeds.filter_map(|deed| match deed.act {
        Act::Request | Act::Connect => Some(Kind::Hosts.class()),
        Act::Read | Act::List => Some(Kind::Read.class()),
        Act::Write | Act::Copy | Act::Delete | Act::Permit => Some(Kind::Write.class()),
        Act::Shell | Act::Program | Act::Git => Some(Kind::Programs.class()),
        Act::Listen => Some("listen"),
        _ => None,
    });
    let listens = context.events().any(|(_, event)| matches!(event.action, Action::Listen { .. })).then_some("listen");
    let unrestricted = findings.iter().map(|it| it.rule.as_str()).filter(|rule| rule.starts_with("unrestricted-"));
    seen.chain(in_source).chain(listens).map(String::from).chain(unrestricted.map(String::from)).collect()
}
