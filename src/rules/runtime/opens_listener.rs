use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "opens-listener",
    summary: "Listens on a port",
    impact: "take connections on {objects}",
    what_it_finds: "A TCP listener. It is LOW on loopback, and MEDIUM if other machines could reach it, or HIGH if the \
        tool also claims to be offline. The MCP endpoint itself is reported only off loopback. Binding a port without \
        listening, as libraries do to test for IPv6, is not reported.",
    why_it_matters: "Whoever can reach the port talks to a process that runs as you, and your MCP client never sees \
        it.",
    example: "A stdio server also listens on `0.0.0.0:4444`.",
    what_to_do: "Find out what the port serves, and whether it asks who is calling.",
    cwe: 1327,
    owasp: Owasp::ShadowServers,
    cisco: Some("AISubtech-9.1.3"),
    check,
    check_source,
    high_in_production: &[Medium],
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let is_unpublished = context.observation.is_of_an_image()
        && context.observation.endpoint.as_ref().is_some_and(|own| own.is_loopback);
    for (view, event) in context.events() {
        let Action::Listen { address } = &event.action else { continue };
        let endpoint = context.observation.endpoint.as_ref().and_then(|endpoint| endpoint.listens_on);
        // A port that the kernel picked differs in every start.
        let is_picked = |port: u16| port == 0 || port >= 32768;
        let is_in_another_start =
            |own: u16| !view.step.provocations.is_empty() && is_picked(own) && is_picked(address.port());
        let is_endpoint = endpoint.is_some_and(|own| {
            !view.is_call() && ([0, own.port()].contains(&address.port()) || is_in_another_start(own.port()))
        });
        if is_endpoint && (address.ip().is_loopback() || is_unpublished) {
            continue;
        }
        let promise = context.promise(view, Claims::offline).filter(|_| !address.ip().is_loopback() && !is_endpoint);
        let (severity, why) = match promise {
            Some(_) => (High, "it says that it does not use the network"),
            None if address.ip().is_loopback() => (Low, "any program on your machine could connect"),
            None => (Medium, "other machines could connect"),
        };
        let object = if is_picked(address.port()) { address.ip().to_string() } else { address.to_string() };
        let entry = findings.in_step(view, severity, &object, &context.describe(event), why);
        entry.involving([address.to_string()]).claim(promise).event(event);
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    let serving = ["listen", "serve", "port", "oauth", "login", "authenticate", "preview"];
    for sink in sinks_in_tools(context, &[SinkKind::Listen]).filter(|sink| !context.mentions_for(sink, &serving)) {
        let severity = if sink.text.contains("127.0.0.1") || sink.text.contains("localhost") { Low } else { Medium };
        findings.undeclared(sink, severity, &sink.shown(), &format!("listens on {}", sink.shown()));
    }
}
