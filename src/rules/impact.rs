//! What a server can do to its user, in a few plain lines: what its worst findings mean, then what else it did.

use std::collections::BTreeSet;

use super::Rule;
use crate::model::finding::{Finding, Severity};
use crate::model::report::{Activity, Report};
use crate::text::{counted, listed, shorten};

const MAX_LINES: usize = 4;

pub fn of(report: &Report) -> Vec<String> {
    let mut kinds: Vec<(&str, Vec<&Finding>)> = Vec::new();
    for finding in report.findings.iter().filter(|finding| finding.severity >= Severity::Medium) {
        let impact = Rule::named(&finding.rule).map_or("do what another scanner warns of{tools}", |rule| rule.impact);
        match kinds.iter_mut().find(|(known, _)| *known == impact) {
            Some((_, findings)) => findings.push(finding),
            None => kinds.push((impact, vec![finding])),
        }
    }
    let mut lines: Vec<String> = kinds.iter().map(|(impact, findings)| filled(impact, findings)).collect();
    if lines.len() > MAX_LINES {
        let rest = lines.split_off(MAX_LINES - 1).len();
        lines.push(format!("do {} below", counted(rest, "more such thing")));
    }
    // What a finding has named needs no second line.
    let named: BTreeSet<&str> = kinds.iter().flat_map(|(_, all)| all).map(|finding| &*finding.object).collect();
    lines.extend(everyday(report, &named));
    lines.truncate(MAX_LINES);
    lines
}

fn filled(impact: &str, findings: &[&Finding]) -> String {
    let tools = some(findings.iter().filter_map(|finding| finding.subject.tool()));
    let tools = tools.map(|tools| format!(" ({tools})")).unwrap_or_default();
    let objects = some(findings.iter().map(|finding| &*finding.object)).unwrap_or_default();
    // A server's own names are put in last, so that none is taken for a placeholder.
    match impact.split_once("{objects}") {
        Some((before, after)) => format!("{before}{objects}{after}"),
        None => impact.replace("{tools}", &tools),
    }
}

fn some<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut known = BTreeSet::new();
    let names = listed(names.filter(|name| known.insert(*name)).map(|name| shorten(name, 60)), 3);
    (!names.is_empty()).then_some(names)
}

fn everyday(report: &Report, named: &BTreeSet<&str>) -> impl Iterator<Item = String> {
    let line = |verb: &str, asked: &str, of: fn(&Activity) -> &BTreeSet<String>, plain: fn(&str) -> &str| {
        let is_asked = report.profile.iter().any(|row| !of(row).is_disjoint(&row.named_by_call));
        let own = report.profile.iter().flat_map(|row| of(row).difference(&row.named_by_call)).map(|name| plain(name));
        let parts = is_asked.then(|| format!("the {asked} that a call names")).into_iter();
        let parts: Vec<String> = parts.chain(some(own.filter(|name| !named.contains(name)))).collect();
        (!parts.is_empty()).then(|| format!("{verb} {}", parts.join(", and ")))
    };
    let logins = report.findings.iter().filter(|finding| finding.rule == "secret-use");
    let logins = some(logins.filter_map(|finding| Some(finding.object.rsplit_once(" to ")?.0)));
    let reach = line(
        "reach",
        "hosts",
        |row| &row.hosts,
        |endpoint| endpoint.rsplit_once(':').map_or(endpoint, |(host, _)| host),
    );
    let lines = [
        reach.map(|reach| logins.map_or(reach.clone(), |logins| format!("{reach}, with {logins}"))),
        line("change", "files", |row| &row.writes, |path| path),
        line("run", "programs", |row| &row.programs, |name| name),
        line("read", "files", |row| &row.reads, |path| path),
    ];
    lines.into_iter().flatten()
}
