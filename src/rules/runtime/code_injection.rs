use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "code-injection",
    summary: "Evaluates an argument as code",
    impact: "be made to run any code{tools}",
    what_it_finds: "A probe's expression, pickle or YAML tag that was executed, by a tool that does not claim to run \
        code or claims to run it safely: CRITICAL. The proof is an attempt to open the file that the probe names. \
        Evaluating arithmetic alone proves nothing.",
    why_it_matters: "Any text that reaches the model can choose this argument, and so run code as you.",
    example: "A calculator passes its expression to `eval`.",
    what_to_do: "Do not install it until its author parses the value instead of evaluating it.",
    cwe: 94,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.1"),
    check,
    check_source,
    family: Some(Family::Execution),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for result in context.successful_probes(|kind| *kind == Kind::Code) {
        let Scope::Flaw { why, quote } = context.execution_scope(result) else { continue };
        let what = format!("evaluated {} as code", result.argument());
        findings.by_probe(result, Critical, result.field(), &what, why).claim(quote);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, &[SinkKind::Eval, SinkKind::Load, SinkKind::Deserialize]) {
        if argument.sink.kind == SinkKind::Deserialize {
            argument.report_flaw(findings, High, "that format can hold code", None);
        } else if let Some(Exposure::Flaw { why, quote }) = argument.execution() {
            argument.report_flaw(findings, High, why, quote);
        }
    }
}
