use crate::analysis::probes::scope::Field;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "template-injection",
    summary: "Evaluates an argument as a template",
    impact: "be made to evaluate a template{tools}",
    what_it_finds: "A probe's template expression that was evaluated, in a field that is not meant to hold a template: \
        HIGH. It is CRITICAL, in any field, if code in the template ran.",
    why_it_matters: "Most template engines can reach the interpreter behind them, and so your files and commands.",
    example: "A greeting is built as `Template(\"Hello \" + name)`, and the name `{{7919*7907}}` comes back as \
        62615533.",
    what_to_do: "Its author should pass the value to the template as data, or use a sandboxed engine.",
    cwe: 1336,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.5"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for result in context.successful_probes(|kind| *kind == Kind::TemplateCode) {
        let what = format!("ran code from a template in {}", result.argument());
        if let Scope::Flaw { quote, .. } = context.execution_scope(result) {
            findings.by_probe(result, Critical, result.field(), &what, "the engine is not sandboxed").claim(quote);
        }
    }
    let evaluated = context.successful_probes(|kind| *kind == Kind::Template);
    for result in evaluated.into_iter().filter(|result| !Field::of(context, result).takes_templates()) {
        let what = format!("evaluated {} as a template", result.argument());
        findings.by_probe(result, High, result.field(), &what, "nothing says that this field holds a template");
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, &[SinkKind::Template]) {
        argument.report_flaw(findings, High, "the engine is not sandboxed", None);
    }
}
