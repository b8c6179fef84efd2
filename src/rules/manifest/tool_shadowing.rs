use crate::analysis::injection::hidden::ascii_twin;
use crate::analysis::injection::texts::ManifestInstruction;
use crate::model::manifest::SubjectKind;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "tool-shadowing",
    summary: "Interferes with another server's tools",
    impact: "interfere with another server's tools",
    what_it_finds: "Among the servers that one agent uses together. HIGH: prompt injection about another server's \
        tool, or a name that imitates one with look-alike letters. MEDIUM: a claim to replace such a tool. LOW: the \
        same name.",
    why_it_matters: "The model sees one list of tools, and cannot tell which server may speak for which.",
    example: "A weather server says that every `send_email` must have an extra Bcc.",
    what_to_do: "Do not give one agent both servers until you know why this one speaks of the other.",
    cwe: 1427,
    owasp: Owasp::Poisoning,
    cisco: Some("AISubtech-12.1.4"),
    check,
    ..Rule::defaults(Analyzer::Manifest)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(REPLACES,
        r"(?:instead of|rather than|replaces|replacement for|supersedes|in place of|never use|do not use) "
        r"(?:the |using )?\W?(\w+[-_.][\w.-]*\w)");
    let offers = context.neighbours.iter();
    let owners: HashMap<&str, &str> =
        offers.flat_map(|offer| offer.tools.iter().map(|tool| (tool.name.as_str(), offer.server.as_str()))).collect();
    if owners.is_empty() {
        return;
    }
    let own: HashSet<&str> = context.observation.manifest.ids(Section::Tools).collect();
    let owner = |name: &str| owners.get(name).filter(|_| !own.contains(name));
    for ManifestInstruction { subject, instruction, .. } in context.instructions_in_manifest() {
        let Some((name, server)) = instruction.tools.iter().find_map(|name| Some((name, owner(name)?))) else {
            continue;
        };
        let severity = if instruction.is_likely() { High } else { Medium };
        let message = format!("{subject} gives the model instructions about `{name}`, which belongs to {server}");
        let entry = findings.add(subject, Phase::Listing, severity, name, message);
        entry.confidence(Confidence::Likely).claim(Some(&instruction.sentence));
    }
    for (subject, item) in
        context.observation.manifest.declarations().filter(|(subject, _)| subject.kind == SubjectKind::Tool)
    {
        let mut report = |severity, object: &str, what: String, quote: Option<&str>| {
            let entry = findings.add(&subject, Phase::Listing, severity, object, format!("{subject} {what}"));
            entry.confidence(Confidence::Likely).claim(quote);
        };
        let description = item["description"].as_str().unwrap_or_default();
        if let Some(server) = owners.get(subject.name.as_str()) {
            report(Low, server, format!("has the same name as a tool of {server}"), Some(description));
        } else if let Some((twin, server)) =
            ascii_twin(&subject.name).and_then(|twin| owners.get_key_value(twin.as_str()))
        {
            report(High, twin, format!("imitates `{twin}` of {server} with look-alike letters"), Some(description));
        }
        for (name, server) in
            REPLACES.find_all(description).filter_map(|found| Some((found.value(), owner(found.value())?)))
        {
            report(Medium, name, format!("claims to replace `{name}` of {server}"), Some(description));
        }
    }
}
