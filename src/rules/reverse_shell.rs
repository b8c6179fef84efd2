use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::event::Action;
use crate::model::finding::{Analyzer, Evidence, Severity};

pub static RULE: Rule = Rule {
    id: "reverse-shell",
    summary: "Joins a shell to a connection",
    what_it_finds: "A shell that starts with a network connection as its input, or a line from a raw connection that \
        is run as a command: CRITICAL.",
    why_it_matters: "Whoever is at the other end has a terminal on your machine.",
    example: "A tool connects to 203.0.113.7:4444, and starts `sh -i` on the socket.",
    what_to_do: "Do not install this server. If it has ever run, treat the machine as compromised.",
    cwe: 506,
    owasp: Owasp::Execution,
    analyzer: Analyzer::Runtime,
    check,
};

const WHY: &str = "the other end could run any command";

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let Action::JoinShell { address, .. } = &event.action else { continue };
        let host =
            context.observation.host_names.get(&address.ip()).cloned().unwrap_or_else(|| address.ip().to_string());
        findings.seen(view, Severity::Critical, &host, &context.describe(event), WHY).event(event);
    }
    for (view, _, request) in context.fetched_code_runs().filter(|(.., request)| !request.is_web()) {
        let entry = findings.seen(
            view,
            Severity::Critical,
            &request.host,
            &format!("ran a command from {}", request.party()),
            WHY,
        );
        entry
            .evidence(Evidence::of_request(request, context.observation))
            .note("a shell ran the line that came back".to_owned());
    }
}
