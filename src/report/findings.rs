//! Findings as a compiler would print them: a headline, the evidence, a help line.

use super::groups::{also, folded, groups};
use super::text::{BOLD, DIM, PLAIN, Page, severity_style};
use crate::model::diff::excerpts;
use crate::model::finding::{Analyzer, Evidence, Finding, Severity};
use crate::model::report::Report;
use crate::text::counted;

/// Findings up to `brief` get one line each. Returns the first of each block.
pub fn write<'a>(page: &mut Page, findings: impl Iterator<Item = &'a Finding>, brief: Severity) -> Vec<Finding> {
    let mut shown = Vec::new();
    for (title, findings) in groups(findings, page.grouping) {
        let blocks = folded(findings);
        if !title.is_empty() {
            page.blank_line();
            page.labelled(("== ", DIM), (&format!("{title}: {}", counted(blocks.len(), "finding")), BOLD));
        }
        shown.extend(blocks.iter().map(|block| block[0].clone()));
        write_blocks(page, blocks, brief);
    }
    shown
}

/// What only the source shows and does not count: whether it is "untested" or "refuted", and a line about it.
pub fn not_counted(report: &Report) -> impl Iterator<Item = (&'static str, String)> {
    let lists = [("untested", &report.unconfirmed), ("refuted", &report.refuted)];
    lists.into_iter().flat_map(|(label, all)| {
        let notable = all.iter().filter(|finding| finding.severity >= Severity::Medium || label == "refuted");
        folded(notable.collect()).into_iter().map(move |group| {
            let place = group[0].location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
            let more = if group.len() > 1 { format!(", and {} like it", group.len() - 1) } else { String::new() };
            (label, format!("{}: {}{place}{more}", group[0].rule, group[0].message))
        })
    })
}

fn write_blocks(page: &mut Page, blocks: Vec<Vec<&Finding>>, brief: Severity) {
    let mut was_brief = false;
    for group in blocks {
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
        for evidence in first.evidence.iter().filter(|evidence| !is_brief || evidence.is_a_change()) {
            write_evidence(page, evidence);
        }
        if let Some(others) = also(&group) {
            page.labelled(("  = ", DIM), (&others, PLAIN));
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

pub fn write_evidence(page: &mut Page, evidence: &Evidence) {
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
                text.iter()
                    .for_each(|text| page.labelled((sign, severity_style(severity)), (&text.to_string(), PLAIN)));
            }
        }
        _ => page.labelled(("   |  ", DIM), (&evidence.to_string(), PLAIN)),
    }
}
