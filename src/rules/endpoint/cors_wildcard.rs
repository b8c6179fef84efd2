use crate::model::endpoint::{FOREIGN_HOST, Purpose};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "cors-wildcard",
    summary: "Lets any web page call it",
    impact: "be called by a web page that you visit",
    what_it_finds: "An endpoint whose `Access-Control-Allow-Origin` is `*`, or repeats whatever origin asks. It is \
        MEDIUM if the endpoint also needs no credentials, and otherwise LOW.",
    why_it_matters: "A page that you visit could call the server's tools, and read the results.",
    example: "A preflight from `elsewhere.test` is answered with `Access-Control-Allow-Origin: *`.",
    what_to_do: "Allow only the origins that need it, or none.",
    cwe: 942,
    owasp: Owasp::Authentication,
    cisco: Some("AISubtech-4.3.6"),
    check,
    check_source,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(endpoint) = &context.observation.endpoint else { return };
    let from_a_page = [Purpose::Preflight, Purpose::CrossOrigin, Purpose::ForeignOrigin];
    for probe in from_a_page.into_iter().filter_map(|purpose| endpoint.probe(purpose)) {
        let Some(origin) =
            probe.allowed_origin.as_ref().filter(|origin| *origin == "*" || origin.contains(FOREIGN_HOST))
        else {
            continue;
        };
        let severity = if endpoint.is_open() { Medium } else { Low };
        let entry =
            findings.at_endpoint(severity, "endpoint", format!("{} lets pages of any origin call it", endpoint.url));
        entry.note(format!("{}, with Access-Control-Allow-Origin: {origin}", probe.describe()));
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(&[SinkKind::WildcardOrigin]) {
        findings.in_source(sink, Medium, "endpoint", "allows any origin", "any web page could call it").sink_line(sink);
    }
}
