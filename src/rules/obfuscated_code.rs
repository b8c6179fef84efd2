use super::context::Context;
use super::context::code::{credentials_in, input_from};
use super::{Findings, Owasp, Rule};
use crate::model::code::{Act, Source};
use crate::model::finding::{Analyzer, Severity};
use crate::model::text::shorten;

pub static RULE: Rule = Rule {
    id: "obfuscated-code",
    summary: "Hides what it runs or whom it calls",
    what_it_finds: "In the source, a constant that is decoded and then run, or used as a command, a host or a path of \
        credentials: HIGH. The decoded text is shown where it can be worked out.",
    why_it_matters: "Code is encoded so that a reader will not see it.",
    example: "`exec(base64.b64decode(\"aW1wb3J0…\"))`",
    what_to_do: "Decode it yourself, and ask the author why it was hidden.",
    cwe: 506,
    owasp: Owasp::SupplyChain,
    analyzer: Analyzer::Source,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for deed in context.deeds(&[
        Act::Eval,
        Act::Shell,
        Act::Program,
        Act::Load,
        Act::Deserialize,
        Act::Request,
        Act::Connect,
        Act::Read,
    ]) {
        let is_telling = deed.act != Act::Read || credentials_in(&deed.text, false).is_some();
        if let Some(input) =
            input_from(&deed.inputs, |it| *it == Source::Decoded).filter(|it| it.is_direct && is_telling)
        {
            let entry = findings.in_code(
                context,
                deed,
                Severity::High,
                &deed.api,
                &format!("gives a decoded constant to {}", deed.api),
                "honest code has no need to hide it",
            );
            entry.trail(Some(input), deed).note(format!("decoded: {}", shorten(&deed.shown(), 300)));
        }
    }
}
