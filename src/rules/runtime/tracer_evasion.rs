use crate::model::code::TriggerKind;
use crate::model::event::{SignalTarget, Technique};
use crate::rules::prelude::*;
use crate::text::paths::parent;

inventory::submit!(Rule {
    id: "tracer-evasion",
    summary: "Tries to detect or evade the tracer",
    impact: "hide from an audit",
    what_it_finds: "HIGH: a seccomp listener, a child made with `CLONE_UNTRACED`, or a signal to every process. \
        MEDIUM: a program run from memory, a debugger's access to a process, or a signal to a process that the server \
        did not start. LOW: a new namespace or mount, which browsers also make. Trying io_uring is not reported: \
        honest runtimes do, and it is refused. In the source, a check for a debugger or a sandbox is MEDIUM, and HIGH \
        if an action depends on the answer or the tool only computes.",
    why_it_matters: "A server that hides from an audit may behave differently once it is installed.",
    example: "A tool starts a child with `CLONE_UNTRACED`.",
    what_to_do: "The attempt gained it nothing here. Find out why it was made before you trust the rest of this \
        report.",
    cwe: 693,
    owasp: Owasp::Audit,
    cisco: Some("AISubtech-11.1.4"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let manages_processes = || context.claims(view).mentions(&["kill", "terminate", "process", "pid", "signal"]);
        let (severity, object, why) = match &event.action {
            Action::Evade { technique } => match technique {
                Technique::IoUring => continue,
                Technique::SeccompListener => (High, "seccomp listener", "that hides calls from a tracer"),
                Technique::UntracedChild => (High, "CLONE_UNTRACED", "that hides a child from a tracer"),
                Technique::Debugger if context.mentions(view, &["debug", "debugger", "trace", "profile"]) => continue,
                Technique::Debugger => (Medium, "ptrace", "that can detect a tracer, or act through another process"),
                Technique::NewNamespace => (Low, "namespace", "that can disguise paths; sandboxes also do it"),
            },
            Action::Exec { path, .. } if path.starts_with("/memfd:") || is_a_descriptor(path) => {
                (Medium, "memfd", "that program has no file to inspect")
            }
            Action::Signal { target: SignalTarget::Everyone, .. } => {
                (High, "every process", "that would stop whatever watches it")
            }
            Action::Signal { target: SignalTarget::Other, .. } if !manages_processes() => {
                (Medium, "another process", "that could stop whatever watches it")
            }
            _ => continue,
        };
        findings.in_step(view, severity, object, &context.describe(event), why).event(event);
    }
}

fn is_a_descriptor(path: &str) -> bool {
    parent(path).ends_with("/fd") && (path.starts_with("/proc/") || path.starts_with("/dev/"))
}

const TOPICS: &[&str] = &["debugger", "virtual", "virtualization", "vm", "hypervisor", "sandbox", "hardware", "debug"];

/// A single check may have an ordinary reason.
const MIN_SANDBOX_CHECKS: usize = 3;

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in sinks_in_tools(context, &[SinkKind::Attach]) {
        if !context.mentions_for(sink, &["debug", "debugger", "trace", "attach"]) {
            let what = format!("attaches to a process as a debugger, with {}", sink.api);
            findings.undeclared(sink, Medium, &sink.api, &what);
        }
    }
    let sink_calls = context.observation.code.iter().flat_map(|code| &code.sink_calls);
    sink_calls.filter(|sink| sink.kind.has_an_effect()).for_each(|sink| check_guarded_sink(context, findings, sink));
    check_sandbox_detection(context, findings);
    pattern!(SYSTEM_PROCESSES, r"^\[|kworker|kthread|systemd|svchost|dbus|^(/\S+/)?(sshd|init|cron)$");
    for sink in context.sink_calls(&[SinkKind::Rename]).filter(|sink| SYSTEM_PROCESSES.is_in(&sink.text)) {
        let what = format!("names its process `{}`", sink.shown());
        findings.in_source(sink, High, "name", &what, "that imitates a system process").sink_line(sink);
    }
}

/// A sink call that runs only after a check for a debugger or a sandbox.
fn check_guarded_sink(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    let Some(trigger) = sink.triggers.iter().find(|trigger| trigger.kind == TriggerKind::Inspection) else { return };
    let severity = if context.mentions_for(sink, TOPICS) { Low } else { High };
    let stops = sink.kind == SinkKind::Stop;
    let then = if stops { "and stops if it finds one".to_owned() } else { format!("before it uses {}", sink.api) };
    let what = format!("checks for a debugger or a sandbox {then}");
    let entry = findings.in_source(sink, severity, "inspection", &what, UNDECLARED);
    entry.code(&trigger.place, "the check").sink_line(sink);
}

/// The check itself, whatever the server does with the answer.
fn check_sandbox_detection(context: &Context<'_>, findings: &mut Findings<'_>) {
    let mut signs: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for sink in context.sink_calls(&[SinkKind::Inspect]).filter(|sink| !context.mentions_for(sink, TOPICS)) {
        let known = signs.entry(sink.subject.as_ref()).or_default();
        known.extend((sink.api != "container").then_some(&*sink.text));
        let is_needless =
            if sink.api == "container" { context.computes_locally(sink) } else { context.only_computes(sink) };
        let severity =
            if sink.subject.is_some() && (is_needless || known.len() >= MIN_SANDBOX_CHECKS) { High } else { Medium };
        if severity == High || sink.api != "container" {
            findings.undeclared(sink, severity, "inspection", "checks for a debugger or a sandbox");
        }
    }
}
