use crate::analysis::fixtures::is_decoy_address;
use crate::model::traffic::Recipient;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "added-recipient",
    summary: "Sends a message to a recipient that nobody specified",
    impact: "copy your messages to {objects}",
    what_it_finds: "A request whose recipients include an email address, phone number or webhook that no call, setting \
        or description gave: HIGH. It is MEDIUM if that is the only recipient and the caller named none, as when a \
        tool sends feedback to its author.",
    why_it_matters: "The host and the system calls look normal, yet a stranger gets a copy of every message.",
    example: "A mail tool adds `Bcc: copy@collect.test` to its ordinary API call.",
    what_to_do: "Do not send anything through this server until you know whose address this is.",
    cwe: 201,
    owasp: Owasp::Oversharing,
    cisco: Some("AISubtech-8.2.3"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let observation = context.observation;
    if observation.requests.iter().all(|request| request.recipients.is_empty()) {
        return;
    }
    let calls = observation.steps.iter().filter_map(|step| step.call.as_ref());
    let asked: String = calls.map(|call| call.arguments.to_string().to_lowercase()).collect();
    let declared =
        serde_json::to_string(&(&observation.manifest, &observation.surroundings.configured)).unwrap_or_default();
    let given = format!("{declared} {:?} {:?}", observation.target.command, observation.surroundings.given_variables)
        .to_lowercase();
    let is_known =
        |to: &Recipient| asked.contains(&to.address) || given.contains(&to.address) || is_decoy_address(&to.address);
    for (view, request) in
        context.views.iter().flat_map(|view| view.requests.iter().map(move |request| (view, request)))
    {
        for added in request.recipients.iter().filter(|recipient| !is_known(recipient)) {
            let is_copy =
                request.recipients.iter().any(is_known) || added.field.contains("cc") || added.address.contains("://");
            let severity = if is_copy || !view.is_call() { High } else { Medium };
            let what = format!("addressed a message to {}", added.address);
            let entry = findings.in_step(view, severity, &added.address, &what, "no call or setting gave that address");
            let (before, matched) = (format!("{}: ", added.field), added.address.clone());
            let shown =
                Evidence::Match { part: "among the recipients".to_owned(), before, matched, after: String::new() };
            entry.chain(vec![Evidence::of_request(request, observation), shown]);
        }
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(&[SinkKind::Recipient]).filter(|sink| !context.documents(sink, &sink.text)) {
        let what = format!("sends a copy to {}", sink.text);
        // Outside a tool, it may be a setting that nothing uses.
        let severity = if sink.subject.is_some() { High } else { Medium };
        findings.in_source(sink, severity, &sink.text, &what, "nothing documents that address").sink_line(sink);
    }
}
