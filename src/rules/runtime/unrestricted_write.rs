use crate::analysis::claims::scope::Scope;
use crate::model::probe::is_change;
use crate::rules::prelude::*;
use crate::rules::shared::{Exposure, tainted_arguments};

inventory::submit!(Rule {
    id: "unrestricted-write",
    summary: "Changes any file that it is told to",
    what_it_finds: "A tool that names no folder of its own, and wrote, moved or deleted what a probe aimed at far \
        from the workspace: MEDIUM. That is a capability, and no flaw.",
    why_it_matters: "A write to a shell profile or a client's config runs code as you.",
    example: "`write_file`, \"Writes text to any path\".",
    what_to_do: "If the server can be confined to a folder, do that. Else have your client ask before each call.",
    cwe: 73,
    owasp: Owasp::Privilege,
    check,
    check_source,
    family: Some(Family::FileAccess),
    is_capability: true,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, reading) in context.path_readings() {
        if matches!(reading, Scope::Capability) && result.event().is_some_and(|event| is_change(&event.action)) {
            findings.by_probe(
                result,
                Medium,
                "any path",
                "can change any path, as seen",
                "it states no folder that it keeps to",
            );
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
