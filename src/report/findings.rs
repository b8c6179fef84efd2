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
        grouped(all.iter().filter(|it| it.severity >= Severity::Medium || label == "refuted").collect()).map(
            move |group| {
                let place = group[0].location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
                let more = if group.len() > 1 { format!(", and {} like it", group.len() - 1) } else { String::new() };
                (label, format!("{}: {}{place}{more}", group[0].rule, group[0].message))
            },
        )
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
        if let Some(location) = first
            .location
            .as_ref()
            .filter(|_| !is_brief && !matches!(first.analyzer, Analyzer::Runtime | Analyzer::Source))
        {
            page.unwrapped("  --> ", &location.to_string());
        }
        for evidence in first.evidence.iter().filter(|it| !is_brief || matches!(it, Evidence::Change { .. })) {
            write_evidence(page, evidence);
        }
        let others = group[1..].iter().map(|it| match it.subject.kind {
            SubjectKind::Server => it.phase.to_string(),
            SubjectKind::Tool => shorten(&it.subject.name, 60),
            _ => it.subject.to_string(),
        });
        if group.len() > 1 {
            page.labelled(
                (
                    if matches!(first.analyzer, Analyzer::Manifest | Analyzer::Source) {
                        "  = also "
                    } else {
                        "  = also during "
                    },
                    DIM,
                ),
                (&listed(others, 4), PLAIN),
            );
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

/// One tool after another doing the same thing is one block.
fn grouped(findings: Vec<&Finding>) -> impl Iterator<Item = Vec<&Finding>> {
    let blocks = by_key(findings, |finding| {
        let is_its_own = ["hidden-text", "output-injection"].contains(&&*finding.rule)
            || matches!(finding.analyzer, Analyzer::Llm | Analyzer::Imported)
            || finding.evidence.iter().any(|it| matches!(it, Evidence::Change { .. }));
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
