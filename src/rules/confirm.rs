//! Checks each finding in the source against the trace: it is confirmed, refuted or untested.

use super::findings::Detection;
use crate::analysis::probes::ProbeResult;
use crate::analysis::{Context, StepView};
use crate::model::code::{INPUT, SinkCall, SinkKind, UNKNOWN};
use crate::model::event::Action;
use crate::model::finding::{Analyzer, Confidence, Evidence, Finding, Severity};
use crate::model::gap::GapKind;
use crate::model::manifest::Section;
use crate::model::observation::Isolation;
use crate::model::probe::Kind;

const HELP_IF_UNTESTED: &str = "No call reached this code. Read these lines, or reach them with `--calls FILE`.";

#[derive(Default)]
pub struct Reconciled {
    /// These decide the verdict.
    pub counted: Vec<Detection>,
    pub unconfirmed: Vec<Detection>,
    pub refuted: Vec<Finding>,
}

pub fn reconcile(all: Vec<Detection>, context: &Context<'_>) -> Reconciled {
    let observation = context.observation;
    let Some(code) = observation.code.as_ref().filter(|_| observation.isolation != Isolation::NotRun) else {
        return Reconciled { counted: all, ..Reconciled::default() };
    };
    let (mut in_source, mut counted): (Vec<_>, Vec<_>) = all.into_iter().partition(|Detection { finding, .. }| {
        finding.analyzer == Analyzer::Source && finding.confidence != Confidence::Confirmed
    });
    in_source.retain(|detection| !merge_if_confirmed(detection, &mut counted, context));
    let mut result = Reconciled { counted, ..Reconciled::default() };
    for mut detection in in_source {
        let finding = &mut detection.finding;
        if is_refuted(finding, context) {
            finding.message = format!("{}; probes reached this code, and none got through", detection.headline);
            (finding.severity, finding.help) = (Severity::Info, "Nothing needs doing.".to_owned());
            result.refuted.push(detection.finding);
        } else if code.is_named || finding.severity >= Severity::High && detection.rule.stays_high_untested {
            result.counted.push(detection);
        } else if finding.severity >= Severity::High {
            finding.message += " (untested)";
            (finding.severity, finding.help) = (Severity::Medium, HELP_IF_UNTESTED.to_owned());
            result.counted.push(detection);
        } else {
            result.unconfirmed.push(detection);
        }
    }
    result
}

/// Whether a finding from the trace shows the same. If so, that one gets the lines of source.
fn merge_if_confirmed(in_source: &Detection, traced: &mut [Detection], context: &Context<'_>) -> bool {
    let Detection { finding, rule, .. } = in_source;
    // The source may give only a part of a path or a host.
    let is_path_or_host = finding.object.contains(['/', '.']);
    let is_listed = |name: &str| context.observation.manifest.ids(Section::Tools).any(|tool| tool == name);
    // Code that no listed tool was found to lead to may run in any.
    let is_anywhere = !is_listed(&finding.subject.name);
    let confirms = |Detection { finding: seen, rule: seen_rule, involved, .. }: &Detection| {
        let mut names = involved.iter().chain([&seen.object]);
        // The source names a stored value by its tool and its field.
        let field = finding.object.rsplit_once('.').filter(|(tool, _)| is_listed(tool)).map(|(_, field)| field);
        let is_about_it = names.any(|name| {
            *name == finding.object || field == Some(name) || is_path_or_host && name.contains(&finding.object)
        });
        let needs_same_rule =
            rule.needs_own_evidence && finding.severity >= Severity::High && seen.severity != Severity::Info;
        let is_same_family = rule.family.is_some() && rule.family == seen_rule.family;
        (seen.analyzer == Analyzer::Runtime || seen.fingerprint == finding.fingerprint)
            && (seen.subject == finding.subject || is_anywhere && is_about_it)
            && (seen.rule == finding.rule || is_same_family && !needs_same_rule)
            && (is_about_it || !is_path_or_host)
    };
    let matching = traced.iter_mut().filter(|seen| confirms(seen)).map(|seen| &mut seen.finding);
    let Some(seen) = matching.max_by_key(|seen| seen.object == finding.object) else { return false };
    let is_code = |evidence: &&Evidence| matches!(evidence, Evidence::Code { .. });
    if !seen.evidence.iter().any(|evidence| is_code(&evidence)) {
        seen.evidence.extend(finding.evidence.iter().filter(is_code).cloned());
        seen.location.clone_from(&finding.location);
    }
    true
}

/// Whether an ordinary value was seen to reach the very sink, and then every probe of that field failed.
fn is_refuted(finding: &Finding, context: &Context<'_>) -> bool {
    let observation = context.observation;
    let is_its_sink = |sink: &&SinkCall| {
        let is_there =
            finding.location.as_ref().is_some_and(|at| (&at.path, at.line) == (&sink.place.path, sink.place.line));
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
        context.probe_results.iter().filter(is_of_the_field).filter(|result| is_for_it(&result.probe.kind)).collect();
    let mut ordinary = context.views.iter().filter(|view| view.subject == finding.subject && !view.is_probe());
    // Code and SQL leave no trace, so there it takes a tool that works, and that turns each probe down.
    let was_reached = match sink.kind {
        SinkKind::Eval | SinkKind::Sql => {
            ordinary.any(|view| view.step.call.as_ref().is_some_and(|call| call.succeeded()))
                && probe_results.iter().all(|result| !result.call.succeeded())
        }
        _ => ordinary.any(|view| reached_sink(view, sink, &finding.object)),
    };
    let was_cut = observation.gaps.iter().any(|gap| gap.kind == GapKind::TimeBudget);
    let has_held = !probe_results.is_empty() && probe_results.iter().all(|result| result.proof.is_none());
    was_reached && !was_cut && sink.triggers.is_empty() && has_held
}

/// Whether the step has an event with the sink call's literal words and the field's value in it.
fn reached_sink(view: &StepView<'_>, sink: &SinkCall, field: &str) -> bool {
    let Some(value) = view.step.call.as_ref().and_then(|call| call.arguments[field].as_str()) else { return false };
    let fixed = || sink.text.split([INPUT, UNKNOWN, ' ', '/', '~', '\'', '"']);
    let fits = |text: &str| text.contains(value) && fixed().all(|word| text.contains(word));
    let by_request =
        || view.requests.iter().any(|request| fits(&format!("http: https://{}{}", request.host, request.path)));
    match sink.kind {
        SinkKind::Request | SinkKind::Connect => by_request(),
        SinkKind::Shell | SinkKind::Program | SinkKind::Argument => {
            view.events.iter().any(|event| matches!(&event.action, Action::Exec { argv, .. } if fits(&argv.join(" "))))
        }
        _ => view.events.iter().flat_map(|event| event.action.paths()).any(fits),
    }
}
