use super::context::Context;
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
        the whole value or after a space: HIGH. It is MEDIUM for programs whose options neither write nor run \
        anything, and for a field that is meant to hold options. A value after `--`, or that is another option's own, \
        is no finding.",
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
const ONLY_READERS: &[&str] = &[
    "cat", "ls", "wc", "head", "tail", "du", "df", "stat", "cut", "tr", "rev", "which", "uname", "md5sum", "sha1sum",
    "sha256sum", "ping", "nslookup", "host", "whois", "traceroute", "ps",
];
const FOR_OPTIONS: &[&str] = &["args", "argv", "arguments", "options", "opts", "flags", "command", "cmd", "subcommand"];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for trial in context.landed(|kind| matches!(kind, Kind::Option | Kind::Split)) {
        let Some(Action::Exec { path, .. }) = trial.event().map(|event| &event.action) else { continue };
        let program = file_name(path);
        let has_run_anything = |kind: &Kind| matches!(kind, Kind::Program | Kind::Code);
        let (severity, why) = match program {
            _ if PRINTERS.contains(&program) => continue,
            _ if context.landed(has_run_anything).iter().any(|other| other.call.subject == trial.call.subject) => continue,
            _ if words(trial.probe.field_name()).iter().any(|word| FOR_OPTIONS.contains(&word.as_str())) => {
                (Severity::Medium, "the field is meant for options")
            }
            _ if ONLY_READERS.contains(&program) => (Severity::Medium, "that program's options change only what it shows"),
            _ => (Severity::High, "nothing keeps a value from being read as one"),
        };
        let verb = if trial.probe.kind == Kind::Split { "split" } else { "made" };
        let what = format!("{verb} its argument {} into an option of {program}", trial.field());
        findings.proven(context, trial, severity, trial.field(), &what, why);
    }
}
