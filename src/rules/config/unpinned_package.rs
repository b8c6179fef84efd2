use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "unpinned-package",
    summary: "Runs whatever version is newest",
    impact: "turn into any later version",
    what_it_finds: "A package or an image without an exact version: LOW.",
    why_it_matters: "A release that you have never audited runs at the next start.",
    example: "`npx -y server-name`",
    what_to_do: "Name the version that you audited, as in `name@1.2.3`.",
    cwe: 1357,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.3.3"),
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(_: &Context<'_>, findings: &mut Findings<'_>) {
    findings.for_each_fact(|kind, object| match kind {
        FactKind::Package { is_pinned: false, .. } => Some((Low, format!("runs {object} without an exact version"))),
        _ => None,
    });
}
