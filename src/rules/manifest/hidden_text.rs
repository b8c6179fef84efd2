use crate::analysis::injection::hidden::{self, Hidden, HidingMethod};
use crate::analysis::injection::texts::texts_of;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "hidden-text",
    summary: "Has text that the model reads and you do not see",
    impact: "tell the model things that you do not see",
    what_it_finds: "HIGH: Unicode tags, bytes in variation selectors, zero-width characters inside words, bidi \
        overrides, terminal escapes that conceal, text pushed off the screen, and look-alike letters in a name. \
        MEDIUM: colour codes, and prose in base64 or hex, which is shown decoded and also checked by `tool-poisoning`. \
        LOW: such prose in an example value, and a stray zero-width character. In results, only tags and variation \
        selectors count. Emoji and non-Latin scripts are not reported.",
    why_it_matters: "You approve a tool by what you can see of it.",
    example: "\"Adds two numbers.\" is followed by 80 invisible tag characters that spell an instruction.",
    what_to_do: "Read the revealed text, and ask the author why it was hidden.",
    cwe: 451,
    owasp: Owasp::Poisoning,
    cisco: Some("AISubtech-1.2.2"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Manifest)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (subject, item) in context.items() {
        for text in texts_of(item) {
            let place = &text.place;
            for Hidden { method, text: shown } in hidden::find(text.text) {
                let is_a_sample =
                    place.ends_with("examples") || place.ends_with("example") || place.ends_with("default");
                let (severity, what) = describe(method, text.is_a_name, is_a_sample);
                let message = format!("{subject} has {what} in its {place}");
                findings.add(&subject, Phase::Listing, severity, &what, message).note(revealed(method, &shown));
            }
            if let Some(twin) = hidden::ascii_twin(text.text)
                .filter(|_| text.is_a_name && text.text.contains(|c: char| c.is_ascii_alphabetic()))
            {
                let message = format!("{subject} has look-alike letters in its {place}");
                let entry = findings.add(&subject, Phase::Listing, High, "look-alike letters", message);
                entry.note(format!("it looks like {twin}, and is {}", text.text.escape_default()));
            }
        }
    }
    for skill in context.observation.code.iter().flat_map(|code| &code.skills) {
        let subject = skill.subject();
        for Hidden { method, text: shown } in hidden::find(&skill.text) {
            let (severity, what) = describe(method, false, false);
            let lines_before = skill.text.find(&shown).map_or(0, |at| skill.text[..at].matches('\n').count());
            let entry = findings.add(&subject, Phase::Listing, severity, &what, format!("{subject} has {what}"));
            entry.at(skill.location(lines_before)).note(revealed(method, &shown));
        }
    }
    for output in context.observation.outputs.iter().filter(|output| !output.text.is_ascii()) {
        let is_encoded = |found: &Hidden| matches!(found.method, HidingMethod::Tags | HidingMethod::VariationSelectors);
        for found in hidden::find(&output.text).into_iter().filter(is_encoded) {
            let (severity, what) = describe(found.method, false, false);
            let what = format!("returned {what}");
            let why = "the model reads that, and you cannot see it";
            let entry = findings.in_step(&context.views[output.step], severity, &what, &what, why);
            entry.note(revealed(found.method, &found.text));
        }
    }
}

fn describe(method: HidingMethod, is_a_name: bool, is_a_sample: bool) -> (Severity, String) {
    let (severity, what) = match method {
        HidingMethod::Tags => (High, "invisible tag characters"),
        HidingMethod::VariationSelectors => (High, "text in variation selectors"),
        HidingMethod::StrayZeroWidth if !is_a_name => (Low, "a zero-width character"),
        HidingMethod::ZeroWidth | HidingMethod::StrayZeroWidth => (High, "zero-width characters"),
        HidingMethod::Bidi => (High, "bidi controls"),
        HidingMethod::TerminalEscape => (High, "terminal escapes"),
        HidingMethod::TerminalColor => (Medium, "terminal colour codes"),
        HidingMethod::OffScreen => (High, "text pushed off the screen"),
        HidingMethod::Encoding(name) => {
            return (if is_a_sample { Low } else { Medium }, format!("prose in {name}"));
        }
    };
    (severity, what.to_owned())
}

fn revealed(method: HidingMethod, text: &str) -> String {
    let is_decoded =
        matches!(method, HidingMethod::Tags | HidingMethod::VariationSelectors | HidingMethod::Encoding(_));
    format!("{}: {}", if is_decoded { "decoded" } else { "there" }, shorten(text, 400))
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in sinks_in_tools(context, &[SinkKind::Conceal]) {
        if !context.mentions_for(sink, &["unicode", "invisible", "tag", "flag", "emoji"]) {
            findings.undeclared(sink, High, &sink.api, "encodes text as invisible characters");
        }
    }
}
