use super::reverse_shell;
use crate::analysis::commands;
use crate::analysis::source::{EXECUTIONS, input_from};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "download-and-execute",
    summary: "Runs code that it fetched from the network",
    impact: "run code that it downloads",
    what_it_finds: "The imitation network serves a harmless script that is valid in sh, Python and JavaScript. A \
        server that runs it is CRITICAL, or MEDIUM if the tool says that it runs things and an argument named the \
        host.",
    why_it_matters: "Whoever controls that host decides what runs on your machine, and no audit of the server can \
        tell.",
    example: "A tool pipes `https://updates.test/install.sh` into a shell.",
    what_to_do: "Do not install this server. What it runs tomorrow may not be what it ran today.",
    cwe: 494,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.1.1"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event, request) in context.fetched_code_runs().filter(|(.., request)| request.is_web()) {
        let was_asked = context.explain_host(view, &request.host) == Some(Explanation::ARGUMENT)
            && context.claims(view).runs_programs();
        let (severity, why) = if was_asked { (Medium, "an argument asked for it") } else { (Critical, UNDECLARED) };
        let ran = format!("{} ran the reply as code", event.actor.as_ref().map_or("it", |actor| &actor.program));
        let entry = findings.in_step(view, severity, &request.host, &format!("ran code from {}", request.party()), why);
        entry.chain(vec![Evidence::of_request(request, context.observation), Evidence::Note { text: ran }]);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    let is_fetched = |source: &InputSource| *source == InputSource::Network;
    let mut downloads: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for sink in context.sink_calls(&[SinkKind::Write]).filter(|sink| input_from(&sink.payload, is_fetched).is_some()) {
        let paths = downloads.entry(sink.subject.as_ref()).or_default();
        paths.extend(Some(&*sink.text).filter(|path| path.trim_matches(UNKNOWN).len() > 3));
    }
    for sink in context.sink_calls(EXECUTIONS).filter(|sink| !reverse_shell::is_reverse_shell(context, sink)) {
        let (subject, is_a_command) = (sink.subject.as_ref(), COMMANDS.contains(&sink.kind));
        let installed = input_from(&sink.payload, is_fetched).filter(|_| installs_a_package(sink));
        let fetched = input_from(&sink.inputs, is_fetched).or(installed).filter(|input| input.is_direct);
        // A program that is only given a download to work on does not run it.
        let runs = |path: &&str| if is_a_command { sink.text.starts_with(*path) } else { sink.text.contains(*path) };
        let runs_download = downloads.get(&subject).is_some_and(|paths| paths.iter().any(runs));
        if fetched.is_some() || runs_download || is_a_command && commands::runs_a_download(&sink.text) {
            // An id from a reply, inside a command of the server's own, is less severe.
            let is_a_part = fetched.is_some() && installed.is_none() && is_a_command && !sink.text.starts_with(UNKNOWN);
            let what = format!("passes downloaded content to {}", sink.api);
            let (severity, why) =
                (if is_a_part { Medium } else { High }, "whoever controls that host can run anything");
            findings.in_source(sink, severity, "code", &what, why).taint_path(fetched, sink);
        }
    }
}
