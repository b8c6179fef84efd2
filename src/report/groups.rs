//! Findings under headings, and the same finding of many tools as one.

use std::collections::HashMap;

use crate::model::finding::{Analyzer, Evidence, Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::model::traffic::without_canaries;
use crate::text::{listed, shorten};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Severity,
    Tool,
    Analyzer,
}

/// With no grouping there is one group, with no title. Findings are worst first, and so the groups are.
pub fn groups<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
    grouping: Option<Grouping>,
) -> Vec<(String, Vec<&'a Finding>)> {
    let title = |finding: &Finding| match grouping {
        None => String::new(),
        Some(Grouping::Severity) => finding.severity.to_string(),
        Some(Grouping::Analyzer) => finding.analyzer.to_string(),
        Some(Grouping::Tool) if finding.subject.kind == SubjectKind::Server => "the server".to_owned(),
        Some(Grouping::Tool) => finding.subject.to_string(),
    };
    by_key(findings, title)
}

/// Findings that differ only in their tool share a block.
pub fn folded(findings: Vec<&Finding>) -> Vec<Vec<&Finding>> {
    let blocks = by_key(findings, |finding| (&finding.rule, finding.severity, what_it_says(finding)));
    blocks.into_iter().map(|(_, block)| block).collect()
}

fn what_it_says(finding: &Finding) -> String {
    // A server's own words must each be read, so those fold only where they are the same.
    let is_quoted = |evidence: &&Evidence| match evidence {
        Evidence::Change { .. } => true,
        Evidence::Call { .. } | Evidence::Replay { .. } | Evidence::Code { .. } => false,
        _ => ["hidden-text", "output-injection", "tool-poisoning"].contains(&&*finding.rule),
    };
    let quotes: String = finding.evidence.iter().filter(is_quoted).map(Evidence::to_string).collect();
    let without_tool = || finding.message.replace(&finding.subject.name, "");
    let what = match argument_of(finding) {
        _ if matches!(finding.analyzer, Analyzer::Llm | Analyzer::Imported) => without_tool(),
        Some(argument) => without_tool().replace(argument, ""),
        None => finding.object.clone(),
    };
    without_canaries(&(what + &quotes))
}

/// The argument that a finding is about, if it is about one.
fn argument_of(finding: &Finding) -> Option<&str> {
    let is_its_call = |evidence: &Evidence| matches!(evidence, Evidence::Call { arguments, .. } if arguments.get(&finding.object).is_some());
    finding.evidence.iter().any(is_its_call).then_some(&finding.object)
}

/// Where else the first of a block was found, as in "also during b, c".
pub fn also(block: &[&Finding]) -> Option<String> {
    let (first, others) = block.split_first().filter(|(_, others)| !others.is_empty())?;
    let place = |other: &&Finding| {
        let name = match other.subject.kind {
            SubjectKind::Server => other.phase.to_string(),
            SubjectKind::Tool => shorten(&other.subject.name, 60),
            _ => other.subject.to_string(),
        };
        if other.object == first.object { name } else { format!("{name} ({})", shorten(&other.object, 40)) }
    };
    let is_static = matches!(first.analyzer, Analyzer::Manifest | Analyzer::Source);
    let shown = if first.severity >= Severity::Medium { 20 } else { 4 };
    Some(format!("also {}{}", if is_static { "" } else { "during " }, listed(others.iter().map(place), shown)))
}

/// In the order in which the keys first appear.
pub fn by_key<T, K: Clone + Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(T) -> K,
) -> Vec<(K, Vec<T>)>
where
    T: Copy,
{
    let (mut groups, mut index) = (Vec::<(K, Vec<T>)>::new(), HashMap::new());
    for item in items {
        let key = key(item);
        let at = *index.entry(key.clone()).or_insert(groups.len());
        groups.extend((at == groups.len()).then(|| (key, Vec::new())));
        groups[at].1.push(item);
    }
    groups
}
