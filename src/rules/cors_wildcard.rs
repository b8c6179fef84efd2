use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::endpoint::{FOREIGN_HOST, Purpose};
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "cors-wildcard",
    summary: "Lets any web page call it",
    what_it_finds: "An endpoint whose `Access-Control-Allow-Origin` is `*`, or repeats whatever origin asks. It is \
        MEDIUM if the endpoint also needs no credentials, and else LOW.",
    why_it_matters: "A page that you visit could call the server's tools, and read the results.",
    example: "A preflight from `elsewhere.test` is answered with `Access-Control-Allow-Origin: *`.",
    what_to_do: "Allow only the origins that need it, or none.",
    cwe: 942,
    owasp: Owasp::Authentication,
    analyzer: Analyzer::Endpoint,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(endpoint) = &context.observation.endpoint else { return };
    for probe in [Purpose::Preflight, Purpose::ForeignOrigin].into_iter().filter_map(|purpose| endpoint.probe(purpose))
    {
        let Some(origin) = probe.allowed_origin.as_ref().filter(|it| *it == "*" || it.contains(FOREIGN_HOST)) else {
            continue;
        };
        let severity = if endpoint.is_open() { Severity::Medium } else { Severity::Low };
        let entry = findings.of_endpoint(
            context,
            severity,
            "endpoint",
            format!("{} lets pages of any origin call it", endpoint.url),
        );
        entry.note(format!("{}, with Access-Control-Allow-Origin: {origin}", probe.describe()));
    }
}
