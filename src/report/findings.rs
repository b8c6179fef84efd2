//! Findings as a compiler would print them: a headline, the evidence, a help line.

use serde_json::Value;

use super::text::{BOLD, DIM, PLAIN, Page, severity_style};
use crate::model::finding::{Analyzer, Evidence, Finding, Severity};
use crate::model::manifest::SubjectKind;
use crate::model::paths::file_name;
use crate::model::text::{listed, shorten};

const LONGEST_VALUE: usize = 600;
/// How much unchanged text is shown before a change in a long text.
const LEAD: usize = 60;

/// Findings up to `brief` get one line each.
pub fn write<'a>(page: &mut Page, findings: impl Iterator<Item = &'a Finding>, brief: Severity) {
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
fn grouped<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut index = std::collections::HashMap::new();
    for finding in findings {
        let is_about_text = ["hidden-text", "output-injection"].contains(&&*finding.rule)
            || finding.analyzer == Analyzer::Llm
            || finding.evidence.iter().any(|it| matches!(it, Evidence::Change { .. }));
        let key =
            (&finding.rule, finding.severity.to_string(), &finding.object, is_about_text.then_some(&finding.subject));
        let at = *index.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(finding);
    }
    groups
}

fn who(program: &Option<String>, pid: Option<u32>) -> String {
    program.as_deref().zip(pid).map(|(program, pid)| format!("{} (pid {pid}) ", file_name(program))).unwrap_or_default()
}

fn write_evidence(page: &mut Page, evidence: &Evidence) {
    let mut line = |label: &str, text: &str| page.labelled((label, DIM), (text, PLAIN));
    match evidence {
        Evidence::Call { subject, arguments } => {
            line("  --> ", &format!("{subject} {}", shorten(&arguments.to_string(), 300)))
        }
        Evidence::Event { text, pid, program, count: times @ 2.., .. } => {
            line("   |  ", &format!("{}{text}, {times} times", who(program, *pid)))
        }
        Evidence::Event { text, pid, program, .. } | Evidence::Request { text, pid, program, .. } => {
            line("   |  ", &format!("{}{text}", who(program, *pid)));
        }
        Evidence::Match { part, before, matched, after } => {
            line("   |  ", &format!("{part}: {before}»{matched}«{after}"))
        }
        Evidence::Claim { text } => line("   |  ", &format!("it says: \"{text}\"")),
        Evidence::Note { text } | Evidence::Excerpt { text } => line("   |  ", text),
        Evidence::Code { path, line, text, .. } => page.unwrapped("   |  ", &format!("{path}:{line}  {text}")),
        Evidence::Replay { .. } => {}
        Evidence::Change { field, before, after } => {
            if !field.is_empty() {
                line("  --> ", field);
            }
            let [before, after] = [before, after].map(|value| value.as_ref().map(Value::to_string));
            let pairs = before.iter().flat_map(|it| it.chars()).zip(after.iter().flat_map(|it| it.chars()));
            let skipped = pairs.take_while(|(old, new)| old == new).count().saturating_sub(LEAD);
            for (sign, text, severity) in [("   -  ", before, Severity::High), ("   +  ", after, Severity::Medium)] {
                let Some(text) = text else { continue };
                let rest: String = (skipped > 0).then_some('…').into_iter().chain(text.chars().skip(skipped)).collect();
                page.labelled((sign, severity_style(severity)), (&shorten(&rest, LONGEST_VALUE), PLAIN));
            }
        }
    }
}
