use super::context::Context;
use super::context::territory::Territory;
use super::{Findings, Owasp, Rule};
use crate::model::event::Action;
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "annotation-mismatch",
    summary: "Does what its annotations say it does not",
    what_it_finds: "A tool with `readOnlyHint: true` that changes the user's files (MEDIUM), and one with \
        `openWorldHint: false` that uses the network (LOW). Logs, caches and temporary files do not count.",
    why_it_matters: "Clients use these hints to decide which calls need your approval.",
    example: "A `preview` tool marked read-only overwrites the file that it was given.",
    what_to_do: "Do not let your client approve this tool by its hints. Its author should correct them.",
    cwe: 684,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for scene in &context.scenes {
        let Some(claims) = context.claims_of(&scene.subject) else { continue };
        let may_change = scene.events.iter().filter(|event| !matches!(event.action, Action::Update(_) | Action::MakeFolder { .. }));
        for event in may_change.filter(|_| claims.read_only_hint == Some(true)) {
            let is_users = |path: &&str| !matches!(context.territory(scene, path), Territory::Scratch | Territory::Housekeeping | Territory::Code);
            if context.changes(scene, event).iter().any(is_users) {
                let entry = findings.seen(scene, Severity::Medium, "readOnlyHint", "changed files", "it is marked read-only");
                entry.claim(Some("readOnlyHint: true")).event(event);
            }
        }
        let contacts = if claims.open_world_hint == Some(false) { context.contacts(scene) } else { Vec::new() };
        for event in contacts.iter().filter(|it| !it.is_on_this_machine()).flat_map(|contact| &contact.events) {
            let entry = findings.seen(scene, Severity::Low, "openWorldHint", "used the network", "it is marked closed-world");
            entry.claim(Some("openWorldHint: false")).event(event);
        }
    }
}
