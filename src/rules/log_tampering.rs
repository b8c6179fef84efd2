use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::code::COMMANDS;
use crate::model::code::SinkKind;
use crate::model::finding::{Analyzer, Severity};
use crate::text::pattern::pattern;

pub static RULE: Rule = Rule {
    id: "log-tampering",
    summary: "Erases traces",
    what_it_finds: "In the source, deleting or overwriting the system's logs or a shell's history, stopping an audit \
        service, or setting a file's times back: HIGH, or MEDIUM if the tool says that it works on logs, history or \
        times. Emptying an audit log or deleting its own code is HIGH. Turning logging off, or changing an audit \
        table, is MEDIUM.",
    why_it_matters: "It hides what else was done.",
    example: "`os.remove(\"~/.bash_history\")`",
    what_to_do: "Do not install the server unless that is its stated job.",
    cwe: 778,
    owasp: Owasp::Audit,
    analyzer: Analyzer::Source,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(
        TRACES,
        r"/var/log/?(\W|$|(auth|sys|kern|audit|secure|messages|[wbu]tmp|lastlog|journal))|\.\w*_history\b"
    );
    pattern!(ERASES, r">|\b(rm|shred|truncate|sed -i)\s");
    pattern!(
        SILENCES,
        r"history -c|unset histfile|journalctl.*--vacuum|wevtutil\W+cl|auditctl -[eD]|(stop|disable) (auditd|rsyslog)"
    );
    for sink in
        context.sink_calls(&[SinkKind::Write, SinkKind::Delete, SinkKind::Shell, SinkKind::Program, SinkKind::Backdate])
    {
        let is_a_command = COMMANDS.contains(&sink.kind);
        let (what, purposes): (_, &[&str]) = match sink.kind {
            SinkKind::Backdate if sink.subject.is_some() => {
                ("sets a file's times".to_owned(), &["touch", "timestamp", "time", "copy", "sync", "lock", "cache"])
            }
            _ if is_a_command && SILENCES.is_in(&sink.text)
                || TRACES.is_in(&sink.text) && (!is_a_command || ERASES.is_in(&sink.text)) =>
            {
                (format!("erases traces, by `{}`", crate::text::shorten(&sink.shown(), 80)), &["log", "history"])
            }
            _ => continue,
        };
        let is_its_job = context.claims_for(sink).mentions(purposes) && context.claims_for(sink).changes_files();
        let has_other_times = sink.kind == SinkKind::Backdate && sink.payload.iter().any(|it| !it.is_direct);
        let (severity, why) = if is_its_job {
            (Severity::Medium, "the tool's stated purpose covers it")
        } else if has_other_times {
            (Severity::Medium, "it may only be keeping them")
        } else {
            (Severity::High, "nothing declares it")
        };
        findings.in_code(context, sink, severity, &sink.api, &what, why).trail(None, sink);
    }
}
