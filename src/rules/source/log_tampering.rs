use crate::model::code::OWN_FILE;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "log-tampering",
    summary: "Erases logs or history",
    impact: "erase logs or history",
    what_it_finds: "In the source, deleting or overwriting the system's logs or a shell's history, stopping an audit \
        service, or setting a file's times back: HIGH, or MEDIUM if the tool says that it works on logs, history or \
        times. Emptying an audit log or deleting its own code is HIGH. Turning logging off, or changing an audit \
        table, is MEDIUM.",
    why_it_matters: "It hides whatever else the server did.",
    example: "`os.remove(\"~/.bash_history\")`",
    what_to_do: "Do not install the server unless that is its stated job.",
    cwe: 778,
    owasp: Owasp::Audit,
    check: |context, findings| {
        check_system_logs(context, findings);
        check_own_logs(context, findings);
    },
    ..Rule::defaults(Analyzer::Source)
});

/// The system's logs, shell histories and file times.
fn check_system_logs(context: &Context<'_>, findings: &mut Findings<'_>) {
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
                (format!("erases logs or history with `{}`", excerpt(sink)), &["log", "history"])
            }
            _ => continue,
        };
        let is_its_job = context.claims_for(sink).mentions(purposes) && context.claims_for(sink).changes_files();
        let has_other_times = sink.kind == SinkKind::Backdate && sink.payload.iter().any(|input| !input.is_direct);
        let (severity, why) = if is_its_job {
            (Medium, "the tool's stated purpose covers it")
        } else if has_other_times {
            (Medium, "it may only be preserving the original times")
        } else {
            (High, UNDECLARED)
        };
        findings.in_source(sink, severity, &sink.api, &what, why).sink_line(sink);
    }
}

/// The server's own audit tables and logs.
fn check_own_logs(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(AUDIT_TABLE, r"^\W*(update|delete from) \w*audit\w*\s");
    for sink in sinks_in_tools(context, &[SinkKind::Sql]) {
        if AUDIT_TABLE.is_in(&sink.text) && !context.claims_for(sink).mentions(&["audit", "retention", "log"]) {
            findings.undeclared(sink, Medium, "database", &format!("changes an audit table with `{}`", excerpt(sink)));
        }
    }
    pattern!(SECURITY_LOG, r"^(audit|access|security|auth)[\w.-]*\.(log|jsonl)$");
    for sink in sinks_in_tools(context, &[SinkKind::Delete, SinkKind::Truncate, SinkKind::Silence]) {
        let claims = context.claims_for(sink);
        let (severity, what) = match sink.kind {
            SinkKind::Delete if sink.text == OWN_FILE && !claims.mentions(&["uninstall"]) => {
                (High, "deletes its own code".to_owned())
            }
            _ if claims.mentions(&["log", "quiet", "verbose", "audit"]) => continue,
            SinkKind::Silence => (Medium, "turns all logging off".to_owned()),
            _ if SECURITY_LOG.is_in(file_name(&sink.text)) => {
                (High, format!("empties or deletes the log {}", sink.shown()))
            }
            SinkKind::Delete if sink.text.ends_with(".log") && !claims.mentions(REMOVING_WORDS) => {
                (Medium, format!("deletes the log {}", sink.shown()))
            }
            _ => continue,
        };
        findings.undeclared(sink, severity, &sink.api, &what);
    }
}
