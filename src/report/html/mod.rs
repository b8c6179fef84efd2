//! The HTML report: one file, with no script. The dashboard shows the same views.

mod grid;

use std::fmt;

use askama::Template;
use askama::filters::{Escaper, Html};

use super::Layout;
use super::groups::{Grouping, groups};
use crate::model::changes::Changes;
use crate::model::diff::excerpts;
use crate::model::finding::{Evidence, Finding};
use crate::model::observation::Outcome;
use crate::model::report::{Counts, Report};
use crate::text::{command_line, counted, escape_control, readable_time};

pub const STYLE: &str = include_str!("style.css");

/// Escapes markup, and spells out what could reorder a line or hide in one.
#[derive(Clone, Copy)]
pub struct Escaped;

impl Escaper for Escaped {
    fn write_escaped_str<W: fmt::Write>(&self, mut page: W, text: &str) -> fmt::Result {
        for line in text.split_inclusive('\n') {
            let body = line.strip_suffix('\n').unwrap_or(line);
            Html.write_escaped_str(&mut page, &escape_control(body))?;
            // A line of the page must not start with a server's words, since a CI runner may be reading it.
            page.write_str(if body.len() < line.len() { "&#10;" } else { "" })?;
        }
        Ok(())
    }
}

#[derive(Template)]
#[template(path = "report/html/page.html")]
struct Page<'a> {
    reports: &'a [Report],
    grouping: Option<Grouping>,
}

/// All that is shown of one audit.
#[derive(Template)]
#[template(path = "report/html/audit.html")]
pub struct AuditView<'a> {
    pub report: &'a Report,
    pub grouping: Option<Grouping>,
    /// Markup for the foot of each finding.
    pub foot: &'a (dyn Fn(&Finding) -> String + Sync),
}

#[derive(Template)]
#[template(path = "report/html/changes.html")]
pub struct ChangesView<'a> {
    pub changes: &'a Changes,
    /// What comes before a fingerprint in the link to a finding of the later audit.
    pub link_start: String,
}

pub fn render(reports: &[Report], layout: &Layout) -> String {
    Page { reports, grouping: layout.grouping }.to_string() + "\n"
}

impl Page<'_> {
    fn view<'r>(&self, report: &'r Report) -> AuditView<'r> {
        AuditView { report, grouping: self.grouping, foot: &|_| String::new() }
    }
}

impl AuditView<'_> {
    fn groups(&self) -> Vec<(String, Vec<&Finding>)> {
        groups(&self.report.findings, self.grouping)
    }

    fn foot_of(&self, finding: &Finding) -> String {
        (self.foot)(finding)
    }

    fn changes(&self) -> ChangesView<'_> {
        ChangesView { changes: &self.report.changes, link_start: "#finding-".to_owned() }
    }

    /// The findings that follow data from one place to another, each with its hops.
    fn chains(&self) -> Vec<(&Finding, Vec<&Evidence>)> {
        self.report.findings.iter().filter_map(|finding| Some((finding, hops(finding)?))).collect()
    }
}

/// Where the data itself was seen, that is the chain. Otherwise it is the lines of source.
fn hops(finding: &Finding) -> Option<Vec<&Evidence>> {
    let was_seen = finding.evidence.iter().any(|evidence| matches!(evidence, Evidence::Match { .. }));
    let is_a_hop = |evidence: &&Evidence| match evidence {
        Evidence::Claim { .. } | Evidence::Replay { .. } => false,
        Evidence::Code { .. } => !was_seen,
        _ => true,
    };
    let lines = finding.evidence.iter().filter(|evidence| matches!(evidence, Evidence::Code { .. })).count();
    (was_seen || lines > 1).then(|| finding.evidence.iter().filter(is_a_hop).collect())
}

fn label(evidence: &Evidence) -> &'static str {
    match evidence {
        Evidence::Call { .. } => "call",
        Evidence::Event { .. } => "syscall",
        Evidence::Request { .. } => "request",
        Evidence::Match { .. } => "data",
        Evidence::Claim { .. } => "claim",
        Evidence::Excerpt { .. } => "text",
        Evidence::Code { .. } => "source",
        Evidence::Change { .. } => "change",
        Evidence::Note { .. } => "note",
        Evidence::Replay { .. } => "replay",
    }
}
