//! Findings under headings.

use std::collections::HashMap;

use crate::model::finding::Finding;
use crate::model::manifest::SubjectKind;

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

/// In the order in which the keys first appear.
pub fn by_key<'a, K: Clone + Eq + std::hash::Hash>(
    findings: impl IntoIterator<Item = &'a Finding>,
    key: impl Fn(&'a Finding) -> K,
) -> Vec<(K, Vec<&'a Finding>)> {
    let (mut groups, mut index) = (Vec::<(K, Vec<&Finding>)>::new(), HashMap::new());
    for finding in findings {
        let key = key(finding);
        let at = *index.entry(key.clone()).or_insert(groups.len());
        groups.extend((at == groups.len()).then(|| (key, Vec::new())));
        groups[at].1.push(finding);
    }
    groups
}
