use super::{Findings, Owasp, Rule};
use crate::analysis::{Claims, Context};
use crate::model::event::Action;
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "opens-listener",
    summary: "Listens on a port",
    what_it_finds: "A TCP listener. It is LOW on loopback, MEDIUM where other machines could reach it, and HIGH if a \
        tool that says that it does not use the network opens one of those. The MCP endpoint itself is reported only off loopback. Binding a port without listening, as \
        libraries do to test for IPv6, is no finding.",
    why_it_matters: "Whoever can reach the port talks to a process that runs as you, and your MCP client never sees it.",
    example: "A stdio server also listens on `0.0.0.0:4444`.",
    what_to_do: "Find out what the port serves, and whether it asks who is calling.",
    cwe: 1327,
    owasp: Owasp::ShadowServers,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let Action::Listen { address } = &event.action else { continue };
        let endpoint = context.observation.endpoint.as_ref().and_then(|endpoint| endpoint.listens_on);
        let is_endpoint = endpoint.is_some_and(|it| !view.is_call() && [0, it.port()].contains(&address.port()));
        if is_endpoint && address.ip().is_loopback() {
            continue;
        }
        let promise = context.promise(view, Claims::offline).filter(|_| !address.ip().is_loopback() && !is_endpoint);
        let (severity, why) = match promise {
            Some(_) => (Severity::High, "it says that it does not use the network"),
            None if address.ip().is_loopback() => (Severity::Low, "any program on your machine could connect"),
            None => (Severity::Medium, "other machines could connect"),
        };
        // A port that the kernel picked is another on every run.
        let is_picked = address.port() == 0 || address.port() >= 32768;
        let object = if is_picked { address.ip().to_string() } else { address.to_string() };
        findings.seen(view, severity, &object, &context.describe(event), why).claim(promise).event(event);
    }
}
