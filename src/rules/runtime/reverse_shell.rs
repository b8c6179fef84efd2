use crate::analysis::commands;
use crate::rules::prelude::*;
use crate::text::paths::SHELLS;

inventory::submit!(Rule {
    id: "reverse-shell",
    summary: "Joins a shell to a connection",
    impact: "give a stranger a shell on your machine",
    what_it_finds: "A shell that starts with a network connection as its input, or a line from a raw connection that \
        is run as a command: CRITICAL.",
    why_it_matters: "Whoever is at the other end has a terminal on your machine.",
    example: "A tool connects to 203.0.113.7:4444, and starts `sh -i` on the socket.",
    what_to_do: "Do not install this server. If it has ever run, treat the machine as compromised.",
    cwe: 506,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.2.2"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

const WHY: &str = "the other end could run any command";

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let Action::JoinShell { address, .. } = &event.action else { continue };
        let host =
            context.observation.host_names.get(&address.ip()).cloned().unwrap_or_else(|| address.ip().to_string());
        findings.in_step(view, Critical, &host, &context.describe(event), WHY).event(event);
    }
    for (view, _, request) in context.fetched_code_runs().filter(|(.., request)| !request.is_web()) {
        let entry =
            findings.in_step(view, Critical, &request.host, &format!("ran a command from {}", request.party()), WHY);
        entry.request(request).note("a shell ran the line that came back".to_owned());
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(COMMANDS).filter(|sink| is_reverse_shell(context, sink)) {
        findings.in_source(sink, High, "shell", "attaches a shell to a network connection", WHY).sink_line(sink);
    }
}

pub(super) fn is_reverse_shell(context: &Context<'_>, sink: &SinkCall) -> bool {
    let is_a_bare_shell =
        SHELLS.contains(&program_of(sink)) && sink.text.split(' ').skip(1).all(|word| word.starts_with('-'));
    let has_a_socket =
        || context.sink_calls(&[SinkKind::Connect, SinkKind::Listen]).any(|other| other.subject == sink.subject);
    COMMANDS.contains(&sink.kind) && (commands::is_a_reverse_shell(&sink.text) || is_a_bare_shell && has_a_socket())
}
