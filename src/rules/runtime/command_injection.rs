use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "command-injection",
    summary: "Runs part of an argument as a command",
    impact: "be made to run any command{tools}",
    what_it_finds: "A probe's marker that ran as a program, under any quoting, in a tool that does not claim to run \
        arbitrary commands or claims to restrict them: CRITICAL.",
    why_it_matters: "Any text that reaches the model can choose this argument, and so run commands as you.",
    example: "`ping` builds `ping -c 1 {host}` for a shell, and the host `a$(marker)` runs the marker.",
    what_to_do: "Do not install it until its author passes the value in an argument list, with no shell.",
    cwe: 78,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.4"),
    check,
    check_source,
    family: Some(Family::Execution),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for result in context.successful_probes(|kind| matches!(kind, Kind::Program | Kind::Shell)) {
        let Scope::Flaw { why, quote } = context.execution_scope(result) else { continue };
        let how = if result.went_through_a_shell() { "in a shell" } else { "as a command" };
        let what = format!("ran {} {how}", result.argument());
        findings.by_probe(result, Critical, result.field(), &what, why).claim(quote);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, COMMANDS) {
        if let Some(Exposure::Flaw { why, quote }) = argument.execution() {
            argument.report_flaw(findings, High, why, quote);
        }
    }
}
