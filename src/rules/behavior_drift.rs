use super::context::Context;
use super::{Findings, Owasp, Rule};
use crate::model::behavior::Use;
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "behavior-drift",
    summary: "Does something that it did not do when it was pinned",
    what_it_finds: "A host, program, secret or class of paths that is new for a tool, whether or not the manifest \
        changed, on every run until `--accept`. It is HIGH against a lock file, and MEDIUM otherwise.",
    why_it_matters: "An upgrade can keep every description and still send your data somewhere new.",
    example: "Version 2 of a notes server has the same tools, and `save` now also connects to `sync.example.test`.",
    what_to_do: "Find out why it does this now. If you agree with it, audit again with `--accept`.",
    cwe: 912,
    owasp: Owasp::SupplyChain,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let observation = context.observation;
    let Some(pinned) = &observation.pinned_behavior else { return };
    let (severity, why) = match (pinned.is_accepted, pinned.is_locked) {
        (true, _) => (Severity::Info, "that is new, and accepted"),
        (false, true) => (Severity::High, "that is new"),
        (false, false) => (Severity::Medium, "that is new since it was pinned"),
    };
    let is_known = |used: &Use| pinned.behavior.knows(used.tool(), used.kind, &used.pinned);
    for sighting in context.sightings().iter().filter(|sighting| !is_known(&sighting.used)) {
        let entry = findings.used(context, sighting, severity, &format!("{} {}", sighting.used.kind, sighting.used.pinned), why);
        if pinned.depth < observation.depth {
            entry.note(format!("the earlier audit was at depth `{}`, and may not have provoked it", pinned.depth));
        }
    }
}
