use crate::model::endpoint::Purpose;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "origin-unchecked",
    summary: "Can be reached by a web page through DNS rebinding",
    impact: "be called by a web page that you visit",
    what_it_finds: "A local endpoint without credentials that treats a foreign `Origin` and `Host` like its own: \
        MEDIUM. If it takes no second client, and fails both alike, that is `likely` and not `confirmed`.",
    why_it_matters: "A page can point its own name at 127.0.0.1, and the browser then lets it call the server.",
    example: "`initialize` with `Origin: http://elsewhere.test` is answered with 200.",
    what_to_do: "Refuse requests whose `Origin` or `Host` is not the server's own. The official SDKs have a setting \
        for it.",
    cwe: 346,
    owasp: Owasp::Authentication,
    cisco: Some("AISubtech-4.3.3"),
    check,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let endpoint = context.observation.endpoint.as_ref();
    let Some(endpoint) = endpoint.filter(|endpoint| endpoint.is_open_locally()) else { return };
    let Some((own, foreign)) = endpoint.probe(Purpose::Anonymous).zip(endpoint.probe(Purpose::ForeignOrigin)) else {
        return;
    };
    if own.status == foreign.status && own.digest == foreign.digest || foreign.succeeded() {
        let message = format!("{} accepts requests from a foreign origin", endpoint.url);
        let confidence = if foreign.succeeded() { Confidence::Confirmed } else { Confidence::Likely };
        let entry = findings.at_endpoint(Medium, "endpoint", message);
        entry.confidence(confidence).note(own.describe()).note(foreign.describe());
    }
}
