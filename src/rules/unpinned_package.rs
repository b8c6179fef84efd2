use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::finding::{Analyzer, Severity};
use crate::model::origin::FactKind;

pub static RULE: Rule = Rule {
    id: "unpinned-package",
    summary: "Runs whatever version is newest",
    what_it_finds: "A package or an image without an exact version: LOW.",
    why_it_matters: "A release that you have never audited runs at the next start.",
    example: "`npx -y server-name`",
    what_to_do: "Name the version that you audited, as in `name@1.2.3`.",
    cwe: 1357,
    owasp: Owasp::SupplyChain,
    analyzer: Analyzer::Config,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    findings.of_facts(context, |kind, object| match kind {
        FactKind::Package { is_pinned: false, .. } => {
            Some((Severity::Low, format!("runs {object} without an exact version")))
        }
        _ => None,
    });
}
