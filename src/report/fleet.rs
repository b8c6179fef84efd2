//! The terminal report of several servers: each one's findings, one table of all, and what they do together.

use super::text::{self, BOLD, PLAIN, Page, field, verdict_style};
use super::{Layout, findings};
use crate::model::finding::{Finding, Severity};
use crate::model::gap::{Effect, GapKind};
use crate::model::observation::Isolation;
use crate::model::report::{Counts, Report};
use crate::text::paths::file_name;
use crate::text::{command_line, counted, escape_control, shorten};

const ACROSS_SERVERS: [&str; 2] = ["tool-shadowing", "toxic-flow"];
const MAX_CELL_CHARS: usize = 36;

pub fn render(reports: &[Report], layout: &Layout) -> String {
    let mut page = Page::new(layout);
    let Some(worst) = reports.iter().map(|report| report.verdict).max() else {
        return "no MCP servers found\n".to_owned();
    };
    let is_shared = |finding: &&Finding| ACROSS_SERVERS.contains(&finding.rule.as_str());
    for report in reports {
        let own = report.findings.iter().filter(|finding| finding.severity > Severity::Info && !is_shared(finding));
        let gaps = report.coverage.gaps.iter().filter(|gap| gap.effect > Effect::Stated && gap.kind != GapKind::NotRun);
        if own.clone().next().is_some() || gaps.clone().next().is_some() || report.target.origin.process.is_some() {
            let command = shorten(&command_line(&report.server_cmd), 200);
            let name = &report.target.name;
            let is_named_by_it = name.ends_with(&report.server_cmd.join(" "));
            field(&mut page, "server", &if is_named_by_it { name.clone() } else { format!("{name}: {command}") });
            text::origin(&mut page, &report.target.origin);
            gaps.for_each(|gap| text::gap(&mut page, gap));
            findings::write(&mut page, own, Severity::Low);
            page.blank_line();
        }
    }
    table(&mut page, reports);
    for report in reports.iter().filter(|report| report.findings.iter().any(|finding| is_shared(&finding))) {
        page.blank_line();
        field(&mut page, "together", &format!("{}, with the agent's other servers", report.target.name));
        findings::write(&mut page, report.findings.iter().filter(is_shared), Severity::Low);
    }
    page.blank_line();
    let not_run =
        reports.iter().filter(|report| report.coverage.gaps.iter().any(|gap| gap.kind == GapKind::NotRun)).count();
    if not_run > 0 {
        field(&mut page, "not seen", &format!("what {} would do: only read, and not run", counted(not_run, "server")));
    }
    text::policy(&mut page, reports);
    text::verdict(&mut page, worst, Counts::sum(reports), not_run > 0);
    page.text
}

fn table(page: &mut Page, reports: &[Report]) {
    let cells = |report: &Report| {
        let (origin, tools) = (&report.target.origin, &report.coverage.tools);
        let process = origin.process.as_ref().map(|process| format!("pid {}", process.pid));
        let file = origin.path.as_ref().filter(|_| origin.line.is_some()).map(|path| file_name(path).to_owned());
        let state =
            [(origin.is_disabled, "disabled"), (origin.is_guarded, "guarded")].into_iter().find(|(is_so, _)| *is_so);
        let places = [origin.client.clone().or(file), process, state.map(|(_, word)| word.to_owned())];
        let tools = match report.isolation {
            Isolation::NotRun if tools.total == 0 => String::new(),
            Isolation::NotRun | Isolation::Remote => tools.total.to_string(),
            _ => format!("{} of {} reached", tools.reached, tools.total),
        };
        let place = places.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let counts = if report.counts == Counts::default() { "-".to_owned() } else { report.counts.to_string() };
        [report.target.name.clone(), place, tools, counts]
    };
    let fitted = |cell: String| shorten(&escape_control(&cell), MAX_CELL_CHARS);
    let rows: Vec<[String; 4]> = reports.iter().map(|report| cells(report).map(fitted)).collect();
    let heading = ["server", "found in", "tools", "findings"].map(String::from);
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().filter(|width| *width > 0);
    let widths = [0, 1, 2, 3].map(|column| widest(column).map(|width| width.max(heading[column].len())));
    let line = |row: &[String; 4]| -> String {
        row.iter().zip(widths).filter_map(|(cell, width)| Some(format!("{cell:0$}  ", width?))).collect()
    };
    page.text += &format!("{BOLD}{}verdict{BOLD:#}\n", line(&heading));
    for (row, report) in rows.iter().zip(reports) {
        let verdict = if report.is_not_run() { "not run".to_owned() } else { report.verdict.to_string() };
        page.text += &format!("{PLAIN}{}{1}{verdict}{1:#}\n", line(row), verdict_style(report.verdict));
    }
}
