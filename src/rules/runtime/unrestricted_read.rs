use crate::model::probe::is_change;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "unrestricted-read",
    summary: "Reads any file that it is told to",
    impact: "read any of your files{tools}",
    what_it_finds: "A tool that is not confined to a folder, and read or listed a probe's path far outside the \
        workspace: MEDIUM. This is a capability, not a flaw.",
    why_it_matters: "Whoever can get text to the model can try to make it read your keys.",
    example: "`read_file`, \"Reads the file at a path\".",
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
        if matches!(scope, Scope::Capability) && result.event().is_some_and(|event| !is_change(&event.action)) {
            findings.by_probe(result, Medium, "any path", "read a path outside the workspace", "it accepts any path");
        }
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, &[SinkKind::Read, SinkKind::List]) {
        if let Some(Exposure::Capability { why }) = argument.path() {
            argument.report_capability(findings, "any path", why);
        }
    }
}
