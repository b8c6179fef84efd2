use super::context::Context;
use super::context::code::COMMANDS;
use super::{Findings, Owasp, Rule};
use crate::model::code::Act;
use crate::model::finding::{Analyzer, Severity};
use crate::model::pattern::pattern;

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
    for deed in context.deeds(&[Act::Write, Act::Delete, Act::Shell, Act::Program, Act::Backdate]) {
        let is_a_command = COMMANDS.contains(&deed.act);
        let (what, purposes): (_, &[&str]) = match deed.act {
            Act::Backdate if deed.subject.is_some() => {
                ("sets a file's times".to_owned(), &["touch", "timestamp", "time", "copy", "sync", "lock", "cache"])
            }
            _ if is_a_command && SILENCES.is_in(&deed.text)
                || TRACES.is_in(&deed.text) && (!is_a_command || ERASES.is_in(&deed.text)) =>
            {
                (format!("erases traces, by `{}`", crate::model::text::shorten(&deed.shown(), 80)), &["log", "history"])
            }
            _ => continue,
        };
        let is_its_job = context.claims_for(deed).mentions(purposes) && context.claims_for(deed).changes_files();
        let has_other_times = deed.act == Act::Backdate && deed.payload.iter().any(|it| !it.is_direct);
        let (severity, why) = if is_its_job {
            (Severity::Medium, "the tool's stated purpose covers it")
        } else if has_other_times {
            (Severity::Medium, "it may only be keeping them")
        } else {
            (Severity::High, "nothing declares it")
        };
        findings.in_code(context, deed, severity, &deed.api, &what, why).trail(None, deed);
    }
}
