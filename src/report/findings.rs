//! Findings as a compiler would print them: a headline, the evidence, a help line.

use super::groups::{by_key, groups};
use super::text::{BOLD, DIM, PLAIN, Page, severity_style};
use crate::model::diff::excerpts;
use crate::model::finding::{Analyzer, Evidence, Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::model::report::Report;
use crate::text::{counted, listed, shorten};

/// Findings up to `brief` get one line each.
pub fn write<'a>(page: &mut Page, findings: impl Iterator<Item = &'a Finding>, brief: Severity) {
    for (title, findings) in groups(findings, page.grouping) {
        if !title.is_empty() {
            page.blank_line();
            page.labelled(("== ", DIM), (&format!("{title}: {}", counted(findings.len(), "finding")), BOLD));
        }
        write_blocks(page, findings, brief);
    }
}

/// What only the source shows and does not count: whether it is "untested" or "refuted", and a line about it.
pub fn not_counted(report: &Report) -> impl Iterator<Item = (&'static str, String)> {
    let lists = [("untested", &report.unconfirmed), ("refuted", &report.refuted)];
    lists.into_iter().flat_map(|(label, all)| {
        let notable = all.iter().filter(|finding| finding.severity >= Severity::Medium || label == "refuted");
        grouped(notable.collect()).map(move |group| {
            let place = group[0].location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
            let more = if group.len() > 1 { format!(", and {} like it", group.len() - 1) } else { String::new() };
            (label, format!("{}: {}{place}{more}", group[0].rule, group[0].message))
        })
    })
}

fn write_blocks(page: &mut Page, findings: Vec<&Finding>, brief: Severity) {
    let mut was_brief = false;
    for group in grouped(findings) {
        let (first, is_brief) = (group[0], group[0].severity <= brief);
        if !(is_brief && was_brief) {
            page.blank_line();
        }
        was_brief = is_brief;
        let label = format!("{}[{}]: ", first.severity, first.rule);
        page.labelled((&label, severity_style(first.severity)), (&first.message, if is_brief { PLAIN } else { BOLD }));
        let shows_location = !is_brief && !matches!(first.analyzer, Analyzer::Runtime | Analyzer::Source);
        if let Some(location) = first.location.as_ref().filter(|_| shows_location) {
            page.unwrapped("  --> ", &location.to_string());
        }
        for evidence in
            first.evidence.iter().filter(|evidence| !is_brief || matches!(evidence, Evidence::Change { .. }))
        {
            write_evidence(page, evidence);
        }
        let others = group[1..].iter().map(|other| match other.subject.kind {
            SubjectKind::Server => other.phase.to_string(),
            SubjectKind::Tool => shorten(&other.subject.name, 60),
            _ => other.subject.to_string(),
        });
        if group.len() > 1 {
            let is_static = matches!(first.analyzer, Analyzer::Manifest | Analyzer::Source);
            let label = if is_static { "  = also " } else { "  = also during " };
            page.labelled((label, DIM), (&listed(others, 4), PLAIN));
        }
        if !is_brief {
            page.labelled(("  = help: ", DIM), (&first.help, PLAIN));
        }
        for evidence in first.evidence.iter().filter(|_| first.severity >= Severity::High) {
            if let Evidence::Replay { command } = evidence {
                page.unwrapped("  = replay: ", command);
            }
        }
    }
}

/// Findings that differ only in their tool share one block.
fn grouped(findings: Vec<&Finding>) -> impl Iterator<Item = Vec<&Finding>> {
    let blocks = by_key(findings, |finding| {
        let is_its_own = ["hidden-text", "output-injection"].contains(&&*finding.rule)
            || matches!(finding.analyzer, Analyzer::Llm | Analyzer::Imported)
            || finding.evidence.iter().any(|evidence| matches!(evidence, Evidence::Change { .. }));
        (&finding.rule, finding.severity, &finding.object, is_its_own.then_some(&finding.fingerprint))
    });
    blocks.into_iter().map(|(_, block)| block)
}

fn write_evidence(page: &mut Page, evidence: &Evidence) {
    match evidence {
        Evidence::Call { .. } => page.labelled(("  --> ", DIM), (&evidence.to_string(), PLAIN)),
        Evidence::Code { .. } => page.unwrapped("   |  ", &evidence.to_string()),
        Evidence::Replay { .. } => {}
        Evidence::Change { field, before, after } => {
            if !field.is_empty() {
                page.labelled(("  --> ", DIM), (field, PLAIN));
            }
            let signs = [("   -  ", Severity::High), ("   +  ", Severity::Medium)];
            for ((sign, severity), text) in signs.into_iter().zip(excerpts(before, after)) {
                text.iter().for_each(|text| page.labelled((sign, severity_style(severity)), (text, PLAIN)));
            }
        }
        _ => page.labelled(("   |  ", DIM), (&evidence.to_string(), PLAIN)),
    }
}
