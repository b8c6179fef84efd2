//! The short terminal formats: `summary` and `table`.

use textwrap::core::display_width;

use super::Layout;
use super::groups::groups;
use super::text::{self, BOLD, Page, field};
use crate::model::finding::{Analyzer, Evidence, Finding};
use crate::model::manifest::SubjectKind;
use crate::model::report::{Counts, Report, Verdict};
use crate::text::{counted, escape_control, shorten};

pub fn summary(reports: &[Report], layout: &Layout) -> String {
    let mut page = Page::new(layout);
    for report in reports {
        field(&mut page, "server", &shorten(&report.target.name, 200));
        let tools = &report.coverage.tools;
        if report.behavior.is_some() {
            field(&mut page, "coverage", &format!("{} of {} reached", tools.reached, counted(tools.total, "tool")));
        }
        for (title, findings) in
            groups(&report.findings, layout.grouping).into_iter().filter(|(title, _)| !title.is_empty())
        {
            field(&mut page, "", &format!("{title}: {}", counted(findings.len(), "finding")));
        }
        report.coverage.gaps.iter().for_each(|gap| text::gap(&mut page, gap));
        text::risk(&mut page, report);
        text::verdict(&mut page, report.verdict, report.counts, !report.coverage.gaps.is_empty());
        page.text.extend((reports.len() > 1).then_some('\n'));
    }
    if reports.len() != 1 {
        field(&mut page, "in all", &counted(reports.len(), "server"));
        total(&mut page, reports);
    }
    page.text
}

fn total(page: &mut Page, reports: &[Report]) {
    let worst: Option<Verdict> = reports.iter().map(|report| report.verdict).max();
    let has_gaps = reports.iter().any(|report| !report.coverage.gaps.is_empty());
    worst.into_iter().for_each(|worst| text::verdict(page, worst, Counts::sum(reports), has_gaps));
}

pub fn table(reports: &[Report], layout: &Layout) -> String {
    let is_one = reports.len() == 1;
    let row = |report: &Report, finding: &Finding| {
        let place = match (&finding.location, finding.subject.kind) {
            (Some(location), SubjectKind::Server) => location.to_string(),
            (None, SubjectKind::Server) if finding.analyzer == Analyzer::Runtime => format!("({})", finding.phase),
            (None, SubjectKind::Server) => "-".to_owned(),
            _ => finding.subject.name.clone(),
        };
        let server = (!is_one).then(|| shorten(&report.target.name, 30));
        let cells = [
            finding.severity.to_string(),
            shorten(&finding.rule, 40),
            finding.analyzer.to_string(),
            shorten(&place, 32),
            shorten(&finding.object, 60),
        ];
        server.into_iter().chain(cells).collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    for report in reports {
        let ordered = groups(&report.findings, layout.grouping).into_iter().flat_map(|(_, findings)| findings);
        rows.extend(ordered.map(|finding| row(report, finding)));
    }
    let heading = ["server", "severity", "rule", "analyzer", "in", "about"];
    let mut page = Page { text: columns(&heading[usize::from(is_one)..], rows), ..Page::new(layout) };
    page.text.extend((!page.text.is_empty()).then_some('\n'));
    for finding in
        reports.iter().flat_map(|report| &report.findings).filter(|it| it.evidence.iter().any(Evidence::is_a_change))
    {
        field(&mut page, "changed", &finding.subject.to_string());
        finding.main_evidence(0).for_each(|change| super::findings::write_evidence(&mut page, change));
    }
    reports.iter().flat_map(|report| &report.coverage.gaps).for_each(|gap| text::gap(&mut page, gap));
    total(&mut page, reports);
    if reports.is_empty() { "no MCP servers found\n".to_owned() } else { page.text }
}

/// Empty if there are no rows.
pub fn columns(heading: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let escaped = |row: Vec<String>| row.iter().map(|cell| escape_control(cell).into_owned()).collect();
    let heading = heading.iter().map(ToString::to_string).collect();
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).map(escaped).collect();
    let widths: Vec<usize> =
        (0..rows[0].len()).map(|at| rows.iter().map(|row| display_width(&row[at])).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let pad = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - display_width(cell) + 2);
        row.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned()
    };
    format!("{BOLD}{}{BOLD:#}\n{}", line(&rows[0]), rows[1..].iter().map(|row| line(row) + "\n").collect::<String>())
}
