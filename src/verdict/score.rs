//! The risk score.

use std::collections::BTreeMap;

use crate::model::finding::Severity;

/// The lowest and highest score of a server whose worst finding is this severe, and the points that one rule adds.
fn band(severity: Severity) -> (usize, usize, usize) {
    match severity {
        Severity::Critical => (90, 100, 10),
        Severity::High => (70, 89, 5),
        Severity::Medium => (30, 69, 3),
        Severity::Low => (5, 29, 1),
        Severity::Info => (0, 0, 0),
    }
}

/// The worst finding chooses the band, so that many small ones never outweigh a severe one. Each other rule adds its
/// points, once however many tools trip it. What was not seen scores as a MEDIUM would.
pub fn score<'a>(rules: impl Iterator<Item = (&'a str, Severity)>, is_complete: bool) -> u8 {
    let mut by_rule: BTreeMap<&str, Severity> = BTreeMap::new();
    for (rule, severity) in rules {
        let worst = by_rule.entry(rule).or_insert(severity);
        *worst = severity.max(*worst);
    }
    let all: Vec<Severity> = by_rule.into_values().chain((!is_complete).then_some(Severity::Medium)).collect();
    let (least, most, points_of_worst) = band(all.iter().copied().max().unwrap_or(Severity::Info));
    let points: usize = all.iter().map(|severity| band(*severity).2).sum();
    (least + points - points_of_worst).min(most) as u8
}
