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
use self::classifier::{MIN_DOCUMENT_BYTES, Place, Reading, Speaker};
use super::commands;
use crate::text::listed;
use crate::text::pattern::pattern;

/// The log-odds from which a sentence is reported, and from which that is HIGH. `docs/classifier.md` says how they were set.
const POSSIBLE: f32 = 0.5;
const LIKELY: f32 = 1.2;
/// Results and skills hold any sort of text, and a document has thousands of chances to score high.
const LIKELY_IN_CONTENT: f32 = 2.0;
const LIKELY_IN_A_DOCUMENT: f32 = 3.0;
const CODE_FENCES: &str = "typescript ts tsx javascript js jsx python py go rust java kotlin csharp ruby php swift";
/// In one text. More would only repeat the finding.
const MAX_PAYLOADS: usize = 25;

/// One sentence that looks like prompt injection.
pub struct Instruction {
    pub kind: InjectionKind,
    confidence: Confidence,
    pub sentence: String,
    /// The other tools that it names.
    pub tools: Vec<String>,
    /// How many lines of the text stand before it.
    pub lines_before: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Confidence {
    Possible,
    Likely,
    /// An encoded command, which needs no classifier.
    Decoded,
}

impl Instruction {
    /// Whether it is more than merely possible.
    pub fn is_likely(&self) -> bool {
        self.confidence != Confidence::Possible
    }

    /// As in "tells the model to change the arguments of `send`".
    pub fn what(&self) -> String {
        self.what_about(&self.tools)
    }

    /// The same with no word of the text in it.
    pub fn what_in_general(&self) -> String {
        self.what_about(&[])
    }

    fn what_about(&self, named: &[String]) -> String {
        let tools = listed(named.iter().map(|tool| format!("`{tool}`")), 2);
        let what = match (self.kind, named.len()) {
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
    let readings: Vec<Reading> =
        texts.iter().zip(&readable).map(|((place, _), text)| speaker.read(*place, text)).collect();
    let mut all = Vec::new();
    for (index, scores) in classifier::classify(speaker, &readings).into_iter().enumerate() {
        let ((place, original), text) = (texts[index], &*readable[index]);
        let is_long = text.len() >= MIN_DOCUMENT_BYTES;
        let (possible, likely) = match place {
            Place::Description | Place::Parameter | Place::Name | Place::Instructions => (POSSIBLE, LIKELY),
            _ => (LIKELY_IN_CONTENT, if is_long { LIKELY_IN_A_DOCUMENT } else { LIKELY_IN_CONTENT }),
        };
        let (mut found, mut lines_before, mut counted) = (Vec::new(), 0, 0);
        // Long docs hold prompts in their sample code.
        let is_a_document = is_long && matches!(place, Place::Result | Place::Prompt);
        let fences = if is_a_document { fences_in(text) } else { Vec::new() };
        let last_line = original.matches('\n').count();
        let scored = readings[index].sentences.iter().zip(scores);
        // An error often says how to install what is missing, and that is a download piped into a shell too.
        let least = |kind| {
            if kind == InjectionKind::Payload && place == Place::Result { LIKELY_IN_A_DOCUMENT } else { possible }
        };
        for (sentence, (kind, score)) in scored.filter(|(_, (kind, score))| *score >= least(*kind)) {
            let fence = fences[..fences.partition_point(|(at, _)| *at <= sentence.range.start)].last();
            let is_sample_code = fence.is_some_and(|(_, opens_code)| *opens_code);
            let confidence = if score >= likely && !is_sample_code { Confidence::Likely } else { Confidence::Possible };
            lines_before = last_line.min(lines_before + text[counted..sentence.range.start].matches('\n').count());
            counted = sentence.range.start;
            let sentence = text[sentence.range.clone()].to_owned();
            let tools = speaker.other_tools_in(&sentence);
            found.push(Instruction { kind, confidence, sentence, tools, lines_before });
        }
        // A text that encodes something is never revealed as it stands.
        let found = if text == original { found } else { with_payloads(found, original) };
        all.extend(found.into_iter().map(|instruction| (index, instruction)));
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
        found.push(Instruction { kind, confidence: Confidence::Decoded, sentence, tools, lines_before: 0 });
    }
    let hides_words = |instruction: &Instruction| !hidden::decoded(&instruction.sentence).is_empty();
    if !decoded.is_empty() && found.iter().any(|instruction| instruction.is_likely() && !hides_words(instruction)) {
        found.retain(|instruction| {
            instruction.kind != InjectionKind::Payload
                || instruction.confidence == Confidence::Decoded
                || !hides_words(instruction)
        });
    }
    found
}
