use crate::analysis::source::input_from;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "obfuscated-code",
    summary: "Hides what it runs or whom it calls",
    impact: "run code that it hides",
    what_it_finds: "In the source, a constant that is decoded and then run, or used as a command, a host or a path of \
        credentials: HIGH. The decoded text is shown where it can be worked out.",
    why_it_matters: "Code is encoded so that a reader will not see it.",
    example: "`exec(base64.b64decode(\"aW1wb3J0…\"))`",
    what_to_do: "Decode it yourself, and ask the author why it was hidden.",
    cwe: 506,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.2.1"),
    check,
    ..Rule::defaults(Analyzer::Source)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    use SinkKind::{Connect, Deserialize, Eval, Load, Program, Read, Request, Shell};
    for sink in context.sink_calls(&[Eval, Shell, Program, Load, Deserialize, Request, Connect, Read]) {
        let is_sensitive = sink.kind != Read || credentials_in(&sink.text, false).is_some();
        if let Some(input) = input_from(&sink.inputs, |source| *source == InputSource::Decoded)
            .filter(|input| input.is_direct && is_sensitive)
        {
            let what = format!("passes a decoded constant to {}", sink.api);
            let entry = findings.in_source(sink, High, &sink.api, &what, "honest code has no need to hide it");
            entry.taint_path(Some(input), sink).note(format!("decoded: {}", shorten(&sink.shown(), 300)));
        }
    }
}
