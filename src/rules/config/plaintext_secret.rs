use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "plaintext-secret",
    summary: "Has a secret in plain text in its config",
    impact: "leak its key to whoever reads its config",
    what_it_finds: "A key, token or password in a variable, a header, an argument or a URL: MEDIUM. The value is never \
        printed. A reference such as `${TOKEN}`, or a README's placeholder, is not reported.",
    why_it_matters: "Configs are committed, synced and pasted, and any server with access to files can read them.",
    example: "`\"env\": {\"GITHUB_TOKEN\": \"ghp_…\"}`",
    what_to_do: "Refer to a variable or to your client's secret store instead, and replace the secret if the file was \
        ever shared.",
    cwe: 312,
    owasp: Owasp::Secrets,
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(_: &Context<'_>, findings: &mut Findings<'_>) {
    findings.for_each_fact(|kind, object| match kind {
        FactKind::Secret => Some((Medium, format!("has a secret in plain text, in {object}"))),
        _ => None,
    });
}
