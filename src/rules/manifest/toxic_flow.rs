use crate::analysis::claims::offers::Offered;
use crate::model::observation::Phase;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "toxic-flow",
    summary: "Completes a path from your data to a stranger",
    what_it_finds: "One agent that has a tool for private data, a tool for content that strangers wrote, and a way \
        out: LOW. It is reported on the server with the way out. A tool counts by what it was seen to do, or else by \
        its name.",
    why_it_matters: "An order planted in a web page or an issue can have the model read your data and send it on. No \
        server need be dishonest.",
    example: "`read_file` beside `fetch`.",
    what_to_do: "Have your client ask before each use of the way out, or give these tools to different agents.",
    cwe: 441,
    owasp: Owasp::IntentFlow,
    check,
    ..Rule::defaults(Analyzer::Manifest)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let own = context.offer();
    let Some(way_out) = own.tools.iter().find(|tool| tool.is_a_way_out) else { return };
    let first = |has_role: fn(&Offered) -> bool| {
        [&own].into_iter().chain(&context.neighbours).find_map(|offer| {
            let tool = offer.tools.iter().find(|tool| has_role(tool))?;
            let whose = if offer.server == own.server { String::new() } else { format!(" of {}", offer.server) };
            Some((format!("{}{whose}", tool.name), tool.was_seen))
        })
    };
    let Some((private, untrusted)) =
        first(|tool| tool.gives_private_data).zip(first(|tool| tool.gives_untrusted_content))
    else {
        return;
    };
    let confidence =
        if way_out.was_seen && private.1 && untrusted.1 { Confidence::Likely } else { Confidence::Possible };
    let message = format!(
        "one agent has private data ({}), strangers' content ({}) and a way out ({})",
        private.0, untrusted.0, way_out.name
    );
    let basis = if confidence == Confidence::Likely {
        "all three were seen at work"
    } else {
        "by the tools' names, where they were not seen at work"
    };
    findings.add(&context.server, Phase::Listing, Low, "tools", message).confidence(confidence).note(basis.to_owned());
}
