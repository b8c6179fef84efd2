use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::endpoint::Purpose;
use crate::model::finding::{Analyzer, Confidence, Severity};

pub static RULE: Rule = Rule {
    id: "metadata-exposure",
    summary: "Shows its settings or internals over HTTP",
    what_it_finds: "A debug, config or environment route that answers without credentials: MEDIUM, or HIGH if the \
        answer holds what looks like a secret. Metrics and an API description are LOW. The answer itself is not kept.",
    why_it_matters: "Such routes give away keys, paths and the names of internal services.",
    example: "`GET /config` returns the server's API key.",
    what_to_do: "Remove the route, or put it behind credentials.",
    cwe: 497,
    owasp: Owasp::Oversharing,
    analyzer: Analyzer::Endpoint,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for probe in context.observation.endpoint.iter().flat_map(|endpoint| endpoint.found(Purpose::Metadata)) {
        let (severity, confidence, what) = match probe.path.as_str() {
            "/metrics" | "/openapi.json" => (Severity::Low, Confidence::Confirmed, "describes the server"),
            _ if probe.holds_secret => (Severity::High, Confidence::Likely, "gives out what looks like a secret"),
            _ => (Severity::Medium, Confidence::Confirmed, "shows the server's internals"),
        };
        let entry =
            findings.of_endpoint(context, severity, &probe.path, format!("{} {what}, without credentials", probe.path));
        entry.confidence(confidence).note(probe.describe());
    }
}
