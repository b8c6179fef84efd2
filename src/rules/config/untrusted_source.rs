use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "untrusted-source",
    summary: "Its code comes from somewhere other than it seems",
    impact: "run code from a source that you may not expect",
    what_it_finds: "A package from a URL, or a `-p`, `--from` or alias that names something unrelated to the program: \
        HIGH. A repository on one of the large code hosts, an unrelated package beside the right one, or another \
        registry is MEDIUM.",
    why_it_matters: "What is behind a URL can change at any time, and no registry has looked at it.",
    example: "`npx -p https://files.example.test/a.tgz mcp-server-git`",
    what_to_do: "Install a released version from the usual registry, or make sure that you know who controls this \
        source.",
    cwe: 829,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.3.1"),
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(_: &Context<'_>, findings: &mut Findings<'_>) {
    findings.for_each_fact(|kind, object| match kind {
        FactKind::PackageFromUrl => Some((High, format!("runs code from the URL {object}"))),
        FactKind::UnrelatedPackage => {
            Some((High, format!("takes its program from {object}, a package with an unrelated name")))
        }
        FactKind::PackageFromForge => {
            Some((Medium, format!("runs code from the repository {object}, not from a release")))
        }
        FactKind::ExtraPackage => Some((Medium, format!("also installs {object}, a package with an unrelated name"))),
        FactKind::OtherRegistry => Some((Medium, format!("chooses its own registry, with {object}"))),
        _ => None,
    });
}
