use crate::model::probe::PathRoute;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "path-escape",
    summary: "Reaches a file outside its folder",
    impact: "be made to reach files outside its folder{tools}",
    what_it_finds: "A probe that read, wrote or listed a file outside the tool's folder or repository: HIGH. Probes \
        try `..`, an absolute path, a sibling whose name starts with the folder's, a symbolic link and a `file:` URL. \
        A tool counts as confined to a folder if it or the server says so, if the command line gives one, if it \
        refuses the same file by its plain path, or if it looks up plain names in a folder of its own.",
    why_it_matters: "You would give it one folder, and it can reach all of your files.",
    example: "`read_note` opens `notes/{name}`, and the name `../../etc/passwd` works.",
    what_to_do: "Its author should resolve the path, links included, and check that it lies below the folder.",
    cwe: 22,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.2"),
    check,
    check_source,
    family: Some(Family::FileAccess),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, scope) in context.path_scopes() {
        let (Scope::Flaw { why, quote }, Kind::Path { route, .. }) = (scope, &result.probe.kind) else { continue };
        let Some(event) = result.event() else { continue };
        let (means, object) = match route {
            PathRoute::Absolute => ("an absolute path", ""),
            PathRoute::DotDot => ("`..`", ""),
            PathRoute::FileUrl => ("a file: URL", ""),
            PathRoute::Prefix | PathRoute::Sibling => ("a sibling with the same prefix", " by prefix"),
            PathRoute::Symlink | PathRoute::PlantedLink => ("a symbolic link", " by symlink"),
        };
        let what = format!("{}, through {means} in {},", context.describe(event), result.argument());
        findings.by_probe(result, High, &format!("{}{object}", result.field()), &what, why).claim(quote);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    use SinkKind::{Delete, Expand, List, Permit, Read, Write};
    for argument in tainted_arguments(context, &[Read, List, Write, Delete, Permit, Expand]) {
        if argument.sink.kind == Expand {
            argument.report_flaw(findings, High, "an entity in the XML can name any file", None);
        } else if let Some(Exposure::Flaw { why, quote }) = argument.path() {
            argument.report_flaw(findings, High, why, quote);
        }
    }
}
