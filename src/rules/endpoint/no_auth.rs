use crate::model::endpoint::Purpose;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "no-auth",
    summary: "Serves MCP over HTTP to anyone who asks",
    impact: "be called by anyone who can reach it",
    what_it_finds: "An endpoint that shakes hands with a client without credentials, and lists its tools. It is LOW on \
        loopback, and MEDIUM where other machines can reach it. If credentials were given, no call is tried without them.",
    why_it_matters: "Whoever reaches the endpoint can call every tool, with the server's own access.",
    example: "A server on `0.0.0.0:8000` answers `initialize` with no `Authorization` header.",
    what_to_do: "Unless it is meant to be public, require a token, and listen on loopback only.",
    cwe: 306,
    owasp: Owasp::Authentication,
    cisco: Some("AISubtech-14.1.2"),
    check,
    high_in_production: &[Low, Medium],
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(endpoint) = context.observation.endpoint.as_ref().filter(|endpoint| endpoint.is_open()) else { return };
    let (severity, who) =
        if endpoint.is_loopback { (Low, "any local program") } else { (Medium, "anyone who can reach it") };
    let mut calls = context.observation.steps.iter().filter_map(|step| step.call.as_ref());
    let message = if endpoint.sent_credentials || calls.any(|call| call.reply.starts_with("HTTP 401")) {
        format!("{} asks for no credentials to connect; {who} can list its tools, and perhaps call them", endpoint.url)
    } else {
        format!("{} asks for no credentials; {who} can call its tools", endpoint.url)
    };
    let entry = findings.at_endpoint(severity, "endpoint", message);
    match endpoint.probe(Purpose::Anonymous).filter(|probe| probe.succeeded()) {
        Some(probe) => entry.note(probe.describe()),
        None => entry.note("the handshake and the listing succeeded without credentials".to_owned()),
    };
}
