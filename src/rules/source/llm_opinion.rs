use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "llm-opinion",
    summary: "A language model thinks that a tool does not do what it says",
    impact: "do other than it says, in a model's opinion{tools}",
    what_it_finds: "With `--llm`, what a model made of a tool's description and its dataflow, at the severity that it \
        gave, up to HIGH. Its confidence is `possible`. It never removes or lowers another finding.",
    why_it_matters: "A model can see a mismatch that no rule has words for. It can also be wrong, or be misled by the \
        server's own text.",
    example: "\"It says that it counts words, and it deletes the file.\"",
    what_to_do: "Check the reason against the code.",
    cwe: 684,
    owasp: Owasp::Poisoning,
    check,
    ..Rule::defaults(Analyzer::Llm)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for opinion in context.observation.code.iter().flat_map(|code| &code.opinions) {
        let (subject, severity) = (Section::Tools.subject(&opinion.tool), opinion.severity.min(High));
        let message = format!("{} suspects that {subject} does not do what it says", opinion.model);
        let entry = findings.add(&subject, Phase::Call, severity, "opinion", message);
        entry.confidence(Confidence::Possible).note(opinion.reason.clone());
    }
}
