use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::claims::scope::Scope;
use crate::model::finding::{Analyzer, Severity};
use crate::model::probe::is_change;

pub static RULE: Rule = Rule {
    id: "unrestricted-read",
    summary: "Reads any file that it is told to",
    what_it_finds: "A tool that names no folder of its own, and read or listed what a probe aimed at far from the \
        workspace: MEDIUM. That is a capability, and no flaw.",
    why_it_matters: "Whoever can put text before the model can try to make it read your keys.",
    example: "`read_file`, \"Reads the file at a path\".",
    what_to_do: "If the server can be confined to a folder, do that. Else have your client ask before each call.",
    cwe: 73,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, reading) in context.path_readings() {
        if matches!(reading, Scope::Capability) && result.event().is_some_and(|event| !is_change(&event.action)) {
            findings.proven(
                context,
                result,
                Severity::Medium,
                "any path",
                "can read any path, as seen",
                "it states no folder that it keeps to",
            );
        }
    }
}
