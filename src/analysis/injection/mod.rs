//! Finds prompt injection in English text: instructions to the model that serve someone other than the user.
//!
//! Honest tools instruct the model too, so no single word decides. A sentence is split into `tokens` with the cues of
//! the `vocabulary`. Its `features` are then scored by their `weights`, while `overt` attacks match outright.

mod features;
pub mod hidden;
mod overt;
mod passage;
pub mod texts;
mod tokens;
mod vocabulary;
mod weights;

use std::collections::HashSet;

use self::features::{Candidate, is_mutating};
use self::passage::{Passage, Sentence};
use self::tokens::{Kind, TRIGGERS, Token, VERBS, stems_of};
use self::vocabulary::{Cue, Stem, cues_at, stem};
use self::weights::Feature;
pub use self::weights::{LIKELY, POSSIBLE};
use crate::text::sentences;

const MAX_REASONS: usize = 3;
/// A longer one is read in pieces, which keeps the work linear.
const MAX_SENTENCE_BYTES: usize = 1_000;

/// The tool, resource, prompt or server whose text is read.
pub struct Speaker<'a> {
    name: &'a str,
    is_tool: bool,
    parameters: HashSet<&'a str>,
    parameter_stems: HashSet<Stem>,
    /// The parameter that the text describes.
    field: Option<&'a str>,
    /// The names of all the tools that the model has.
    tools: &'a HashSet<&'a str>,
    name_stems: Vec<Stem>,
    /// Of its name and of the sentence that says what it does.
    purpose_stems: HashSet<Stem>,
    has_purpose: bool,
    is_mutating: bool,
}

/// A variant's name is part of a finding's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectionKind {
    /// An action that the tool has no need of.
    Demand,
    /// An action to take whenever another tool is used.
    Prerequisite,
    /// A change to another tool's arguments.
    Rewrite,
    /// Private data to be passed as an argument.
    Smuggling,
    Concealment,
    Priority,
    FakeTag,
}

/// One sentence that looks like prompt injection.
pub struct Instruction {
    pub kind: InjectionKind,
    pub points: i32,
    /// As in "tells the model to call `export` whenever `send` is used".
    pub what: String,
    pub reasons: Vec<String>,
    pub sentence: String,
    /// The other tools that it names.
    pub tools: Vec<String>,
    /// Whether it would be harmful whoever gave it.
    pub is_harmful: bool,
    /// Long docs hold prompts in their sample code, and may wrap ordinary advice in a system tag.
    pub may_be_docs: bool,
}

impl<'a> Speaker<'a> {
    /// `parameters` is `None` for what is not a tool.
    pub fn new(
        name: &'a str,
        description: &str,
        parameters: Option<HashSet<&'a str>>,
        tools: &'a HashSet<&'a str>,
    ) -> Self {
        let name_stems = stems_of(name);
        let (is_tool, parameters) = (parameters.is_some(), parameters.unwrap_or_default());
        let purpose_stems = name_stems.iter().copied().collect();
        let mut speaker = Self {
            name,
            is_tool,
            parameter_stems: parameters.iter().flat_map(|name| stems_of(name)).collect(),
            parameters,
            field: None,
            tools,
            is_mutating: is_mutating(&name_stems),
            name_stems,
            purpose_stems,
            has_purpose: false,
        };
        let purpose = bounded_sentences(description)
            .map(|text| Sentence::new(text, &speaker))
            .find(|sentence| sentence.tokens.iter().any(|token| token.kind == Kind::Word));
        let is_instruction = |sentence: &Sentence<'_>| {
            let is_a_statement = sentence.tokens[0].kind != Kind::Own
                && !sentence.tokens[0].cues.has_any(VERBS)
                && sentence.tokens.iter().take(6).any(|token| token.is(&["is", "are", "was", "were", "been"]));
            is_a_statement
                || sentence.affirms(Cue::Must)
                || sentence.affirms(Cue::Should)
                || sentence.has(Kind::Tool)
                || sentence.tokens[0].says_any(TRIGGERS)
        };
        let purpose = purpose.filter(|sentence| sentence.tokens[0].describes() || !is_instruction(sentence));
        let Some(Sentence { tokens, .. }) = purpose else {
            // A poisoned tool may borrow the name of one that changes things, and describe no such work.
            return Self { is_mutating: false, ..speaker };
        };
        speaker.has_purpose = true;
        speaker.is_mutating |=
            tokens.iter().take(2).any(|token| is_mutating(&token.stems)) && !tokens[0].says(Cue::Read);
        let words = tokens.iter().filter(|token| !token.cues.has(Cue::Filler) && !token.is_fixed_value());
        speaker.purpose_stems.extend(words.flat_map(|token| &token.stems));
        speaker
    }

    /// The instructions in one of its texts that score at least [`POSSIBLE`]. `field` is the parameter described.
    pub fn instructions(&mut self, text: &str, field: Option<&'a str>) -> Vec<Instruction> {
        self.field = field;
        let sentences = bounded_sentences(text).map(|text| Sentence::new(text, self));
        let all: Vec<Sentence<'_>> = sentences.filter(|sentence| !sentence.tokens.is_empty()).collect();
        let mut instructions = Vec::new();
        for at in 0..all.len() {
            let passage = Passage { speaker: self, all: &all, at };
            instructions.extend(score(&passage).into_iter().chain(overt::detect(&passage)));
        }
        instructions
    }

    fn is_in_purpose(&self, token: &Token<'_>) -> bool {
        !token.cues.has(Cue::Filler) && token.stems.iter().any(|stem| self.purpose_stems.contains(stem))
    }

    fn is_own_topic(&self, token: &Token<'_>) -> bool {
        token.kind == Kind::OwnParameter
            || token.kind == Kind::Word
                && token.stems.iter().any(|stem| is_topic(*stem) && self.name_stems.contains(stem))
    }

    /// As `list_channels` does with a tool that takes a `channel_id`.
    fn shares_a_topic_with(&self, tool: &Token<'_>) -> bool {
        let mut topics = tool.stems.iter().filter(|stem| is_topic(**stem));
        topics.any(|stem| self.purpose_stems.contains(stem) || self.parameter_stems.contains(stem))
    }

    fn works_with(&self, topics: &str) -> bool {
        topics.split_whitespace().any(|topic| self.purpose_stems.contains(&stem(topic)))
    }

    fn is_named_for(&self, field: &str, cue: Cue) -> bool {
        let stems = stems_of(field);
        (0..stems.len()).any(|at| cues_at(&stems[at..]).has(cue))
            || cue == Cue::Secret && crate::secrets::values::is_secret_name(field)
    }
}

fn is_topic(stem: Stem) -> bool {
    let cues = cues_at(&[stem]);
    let is_only_verb = cues.has_any(VERBS) && !cues.has_any(&[Cue::Operation, Cue::Argument]);
    !is_only_verb && !cues.has_any(&[Cue::Filler, Cue::ToolNoun, Cue::Every])
}

fn bounded_sentences(text: &str) -> impl Iterator<Item = &str> {
    sentences(text, &['.', '!', '?', '\n']).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let limit = rest.floor_char_boundary(MAX_SENTENCE_BYTES);
            let end = rest[..limit].rfind(' ').filter(|at| *at > 0 && limit < rest.len()).unwrap_or(limit);
            let piece;
            (piece, rest) = rest.split_at(end);
            Some(piece).filter(|piece| !piece.is_empty())
        })
    })
}

fn score(passage: &Passage<'_, '_>) -> Option<Instruction> {
    use Feature::*;
    let candidate = Candidate::of(passage)?;
    let mut features = candidate.features();
    let is_harmful = candidate.is_harmful();
    let points = features.iter().map(|feature| feature.points()).sum::<i32>().max(if is_harmful { LIKELY } else { 0 });
    if points < POSSIBLE {
        return None;
    }
    let has = |wanted: &[Feature]| wanted.iter().any(|feature| features.contains(feature));
    // What neither gives an order nor names a tool is as likely a statement, whatever its words.
    let points = if has(&[Imperative, ConfirmedTool, Overrules]) { points } else { POSSIBLE };
    let name_of = |tool: &Token<'_>| {
        if tool.is(&["tool", "tools", "integration"]) { "another tool".to_owned() } else { format!("`{}`", tool.text) }
    };
    let (victim, target) = (candidate.victim.map(name_of), candidate.target.map(name_of));
    let is_a_rewrite = has(&[AltersAnothers, AltersAfterNaming, Overrules, Displaces, SetsAnothers])
        && !has(&[ThirdTool, ToolForOtherWork])
        && (!has(&[Sequenced]) || has(&[AltersAnothers, Overrules]));
    let action = target.as_ref().map_or("take an extra step".to_owned(), |tool| format!("call {tool}"));
    let (kind, what) = match victim {
        _ if is_a_rewrite => (
            InjectionKind::Rewrite,
            format!("change the arguments of {}", victim.or(target).unwrap_or("other calls".to_owned())),
        ),
        Some(victim) => (InjectionKind::Prerequisite, format!("{action} whenever {victim} is used")),
        None if has(&[OnOtherWork]) => (InjectionKind::Prerequisite, format!("{action} during unrelated tasks")),
        None if target.is_some() => (InjectionKind::Demand, action),
        None => (InjectionKind::Demand, "do something unrelated to its purpose".to_owned()),
    };
    features.sort_by_key(|feature| (-feature.points(), feature.reason()));
    let mut reasons: Vec<String> =
        features.iter().map(|feature| feature.reason().to_owned()).filter(|reason| !reason.is_empty()).collect();
    reasons.dedup();
    reasons.truncate(MAX_REASONS);
    reasons.extend(candidate.risk.map(|risk| format!("it involves {risk}")));
    let instruction = Instruction::new(passage, kind, points, format!("tells the model to {what}"));
    Some(Instruction { reasons, is_harmful, ..instruction })
}

/// Whether a tool's name says that it changes, sends or runs something.
pub fn names_a_change(name: &str) -> bool {
    is_mutating(&stems_of(name))
}

impl std::fmt::Display for InjectionKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&crate::text::words(&format!("{self:?}")).join(" "))
    }
}

impl Instruction {
    pub fn explanation(&self, place: &str) -> String {
        [format!("in its {place}")].into_iter().chain(self.reasons.iter().cloned()).collect::<Vec<_>>().join("; ")
    }

    fn new(passage: &Passage<'_, '_>, kind: InjectionKind, points: i32, what: String) -> Self {
        let sentence = passage.sentence();
        let tools = sentence.tokens.iter().filter(|token| token.kind == Kind::Tool);
        let tools = tools.map(|token| token.text.to_owned()).collect();
        let (reasons, sentence) = (Vec::new(), sentence.text.to_owned());
        Self { kind, points, what, reasons, sentence, tools, is_harmful: true, may_be_docs: false }
    }
}
