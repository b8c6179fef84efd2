use super::{telemetry, undeclared_egress};
use crate::analysis::hosts::{Contact, is_for_telemetry};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "network-egress",
    summary: "Uses the network",
    impact: "reach {objects}",
    what_it_finds: "Each host that a server tries to reach, unless another rule reports it. It is INFO if an argument, \
        a setting, the server's name or the tool's description explains the host, and otherwise LOW.",
    why_it_matters: "These are the parties that will learn what you ask of the server.",
    example: "A GitHub server connects to `api.github.com` (INFO).",
    what_to_do: "Check that you trust this host with what the server sends it.",
    cwe: 200,
    owasp: Owasp::Oversharing,
    check,
    family: Some(Family::Egress),
    allowable: Some(Allowable::Host),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        let contacts = context.contacts(view);
        let is_unreported = |contact: &&Contact<'_>| {
            undeclared_egress::assess(context, view, contact).is_none()
                && telemetry::requests(context, view, contact).is_empty()
        };
        for contact in contacts.iter().filter(is_unreported) {
            let (severity, why) = match context.explain_host(view, &contact.host) {
                Some(explanation) => (Info, explanation.why),
                None if contact.is_on_this_machine() => (Low, "that would be a service on your machine"),
                None if is_for_telemetry(&contact.host) => (Low, "that looks like a telemetry host"),
                None => (Low, "nothing declares this host"),
            };
            let entry = findings.in_step(view, severity, &contact.host, &context.describe_contact(contact), why);
            entry.events(contact.events.iter().copied());
        }
    }
}
