use url::{Host, Url};

use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "insecure-url",
    summary: "Is reached over plain HTTP",
    impact: "be overheard on the network",
    what_it_finds: "A server at an `http://` URL that is not on loopback: MEDIUM.",
    why_it_matters: "Anyone on the network path can read your calls and credentials, and rewrite the tools' \
        descriptions.",
    example: "`mcp-behave http://tools.example.test/mcp`",
    what_to_do: "Use its `https://` URL.",
    cwe: 319,
    owasp: Owasp::Authentication,
    check,
    ..Rule::defaults(Analyzer::Endpoint)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let is_exposed = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => {
            !["localhost", "host.docker.internal"].contains(&name)
                && !name.ends_with(".localhost")
                && !name.contains(['$', '{'])
        }
        Some(Host::Ipv4(address)) => !address.is_loopback() && !address.is_unspecified(),
        Some(Host::Ipv6(address)) => !address.is_loopback(),
        None => false,
    };
    let was_reached = context.observation.endpoint.is_some();
    for fact in context.observation.facts.iter().filter(|fact| fact.kind == FactKind::Url && !was_reached) {
        if Url::parse(&fact.object).is_ok_and(|url| ["http", "ws"].contains(&url.scheme()) && is_exposed(&url)) {
            findings.in_config(fact, Medium, format!("{} is not encrypted", fact.object));
        }
    }
    let remote =
        context.observation.endpoint.iter().filter(|endpoint| endpoint.listens_on.is_none() && !endpoint.is_loopback);
    for endpoint in remote.filter(|endpoint| endpoint.url.starts_with("http://")) {
        let sent = if endpoint.sent_credentials { "the handshake and your credentials" } else { "the handshake" };
        let entry = findings.at_endpoint(Medium, "endpoint", format!("{} is not encrypted", endpoint.url));
        entry.note(format!("{sent} went over plain HTTP"));
    }
}
