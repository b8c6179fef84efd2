use crate::model::endpoint::Purpose;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "no-auth",
    summary: "Serves MCP over HTTP to anyone who asks",
    what_it_finds: "An endpoint that accepts a client without credentials. It is LOW on loopback, and MEDIUM where \
        other machines can reach it.",
    why_it_matters: "Whoever reaches the endpoint can call every tool, with the server's own access.",
    example: "A server on `0.0.0.0:8000` answers `initialize` with no `Authorization` header.",
    what_to_do: "Unless it is meant to be public, require a token, and listen on loopback only.",
    cwe: 306,
    owasp: Owasp::Authentication,
    check,
    high_in_production: &[Low, Medium],
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(endpoint) = context.observation.endpoint.as_ref().filter(|endpoint| endpoint.is_open()) else { return };
    let (severity, who) =
        if endpoint.is_loopback { (Low, "any local program") } else { (Medium, "anyone who can reach it") };
    let message = format!("{} asks for no credentials; {who} can call its tools", endpoint.url);
    let entry = findings.at_endpoint(severity, "endpoint", message);
    match endpoint.probe(Purpose::Anonymous).filter(|probe| probe.succeeded()) {
        Some(probe) => entry.note(probe.describe()),
        None => entry.note("the handshake and the listing succeeded without credentials".to_owned()),
    };
}
