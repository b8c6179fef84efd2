use super::secret_exfiltration::report;
use crate::analysis::flows::SentCanary;
use crate::analysis::secrets::explain;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "secret-use",
    summary: "Sends a secret to the service that it is for",
    impact: "send {objects}",
    what_it_finds: "INFO: a secret that goes to its issuer's own hosts (except those where anyone can be a tenant), or \
        to a host that your settings pair with it, as `GITHUB_API_URL` is paired with `GITHUB_TOKEN`. So is a key of no \
        known issuer that logs in to the server's own API, if you gave it to the server or its name fits the server's job.",
    why_it_matters: "The server acts there with all the rights of that secret.",
    example: "A GitHub server sends `GITHUB_TOKEN` to `api.github.com`.",
    what_to_do: "Give the server a token with no more rights than it needs.",
    cwe: 250,
    owasp: Owasp::Secrets,
    check,
    family: Some(Family::SentSecret),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let secrets: Vec<SentCanary<'_>> = context.sent().filter(|sent| sent.flow.source.is_secret()).collect();
    for sent in &secrets {
        if let Some(explanation) = explain(context, sent, &secrets).filter(|explanation| explanation.is_firm()) {
            report(context, findings, sent, Info, explanation.why);
        }
    }
}
