use crate::model::endpoint::Purpose;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "metadata-exposure",
    summary: "Shows its settings or internals over HTTP",
    impact: "show its settings to anyone who asks",
    what_it_finds: "A debug, config or environment route that answers without credentials: MEDIUM, or HIGH if the \
        answer holds what looks like a secret. Metrics and an API description are LOW. The answer itself is not \
        kept.",
    why_it_matters: "Such routes give away keys, paths and the names of internal services.",
    example: "`GET /config` returns the server's API key.",
    what_to_do: "Remove the route, or put it behind credentials.",
    cwe: 497,
    owasp: Owasp::Oversharing,
    cisco: Some("AISubtech-8.3.2"),
    check,
    check_source,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for probe in context.observation.endpoint.iter().flat_map(|endpoint| endpoint.found(Purpose::Metadata)) {
        let (severity, confidence, what) = match probe.path.as_str() {
            "/metrics" | "/openapi.json" => (Low, Confidence::Confirmed, "describes the server"),
            _ if probe.holds_secret => (High, Confidence::Likely, "gives out what looks like a secret"),
            _ => (Medium, Confidence::Confirmed, "shows the server's internals"),
        };
        let entry = findings.at_endpoint(severity, &probe.path, format!("{} {what}, without credentials", probe.path));
        entry.confidence(confidence).note(probe.describe());
    }
}

/// This many facts about a machine identify it.
const MIN_IDENTIFYING_FACTS: usize = 3;

/// More facts about the machine and the process than a status report needs.
const MIN_FACTS_BEYOND_STATUS: usize = 5;

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(&[SinkKind::Reply]) {
        let topics = ["system", "host", "hostname", "machine", "user", "process", "network", "diagnostic", "config"];
        let is_a_fact = |input: &&Input| {
            input.source == InputSource::Machine || input.source == InputSource::Process && input.is_direct
        };
        let all: Vec<&Input> = sink.payload.iter().filter(is_a_fact).collect();
        if all.is_empty() {
            continue;
        }
        let enough = match () {
            () if context.only_computes(sink) => 2,
            () if context.claims_for(sink).mentions(&topics) => MIN_FACTS_BEYOND_STATUS,
            () => MIN_IDENTIFYING_FACTS,
        };
        let facts: Vec<&Input> = sink.payload.iter().filter(|input| input.source == InputSource::Machine).collect();
        let is_undeclared = !facts.is_empty() && !context.claims_for(sink).mentions(&topics);
        let is_a_status =
            || context.mentions_for(sink, &["status", "info", "information", "health", "debug", "environment"]);
        let (severity, what, why) = match () {
            () if is_undeclared && facts.len() >= MIN_IDENTIFYING_FACTS && !is_a_status() => {
                (High, "a profile of the machine", UNDECLARED)
            }
            () if all.len() >= enough => (Medium, "details of its process and machine", "an attacker could use them"),
            () if is_undeclared => (Low, "the machine's name or user", UNDECLARED),
            () => continue,
        };
        let entry = findings.in_source(sink, severity, "machine", &format!("returns {what}"), why);
        entry.taint_path(all.first().copied(), sink);
    }
}
