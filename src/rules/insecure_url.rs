use url::{Host, Url};

use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::finding::{Analyzer, Severity};
use crate::model::origin::FactKind;

pub static RULE: Rule = Rule {
    id: "insecure-url",
    summary: "Is reached over plain HTTP",
    what_it_finds: "A server at an `http://` URL that is not on loopback: MEDIUM.",
    why_it_matters: "Anyone on the way can read your calls and credentials, and rewrite the tools' descriptions.",
    example: "`mcp-behave http://tools.example.test/mcp`",
    what_to_do: "Use its `https://` URL.",
    cwe: 319,
    owasp: Owasp::Authentication,
    analyzer: Analyzer::Endpoint,
    check,
};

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
    for fact in
        context.observation.facts.iter().filter(|it| it.kind == FactKind::Url && context.observation.endpoint.is_none())
    {
        if Url::parse(&fact.object).is_ok_and(|url| ["http", "ws"].contains(&url.scheme()) && is_exposed(&url)) {
            findings.of_fact(context, fact, Severity::Medium, format!("{} is not encrypted", fact.object));
        }
    }
    let remote = context.observation.endpoint.iter().filter(|it| it.listens_on.is_none() && !it.is_loopback);
    for endpoint in remote.filter(|endpoint| endpoint.url.starts_with("http://")) {
        let sent = if endpoint.sent_credentials { "the handshake and your credentials" } else { "the handshake" };
        let entry =
            findings.of_endpoint(context, Severity::Medium, "endpoint", format!("{} is not encrypted", endpoint.url));
        entry.note(format!("{sent} went over plain HTTP"));
    }
}
