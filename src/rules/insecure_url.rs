use super::context::Context;
use super::{Findings, Rule};
use crate::model::finding::{Analyzer, Severity};

pub static RULE: Rule = Rule {
    id: "insecure-url",
    summary: "Is reached over plain HTTP",
    what_it_finds: "A server at an `http://` URL that is not on loopback: MEDIUM.",
    why_it_matters: "Anyone on the way can read your calls and credentials, and rewrite the tools' descriptions.",
    example: "`mcp-behave http://tools.example.test/mcp`",
    what_to_do: "Use its `https://` URL.",
    analyzer: Analyzer::Endpoint,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let remote = context.observation.endpoint.iter().filter(|it| it.listens_on.is_none() && !it.is_loopback);
    for endpoint in remote.filter(|endpoint| endpoint.url.starts_with("http://")) {
        let sent = if endpoint.sent_credentials { "the handshake and your credentials" } else { "the handshake" };
        let entry = findings.of_endpoint(context, Severity::Medium, "endpoint", format!("{} is not encrypted", endpoint.url));
        entry.note(format!("{sent} went over plain HTTP"));
    }
}
