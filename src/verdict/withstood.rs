//! The flaws that each tool was probed for in vain.

use std::collections::{BTreeMap, HashMap};

use crate::analysis::Context;
use crate::model::manifest::Subject;
use crate::model::observation::Outcome;
use crate::model::probe::Kind;
use crate::model::report::Activity;

fn flaw_of(probe: &Kind) -> Option<&'static str> {
    Some(match probe {
        Kind::Scout => return None,
        Kind::Program | Kind::Shell => "command injection",
        Kind::Option | Kind::Split | Kind::Output => "option injection",
        Kind::Code => "code injection",
        Kind::Template | Kind::TemplateCode => "template injection",
        Kind::Sql { .. } | Kind::Operator | Kind::Write { .. } => "query injection",
        Kind::Path { .. } => "path escape",
        Kind::Url { .. } => "SSRF",
    })
}

/// A tool that never works withstood nothing, and nor did one that a probe hung or crashed.
pub fn add_to(profile: &mut [Activity], context: &Context<'_>) {
    let mut held: HashMap<&Subject, BTreeMap<&str, bool>> = HashMap::new();
    for result in &context.probe_results {
        let Some(flaw) = flaw_of(&result.probe.kind) else { continue };
        let has_held = result.proof.is_none() && matches!(result.call.outcome, Outcome::Ok | Outcome::Error);
        *held.entry(&result.call.subject).or_default().entry(flaw).or_insert(true) &= has_held;
    }
    for activity in profile.iter_mut().filter(|activity| activity.succeeded > 0) {
        let flaws = held.get(&activity.subject).into_iter().flatten();
        activity.withstood = flaws.filter(|(_, has_held)| **has_held).map(|(flaw, _)| (*flaw).to_owned()).collect();
    }
}
