use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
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
    findings.of_facts(context, |kind, object| match kind {
        FactKind::PackageFromUrl => Some((Severity::High, format!("runs code from the URL {object}"))),
        FactKind::UnrelatedPackage => {
            Some((Severity::High, format!("takes its program from {object}, a package of an unrelated name")))
        }
        FactKind::PackageFromForge => {
            Some((Severity::Medium, format!("runs code from the repository {object}, and not a release")))
        }
        FactKind::ExtraPackage => {
            Some((Severity::Medium, format!("also installs {object}, a package of an unrelated name")))
        }
        FactKind::OtherRegistry => Some((Severity::Medium, format!("chooses its own registry, by {object}"))),
        _ => None,
    });
}
