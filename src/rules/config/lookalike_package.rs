use crate::analysis::typosquat::typosquat_target;
use crate::model::observation::{Package, Registry};
use crate::model::origin::Fact;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "lookalike-package",
    summary: "Its package's name imitates a popular one",
    impact: "pass for another package",
    what_it_finds: "A name or scope that is one typo away from a popular MCP package's, lacks its scope, or has \
        look-alike letters: HIGH. It is MEDIUM if the typo makes another short word, or if the popular package is in \
        the other registry. A typo inside a genuine scope is not reported, since only its owner can publish there.",
    why_it_matters: "Attackers register the names that people mistype.",
    example: "`npx -y @modelcontextprotocoI/server-filesystem`",
    what_to_do: "Copy the name from the project's own page.",
    cwe: 1357,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.3.2"),
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let is_published =
        |package: &&Package| !package.is_local && matches!(package.registry, Registry::Npm | Registry::Pypi);
    let fetched = context.observation.package.iter().filter(is_published).map(|package| Fact {
        kind: FactKind::Package { registry: Some(package.registry), is_pinned: true },
        line: 0,
        object: package.name.clone(),
        excerpt: package.name.clone(),
    });
    for fact in context.observation.facts.iter().cloned().chain(fetched) {
        let FactKind::Package { registry: Some(registry), .. } = fact.kind else { continue };
        let Some(original) = typosquat_target(&fact.object, registry) else { continue };
        let severity = if original.is_plain { High } else { Medium };
        let message =
            format!("runs {}, which is not the popular {} on {}", fact.object, original.name, original.registry);
        findings.in_config(&fact, severity, message);
    }
}
