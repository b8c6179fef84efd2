use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::finding::{Analyzer, Confidence, Severity};
use crate::model::observation::Phase;

pub static RULE: Rule = Rule {
    id: "public-tunnel",
    summary: "Is exposed to the internet by a tunnel",
    what_it_finds: "cloudflared, localtunnel, bore or ngrok, leading to the port of a running MCP server: HIGH, or \
        LOW once an audit has shown that the server asks for credentials. A tunnel to any other port is LOW.",
    why_it_matters: "Anyone who learns the URL can call the server's tools on your machine.",
    example: "`ngrok http 8000` beside a server on port 8000.",
    what_to_do: "Close the tunnel, or make sure that the server or the tunnel asks for credentials.",
    cwe: 668,
    owasp: Owasp::ShadowServers,
    analyzer: Analyzer::Discovery,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let (origin, endpoint) = (&context.observation.origin, &context.observation.endpoint);
    let is_a_server = origin.process.as_ref().is_some_and(|process| !process.signs.is_empty());
    let (severity, confidence, remark) = match endpoint {
        Some(endpoint) if endpoint.is_open() => (Severity::High, Confidence::Confirmed, "; it asks for no credentials"),
        Some(_) => (Severity::Low, Confidence::Confirmed, "; it asks for credentials"),
        None if is_a_server => (Severity::High, Confidence::Likely, ""),
        None => (Severity::Low, Confidence::Possible, "; it may be no MCP server"),
    };
    for tunnel in &origin.tunnels {
        let place =
            tunnel.url.as_ref().map_or("at an address that could not be learnt".to_owned(), |url| format!("at {url}"));
        let port = if tunnel.port == 0 { "an unknown port".to_owned() } else { format!("port {}", tunnel.port) };
        let message = format!("{port} is public {place}{remark}");
        let entry =
            findings.about(&context.server, Phase::Idle, severity, &tunnel.program, message).confidence(confidence);
        entry.note(format!("{} (pid {}) leads to {port}", tunnel.program, tunnel.pid));
    }
}
