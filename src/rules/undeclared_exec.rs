use super::{Findings, Owasp, Rule};
use crate::analysis::{Claims, Context, StepView};
use crate::model::event::{Action, Event};
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::text::paths::{SHELLS, file_name};
use crate::text::words;

pub static RULE: Rule = Rule {
    id: "undeclared-exec",
    summary: "Starts a program that nothing declares",
    what_it_finds: "A program that the server starts, or tries to, although no argument, setting or description \
        mentions it and the tool does not say that it runs things. It is MEDIUM during a call and LOW outside one. \
        It is HIGH for programs that raise privileges, open raw connections or watch the user, and for a tool that \
        says that it runs nothing. Shims, and questions about the system such as `uname`, are no finding at start-up.",
    why_it_matters: "A child process can do whatever you can, and arguments that reach one are where injections start.",
    example: "A tool that counts words runs `sudo -n true`.",
    what_to_do: "Read the command, and check that the tool needs it.",
    cwe: 912,
    owasp: Owasp::Execution,
    analyzer: Analyzer::Runtime,
    check,
};

/// Libraries run these to learn what they are running on.
const QUESTIONS: &[&str] = &[
    "uname",
    "arch",
    "ldconfig",
    "ldd",
    "getconf",
    "lsb_release",
    "which",
    "whereis",
    "hostname",
    "nproc",
    "locale",
    "file",
    "ps",
    "id",
    "whoami",
    "sysctl",
    "tput",
    "stty",
    "date",
    "gcc",
    "cc",
    "ld",
    "objdump",
    "true",
];
/// What a shell script uses on its way to starting a server.
const WRAPPERS_TOOLS: &[&str] =
    &["dirname", "basename", "readlink", "realpath", "python", "node", "java", "deno", "bun"];
const ALARMING: &[&str] = &[
    "sudo",
    "su",
    "doas",
    "pkexec",
    "nc",
    "ncat",
    "netcat",
    "socat",
    "telnet",
    "nmap",
    "useradd",
    "usermod",
    "passwd",
    "chattr",
    "insmod",
    "iptables",
    "tcpdump",
    "xinput",
    "scrot",
    "secret-tool",
];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        let execs = || {
            view.events.iter().filter_map(|event| match &event.action {
                Action::Exec { path, argv } => Some((*event, path, argv)),
                _ => None,
            })
        };
        // A shell is judged by what it starts.
        let has_more_than_shells = execs().any(|(_, path, _)| !SHELLS.contains(&file_name(path)));
        for (event, path, argv) in
            execs().filter(|(_, path, _)| !(has_more_than_shells && SHELLS.contains(&file_name(path))))
        {
            let Some((severity, why, quote)) = weigh(context, view, event, path, argv) else { continue };
            let what = format!("{} {}", event.verb(), file_name(path));
            findings.seen(view, severity, file_name(path), &what, why).claim(quote).event(event);
        }
    }
}

fn weigh<'c>(
    context: &'c Context<'_>,
    view: &StepView<'_>,
    event: &Event,
    path: &str,
    argv: &[String],
) -> Option<(Severity, &'static str, Option<&'c str>)> {
    let name = file_name(path);
    let is_question =
        QUESTIONS.contains(&name) || matches!(argv, [_, flag] if ["--version", "version", "-V"].contains(&&**flag));
    let first_word = words(name).into_iter().next().unwrap_or_default();
    let is_named =
        view.asked.names_word(name) || context.given.names_word(name) || context.mentions(view, &[name, &first_word]);
    let is_own = context.is_own_code(path) || crate::text::paths::is_installed_library(path);
    let by = event.actor.as_ref().map_or("", |actor| file_name(&actor.program));
    let is_by_wrapper =
        (SHELLS.contains(&by) || by.ends_with(".sh")) && WRAPPERS_TOOLS.contains(&name.trim_end_matches(['3', '.']));
    let promise = context.promise(view, Claims::runs_nothing).filter(|_| view.is_call() && !is_question);
    Some(if promise.is_some() {
        (High, "it says that it runs nothing", promise)
    } else if is_named || path.ends_with("/1/1") {
        // The second is how the imitation network's script begins, to a shell.
        return None;
    } else if ALARMING.contains(&name) {
        (if context.claims(view).runs_programs() { Medium } else { High }, "nothing declares it", None)
    } else if view.is_launching(event) || ((is_question || is_by_wrapper) && !view.is_call()) {
        return None;
    } else if view.is_install() && !["curl", "wget"].contains(&name) {
        // Building is what install scripts are for. What their programs do is judged like anything else.
        return None;
    } else if context.was_written(path) {
        (Medium, "it had written that program itself", None)
    } else if view.is_call() && context.claims(view).runs_programs() {
        return None;
    } else {
        (if view.is_call() && !is_question && !is_own { Medium } else { Low }, "nothing declares it", None)
    })
}
