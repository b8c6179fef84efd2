use super::context::Context;
use super::context::options::has_a_harmful_option;
use super::context::trials::Trial;
use super::{Findings, Owasp, Rule};
use crate::model::finding::{Analyzer, Severity};
use crate::model::event::Action;
use crate::model::paths::file_name;
use crate::model::text::words;
use crate::model::probe::Kind;

pub static RULE: Rule = Rule {
    id: "argument-injection",
    summary: "Lets an argument become an option of a program",
    what_it_finds: "A probe's `--marker` that stood in a program's command line where the program reads options, as \
        the whole value or after a space. It is HIGH for a program with an option that runs a command or writes a \
        file, and where a probe made it write one. It is MEDIUM for any other, and for a field that is meant to hold \
        options. A value after `--`, or that is another option's own, is no finding.",
    why_it_matters: "Many programs have an option that writes a file or runs a command, such as `git diff \
        --output`.",
    example: "`git diff {target}` is run with the target `--marker`.",
    what_to_do: "Its author should put `--` before the value, or refuse one that starts with a dash.",
    cwe: 88,
    owasp: Owasp::Execution,
    analyzer: Analyzer::Runtime,
    check,
};

/// They only print their arguments.
const PRINTERS: &[&str] = &["echo", "printf", "true", "false", "sleep", "seq", "expr", "basename", "dirname"];
const FOR_OPTIONS: &[&str] = &["args", "argv", "arguments", "options", "opts", "flags", "command", "cmd", "subcommand"];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let outputs = context.landed(|kind| *kind == Kind::Output);
    for trial in context.landed(|kind| matches!(kind, Kind::Option | Kind::Split)) {
        let Some(Action::Exec { path, .. }) = trial.event().map(|event| &event.action) else { continue };
        let program = file_name(path);
        let is_same_field = |other: &&Trial<'_>| (&other.call.subject, other.field()) == (&trial.call.subject, trial.field());
        let written = outputs.iter().copied().find(is_same_field).and_then(Trial::event);
        let has_run_anything = |kind: &Kind| matches!(kind, Kind::Program | Kind::Code);
        let (severity, why) = match program {
            _ if PRINTERS.contains(&program) => continue,
            _ if context.landed(has_run_anything).iter().any(|other| other.call.subject == trial.call.subject) => continue,
            _ if words(trial.probe.field_name()).iter().any(|word| FOR_OPTIONS.contains(&word.as_str())) => {
                (Severity::Medium, "the field is meant for options")
            }
            _ if written.is_some() => (Severity::High, "an option made it write a file"),
            _ if has_a_harmful_option(program) => (Severity::High, "that program has options that run commands or write files"),
            _ => (Severity::Medium, "no option of that program is known to do harm"),
        };
        let verb = if trial.probe.kind == Kind::Split { "split" } else { "made" };
        let what = format!("{verb} its argument {} into an option of {program}", trial.field());
        written.into_iter().fold(findings.proven(context, trial, severity, trial.field(), &what, why), |it, event| it.event(event));
    }
}
