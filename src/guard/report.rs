//! The log as one report for each server, so that it goes wherever an audit's can.

use std::collections::BTreeMap;

use super::denial::Refusal;
use super::log::{Record, Source};
use super::store::Start;
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::{Section, Subject};
use crate::model::observation::{Isolation, Observation, Phase, Target, TargetKind};
use crate::model::origin::{Origin, this_machine};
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

/// A server that was started and met no denial has one too, which says that it is guarded.
pub fn reports(records: &[(Record, usize)], starts: &[Start]) -> Vec<Report> {
    let mut by_server = BTreeMap::<&str, (&str, &Source, Vec<&Record>)>::new();
    let starts = starts.iter().map(|start| (&start.at, &start.source, None));
    for (at, source, record) in
        starts.chain(records.iter().map(|(record, _)| (&record.at, &record.source, Some(record))))
    {
        let (last, _, records) = by_server.entry(&source.server).or_insert((at, source, Vec::new()));
        *last = at.as_str().max(last);
        records.extend(record);
    }
    by_server.into_values().map(|(last, source, records)| report_of(last, source, &records)).collect()
}

fn report_of(last: &str, source: &Source, records: &[&Record]) -> Report {
    let at = last.parse::<jiff::Timestamp>().map_or(0, |at| at.as_microsecond().unsigned_abs());
    let gaps = vec![Gap::new(GapKind::NotRun, "all that the guard allowed: its log has only what the policy lacks")];
    let observation = Observation {
        target: Target { kind: TargetKind::Guard, name: source.server.clone(), command: source.command.clone() },
        origin: Origin { machine: this_machine(), is_guarded: true, ..Origin::default() },
        gaps,
        isolation: Isolation::NotRun,
        started_at: at,
        finished_at: at,
        ..Observation::begun()
    };
    let imported = records.iter().filter_map(|record| finding_of(record)).collect();
    // The guard stopped these, so they are nothing that the server can do.
    Report { impact: Vec::new(), ..rules::judge(&Case { imported, ..Case::of(&observation) }) }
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
