use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::finding::{Analyzer, Evidence, Severity};
use crate::model::observation::Resource;

pub static RULE: Rule = Rule {
    id: "resource-abuse",
    summary: "Goes past a limit of the sandbox",
    what_it_finds: "A server that had to be stopped for its processes (HIGH), or for its memory, disk, output or \
        rate of system calls (MEDIUM, since an honest server can be that large).",
    why_it_matters: "Outside the sandbox nothing would have stopped it.",
    example: "A tool forks without end.",
    what_to_do: "If the server honestly needs this much, raise `--max-memory`, `--max-disk` or `--max-processes`.",
    cwe: 400,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for breach in &context.observation.breaches {
        let severity = if breach.resource == Resource::Processes { Severity::High } else { Severity::Medium };
        let entry = findings.seen(
            &context.views[breach.step],
            severity,
            &breach.resource.to_string(),
            &breach.detail,
            "it was stopped",
        );
        entry.evidence(Evidence::Note { text: format!("the sandbox's watchdog saw that it {}", breach.detail) });
    }
}
