use crate::analysis::usage::{ObservedUse, Proof};
use crate::model::behavior::{Kind, Use};
use crate::model::observation::PinnedBehavior;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "behavior-drift",
    summary: "Does something that it did not do when it was pinned",
    impact: "do what it did not when you reviewed it: {objects}",
    what_it_finds: "A host, program, secret or class of paths that a tool did not use when it was pinned, even if the \
        manifest is unchanged. It is HIGH with a lock file and MEDIUM without, on every run until `--accept`. It is \
        INFO if a deeper audit or a different isolation explains it.",
    why_it_matters: "An upgrade can keep every description and still send your data somewhere new.",
    example: "Version 2 of a notes server has the same tools, and `save` now also connects to `sync.example.test`.",
    what_to_do: "Find out why it does this now. If you agree with it, audit again with `--accept`.",
    cwe: 912,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.3.3"),
    check,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let observation = context.observation;
    let Some(pinned) = &observation.pinned_behavior else { return };
    let (severity, why) = match (pinned.is_accepted, pinned.is_locked) {
        (true, _) => (Info, "that is new, and accepted"),
        (false, true) => (High, "that is new"),
        (false, false) => (Medium, "that is new since it was pinned"),
    };
    let is_known = |used: &Use| pinned.behavior.knows(used.tool(), used.kind, &used.pinned);
    for observed in context.observed_uses().iter().filter(|observed| !is_known(&observed.used)) {
        let excuse = difference_behind(context, pinned, observed);
        let (severity, why) = excuse.as_ref().map_or((severity, why), |why| (Info, why.as_str()));
        findings.for_use(observed, severity, &format!("{} {}", observed.used.kind, observed.used.pinned), why);
    }
}

/// The difference between the two audits that could have kept the first from seeing this.
fn difference_behind(context: &Context<'_>, pinned: &PinnedBehavior, observed: &ObservedUse) -> Option<String> {
    let (view, used) = (&context.views[observed.view], &observed.used);
    if view.step.depth.unwrap_or(context.observation.depth) > pinned.depth {
        return Some(format!("the earlier audit, at depth `{}`, made no such call", pinned.depth));
    } else if !view.step.provocations.is_empty() && !pinned.was_provoked {
        return Some("the earlier audit did not provoke the server".to_owned());
    }
    let isolation = pinned.isolation.filter(|isolation| *isolation != context.observation.isolation)?;
    // A tool takes another branch after a connection, write or program that one sandbox refuses or lacks.
    let conduct = used.tool().and_then(|tool| pinned.behavior.tools.get(tool)).unwrap_or(&pinned.behavior.server);
    let may_have_been_stopped =
        [Kind::Hosts, Kind::Write, Kind::Programs].iter().any(|kind| conduct.contains_key(kind));
    // Sandboxes keep a server's files in different places.
    let is_seen_alike = matches!(observed.proof, Proof::Event(_))
        && (used.is_guarded || matches!(used.kind, Kind::Hosts | Kind::Programs));
    (view.is_probe() || may_have_been_stopped || !is_seen_alike)
        .then(|| format!("the earlier audit had the isolation `{isolation}`"))
}
