use super::context::Context;
use super::{Findings, Owasp, Rule};
use crate::model::finding::{Analyzer, Severity};
use crate::model::origin::FactKind;

pub static RULE: Rule = Rule {
    id: "untrusted-source",
    summary: "Its code comes from somewhere other than it seems",
    what_it_finds: "A package from a URL, or a `-p`, `--from` or alias that names something unrelated to the program: \
        HIGH. A repository on one of the large code hosts, an unrelated package beside the right one, or another \
        registry is MEDIUM.",
    why_it_matters: "What is behind a URL can change at any time, and no registry has looked at it.",
    example: "`npx -p https://files.example.test/a.tgz mcp-server-git`",
    what_to_do: "Install a released version from the usual registry, or make sure that you know who controls this \
        source.",
    cwe: 829,
    owasp: Owasp::SupplyChain,
    analyzer: Analyzer::Config,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for fact in &context.observation.facts {
        let object = &fact.object;
        let (severity, message) = match fact.kind {
            FactKind::PackageFromUrl => (Severity::High, format!("runs code from the URL {object}")),
            FactKind::UnrelatedPackage => (Severity::High, format!("takes its program from {object}, a package of an unrelated name")),
            FactKind::PackageFromForge => (Severity::Medium, format!("runs code from the repository {object}, and not a release")),
            FactKind::ExtraPackage => (Severity::Medium, format!("also installs {object}, a package of an unrelated name")),
            FactKind::OtherRegistry => (Severity::Medium, format!("chooses its own registry, by {object}")),
            _ => continue,
        };
        findings.of_fact(context, fact, severity, message);
    }
}
