//! What changed between two audits, as lines of text.

use crate::model::changes::Changes;

/// Each line has a sign: `+` for what is new or worse, `-` for what is gone, `?` for what is not known, or `~`.
pub fn lines(changes: &Changes) -> Vec<(char, String)> {
    let mut lines: Vec<(char, String)> = changes.remarks.iter().map(|remark| ('~', remark.clone())).collect();
    lines.extend(changes.manifest.iter().map(|change| ('~', change.title())));
    lines.extend(changes.behavior_added.iter().map(|change| ('+', change.to_string())));
    lines.extend(changes.behavior_removed.iter().map(|change| ('-', change.to_string())));
    lines.extend(changes.findings_added.iter().map(|finding| ('+', format!("new: {}", finding.headline()))));
    for regraded in &changes.findings_regraded {
        let sign = if regraded.is_worse() { '+' } else { '~' };
        lines.push((sign, format!("{}: {}", regraded.label(), regraded.finding.headline())));
    }
    for (why, findings) in changes.absent_findings() {
        let sign = if why == "gone" { '-' } else { '?' };
        lines.extend(findings.iter().map(|finding| (sign, format!("{why}: {}", finding.headline()))));
    }
    lines.extend(changes.coverage_lost.iter().map(|loss| ('?', format!("less coverage: {loss}"))));
    lines
}
