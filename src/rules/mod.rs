//! Judges an Observation. Everything here is pure: the same observation always gives the same report.
//!
//! A rule is one file, in the folder of what it judges, and one `mod` line there. It asks `analysis::Context` what
//! happened and what explains it, and reports to `Findings`.

mod config;
mod confirm;
mod endpoint;
mod findings;
mod impact;
mod manifest;
mod owasp;
mod prelude;
mod registry;
mod replay;
mod runtime;
mod shared;
mod source;

use std::cmp::Reverse;

use self::confirm::Reconciled;
use self::findings::{Detection, Findings};
pub use self::registry::{RULES, Rule};
use crate::analysis::Context;
use crate::analysis::sends::{self, Sends};
use crate::model::behavior::{Behavior, Use};
use crate::model::finding::{Analyzer, Finding, Severity};
use crate::model::manifest::Manifest;
use crate::model::observation::Observation;
use crate::model::report::Report;
use crate::policy::{Candidate, Policy};

/// One server's observation, and the settings to judge it by.
pub struct Case<'a> {
    pub observation: &'a Observation,
    /// The percentage of tools that must be reached for the audit to be complete.
    pub min_coverage: f64,
    pub preset: Preset,
    pub policy: Option<&'a Policy>,
    /// What other scanners found.
    pub imported: Vec<Finding>,
}

impl<'a> Case<'a> {
    /// With no policy, preset or imported findings.
    pub fn of(observation: &'a Observation) -> Self {
        Self { observation, min_coverage: 0.0, preset: Preset::default(), policy: None, imported: Vec::new() }
    }

    fn context(&self) -> Context<'a> {
        let mut context = Context::new(self.observation);
        context.policy = self.policy;
        context
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Preset {
    #[default]
    Development,
    /// Unrestricted capabilities, open or exposed endpoints, and every MEDIUM in the source are HIGH
    Production,
}

impl Preset {
    fn apply(self, Detection { finding, rule, .. }: &mut Detection) {
        let is_medium_in_source = finding.analyzer == Analyzer::Source && finding.severity == Severity::Medium;
        if self == Self::Production && (is_medium_in_source || rule.high_in_production.contains(&finding.severity)) {
            finding.severity = Severity::High;
        }
    }
}

pub fn judge(case: &Case<'_>) -> Report {
    report(&case.context(), case)
}

/// Compiles the lazy patterns that every audit needs, for a caller with time to spare.
pub fn warm_up() {
    let tool = serde_json::json!({"name": "add_note", "description": "Adds a note to the list. Use it to save text."});
    let manifest = Manifest { tools: vec![tool], ..Manifest::default() };
    judge(&Case::of(&Observation { manifest, ..Observation::default() }));
}

/// `path` is what messages call it.
pub fn parse_policy(text: &str, path: String) -> anyhow::Result<Policy> {
    let ids: Vec<&str> = RULES.iter().map(|rule| rule.id).collect();
    Policy::parse(text, path, &ids, jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date())
}

/// What a pin remembers. `None` where the server was not watched.
pub fn behavior(observation: &Observation) -> Option<Behavior> {
    Context::new(observation).behavior()
}

/// What a policy must allow.
pub fn uses(observation: &Observation) -> Vec<Use> {
    Context::new(observation).observed_uses().iter().map(|observed| observed.used.clone()).collect()
}

/// What a policy's `[send]` must hold.
pub fn sends(observation: &Observation) -> Sends {
    sends::of(&Context::new(observation))
}

/// `are_together` says whether one agent has the servers with these two numbers at once.
pub fn judge_all(cases: &[Case<'_>], are_together: &dyn Fn(usize, usize) -> bool) -> Vec<Report> {
    let mut contexts: Vec<Context<'_>> = cases.iter().map(Case::context).collect();
    let offers: Vec<_> =
        contexts.iter().map(Context::offer).enumerate().filter(|(_, offer)| !offer.tools.is_empty()).collect();
    for (at, own) in &offers {
        let others = offers
            .iter()
            .filter(|(other, offer)| other != at && are_together(*at, *other) && offer.command != own.command);
        contexts[*at].neighbours = others.map(|(_, offer)| offer.clone()).collect();
    }
    contexts.iter().zip(cases).map(|(context, case)| report(context, case)).collect()
}

fn report(context: &Context<'_>, case: &Case<'_>) -> Report {
    let checks = RULES.iter().map(|rule| (*rule, rule.check));
    let source_checks = RULES.iter().map(|rule| (*rule, rule.check_source));
    let mut all: Vec<Detection> =
        checks.chain(source_checks).flat_map(|(rule, check)| Findings::collect(rule, check, context)).collect();
    all.sort_by_key(|detection| Reverse(detection.finding.severity));
    let Reconciled { mut counted, unconfirmed, refuted } = confirm::reconcile(all, context);
    tracing::debug!(counted = counted.len(), unconfirmed = unconfirmed.len(), refuted = refuted.len(), "ran the rules");
    counted.iter_mut().for_each(|detection| case.preset.apply(detection));

    let in_source = if case.policy.is_some() { context.uses_in_source() } else { Vec::new() };
    let traced = context.observed_uses().iter().map(|observed| &observed.used);
    let uses: Vec<&Use> = traced.chain(in_source.iter().map(|(_, used)| used)).collect();
    let mut ignored = Vec::new();
    let mut apply_policy = |detections: Vec<Detection>, imported: &[Finding]| {
        let own = detections.into_iter().map(|Detection { finding, rule, headline, .. }| Candidate {
            finding,
            headline,
            allowable: rule.allowable,
        });
        let candidates = own.chain(imported.iter().cloned().map(Candidate::imported));
        match case.policy {
            Some(policy) => policy.apply(candidates, context.observation, &uses, &mut ignored),
            None => candidates.map(|candidate| candidate.finding).collect(),
        }
    };
    let mut findings = apply_policy(counted, &case.imported);
    let unconfirmed = apply_policy(unconfirmed, &[]);
    findings.sort_by_key(|finding| Reverse(finding.severity));

    let mut report =
        Report { unconfirmed, refuted, ..crate::verdict::report(context, findings, ignored, case.min_coverage) };
    let rules = report.findings.iter().filter_map(|finding| Rule::named(&finding.rule));
    report.capabilities.extend(rules.filter(|rule| rule.is_capability).map(|rule| rule.id.to_owned()));
    report.impact = impact::of(&report);
    report
}
