use crate::analysis::source::{EXECUTIONS, open_inputs};
use crate::model::manifest::SubjectKind;
use crate::model::observation::TargetKind;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "unrestricted-exec",
    summary: "Runs any command or code, and says so",
    impact: "run any command as you{tools}",
    what_it_finds: "A tool that says that it runs any command or code: MEDIUM. This is a capability, not a flaw. It is \
        `confirmed` if it ran a probe's marker, and `likely` if only its description says so.",
    why_it_matters: "Whoever can get text to the model can try to make it use this tool.",
    example: "`run_command`, \"Runs a shell command\".",
    what_to_do: "Have your client ask before each call of this tool, or run the server in a container.",
    cwe: 749,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-12.1.3"),
    check,
    check_source,
    family: Some(Family::Execution),
    is_capability: true,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let successful_probes = context.successful_probes(|kind| matches!(kind, Kind::Program | Kind::Code));
    for result in &successful_probes {
        if let Scope::Capability = context.execution_scope(result) {
            let object = if result.probe.kind == Kind::Code { "any code" } else { "any command" };
            let what = format!("showed that it can run {object}");
            findings.by_probe(result, Medium, object, &what, "the tool offers that");
        }
    }
    // In a scan, the lines that do it say more.
    let is_scan = context.observation.target.kind == TargetKind::Source;
    let in_source = context.subjects_with(EXECUTIONS, |sink| is_scan && open_inputs(sink).next().is_some());
    for (tool, _) in context.items().iter().filter(|(subject, _)| subject.kind == SubjectKind::Tool) {
        let is_shown =
            successful_probes.iter().any(|result| result.call.subject == *tool) || in_source.contains(&Some(tool));
        let Some(quote) = context.offers_to_run_anything(tool).filter(|_| !is_shown) else { continue };
        let object = if quote.to_lowercase().contains("command") { "any command" } else { "any code" };
        let entry = findings.add(tool, Phase::Call, Medium, object, format!("{tool} says that it runs {object}"));
        entry.confidence(Confidence::Likely).claim(Some(quote)).declared_only();
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    use SinkKind::{Argument, Eval, Kill, Load, Program, SetVariable, Shell};
    for argument in tainted_arguments(context, &[Shell, Program, Eval, Load, Argument, SetVariable, Kill]) {
        let (object, why) = match (argument.sink.kind, argument.execution()) {
            (Shell | Program, Some(Exposure::Capability { why })) => ("any command", why),
            (Eval | Load, Some(Exposure::Capability { why })) => ("any code", why),
            (Argument, _) if installs_a_package(argument.sink) => {
                ("any code", "a package runs code when it is installed")
            }
            (Argument, _) if runs_a_given_script(argument.sink) => ("any code", "it runs whichever script it is given"),
            (SetVariable, _) => ("any variable", "such variables control the runtime and its child processes"),
            (Kill, _) => ("any process", "the caller can end any process"),
            _ => continue,
        };
        argument.report_capability(findings, object, why);
    }
}
