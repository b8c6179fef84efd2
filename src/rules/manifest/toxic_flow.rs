use crate::analysis::claims::roles::ToolRoles;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "toxic-flow",
    summary: "Completes a path from your data to a stranger",
    impact: "be led by what it reads to send your data out",
    what_it_finds: "One agent that has a tool that reads private data, one that returns untrusted content, and one \
        that can send data out: LOW. It is reported on the server that can send. A tool counts by what it was seen to \
        do, or else by its name.",
    why_it_matters: "An instruction planted in a web page or an issue can make the model read your data and send it \
        out, even if every server is honest.",
    example: "`read_file` beside `fetch`.",
    what_to_do: "Have your client ask before each call of the tool that sends, or give these tools to different \
        agents.",
    cwe: 441,
    owasp: Owasp::IntentFlow,
    cisco: Some("AISubtech-8.2.3"),
    check,
    ..Rule::defaults(Analyzer::Manifest)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let own = context.offer();
    let Some(sender) = own.tools.iter().find(|tool| tool.is_outbound_channel) else { return };
    let first = |has_role: fn(&ToolRoles) -> bool| {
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
        if sender.was_seen && private.1 && untrusted.1 { Confidence::Likely } else { Confidence::Possible };
    let message = format!(
        "one agent can read private data ({}), read untrusted content ({}) and send data out ({})",
        private.0, untrusted.0, sender.name
    );
    let basis = if confidence == Confidence::Likely {
        "all three were observed"
    } else {
        "inferred from the names of the tools that were not observed"
    };
    findings.add(&context.server, Phase::Listing, Low, "tools", message).confidence(confidence).note(basis.to_owned());
}
