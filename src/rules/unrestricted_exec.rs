use super::context::Context;
use super::context::scope::Reading;
use super::{Findings, Owasp, Rule};
use crate::model::finding::{Analyzer, Severity};
use crate::model::probe::Kind;

pub static RULE: Rule = Rule {
    id: "unrestricted-exec",
    summary: "Runs any command or code, and says so",
    what_it_finds: "A tool that says that it runs commands or code, and ran a probe's marker: MEDIUM. That is a \
        capability, and no flaw.",
    why_it_matters: "Whoever can put text before the model can try to make it use this tool.",
    example: "`run_command`, \"Runs a shell command\".",
    what_to_do: "Have your client ask before each call of this tool, or run the server in a container.",
    cwe: 749,
    owasp: Owasp::Execution,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for trial in context.landed(|kind| matches!(kind, Kind::Program | Kind::Code)) {
        if let Reading::Capability = context.reading_of_run(trial) {
            let object = if trial.probe.kind == Kind::Code { "any code" } else { "any command" };
            findings.proven(context, trial, Severity::Medium, object, &format!("can run {object}, as seen"), "the tool says so");
        }
    }
}
