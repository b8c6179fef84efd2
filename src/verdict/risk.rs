//! The findings in brief: the conditions of a verdict, and the powers that the server has.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::Context;
use crate::model::behavior::Kind;
use crate::model::code::SinkKind;
use crate::model::event::Action;
use crate::model::finding::{Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::text::{listed, shorten};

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
    let sink_calls =
        context.observation.code.iter().filter(|_| context.views.is_empty()).flat_map(|code| &code.sink_calls);
    let in_source = sink_calls.filter_map(|sink| match sink.kind {
        SinkKind::Request | SinkKind::Connect => Some(Kind::Hosts.class()),
        SinkKind::Read | SinkKind::List => Some(Kind::Read.class()),
        SinkKind::Write | SinkKind::Copy | SinkKind::Delete | SinkKind::Permit => Some(Kind::Write.class()),
        SinkKind::Shell | SinkKind::Program | SinkKind::Git => Some(Kind::Programs.class()),
        SinkKind::Listen => Some("listen"),
        _ => None,
    });
    let listens = context.events().any(|(_, event)| matches!(event.action, Action::Listen { .. })).then_some("listen");
    let unrestricted = findings.iter().map(|it| it.rule.as_str()).filter(|rule| rule.starts_with("unrestricted-"));
    seen.chain(in_source).chain(listens).map(String::from).chain(unrestricted.map(String::from)).collect()
}
