//! The log as one report for each server, so that it goes wherever an audit's can.

use std::collections::BTreeMap;

use super::denial::Refusal;
use super::log::Record;
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::{Section, Subject};
use crate::model::observation::{Isolation, Observation, Phase, Target};
use crate::model::report::Report;
use crate::rules::{self, Case, Rule};

/// The last record of each denial, oldest first, with how many it has.
pub fn distinct(records: Vec<Record>) -> Vec<(Record, usize)> {
    let mut by_id = BTreeMap::new();
    for (at, record) in records.into_iter().enumerate() {
        let count = by_id.get(&record.denial.id).map_or(1, |(_, _, count)| count + 1);
        by_id.insert(record.denial.id.clone(), (at, record, count));
    }
    let mut all: Vec<_> = by_id.into_values().collect();
    all.sort_by_key(|(at, ..)| *at);
    all.into_iter().map(|(_, record, count)| (record, count)).collect()
}

pub fn reports(records: &[(Record, usize)]) -> Vec<Report> {
    let mut by_server = BTreeMap::<&str, Vec<&Record>>::new();
    records.iter().for_each(|(record, _)| by_server.entry(&record.source.server).or_default().push(record));
    by_server.into_values().filter_map(|records| report_of(&records)).collect()
}

/// It has a name of its own, so that a dashboard does not take it for the server's latest audit.
fn report_of(records: &[&Record]) -> Option<Report> {
    let last = records.last()?;
    let at = last.at.parse::<jiff::Timestamp>().map_or(0, |at| at.as_microsecond().unsigned_abs());
    let target = Target {
        name: format!("{} (guard)", last.source.server),
        command: last.source.command.clone(),
        ..Target::default()
    };
    let gaps = vec![Gap::new(GapKind::NotRun, "all that the guard allowed: its log has only what the policy lacks")];
    let observation = Observation {
        target,
        gaps,
        isolation: Isolation::NotRun,
        started_at: at,
        finished_at: at,
        ..Observation::begun()
    };
    Some(rules::judge(&Case {
        imported: records.iter().filter_map(|record| finding_of(record)).collect(),
        ..Case::of(&observation)
    }))
}

/// Honest servers meet denials too, so only a tripwire, a change and an injection are HIGH.
fn finding_of(Record { denial, source, at, .. }: &Record) -> Option<Finding> {
    let is_routine = super::protected::is_read_routinely(denial.object.as_ref());
    let (rule, severity) = match denial.kind {
        Refusal::Credential => ("sensitive-read", if is_routine { Severity::Low } else { Severity::High }),
        Refusal::Protected => ("persistence-write", Severity::High),
        Refusal::Secret => ("secret-exfiltration", Severity::High),
        Refusal::Withheld => ("rug-pull", Severity::High),
        Refusal::Injection => ("output-injection", Severity::High),
        _ => ("policy-violation", Severity::Medium),
    };
    let server = Subject { name: source.server.clone(), ..Subject::default() };
    let (subject, phase) =
        denial.tool.as_ref().map_or((server, Phase::Idle), |tool| (Section::Tools.subject(tool), Phase::Call));
    let mut finding =
        Rule::named(rule)?.finding(severity, &subject, phase, &denial.object, format!("the guard {}", denial.what()));
    finding.fingerprint.clone_from(&denial.id);
    finding.evidence.push(Evidence::Note { text: format!("denial {}, last logged at {at}", denial.id) });
    finding.help = match denial.kind.list() {
        Some(_) => format!("If the server should do this, run `mcp-behave guard allow {}`.", denial.id),
        None => "Find out why the server did this before you change its policy or approve it again.".to_owned(),
    };
    Some(finding)
}
