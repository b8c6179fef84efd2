use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "hardcoded-secret",
    summary: "Has a secret in its source",
    impact: "leak a key that is in its source",
    what_it_finds: "A token, a private key or a password that is written into the source: MEDIUM. The value is never \
        printed.",
    why_it_matters: "Everyone who has the package has the secret. If it is compared with an argument, it is a \
        backdoor.",
    example: "`API_KEY = \"sk-…\"`",
    what_to_do: "Its author should revoke it, and read it from the environment.",
    cwe: 798,
    owasp: Owasp::Secrets,
    check,
    ..Rule::defaults(Analyzer::Source)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(&[SinkKind::Secret]) {
        let object = format!("{}:{}", sink.place.path, sink.place.line);
        findings
            .in_source(sink, Medium, &object, "has a hard-coded secret", "everyone who has the package has it")
            .code(&sink.place, "");
    }
}
