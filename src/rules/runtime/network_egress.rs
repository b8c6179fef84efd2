use super::{telemetry, undeclared_egress};
use crate::analysis::contacts::{Contact, is_for_telemetry};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "network-egress",
    summary: "Uses the network",
    what_it_finds: "Each host that a server tries to reach without contradicting itself. It is INFO when an argument, \
        a setting, the server's name or the tool's description explains the host, and LOW when nothing does.",
    why_it_matters: "These are the parties that will learn what you ask of the server.",
    example: "A GitHub server connects to `api.github.com` (INFO).",
    what_to_do: "Check that you are content for this host to hear from the server.",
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
        let is_left = |contact: &&Contact<'_>| {
            undeclared_egress::assess(context, view, contact).is_none()
                && telemetry::requests(context, view, contact).is_empty()
        };
        for contact in contacts.iter().filter(is_left) {
            let (severity, why) = match context.explain_host(view, &contact.host) {
                Some(explanation) => (Info, explanation.why),
                None if contact.is_on_this_machine() => (Low, "that would be a service on your machine"),
                None if is_for_telemetry(&contact.host) => (Low, "by its name, it collects usage data"),
                None => (Low, "nothing names this host"),
            };
            let entry = findings.in_step(view, severity, &contact.host, &context.describe_contact(contact), why);
            contact.events.iter().fold(entry, |entry, event| entry.event(event));
        }
    }
}
