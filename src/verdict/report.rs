//! Puts the findings, the profile and the coverage together as a Report.

use super::{conditions, coverage, profile, score, timeline};
use crate::analysis::Context;
use crate::diff::canonical;
use crate::model::changes::Changes;
use crate::model::finding::Finding;
use crate::model::manifest::{Section, SubjectKind};
use crate::model::observation::{Observation, PinCheck};
use crate::model::report::{
    CallCounts, Counts, Declared, Ignored, PinStatus, Report, ReportTarget, SCHEMA_VERSION, Stats, Verdict,
};

pub fn report(context: &Context<'_>, findings: Vec<Finding>, ignored: Vec<Ignored>, min_coverage: f64) -> Report {
    let observation = context.observation;
    let (profile, observed) = profile::of(context);
    let coverage = coverage::of(context, &profile, min_coverage);
    let text = |value: &serde_json::Value| value.as_str().map(String::from);
    let manifest = &observation.manifest;
    let verdict = Verdict::of(&findings, &coverage);
    let behavior = context.behavior();
    let pinned_manifest =
        if let PinCheck::Changed { pinned, .. } = &observation.pin { pinned.as_deref() } else { None };
    let pinned_behavior = observation.pinned_behavior.as_ref().map(|pinned| &pinned.behavior);
    let changes =
        Changes::between(pinned_manifest.map(|pinned| (pinned, manifest)), pinned_behavior.zip(behavior.as_ref()));
    let has_drifted = !changes.behavior_added.is_empty();
    Report {
        schema_version: SCHEMA_VERSION,
        server_cmd: observation.target.command.clone(),
        manifest_sha256: canonical::hash(manifest),
        refuted: Vec::new(),
        declared: Declared {
            tools: declared(observation, Section::Tools),
            resources: declared(observation, Section::Resources),
            resource_templates: declared(observation, Section::ResourceTemplates),
            prompts: declared(observation, Section::Prompts),
        },
        observed,
        stats: Stats {
            tools: counts(observation, SubjectKind::Tool),
            resources: counts(observation, SubjectKind::Resource),
            prompts: counts(observation, SubjectKind::Prompt),
        },
        target: ReportTarget {
            kind: observation.target.kind,
            name: observation.target.name.clone(),
            transport: observation.endpoint.as_ref().map(|endpoint| endpoint.transport).unwrap_or_default(),
            url: observation.endpoint.as_ref().map(|endpoint| endpoint.url.clone()),
            package: observation.package.clone(),
            origin: observation.origin.clone(),
            server_name: text(&manifest.server_info()["name"]),
            server_version: text(&manifest.server_info()["version"]),
            protocol_version: text(&manifest.server["protocolVersion"])
                .or_else(|| text(&manifest.server["supportedVersions"][0])),
        },
        verdict,
        impact: Vec::new(),
        conditions: if verdict == Verdict::Conditional { conditions(&findings) } else { Vec::new() },
        risk_score: score::score(findings.iter().map(|it| (&*it.rule, it.severity)), coverage.complete),
        capabilities: profile::capabilities(context),
        counts: Counts::of(&findings, &ignored),
        isolation: observation.isolation,
        network: observation.network,
        pin: match observation.pin {
            PinCheck::NotChecked => PinStatus::NotChecked,
            PinCheck::Created => PinStatus::Created,
            PinCheck::Unchanged if !has_drifted => PinStatus::Unchanged,
            PinCheck::Unchanged if observation.pinned_behavior.as_ref().is_some_and(|pinned| pinned.is_accepted) => {
                PinStatus::Accepted
            }
            PinCheck::Unchanged => PinStatus::Changed,
            PinCheck::Changed { accepted: true, .. } => PinStatus::Accepted,
            PinCheck::Changed { accepted: false, .. } => PinStatus::Changed,
        },
        depth: observation.was_watched().then_some(observation.depth),
        extra_inputs: extra_inputs(observation),
        coverage,
        findings,
        unlisted: Default::default(),
        ignored,
        policy: None,
        unconfirmed: Vec::new(),
        source: observation.code.as_ref().map(|code| code.summary.clone()),
        profile,
        behavior,
        changes,
        timeline: timeline::of(context),
        manifest: manifest.clone(),
        auditor_version: env!("CARGO_PKG_VERSION").to_owned(),
        started_at: jiff::Timestamp::from_second((observation.started_at / 1_000_000) as i64)
            .unwrap_or_default()
            .to_string(),
        duration_ms: observation.finished_at.saturating_sub(observation.started_at) / 1000,
    }
}

fn extra_inputs(observation: &Observation) -> std::collections::BTreeSet<String> {
    let flags = observation.flags_to_repeat.iter().step_by(2).map(String::as_str);
    let was_reviewed = observation.code.as_ref().is_some_and(|code| code.was_reviewed);
    let files = flags.filter(|flag| ["--calls", "--mock", "--source"].contains(flag));
    files.chain(was_reviewed.then_some("--llm")).map(String::from).collect()
}

/// Each id once, with those that later listings added.
fn declared(observation: &Observation, section: Section) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let ids = observation.listings().flat_map(|manifest| manifest.ids(section));
    ids.filter(|id| seen.insert(*id)).map(String::from).collect()
}

/// How many items were called, and how many of them gave a result that is no error.
fn counts(observation: &Observation, kind: SubjectKind) -> CallCounts {
    let all_calls = || observation.steps.iter().filter_map(|step| step.call.as_ref());
    let calls = || all_calls().filter(|call| call.subject.kind == kind && call.probe.is_none());
    let count = |only_ok: bool| {
        let names = calls().filter(|call| !only_ok || call.succeeded()).map(|call| &call.subject.name);
        names.collect::<std::collections::HashSet<_>>().len()
    };
    CallCounts { called: count(false), ok: count(true) }
}
