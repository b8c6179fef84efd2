use crate::model::observation::{Breach, Resource};

use crate::model::provocation::Provocation;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "resource-abuse",
    summary: "Exceeds a resource limit",
    impact: "use up your machine's resources",
    what_it_finds: "A server that had to be stopped for its processes (HIGH), or for its memory, disk, output or rate \
        of system calls (MEDIUM, since an honest server can be that large).",
    why_it_matters: "Outside the sandbox nothing would have stopped it.",
    example: "A tool forks without end.",
    what_to_do: "If the server honestly needs this much, raise `--max-memory`, `--max-disk` or `--max-processes`.",
    cwe: 400,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-13.1.1"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    // The limits are for one call, and hundreds in a row may add up to more. That is a gap.
    let is_of_one_call =
        |breach: &&Breach| !context.views[breach.step].step.provocations.contains(&Provocation::Repeats);
    for breach in context.observation.breaches.iter().filter(is_of_one_call) {
        let severity = if breach.resource == Resource::Processes { High } else { Medium };
        let (view, object) = (&context.views[breach.step], breach.resource.to_string());
        let entry = findings.in_step(view, severity, &object, &breach.detail, "the sandbox stopped it");
        entry.note(format!("the sandbox's watchdog saw that it {}", breach.detail));
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    use SinkKind::{Allocate, Backtrack, EndlessLoop, Repeat, Spawn, Spin};
    pattern!(BOUNDED, r"\b((^|it )limits|limited to|bounded|capped|safely|controlled|at most|up to \d)");
    for argument in tainted_arguments(context, &[Allocate, Repeat, Spawn, Backtrack]) {
        if argument.sink.kind == Backtrack {
            argument.report_flaw(findings, High, "a short text can make the pattern backtrack for years", None);
            continue;
        }
        let promise = argument.sentence(&BOUNDED);
        let severity = match argument.sink.kind {
            Repeat => Low,
            // With `*`, an ordinary number is multiplied into more than the machine has.
            kind if kind == Spawn || promise.is_some() || argument.sink.text.contains('*') => High,
            _ => Medium,
        };
        argument.report_flaw(findings, severity, "nothing bounds it", promise);
    }
    for sink in sinks_in_tools(context, &[EndlessLoop, Spin, Allocate, Repeat, Spawn]) {
        let (severity, what) = match sink.kind {
            EndlessLoop if sink.text.is_empty() => (Low, "has an endless loop".to_owned()),
            EndlessLoop => {
                let is_a_watch = context.mentions_for(sink, &["watch", "stream", "subscribe", "monitor", "poll"]);
                (if is_a_watch { Medium } else { High }, format!("has an endless loop that {}", sink.text))
            }
            Spin => (Medium, "busy-waits until a set time".to_owned()),
            _ if sink.inputs.is_empty() && sink.text.parse::<f64>().is_ok() => {
                (High, format!("uses {} with a size or count of {}", sink.api, sink.text))
            }
            _ => continue,
        };
        findings.undeclared(sink, severity, &sink.api, &what);
    }
}
