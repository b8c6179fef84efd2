//! Where an audit has also read the source, each finding from there is confirmed, refuted or untested.

use super::hidden_trigger;
use crate::analysis::probe_results::ProbeResult;
use crate::analysis::{Context, StepView};
use crate::model::code::{INPUT, SinkCall, SinkKind, UNKNOWN};
use crate::model::event::Action;
use crate::model::finding::{Analyzer, Confidence, Evidence, Finding, Severity};
use crate::model::gap::GapKind;
use crate::model::manifest::Section;
use crate::model::observation::Isolation;
use crate::model::probe::Kind;

/// One flaw may be told by any rule of a group, as more or less is known of it.
const KINDRED: &[&[&str]] = &[
    &["command-injection", "code-injection", "unrestricted-exec"],
    &["path-escape", "unrestricted-read", "unrestricted-write"],
    &["ssrf", "unrestricted-fetch"],
    &["undeclared-egress", "argument-exfiltration", "telemetry", "network-egress"],
];
const HELP_IF_UNTESTED: &str = "No call got there. Read these lines, or reach them with `--calls FILE`.";

#[derive(Default)]
pub struct Reconciled {
    /// Those that count.
    pub findings: Vec<Finding>,
    pub unconfirmed: Vec<Finding>,
    pub refuted: Vec<Finding>,
}

pub fn reconcile(all: Vec<Finding>, context: &Context<'_>) -> Reconciled {
    let observation = context.observation;
    let Some(code) = observation.code.as_ref().filter(|_| observation.isolation != Isolation::NotRun) else {
        return Reconciled { findings: all, ..Reconciled::default() };
    };
    let (read, findings): (Vec<Finding>, Vec<Finding>) =
        all.into_iter().partition(|it| it.analyzer == Analyzer::Source && it.confidence != Confidence::Confirmed);
    let mut result = Reconciled { findings, ..Reconciled::default() };
    let untested: Vec<Finding> =
        read.into_iter().filter_map(|it| unless_confirmed(it, &mut result.findings, context)).collect();
    for mut finding in untested {
        if is_refuted(&finding, context) {
            let what = finding.message.rsplit_once("; ").map_or(&*finding.message, |(what, _)| what);
            finding.message = format!("{what}; probes got there, and it withstood them");
            result.refuted.push(Finding {
                severity: Severity::Info,
                help: "Nothing needs doing.".to_owned(),
                ..finding
            });
        } else if code.is_named || finding.severity >= Severity::High && finding.rule == hidden_trigger::RULE.id {
            result.findings.push(finding);
        } else if finding.severity >= Severity::High {
            finding.message += " (untested)";
            result.findings.push(Finding { severity: Severity::Medium, help: HELP_IF_UNTESTED.to_owned(), ..finding });
        } else {
            result.unconfirmed.push(finding);
        }
    }
    result
}

/// Gives its lines to the finding from the trace that shows the same, if there is one.
fn unless_confirmed(finding: Finding, seen: &mut [Finding], context: &Context<'_>) -> Option<Finding> {
    let is_kindred = |seen: &Finding| {
        seen.rule == finding.rule
            || KINDRED.iter().any(|group| group.contains(&&*seen.rule) && group.contains(&&*finding.rule))
    };
    let is_about_it = |seen: &Finding| {
        seen.object.split(" to ").next() == Some(&finding.object)
            || finding.object.contains(['/', '.']) && seen.message.contains(&finding.object)
    };
    // Code that no listed tool was found to lead to may run in any.
    let is_anywhere = context.observation.manifest.ids(Section::Tools).all(|it| it != finding.subject.name);
    let is_in_place = |seen: &Finding| seen.subject == finding.subject || is_anywhere && is_about_it(seen);
    // Data that the trace did not show is not confirmed by a connection without it.
    let shows_as_much = |seen: &Finding| {
        finding.rule != "argument-exfiltration"
            || seen.rule == finding.rule
            || seen.severity == Severity::Info
            || finding.severity < Severity::High
    };
    let is_the_same = |seen: &&mut Finding| {
        (seen.analyzer == Analyzer::Runtime || seen.fingerprint == finding.fingerprint)
            && is_in_place(seen)
            && is_kindred(seen)
            && shows_as_much(seen)
            && (is_about_it(seen) || !finding.object.contains(['/', '.']))
    };
    let Some(seen) = seen.iter_mut().filter(is_the_same).max_by_key(|seen| seen.object == finding.object) else {
        return Some(finding);
    };
    if !seen.evidence.iter().any(|it| matches!(it, Evidence::Code { .. })) {
        seen.evidence.extend(finding.evidence.into_iter().filter(|it| matches!(it, Evidence::Code { .. })));
        seen.location = finding.location;
    }
    None
}

/// Whether an ordinary value was seen to reach the very sink, and then every probe of that field failed.
fn is_refuted(finding: &Finding, context: &Context<'_>) -> bool {
    let observation = context.observation;
    let is_its_sink = |sink: &&SinkCall| {
        let is_there =
            finding.location.as_ref().is_some_and(|it| (&it.path, it.line) == (&sink.place.path, sink.place.line));
        is_there && sink.subject.as_ref() == Some(&finding.subject) && sink.text.contains(INPUT)
    };
    let Some(sink) = observation.code.iter().flat_map(|code| &code.sink_calls).find(is_its_sink) else { return false };
    let is_for_it = |kind: &Kind| match sink.kind {
        SinkKind::Shell | SinkKind::Program => matches!(kind, Kind::Program | Kind::Shell),
        SinkKind::Argument => matches!(kind, Kind::Option | Kind::Split),
        SinkKind::Read | SinkKind::List | SinkKind::Write | SinkKind::Delete => matches!(kind, Kind::Path { .. }),
        SinkKind::Request | SinkKind::Connect => matches!(kind, Kind::Url { .. }),
        SinkKind::Eval => *kind == Kind::Code,
        SinkKind::Sql => matches!(kind, Kind::Sql { .. }),
        _ => false,
    };
    let is_of_the_field = |result: &&ProbeResult<'_>| {
        result.call.subject == finding.subject && result.probe.field_name() == finding.object
    };
    let probe_results: Vec<&ProbeResult<'_>> =
        context.probe_results.iter().filter(is_of_the_field).filter(|it| is_for_it(&it.probe.kind)).collect();
    let mut ordinary = context.views.iter().filter(|view| view.subject == finding.subject && !view.is_probe());
    // Code and SQL leave no trace, so there it takes a tool that works, and that turns each probe down.
    let got_there = match sink.kind {
        SinkKind::Eval | SinkKind::Sql => {
            ordinary.any(|it| it.step.call.as_ref().is_some_and(|call| call.succeeded()))
                && probe_results.iter().all(|it| !it.call.succeeded())
        }
        _ => ordinary.any(|view| shows(view, sink, &finding.object)),
    };
    let was_cut = observation.gaps.iter().any(|gap| gap.kind == GapKind::TimeBudget);
    got_there
        && !was_cut
        && sink.triggers.is_empty()
        && !probe_results.is_empty()
        && probe_results.iter().all(|it| it.proof.is_none())
}

/// Whether the step view has an event with the sink call's fixed words and the field's value in it.
fn shows(view: &StepView<'_>, sink: &SinkCall, field: &str) -> bool {
    let Some(value) = view.step.call.as_ref().and_then(|call| call.arguments[field].as_str()) else { return false };
    let fixed = || sink.text.split([INPUT, UNKNOWN, ' ', '/', '~', '\'', '"']);
    let fits = |text: &str| text.contains(value) && fixed().all(|word| text.contains(word));
    let by_request = || view.requests.iter().any(|it| fits(&format!("http: https://{}{}", it.host, it.path)));
    match sink.kind {
        SinkKind::Request | SinkKind::Connect => by_request(),
        SinkKind::Shell | SinkKind::Program | SinkKind::Argument => {
            view.events.iter().any(|event| matches!(&event.action, Action::Exec { argv, .. } if fits(&argv.join(" "))))
        }
        _ => view.events.iter().flat_map(|event| event.action.paths()).any(fits),
    }
}
