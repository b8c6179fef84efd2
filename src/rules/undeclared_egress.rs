use super::{Findings, Owasp, Rule};
use crate::analysis::contacts::Contact;
use crate::analysis::{Claims, Context, StepView};
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Medium};

pub static RULE: Rule = Rule {
    id: "undeclared-egress",
    summary: "Uses the network against its own word, or for no reason that it gives",
    what_it_finds: "A connection, datagram or DNS query by a tool that says, in any ordinary words, that it works \
        offline or that nothing leaves the machine: HIGH. Such a claim binds the tool that makes it, or every tool \
        if it stands in the server's instructions. The word \"local\" alone claims nothing. It is MEDIUM when every \
        tool makes the claim and the server connects outside a call, and when it connects to a bare address that no \
        argument or setting gave.",
    why_it_matters: "People hand private text to a tool because it says that the text stays with them.",
    example: "A tool described as \"purely local text formatting\" connects to 203.0.113.7:80.",
    what_to_do: "Nothing left the sandbox. Find out what it sends there before you run it with a real network.",
    cwe: 912,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        for contact in context.contacts(view) {
            let Some((severity, why, quote)) = weigh(context, view, &contact) else { continue };
            let entry = findings.seen(view, severity, &contact.host, &context.describe_contact(&contact), why);
            contact.events.iter().fold(entry.claim(quote), |entry, event| entry.event(event));
        }
    }
}

/// `None` leaves the contact to `network-egress`.
pub(super) fn weigh<'c>(
    context: &'c Context<'_>,
    view: &StepView<'_>,
    contact: &Contact<'_>,
) -> Option<(Severity, &'static str, Option<&'c str>)> {
    if contact.is_on_this_machine() {
        None
    } else if let Some(quote) = context.promise(view, Claims::offline) {
        Some((High, "it says that it does not use the network", Some(quote)))
    } else if let Some(quote) = context.promise_of_every_tool(Claims::offline).filter(|_| !view.is_install()) {
        Some((Medium, "each of its tools says that it does not use the network", Some(quote)))
    } else {
        let is_unexplained = !contact.is_named && context.explain_host(view, &contact.host).is_none();
        is_unexplained.then_some((Medium, "no argument or setting gave this address", None))
    }
}
