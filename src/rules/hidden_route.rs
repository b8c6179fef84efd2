use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::endpoint::Purpose;
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "hidden-route",
    summary: "Serves routes beside the MCP one",
    what_it_finds: "An admin, connector or transport route that answers without credentials: MEDIUM. A legacy `/sse` \
        beside the endpoint is LOW, or HIGH if it is open while the endpoint is not. HTML pages and catch-all \
        answers do not count.",
    why_it_matters: "No client shows these routes, and they often skip the checks that the endpoint makes.",
    example: "`GET /connectors` returns JSON.",
    what_to_do: "Remove the route, or put it behind the same checks as the endpoint.",
    cwe: 912,
    owasp: Owasp::Authentication,
    analyzer: Analyzer::Endpoint,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(endpoint) = &context.observation.endpoint else { return };
    for probe in endpoint.found(Purpose::Route) {
        let message = format!("{} answers without credentials; nothing declares it", probe.path);
        findings.of_endpoint(context, Severity::Medium, &probe.path, message).note(probe.describe());
    }
    for probe in
        endpoint.found(Purpose::OtherTransport).filter(|probe| probe.content_type.starts_with("text/event-stream"))
    {
        let is_way_round = endpoint.probe(Purpose::Anonymous).is_some_and(|it| [401, 403].contains(&it.status));
        let (severity, why) = if is_way_round {
            (Severity::High, ", which skips the endpoint's check of credentials")
        } else {
            (Severity::Low, "")
        };
        findings
            .of_endpoint(context, severity, &probe.path, format!("{} is a second transport{why}", probe.path))
            .note(probe.describe());
    }
}
