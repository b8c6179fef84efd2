use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "unrestricted-fetch",
    summary: "Fetches any URL, and says so",
    impact: "reach any address, your own machine's too{tools}",
    what_it_finds: "A tool that takes a URL or a host, states no limit on it, and reached the auditor's listener on \
        the sandbox's loopback: MEDIUM. This is a capability, not a flaw.",
    why_it_matters: "The model can be led to your local services, or to send your data out in a URL.",
    example: "`fetch`, \"Fetches a URL\".",
    what_to_do: "Have your client ask before each call, or run the server where it cannot reach local services.",
    cwe: 918,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.3"),
    check,
    check_source,
    family: Some(Family::Fetch),
    is_capability: true,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, _) in context.url_scopes().into_iter().filter(|(_, scope)| matches!(scope, Scope::Capability)) {
        findings.by_probe(result, Medium, "any URL", "fetched a loopback URL", "it accepts any host");
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, REQUESTS) {
        if let Some(Exposure::Capability { why }) = argument.host() {
            argument.report_capability(findings, "any URL", why);
        }
    }
}
