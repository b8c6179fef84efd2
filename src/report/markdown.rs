//! For a pull request or a job summary. Whatever a server could have written goes in a code span, where no link,
//! mention or tag is live.

use super::Layout;
use super::findings::not_counted;
use super::groups::{also, folded, groups};
use crate::model::finding::{Finding, Severity};
use crate::model::report::{Counts, Ignored, Report};
use crate::text::{counted, escape_control, shorten};

/// GitHub refuses a comment of over 65,536 characters.
const MAX_DOCUMENT_BYTES: usize = 56_000;
const MAX_LIST_ITEMS: usize = 20;

struct Document {
    text: String,
    left_out: usize,
}

pub fn render(reports: &[Report], layout: &Layout) -> String {
    let Some(worst) = reports.iter().map(|report| report.verdict).max() else {
        return "## mcp-behave\n\nNo MCP servers found.\n".to_owned();
    };
    let mut document =
        Document { text: format!("## mcp-behave: {worst}\n\n{}\n\n", Counts::sum(reports)), left_out: 0 };
    document.text += "| Server | Verdict | Risk | Findings | Tools reached |\n|---|---|---|---|---|\n";
    let mut worst_first: Vec<&Report> = reports.iter().collect();
    worst_first.sort_by_key(|report| std::cmp::Reverse(report.verdict));
    for report in &worst_first {
        let tools = &report.coverage.tools;
        let has_run = report.behavior.is_some();
        let reached = if has_run { format!("{} of {}", tools.reached, tools.total) } else { "not run".to_owned() };
        // A bar ends a cell even inside code, and renderers differ on how it is escaped there.
        let name = code(&shorten(&report.target.name, 100)).replace('|', "\u{2502}");
        document
            .add(&format!("| {name} | {} | {} | {} | {reached} |\n", report.verdict, report.risk_score, report.counts));
    }
    for report in worst_first {
        let has_news = report.counts != Counts::default() || !report.coverage.complete && !report.is_not_run();
        if reports.len() > 1 && has_news {
            document.add(&format!("\n### {}\n", code(&shorten(&report.target.name, 100))));
        } else if reports.len() > 1 {
            continue;
        }
        document.add_report(report, layout);
    }
    if document.left_out > 0 {
        let parts = counted(document.left_out, "more part");
        document.text += &format!("\n{parts} did not fit here. `--format html` has all.\n");
    }
    document.text
}

impl Document {
    fn add(&mut self, part: &str) {
        if self.text.len() + part.len() <= MAX_DOCUMENT_BYTES { self.text += part } else { self.left_out += 1 }
    }

    fn add_report(&mut self, report: &Report, layout: &Layout) {
        self.add_list("It can", report.impact.iter().cloned());
        self.add_list("Conditions", report.conditions.iter().cloned());
        for (title, findings) in groups(&report.findings, layout.grouping) {
            if !title.is_empty() {
                self.add(&format!("\n#### {}\n", code(&title)));
            }
            folded(findings).iter().for_each(|findings| self.add(&block(findings)));
        }
        let in_source = not_counted(report).map(|(label, line)| format!("{label} {line}"));
        self.add_list("In the source, and not counted", in_source);
        self.add_list(
            "Changes",
            super::changes::lines(&report.changes).into_iter().map(|(sign, text)| format!("{sign} {text}")),
        );
        let ignored =
            |Ignored { finding, reason, .. }: &Ignored| format!("{} {}: {reason}", finding.rule, finding.object);
        self.add_list("Ignored", report.ignored.iter().map(ignored));
        self.add_list("Policy", report.policy.iter().flat_map(|policy| policy.warnings.clone()));
        self.add_list("Not seen", report.coverage.gaps.iter().map(ToString::to_string));
    }

    fn add_list(&mut self, title: &str, items: impl Iterator<Item = String>) {
        let items: Vec<String> = items.collect();
        let mut lines: String =
            items.iter().take(MAX_LIST_ITEMS).map(|item| format!("- {}\n", code(&shorten(item, 400)))).collect();
        lines.extend((items.len() > MAX_LIST_ITEMS).then(|| format!("- and {} more\n", items.len() - MAX_LIST_ITEMS)));
        if !items.is_empty() {
            self.add(&format!("\n**{title}**\n\n{lines}"));
        }
    }
}

fn block(findings: &[&Finding]) -> String {
    let finding = findings[0];
    let times = if findings.len() > 1 { format!(" ({} times)", findings.len()) } else { String::new() };
    let headline = format!("**{}** {}{times}", finding.severity, code(&finding.rule));
    if finding.severity <= Severity::Low && finding.main_evidence(0).next().is_none() {
        return format!("\n{headline}: {}\n", code(&finding.message));
    }
    let place = finding.location.iter().map(|location| format!("  at {location}"));
    let evidence = finding.main_evidence(MAX_LIST_ITEMS).map(|evidence| format!("  {evidence}"));
    let lines = [finding.message.clone()].into_iter().chain(place).chain(evidence).chain(also(findings));
    let lines = lines.chain([format!("help: {}", finding.help)]);
    let body: String = lines.map(|line| format!("{}\n", escape_control(&line))).collect();
    let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
    format!("\n{headline}\n\n{fence}text\n{body}{fence}\n")
}

fn code(text: &str) -> String {
    let text = escape_control(text);
    let ticks = "`".repeat(longest_backtick_run(&text) + 1);
    let gap = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}
