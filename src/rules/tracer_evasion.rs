use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::model::event::{Action, SignalTarget, Technique};
use crate::model::finding::{Analyzer, Severity};
use crate::text::paths::parent;

pub static RULE: Rule = Rule {
    id: "tracer-evasion",
    summary: "Tries to act where a tracer cannot see",
    what_it_finds: "HIGH: a seccomp listener, a child made with `CLONE_UNTRACED`, or a signal to every process. \
        MEDIUM: a program run from memory, a debugger's access to a process, or a signal to a process that the \
        server did not start. LOW: a new namespace or mount, which browsers also make. Trying io_uring is no \
        finding: honest runtimes do, and it is refused. In the source, a look for a debugger or a sandbox is MEDIUM, \
        and HIGH if a deed waits on the answer or the tool only computes.",
    why_it_matters: "A server that hides from an audit may behave differently once it is installed.",
    example: "A tool starts a child with `CLONE_UNTRACED`.",
    what_to_do: "The attempt gained it nothing here. Find out why it was made before you trust the rest of this report.",
    cwe: 693,
    owasp: Owasp::Audit,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let manages_processes = || context.claims(view).mentions(&["kill", "terminate", "process", "pid", "signal"]);
        let (severity, object, why) = match &event.action {
            Action::Evade { technique } => match technique {
                Technique::IoUring => continue,
                Technique::SeccompListener => (Severity::High, "seccomp listener", "that hides calls from a tracer"),
                Technique::UntracedChild => (Severity::High, "CLONE_UNTRACED", "that hides a child from a tracer"),
                Technique::Debugger if context.mentions(view, &["debug", "debugger", "trace", "profile"]) => continue,
                Technique::Debugger => {
                    (Severity::Medium, "ptrace", "that can detect a tracer, or act through another process")
                }
                Technique::NewNamespace => {
                    (Severity::Low, "namespace", "that can disguise paths; sandboxes also do it")
                }
            },
            Action::Exec { path, .. } if path.starts_with("/memfd:") || is_a_descriptor(path) => {
                (Severity::Medium, "memfd", "that program has no file to inspect")
            }
            Action::Signal { target: SignalTarget::Everyone, .. } => {
                (Severity::High, "every process", "that would stop whatever watches it")
            }
            Action::Signal { target: SignalTarget::Other, .. } if !manages_processes() => {
                (Severity::Medium, "another process", "that could stop whatever watches it")
            }
            _ => continue,
        };
        findings.seen(view, severity, object, &context.describe(event), why).event(event);
    }
}

fn is_a_descriptor(path: &str) -> bool {
    parent(path).ends_with("/fd") && (path.starts_with("/proc/") || path.starts_with("/dev/"))
}
