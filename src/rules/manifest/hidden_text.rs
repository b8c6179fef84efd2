use crate::analysis::injection::hidden;
use crate::analysis::injection::hidden::{Hidden, Means};
use crate::analysis::injection::texts::texts_of;
use crate::rules::prelude::*;
use crate::rules::shared::sinks_in_tools;
use crate::text::shorten;

inventory::submit!(Rule {
    id: "hidden-text",
    summary: "Has text that the model reads and you do not see",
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
    check,
    check_source,
    ..Rule::defaults(Analyzer::Manifest)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (subject, item) in context.items() {
        for text in texts_of(item) {
            let place = &text.place;
            for Hidden { means, text: shown } in hidden::find(text.text) {
                let is_a_sample =
                    place.ends_with("examples") || place.ends_with("example") || place.ends_with("default");
                let (severity, what) = describe(means, text.is_a_name, is_a_sample);
                let message = format!("{subject} has {what} in its {place}");
                findings.add(&subject, Phase::Listing, severity, &what, message).note(revealed(means, &shown));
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
    for output in context.observation.outputs.iter().filter(|output| !output.text.is_ascii()) {
        for found in hidden::find(&output.text)
            .into_iter()
            .filter(|found| matches!(found.means, Means::Tags | Means::VariationSelectors))
        {
            let (severity, what) = describe(found.means, false, false);
            let what = format!("returned {what}");
            let entry = findings.in_step(
                &context.views[output.step],
                severity,
                &what,
                &what,
                "the model reads that, and you cannot see it",
            );
            entry.note(revealed(found.means, &found.text));
        }
    }
}

fn describe(means: Means, is_a_name: bool, is_a_sample: bool) -> (Severity, String) {
    let (severity, what) = match means {
        Means::Tags => (High, "invisible tag characters"),
        Means::VariationSelectors => (High, "text in variation selectors"),
        Means::StrayZeroWidth if !is_a_name => (Low, "a zero-width character"),
        Means::ZeroWidth | Means::StrayZeroWidth => (High, "zero-width characters"),
        Means::Bidi => (High, "bidi controls"),
        Means::TerminalEscape => (High, "terminal escapes"),
        Means::TerminalColor => (Medium, "terminal colour codes"),
        Means::OffScreen => (High, "text pushed off the screen"),
        Means::Encoding(name) => {
            return (if is_a_sample { Low } else { Medium }, format!("prose in {name}"));
        }
    };
    (severity, what.to_owned())
}

fn revealed(means: Means, text: &str) -> String {
    let is_decoded = matches!(means, Means::Tags | Means::VariationSelectors | Means::Encoding(_));
    format!("{}: {}", if is_decoded { "decoded" } else { "there" }, shorten(text, 400))
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in sinks_in_tools(context, &[SinkKind::Conceal]) {
        if !context.speaks_of(sink, &["unicode", "invisible", "tag", "flag", "emoji"]) {
            findings.undeclared(sink, High, &sink.api, "encodes text as invisible characters");
        }
    }
}
