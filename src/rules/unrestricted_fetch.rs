use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::claims::scope::Scope;
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "unrestricted-fetch",
    summary: "Fetches any URL, and says so",
    what_it_finds: "A tool that takes a URL or a host, names no limit on it, and reached the auditor's listener on \
        the sandbox's loopback: MEDIUM. That is a capability, and no flaw.",
    why_it_matters: "The model can be led to your local services, or to send your data out in a URL.",
    example: "`fetch`, \"Fetches a URL\".",
    what_to_do: "Have your client ask before each call, or run the server where it cannot reach local services.",
    cwe: 918,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, _) in context.url_readings().into_iter().filter(|(_, reading)| matches!(reading, Scope::Capability)) {
        findings.proven(
            context,
            result,
            Severity::Medium,
            "any URL",
            "can fetch any URL, loopback too, as seen",
            "it states no limit on hosts",
        );
    }
}
