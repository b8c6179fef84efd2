//! The findings in brief: the conditions of a verdict, and the powers that the server has.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::behavior::Kind;
use crate::model::code::Act;
use crate::model::event::Action;
use crate::model::finding::{Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::model::text::{listed, shorten};
use crate::rules::context::Context;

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
