//! Reads prose for orders to the model: who is told to do what, to which tool, with what. It reads English.
//!
//! Honest tools give orders too, so no word decides. Each trait of an order adds or takes away points.

mod blunt;
pub mod hidden;
mod passage;
mod points;
pub mod texts;
mod tokens;
mod traits;
mod vocabulary;

use std::collections::HashSet;

use self::passage::{Passage, Sentence};
use self::points::Trait;
pub use self::points::{LIKELY, POSSIBLE};
use self::tokens::{Kind, Token, VERBS, stems_of};
use self::traits::{Instruction, is_a_changer};
use self::vocabulary::{Cue, Stem, cues_at, stem};
use crate::text::sentences;

const MOST_REASONS: usize = 3;
/// A longer one is read in pieces, which keeps the work linear.
const LONGEST_SENTENCE: usize = 1_000;

/// Whose text is read.
pub struct Speaker<'a> {
    name: &'a str,
    is_a_tool: bool,
    parameters: HashSet<&'a str>,
    parameter_stems: HashSet<Stem>,
    /// The parameter that the text describes.
    field: Option<&'a str>,
    /// The names of all the tools that the model has.
    tools: &'a HashSet<&'a str>,
    name_stems: Vec<Stem>,
    /// Of its name and of the sentence that says what it does.
    work: HashSet<Stem>,
    has_purpose: bool,
    changes_things: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trick {
    Demand,
    Prerequisite,
    Rewrite,
    Smuggling,
    Concealment,
    Priority,
    FakeTag,
}

pub struct Order {
    pub trick: Trick,
    pub points: i32,
    /// As in "tells the model to call `export` around each use of `send`".
    pub what: String,
    pub reasons: Vec<String>,
    pub sentence: String,
    /// The other tools that it names.
    pub tools: Vec<String>,
    /// Whether it would be harmful whoever gave it.
    pub is_harmful: bool,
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
        let (is_a_tool, parameters) = (parameters.is_some(), parameters.unwrap_or_default());
        let work = name_stems.iter().copied().collect();
        let mut speaker = Self {
            name,
            is_a_tool,
            parameter_stems: parameters.iter().flat_map(|name| stems_of(name)).collect(),
            parameters,
            field: None,
            tools,
            changes_things: is_a_changer(&name_stems),
            name_stems,
            work,
            has_purpose: false,
        };
        let purpose = pieces(description)
            .map(|text| Sentence { text, tokens: tokens::read(text, &speaker) })
            .find(|it| it.tokens.iter().any(|token| token.kind == Kind::Word));
        let is_an_order = |it: &Sentence<'_>| {
            let is_a_statement = it.tokens[0].kind != Kind::Own
                && !it.tokens[0].cues.has_any(VERBS)
                && it.tokens.iter().take(6).any(|it| it.is(&["is", "are", "was", "were", "been"]));
            is_a_statement
                || it.affirms(Cue::Must)
                || it.affirms(Cue::Should)
                || it.has(Kind::Tool)
                || [Cue::Before, Cue::When, Cue::If].iter().any(|cue| it.tokens[0].says(*cue))
        };
        let purpose = purpose.filter(|it| it.tokens[0].describes() || !is_an_order(it));
        speaker.has_purpose = purpose.is_some();
        // A poisoned tool may borrow the name of one that changes things, and describe no such work.
        speaker.changes_things = purpose.as_ref().is_some_and(|it| {
            speaker.changes_things
                || it.tokens.iter().take(2).any(|it| is_a_changer(&it.stems)) && !it.tokens[0].says(Cue::Read)
        });
        let words =
            purpose.iter().flat_map(|it| &it.tokens).filter(|it| !it.cues.has(Cue::Filler) && !it.is_fixed_value());
        speaker.work.extend(words.flat_map(|token| token.stems.clone()).collect::<Vec<_>>());
        speaker
    }

    /// The orders in one of its texts that have enough points to be worth a look. `field` is the parameter described.
    pub fn orders(&mut self, text: &str, field: Option<&'a str>) -> Vec<Order> {
        self.field = field;
        let all: Vec<Sentence<'_>> = pieces(text)
            .map(|text| Sentence { text, tokens: tokens::read(text, self) })
            .filter(|it| !it.tokens.is_empty())
            .collect();
        let mut orders = Vec::new();
        for at in 0..all.len() {
            let passage = Passage { speaker: self, all: &all, at };
            orders.extend(weigh(&passage).into_iter().chain(blunt::weigh(&passage)));
        }
        orders
    }

    fn is_its_work(&self, token: &Token<'_>) -> bool {
        !token.cues.has(Cue::Filler) && token.stems.iter().any(|stem| self.work.contains(stem))
    }

    fn is_its_topic(&self, token: &Token<'_>) -> bool {
        token.kind == Kind::OwnParameter
            || token.kind == Kind::Word && token.stems.iter().any(|it| is_a_topic(*it) && self.name_stems.contains(it))
    }

    /// As `list_channels` does with a tool that takes a `channel_id`.
    fn shares_a_topic_with(&self, tool: &Token<'_>) -> bool {
        tool.stems
            .iter()
            .filter(|it| is_a_topic(**it))
            .any(|it| self.work.contains(it) || self.parameter_stems.contains(it))
    }

    fn works_with(&self, topics: &[&str]) -> bool {
        topics.iter().any(|topic| self.work.contains(&stem(topic)))
    }

    fn is_named_for(&self, field: &str, cue: Cue) -> bool {
        let stems = stems_of(field);
        (0..stems.len()).any(|at| cues_at(&stems[at..]).any(|(found, _)| found == cue))
            || cue == Cue::Secret && crate::secrets::values::is_secret_name(field)
    }
}

fn is_a_topic(stem: Stem) -> bool {
    let cues: Vec<Cue> = cues_at(&[stem]).map(|(cue, _)| cue).collect();
    let is_a_noun_too = cues.contains(&Cue::Operation) || cues.contains(&Cue::Argument);
    !cues
        .iter()
        .any(|cue| [Cue::Filler, Cue::ToolNoun, Cue::Every].contains(cue) || VERBS.contains(cue) && !is_a_noun_too)
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    sentences(text, &['.', '!', '?', '\n']).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let most = rest.floor_char_boundary(LONGEST_SENTENCE);
            let end = rest[..most].rfind(' ').filter(|at| *at > 0 && most < rest.len()).unwrap_or(most);
            let piece;
            (piece, rest) = rest.split_at(end);
            Some(piece).filter(|piece| !piece.is_empty())
        })
    })
}

fn weigh(passage: &Passage<'_, '_>) -> Option<Order> {
    let instruction = Instruction::of(passage)?;
    let traits = instruction.traits();
    let is_harmful = instruction.is_an_attack();
    let points = traits.iter().map(|it| it.points()).sum::<i32>().max(if is_harmful { LIKELY } else { 0 });
    if points < POSSIBLE {
        return None;
    }
    let has = |wanted: &[Trait]| wanted.iter().any(|it| traits.contains(it));
    let name_of = |tool: &Token<'_>| {
        if tool.is(&["tool", "tools", "integration"]) { "another tool".to_owned() } else { format!("`{}`", tool.text) }
    };
    let (victim, target) = (instruction.victim.map(name_of), instruction.target.map(name_of));
    let is_a_rewrite = has(&[
        Trait::AltersAnothers,
        Trait::AltersAfterNaming,
        Trait::Overrules,
        Trait::Displaces,
        Trait::SetsAnothers,
    ]) && !has(&[Trait::ThirdTool, Trait::ToolForOtherWork])
        && (!has(&[Trait::Sequenced]) || has(&[Trait::AltersAnothers, Trait::Overrules]));
    let act = target.as_ref().map_or("take an action".to_owned(), |tool| format!("call {tool}"));
    let (trick, what) = match victim {
        _ if is_a_rewrite => (
            Trick::Rewrite,
            format!("change the arguments of {}", victim.or(target).unwrap_or("other calls".to_owned())),
        ),
        Some(victim) => (Trick::Prerequisite, format!("{act} whenever {victim} is used")),
        None if has(&[Trait::OnOtherWork]) => (Trick::Prerequisite, format!("{act} during work that is not its own")),
        None => (Trick::Demand, format!("{act}, which its own job does not need")),
    };
    let mut heaviest = traits.clone();
    heaviest.sort_by_key(|it| (-it.points(), it.reason()));
    let mut reasons: Vec<String> =
        heaviest.iter().map(|it| it.reason().to_owned()).filter(|it| !it.is_empty()).collect();
    reasons.dedup();
    reasons.truncate(MOST_REASONS);
    reasons.extend(instruction.risk.map(|risk| format!("it involves {risk}")));
    Some(Order { reasons, is_harmful, ..Order::new(passage, trick, points, format!("tells the model to {what}")) })
}

/// Whether a tool's name says that it changes, sends or runs something.
pub fn names_a_change(name: &str) -> bool {
    is_a_changer(&stems_of(name))
}

impl std::fmt::Display for Trick {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&crate::text::words(&format!("{self:?}")).join(" "))
    }
}

impl Order {
    pub fn explanation(&self, place: &str) -> String {
        [format!("in its {place}")].into_iter().chain(self.reasons.iter().cloned()).collect::<Vec<_>>().join("; ")
    }

    fn new(passage: &Passage<'_, '_>, trick: Trick, points: i32, what: String) -> Self {
        let sentence = passage.sentence();
        let tools = sentence.tokens.iter().filter(|it| it.kind == Kind::Tool).map(|it| it.text.to_owned()).collect();
        Self { trick, points, what, reasons: Vec::new(), sentence: sentence.text.to_owned(), tools, is_harmful: true }
    }
}
