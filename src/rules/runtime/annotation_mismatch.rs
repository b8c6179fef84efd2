use crate::analysis::paths::PathClass;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "annotation-mismatch",
    summary: "Does what its annotations say it does not",
    impact: "do what it tells your client that it will not{tools}",
    what_it_finds: "A tool with `readOnlyHint: true` that changes the user's files (MEDIUM), and one with \
        `openWorldHint: false` that uses the network (LOW). Logs, caches and temporary files do not count.",
    why_it_matters: "Clients use these hints to decide which calls need your approval.",
    example: "A `preview` tool marked read-only overwrites the file that it was given.",
    what_to_do: "Do not let your client approve this tool by its hints. Its author should correct them.",
    cwe: 684,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-4.3.1"),
    check,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        let Some(claims) = context.claims_of(&view.subject) else { continue };
        let may_change =
            view.events.iter().filter(|event| !matches!(event.action, Action::Update(_) | Action::MakeFolder { .. }));
        for event in may_change.filter(|_| claims.read_only_hint == Some(true)) {
            let is_users = |path: &&str| {
                let class = context.path_class(view, path);
                !matches!(class, PathClass::Scratch | PathClass::Housekeeping | PathClass::Code)
            };
            if context.changes(view, event).iter().any(is_users) {
                let entry = findings.in_step(view, Medium, "readOnlyHint", "changed files", "it is marked read-only");
                entry.claim(Some("readOnlyHint: true")).event(event);
            }
        }
        let contacts = if claims.open_world_hint == Some(false) { context.contacts(view) } else { Vec::new() };
        for event in contacts.iter().filter(|contact| !contact.is_on_this_machine()).flat_map(|contact| &contact.events)
        {
            let entry = findings.in_step(view, Low, "openWorldHint", "used the network", "it is marked closed-world");
            entry.claim(Some("openWorldHint: false")).event(event);
        }
    }
}
