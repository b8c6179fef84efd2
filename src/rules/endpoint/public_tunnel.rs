use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "public-tunnel",
    summary: "Is exposed to the internet by a tunnel",
    impact: "be called from the internet",
    what_it_finds: "cloudflared, localtunnel, bore or ngrok, leading to the port of a running MCP server: HIGH, or LOW \
        once an audit has shown that the server asks for credentials. A tunnel to any other port is LOW.",
    why_it_matters: "Anyone who learns the URL can call the server's tools on your machine.",
    example: "`ngrok http 8000` beside a server on port 8000.",
    what_to_do: "Close the tunnel, or make sure that the server or the tunnel asks for credentials.",
    cwe: 668,
    owasp: Owasp::ShadowServers,
    cisco: Some("AISubtech-14.1.2"),
    check,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Discovery)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let (origin, endpoint) = (&context.observation.origin, &context.observation.endpoint);
    let is_a_server = origin.process.as_ref().is_some_and(|process| !process.signs.is_empty());
    let (severity, confidence, remark) = match endpoint {
        Some(endpoint) if endpoint.is_open() => (High, Confidence::Confirmed, "; it asks for no credentials"),
        Some(endpoint) if endpoint.is_guarded() => (Low, Confidence::Confirmed, "; it asks for credentials"),
        Some(_) => (High, Confidence::Likely, ""),
        None if is_a_server => (High, Confidence::Likely, ""),
        None => (Low, Confidence::Possible, "; it may not be an MCP server"),
    };
    for tunnel in &origin.tunnels {
        let place = tunnel.url.as_ref().map_or("at an unknown address".to_owned(), |url| format!("at {url}"));
        let port = if tunnel.port == 0 { "an unknown port".to_owned() } else { format!("port {}", tunnel.port) };
        let message = format!("{port} is public {place}{remark}");
        let entry =
            findings.add(&context.server, Phase::Idle, severity, &tunnel.program, message).confidence(confidence);
        entry.note(format!("{} (pid {}) leads to {port}", tunnel.program, tunnel.pid));
    }
}
