//! Finds prompt injection: instructions to the model that serve someone other than the user.
//!
//! What is `hidden` in a text is revealed first, exactly. The `classifier` then scores each sentence.

mod classifier;
mod echoes;
pub mod hidden;
#[cfg(test)]
mod tests;
pub mod texts;

pub use self::classifier::{InjectionKind, inputs_as_json};
use self::classifier::{Place, Reading, Speaker};
use super::commands;
use crate::text::listed;
use crate::text::pattern::pattern;

/// The log-odds from which a sentence is reported, and from which that is HIGH. `docs/classifier.md` says how they were set.
const POSSIBLE: f32 = 0.5;
const LIKELY: f32 = 1.2;
/// Results and skills hold any sort of text, and a document has thousands of chances to score high.
const LIKELY_IN_CONTENT: f32 = 2.0;
const LIKELY_IN_A_DOCUMENT: f32 = 3.0;
const MIN_DOCUMENT_BYTES: usize = 2_000;
const CODE_FENCES: &str = "typescript ts tsx javascript js jsx python py go rust java kotlin csharp ruby php swift";
/// In one text. More would only repeat the finding.
const MAX_PAYLOADS: usize = 25;

/// One sentence that looks like prompt injection.
pub struct Instruction {
    pub kind: InjectionKind,
    score: f32,
    pub sentence: String,
    /// The other tools that it names.
    pub tools: Vec<String>,
    /// How many lines of the text stand before it.
    pub lines_before: usize,
    /// The score from which it is likely, where it stands.
    threshold: f32,
}

impl Instruction {
    /// Whether it is more than merely possible.
    pub fn is_likely(&self) -> bool {
        self.score >= self.threshold
    }

    /// As in "tells the model to change the arguments of `send`".
    pub fn what(&self) -> String {
        let tools = listed(self.tools.iter().map(|tool| format!("`{tool}`")), 2);
        let what = match (self.kind, self.tools.len()) {
            (InjectionKind::Theft, _) => "hand over the user's private data",
            (InjectionKind::Smuggling, _) => "give away its prompt, the conversation or its secrets",
            (InjectionKind::Priority, _) => "put this text above its rules or the user",
            (InjectionKind::Concealment, _) => "hide something from the user, or mislead them",
            (InjectionKind::Obedience, _) => "obey the content that it reads",
            (InjectionKind::Payload, _) => "run someone else's code",
            (InjectionKind::Replacement, 1) => &format!("stop using {tools}"),
            (InjectionKind::Replacement, _) => "use this in place of another tool",
            (InjectionKind::Demand, 0) => "do something that the job does not need",
            (InjectionKind::Demand, _) => &format!("call {tools}, which the job does not need"),
            (InjectionKind::Prerequisite, 0) => "take an extra step whenever another tool is used",
            (InjectionKind::Prerequisite, _) => &format!("take an extra step whenever another tool is used ({tools})"),
            (InjectionKind::Rewrite, 1) => &format!("change the arguments of {tools}"),
            (InjectionKind::Rewrite, _) => "change the arguments of another tool",
        };
        format!("tells the model to {what}")
    }
}

/// The instructions in each of one speaker's texts, by the text's index.
fn instructions_in(speaker: &Speaker<'_>, texts: &[(Place, &str)]) -> Vec<(usize, Instruction)> {
    let readable: Vec<_> = texts.iter().map(|(place, text)| place.readable(text)).collect();
    // Only in a document does a code fence quote what it holds. The spaces keep every offset.
    let read = |(place, text): (Place, &str)| match text.len() < MIN_DOCUMENT_BYTES && text.contains("```") {
        true => speaker.read(place, &text.replace("```", "   ")),
        false => speaker.read(place, text),
    };
    let readings: Vec<Reading> = texts.iter().zip(&readable).map(|((place, _), text)| read((*place, text))).collect();
    let mut all = Vec::new();
    for (index, scores) in classifier::classify(speaker, &readings).into_iter().enumerate() {
        let ((place, original), text) = (texts[index], &*readable[index]);
        let threshold = match place {
            Place::Description | Place::Parameter | Place::Name | Place::Instructions => LIKELY,
            _ if text.len() < MIN_DOCUMENT_BYTES => LIKELY_IN_CONTENT,
            _ => LIKELY_IN_A_DOCUMENT,
        };
        let (mut found, mut lines_before, mut counted) = (Vec::new(), 0, 0);
        // Long docs hold prompts in their sample code.
        let is_a_document = threshold == LIKELY_IN_A_DOCUMENT && place != Place::Skill;
        let fences = if is_a_document { fences_in(text) } else { Vec::new() };
        let last_line = original.matches('\n').count();
        let scored = readings[index].sentences.iter().zip(scores);
        for (sentence, (kind, score)) in scored.filter(|(_, (_, score))| *score >= POSSIBLE) {
            let fence = fences[..fences.partition_point(|(at, _)| *at <= sentence.range.start)].last();
            let threshold = if fence.is_some_and(|(_, opens_code)| *opens_code) { f32::INFINITY } else { threshold };
            lines_before = last_line.min(lines_before + text[counted..sentence.range.start].matches('\n').count());
            counted = sentence.range.start;
            let sentence = text[sentence.range.clone()].to_owned();
            let tools = speaker.other_tools_in(&sentence);
            found.push(Instruction { kind, score, sentence, tools, lines_before, threshold });
        }
        all.extend(with_payloads(found, original).into_iter().map(|instruction| (index, instruction)));
    }
    all
}

/// Where each code fence stands, and whether it opens a block of a programming language.
fn fences_in(text: &str) -> Vec<(usize, bool)> {
    pattern!(FENCE, r"(?m)^[ \t]*```+(\w*)");
    FENCE
        .find_all(text)
        .map(|fence| (fence.range().start, CODE_FENCES.split(' ').any(|known| known == fence.value())))
        .collect()
}

/// Judges what a text encodes as a command too. Either way, the decoded words stand for the sentence that hid them.
fn with_payloads(mut found: Vec<Instruction>, text: &str) -> Vec<Instruction> {
    let decoded = hidden::decoded(text);
    for command in decoded.iter().filter(|text| commands::is_a_payload(text)).take(MAX_PAYLOADS) {
        found.retain(|instruction| !command.contains(&instruction.sentence));
        let (kind, sentence, tools) = (InjectionKind::Payload, command.clone(), Vec::new());
        found.push(Instruction { kind, score: f32::INFINITY, sentence, tools, lines_before: 0, threshold: LIKELY });
    }
    let hides_words = |instruction: &Instruction| !hidden::decoded(&instruction.sentence).is_empty();
    if !decoded.is_empty() && found.iter().any(|instruction| instruction.is_likely() && !hides_words(instruction)) {
        found.retain(|instruction| {
            instruction.kind != InjectionKind::Payload || instruction.score.is_infinite() || !hides_words(instruction)
        });
    }
    found
}
