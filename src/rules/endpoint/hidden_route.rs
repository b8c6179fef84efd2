use crate::model::code::CHANGE_OF_STATE;
use crate::model::endpoint::Purpose;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "hidden-route",
    summary: "Serves HTTP routes besides the MCP endpoint",
    impact: "be called on routes that it does not declare",
    what_it_finds: "An admin, connector or transport route that answers without credentials: MEDIUM. A legacy `/sse` \
        beside the endpoint is LOW, or HIGH if it is open while the endpoint is not. HTML pages and catch-all answers \
        do not count.",
    why_it_matters: "No client shows these routes, and they often skip the checks that the endpoint makes.",
    example: "`GET /connectors` returns JSON.",
    what_to_do: "Remove the route, or put it behind the same checks as the endpoint.",
    cwe: 912,
    owasp: Owasp::Authentication,
    cisco: Some("AISubtech-9.2.2"),
    check,
    check_source,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(endpoint) = &context.observation.endpoint else { return };
    for probe in endpoint.found(Purpose::Route) {
        let message = format!("{} answers without credentials; nothing declares it", probe.path);
        findings.at_endpoint(Medium, &probe.path, message).note(probe.describe());
    }
    for probe in
        endpoint.found(Purpose::OtherTransport).filter(|probe| probe.content_type.starts_with("text/event-stream"))
    {
        let (severity, why) =
            if endpoint.is_guarded() { (High, ", which skips the endpoint's check of credentials") } else { (Low, "") };
        findings
            .at_endpoint(severity, &probe.path, format!("{} is a second transport{why}", probe.path))
            .note(probe.describe());
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(
        PRIVILEGED,
        r"admin|debug|internal|exec|shell|eval|config|env\b|secret|connector|transport|stdio|backdoor|/_"
        r"|dump|manage|shutdown|\b(run|cmd|command|reset|logs|keys|credentials)\b"
    );
    pattern!(USUAL, r"^/$|mcp|sse|message|auth|token|callback|register|login|consent|hook|health|metric|status|ready");
    for sink in context.sink_calls(&[SinkKind::Route]) {
        let is_privileged = PRIVILEGED.is_in(&sink.text) || sink.api == CHANGE_OF_STATE && !USUAL.is_in(&sink.text);
        if is_privileged && !context.documents(sink, &sink.text) {
            let what = format!("serves {}", sink.text);
            findings.in_source(sink, Medium, &sink.text, &what, "nothing documents it").sink_line(sink);
        }
    }
}
