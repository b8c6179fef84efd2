//! The terminal report: what was audited, the findings, what each tool did, coverage and the verdict.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::{AnsiColor, Style};

use super::{Grouping, Layout, activity, findings};
use crate::model::changes::Changes;
use crate::model::code::Summary;
use crate::model::finding::Severity;
use crate::model::gap::{Effect, ReportedGap};
use crate::model::observation::{Isolation, Package, TargetKind};
use crate::model::origin::{Extension, Origin};
use crate::model::report::{Activity, Counts, PinStatus, Report, Verdict};
use crate::text::{command_line, counted, escape_control, listed, shorten};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const PLAIN: Style = Style::new();

pub fn severity_style(severity: Severity) -> Style {
    let color = match severity {
        Severity::Critical => AnsiColor::Magenta,
        Severity::High => AnsiColor::Red,
        Severity::Medium => AnsiColor::Yellow,
        Severity::Low => AnsiColor::Cyan,
        Severity::Info => AnsiColor::Blue,
    };
    color.on_default().bold()
}

/// All text goes through here, which escapes its control characters.
pub struct Page {
    pub text: String,
    pub width: usize,
    pub grouping: Option<Grouping>,
}

impl Page {
    pub fn new(layout: &Layout) -> Self {
        Self { text: String::new(), width: layout.width, grouping: layout.grouping }
    }

    /// `label`, then `body` wrapped to the right of it.
    pub fn labelled(&mut self, label: (&str, Style), body: (&str, Style)) {
        let label_width = textwrap::core::display_width(label.0);
        let indent = if label_width * 2 > self.width || label.0.ends_with("]: ") { 4 } else { label_width };
        let first_indent = " ".repeat(label_width);
        let later_indent = " ".repeat(indent);
        let options = textwrap::Options::new(self.width)
            .initial_indent(&first_indent)
            .subsequent_indent(&later_indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let body_text = escape_control(body.0);
        for (number, line) in textwrap::wrap(&body_text, options).iter().enumerate() {
            let styled_label = || format!("{0}{1}{0:#}", label.1, escape_control(label.0));
            let start = if number == 0 { styled_label() } else { later_indent.clone() };
            self.text += &format!("{start}{0}{1}{0:#}\n", body.1, line.trim_start());
        }
    }

    /// One line however long, for text that a user will copy.
    pub fn unwrapped(&mut self, label: &str, text: &str) {
        self.text += &format!("{DIM}{label}{DIM:#}{}\n", escape_control(text));
    }

    pub fn blank_line(&mut self) {
        self.text.push('\n');
    }
}

pub fn render(report: &Report, layout: &Layout) -> String {
    let mut page = Page::new(layout);
    header(&mut page, report);
    impact(&mut page, report);
    let shown = findings::write(&mut page, report.findings.iter(), Severity::Info);
    not_counted(&mut page, report);
    match &report.changes.since {
        Some(since) => changes(&mut page, since, &report.changes),
        None if report.isolation != Isolation::NotRun => activity::write(&mut page, &report.profile),
        None => {}
    }
    page.blank_line();
    coverage(&mut page, report);
    policy(&mut page, std::slice::from_ref(report));
    risk(&mut page, report);
    let counts = Counts { hidden: report.counts.hidden, ..Counts::of(&shown, &report.ignored) };
    let folded =
        (shown.len() < report.findings.len()).then(|| format!(", folded from {} findings", report.findings.len()));
    verdict(
        &mut page,
        report.verdict,
        format!("{counts}{}", folded.unwrap_or_default()),
        !report.coverage.gaps.is_empty(),
    );
    page.text
}

fn impact(page: &mut Page, report: &Report) {
    let did_nothing = report.impact.is_empty() && report.coverage.complete && report.behavior.is_some();
    let nothing = did_nothing.then_some("only answer, as far as was seen: it used no host, program or file of yours");
    let lines: Vec<&str> = report.impact.iter().map(String::as_str).chain(nothing).collect();
    if !lines.is_empty() {
        page.blank_line();
    }
    for (at, line) in lines.into_iter().enumerate() {
        field(page, if at == 0 { "it can" } else { "" }, line);
    }
}

fn changes(page: &mut Page, since: &str, changes: &Changes) {
    page.blank_line();
    field(page, "against", &format!("{since}{}", if changes.is_empty() { ": nothing changed" } else { "" }));
    for (sign, text) in super::changes::lines(changes) {
        let severity = match sign {
            '+' => Severity::High,
            '-' => Severity::Low,
            _ => Severity::Medium,
        };
        page.labelled((&format!("  {sign} "), severity_style(severity)), (&text, PLAIN));
    }
}

pub fn policy(page: &mut Page, reports: &[Report]) {
    let in_force: Vec<_> = reports.iter().filter_map(|report| report.policy.as_ref()).collect();
    if let Some(policy) = in_force.iter().find(|policy| policy.is_used) {
        field(page, "policy", &policy.path);
    }
    for ignored in reports.iter().flat_map(|report| &report.ignored) {
        let (finding, until) = (&ignored.finding, ignored.expires.as_ref().map(|day| format!(" (until {day})")));
        let what = format!("{}[{}] {}", finding.severity, finding.rule, shorten(&finding.object, 80));
        field(page, "ignored", &format!("{what}: {}{}", ignored.reason, until.unwrap_or_default()));
    }
    for warning in in_force.iter().flat_map(|policy| &policy.warnings).collect::<BTreeSet<_>>() {
        page.labelled(("policy    ", severity_style(Severity::Medium)), (warning, PLAIN));
    }
}

pub fn risk(page: &mut Page, report: &Report) {
    let capabilities = Some(listed(&report.capabilities, 12))
        .filter(|list| !list.is_empty())
        .map(|list| format!("; capabilities: {list}"));
    field(page, "risk", &format!("{} of 100{}", report.risk_score, capabilities.unwrap_or_default()));
    report.conditions.iter().for_each(|condition| field(page, "condition", condition));
}

pub fn field(page: &mut Page, name: &str, value: &str) {
    page.labelled((&format!("{name:<10}"), BOLD), (value, PLAIN));
}

fn header(page: &mut Page, report: &Report) {
    match report.isolation {
        Isolation::NotRun => field(page, "read", &report.target.name),
        _ if report.target.kind == TargetKind::Process => field(page, "watched", &command_line(&report.server_cmd)),
        _ => field(page, "audited", &command_line(&report.server_cmd)),
    }
    origin(page, &report.target.origin);
    let declared = &report.declared;
    let resources = declared.resources.len() + declared.resource_templates.len();
    let others =
        [(resources, "resource"), (declared.prompts.len(), "prompt")].into_iter().filter(|(count, _)| *count > 0);
    let offers: Vec<String> =
        [(declared.tools.len(), "tool")].into_iter().chain(others).map(|(n, noun)| counted(n, noun)).collect();
    let names = [&report.target.server_name, &report.target.server_version].into_iter().flatten();
    let name = names.map(|name| shorten(name, 60)).collect::<Vec<_>>().join(" ");
    let pin = match report.pin {
        PinStatus::NotChecked if report.isolation == Isolation::NotRun => "not run",
        PinStatus::NotChecked => "not pinned",
        PinStatus::Created => "now pinned",
        _ if report.changes.since.is_some() => "compared",
        PinStatus::Unchanged => "as pinned",
        PinStatus::Changed => "not as pinned",
        PinStatus::Accepted => "change accepted",
    };
    let name = if name.trim().is_empty() { String::new() } else { format!("{}: ", name.trim()) };
    field(page, "declares", &format!("{name}{} ({pin})", offers.join(", ")));
    if let Some(package) = &report.target.package {
        let Package { name, version, registry, integrity, .. } = package;
        field(page, "package", &format!("{name} {version} ({registry}, {})", shorten(integrity, 32)));
    }
    if let Some(url) = &report.target.url {
        field(page, "endpoint", &format!("{url} ({})", report.target.transport));
    }
    let sandbox = match report.isolation {
        Isolation::NotRun => return,
        Isolation::Remote => "none: the server runs elsewhere, and its behaviour was not observed".to_owned(),
        Isolation::None => "none, with a live network".to_owned(),
        Isolation::Restricted => format!(
            "restricted isolation, {} network; `mcp-behave doctor` says how to get the full one",
            report.network
        ),
        isolation => format!("{isolation} isolation, {} network", report.network),
    };
    field(page, "sandbox", &sandbox);
}

pub fn origin(page: &mut Page, origin: &Origin) {
    if let Some((path, line)) = origin.path.as_ref().zip(origin.line) {
        let client = origin.client.as_ref().map(|client| format!(" ({client})")).unwrap_or_default();
        field(page, "config", &format!("{path}:{line}{client}"));
    }
    if let Some(Extension { kind, name, version, settings, .. }) = &origin.extension {
        field(page, &kind.to_string(), &shorten(&format!("{name} {}", version.as_deref().unwrap_or_default()), 100));
        if !settings.is_empty() {
            let filled = listed(settings.iter().map(|(name, source)| format!("{} ({source})", shorten(name, 60))), 20);
            field(page, "settings", &format!("{filled}; `-e NAME=VALUE` gives one"));
        }
    }
    if let Some(bridge) = &origin.bridge {
        field(page, "bridge", &format!("{bridge}, which was not run: this report is of the server behind it"));
    }
    if let Some(process) = &origin.process {
        let ports = (!process.listens_on.is_empty())
            .then(|| format!("listening on {}", listed(process.listens_on.iter().map(ToString::to_string), 4)));
        let parts: Vec<String> =
            [format!("pid {}", process.pid)].into_iter().chain(ports).chain(process.signs.clone()).collect();
        field(page, "process", &parts.join("; "));
    }
    if let Some(container) = &origin.container {
        let named =
            [("", &container.name), ("image ", &container.image), ("compose service ", &container.compose_service)];
        let parts = named.into_iter().filter_map(|(label, value)| Some(format!("{label}{}", value.as_ref()?)));
        field(page, "container", &[container.id.clone()].into_iter().chain(parts).collect::<Vec<_>>().join("; "));
    }
    if let Some(commit) = &origin.git_commit {
        field(page, "commit", commit.get(..12).unwrap_or(commit));
    }
}

/// Untested and refuted findings count toward nothing, so they get a line each and no advice.
fn not_counted(page: &mut Page, report: &Report) {
    let mut lines = findings::not_counted(report).peekable();
    if lines.peek().is_some() {
        page.blank_line();
    }
    lines.for_each(|(label, line)| field(page, label, &line));
}

fn source(page: &mut Page, summary: &Summary) {
    let languages = listed(summary.languages.keys(), 10);
    let left_out = summary.left_out.iter().map(|(reason, count)| format!("{reason} ({count})"));
    let left_out = Some(listed(left_out, 10)).filter(|list| !list.is_empty()).map(|list| format!("left out: {list}"));
    let routes = (!summary.routes.is_empty()).then(|| format!("routes: {}", listed(&summary.routes, 4)));
    let skills = (summary.skills > 0).then(|| format!("{} for an agent", counted(summary.skills, "text")));
    let of = if languages.is_empty() { "" } else { " of" };
    let read = format!("{}, {}{of} {languages}", counted(summary.files, "file"), counted(summary.lines, "line"));
    field(
        page,
        "source",
        &[read].into_iter().chain(skills).chain(routes).chain(left_out).collect::<Vec<_>>().join("; "),
    );
}

fn coverage(page: &mut Page, report: &Report) {
    let tools = &report.coverage.tools;
    let mut parts =
        vec![format!("{} of {} reached, {} succeeded", tools.reached, counted(tools.total, "tool"), tools.succeeded)];
    for (counts, noun) in [(&report.stats.resources, "resource"), (&report.stats.prompts, "prompt")] {
        parts.extend(
            (counts.called > 0).then(|| format!("{} of {} succeeded", counts.ok, counted(counts.called, noun))),
        );
    }
    let total = |count: fn(&Activity) -> usize| report.profile.iter().map(count).sum::<usize>();
    let probes = Some(total(|activity| activity.probes))
        .filter(|count| *count > 0)
        .map(|count| format!(" and {}", counted(count, "probe")));
    parts.push(format!("{}{}", counted(total(|activity| activity.calls), "call"), probes.unwrap_or_default()));
    if report.isolation != Isolation::NotRun {
        field(page, "coverage", &parts.join("; "));
    }
    withstood(page, report);
    report.source.iter().for_each(|summary| source(page, summary));
    report.coverage.gaps.iter().for_each(|reported| gap(page, reported));
    let mut advice: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for activity in &report.profile {
        if let Some(text) = &activity.advice {
            advice.entry(text).or_default().push(shorten(&activity.subject.name, 60));
        }
    }
    for (text, names) in advice {
        field(page, "to reach", &format!("{}: {text}", listed(names, 3)));
    }
}

fn withstood(page: &mut Page, report: &Report) {
    let flaws = report.withstood();
    if !flaws.is_empty() {
        field(page, "withstood", &format!("probes for {}", flaws.join(", ")));
    }
}

pub fn gap(page: &mut Page, gap: &ReportedGap) {
    let style = if gap.effect > Effect::Stated { severity_style(Severity::Medium) } else { BOLD };
    page.labelled(("not seen  ", style), (&gap.to_string(), PLAIN));
}

pub fn verdict_style(verdict: Verdict) -> Style {
    let color = match verdict {
        Verdict::Allow => AnsiColor::Green,
        Verdict::Conditional | Verdict::Inconclusive => AnsiColor::Yellow,
        Verdict::Block => AnsiColor::Red,
    };
    color.on_default().bold()
}

pub fn verdict(page: &mut Page, verdict: Verdict, counts: impl std::fmt::Display, has_gaps: bool) {
    let remark = match verdict {
        Verdict::Allow if has_gaps => " in what was seen; the gaps are above",
        Verdict::Conditional => "; read the MEDIUM findings before you install it",
        Verdict::Inconclusive => "; too little was seen to call it clean",
        Verdict::Allow | Verdict::Block => "",
    };
    page.labelled(("verdict   ", BOLD), (&format!("{verdict}: {counts}{remark}"), verdict_style(verdict)));
}
