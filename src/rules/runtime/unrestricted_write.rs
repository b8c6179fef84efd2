use crate::model::probe::is_change;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "unrestricted-write",
    summary: "Changes any file that it is told to",
    impact: "change any of your files{tools}",
    what_it_finds: "A tool that is not confined to a folder, and wrote, moved or deleted a probe's path far outside \
        the workspace: MEDIUM. This is a capability, not a flaw.",
    why_it_matters: "A write to a shell profile or a client's config runs code as you.",
    example: "`write_file`, \"Writes text to any path\".",
    what_to_do: "If the server can be confined to a folder, do that. Otherwise have your client ask before each call.",
    cwe: 73,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.2"),
    check,
    check_source,
    family: Some(Family::FileAccess),
    is_capability: true,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, scope) in context.path_scopes() {
        if matches!(scope, Scope::Capability) && result.event().is_some_and(|event| is_change(&event.action)) {
            let what = "changed a path outside the workspace";
            findings.by_probe(result, Medium, "any path", what, "it accepts any path");
        }
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, &[SinkKind::Write, SinkKind::Delete, SinkKind::Permit, SinkKind::Unpack])
    {
        if argument.sink.kind == SinkKind::Unpack {
            argument.report_capability(findings, "any path", "a member of the archive can name any path");
        } else if let Some(Exposure::Capability { why }) = argument.path() {
            argument.report_capability(findings, "any path", why);
        }
    }
}
