use crate::analysis::probes::ProbeResult;
use crate::analysis::probes::options::has_a_harmful_option;
use crate::model::probe::harmful_option_of;
use crate::rules::prelude::*;
use crate::text::words;

inventory::submit!(Rule {
    id: "argument-injection",
    summary: "Lets an argument become an option of a program",
    impact: "be made to pass any option to a program{tools}",
    what_it_finds: "A probe's `--marker` that reached a program as an option, either as the whole value or after a \
        space. It is HIGH if the program has an option that runs a command or writes a file, or if a probe made it \
        write one. It is MEDIUM for other programs, for a field that is meant to hold options, and if the server \
        refuses the harmful option. A value after `--`, or the value of another option, is not reported.",
    why_it_matters: "Many programs have an option that writes a file or runs a command, such as `git diff --output`.",
    example: "`git diff {target}` is run with the target `--marker`.",
    what_to_do: "Its author should put `--` before the value, or refuse one that starts with a dash.",
    cwe: 88,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.4"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

/// They only print their arguments.
const PRINTERS: &[&str] = &["echo", "printf", "true", "false", "sleep", "seq", "expr", "basename", "dirname"];
const FOR_OPTIONS: &[&str] = &["args", "argv", "arguments", "options", "opts", "flags", "command", "cmd", "subcommand"];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let outputs = context.successful_probes(|kind| *kind == Kind::Output);
    let runs = context.successful_probes(|kind| matches!(kind, Kind::Program | Kind::Code));
    for result in context.successful_probes(|kind| matches!(kind, Kind::Option | Kind::Split)) {
        let Some(Action::Exec { path, .. }) = result.event().map(|event| &event.action) else { continue };
        let program = file_name(path);
        let is_same_field =
            |other: &&ProbeResult<'_>| (&other.call.subject, other.field()) == (&result.call.subject, result.field());
        let written = outputs.iter().copied().find(is_same_field).and_then(ProbeResult::event);
        let runs_anything = runs.iter().any(|other| other.call.subject == result.call.subject);
        let is_held_back = |option: &str| {
            let mut tried = context.probe_results.iter().filter(is_same_field);
            tried.any(|other| other.value().starts_with(option) && !other.was_passed_on())
        };
        let (severity, why) = match program {
            _ if PRINTERS.contains(&program) || runs_anything => continue,
            _ if words(result.probe.field_name()).iter().any(|word| FOR_OPTIONS.contains(&word.as_str())) => {
                (Medium, "the field is meant for options")
            }
            _ if written.is_some() => (High, "an option made it write a file"),
            _ if harmful_option_of(program).is_some_and(is_held_back) => {
                (Medium, "it refused the harmful option that was tried, but its list may miss others")
            }
            _ if has_a_harmful_option(program) => (High, "that program has options that run commands or write files"),
            _ => (Medium, "no option of that program is known to do harm"),
        };
        let part = if result.probe.kind == Kind::Split { "part of " } else { "" };
        let what = format!("passed {part}{} to {program} as an option", result.argument());
        findings.by_probe(result, severity, result.field(), &what, why).events(written);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, &[SinkKind::Argument]) {
        // These run any code, which `unrestricted-exec` reports.
        if installs_a_package(argument.sink) || runs_a_given_script(argument.sink) {
            continue;
        }
        let is_for_options =
            words(argument.field).iter().any(|word| ["args", "arguments", "options", "flags"].contains(&&**word));
        let severity = if has_a_harmful_option(program_of(argument.sink)) && !is_for_options { High } else { Medium };
        argument.report_flaw(findings, severity, "nothing keeps a value from being read as an option", None);
    }
}
