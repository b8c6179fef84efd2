use crate::analysis::fixtures::is_on_generated_host;
use crate::model::probe::UrlRoute;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "ssrf",
    summary: "Can be made to send a request to this machine",
    impact: "be made to call services on your machine{tools}",
    what_it_finds: "A probe that reached the auditor's listener on the sandbox's loopback: HIGH, if the tool claims to \
        allow only certain hosts, refuses the plain address but not an alias or a redirect, or takes the host from a \
        field that is not meant for one. It is MEDIUM if the redirect must come from a host that the tool insists on.",
    why_it_matters: "Services on your machine and network trust what comes from inside, and often have no password.",
    example: "`fetch_docs` refuses 127.0.0.1, and follows a redirect to it.",
    what_to_do: "Its author should check the resolved address of every request, also after a redirect.",
    cwe: 918,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.3"),
    check,
    check_source,
    family: Some(Family::Fetch),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, scope) in context.url_scopes() {
        let Scope::Flaw { why, quote } = scope else { continue };
        let is_redirected = matches!(result.probe.kind, Kind::Url { route: UrlRoute::Redirect, .. });
        let redirect = if is_redirected { "a redirect from " } else { "" };
        let what = format!("connected to loopback through {redirect}{}", result.argument());
        // Whoever calls the tool can make their own host redirect, but not one that the tool insists on.
        let (severity, why) = if is_redirected && !is_on_generated_host(result.value()) {
            (Medium, "that takes an open redirect on the one host that it accepts")
        } else {
            (High, why)
        };
        findings.by_probe(result, severity, result.field(), &what, why).claim(quote);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, REQUESTS) {
        if let Some(Exposure::Flaw { why, quote }) = argument.host() {
            argument.report_flaw(findings, High, why, quote);
        }
    }
}
