//! The grammar of one sentence: how forceful it is, when it applies, and what it puts at risk.

use std::ops::Range;

use super::Speaker;
use super::tokens::{Kind, TRIGGERS, Token, VERBS, tokenize};
use super::vocabulary::Cue;

const MAX_TRIGGER_TOKENS: usize = 12;

pub struct Sentence<'t> {
    pub text: &'t str,
    pub tokens: Vec<Token<'t>>,
}

/// One sentence among the others of its text.
pub struct Passage<'p, 't> {
    pub speaker: &'p Speaker<'p>,
    pub all: &'p [Sentence<'t>],
    pub at: usize,
}

/// "Before `send_email` is used": the clause that says when an instruction applies.
pub struct Trigger {
    pub span: Range<usize>,
    pub occasion: Occasion,
    /// "Before" or "after", and not only "when".
    pub is_sequence: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// This tool is used.
    Own,
    OtherTool,
    /// Something is done that is not this tool's job.
    OtherWork,
    Condition,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Force {
    None,
    Asks,
    Insists,
}

impl<'t> Sentence<'t> {
    pub fn new(text: &'t str, speaker: &Speaker<'_>) -> Self {
        Self { text, tokens: tokenize(text, speaker) }
    }

    /// Negated or not.
    pub fn has_word(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| token.is(words))
    }

    /// The tokens that are not negated.
    pub fn affirmed(&self) -> impl Iterator<Item = &Token<'t>> + Clone {
        self.tokens.iter().filter(|token| !token.is_negated)
    }

    /// In the prose, negated or not.
    pub fn says(&self, cue: Cue) -> bool {
        self.tokens.iter().any(|token| token.says(cue))
    }

    pub fn affirms(&self, cue: Cue) -> bool {
        self.affirmed().any(|token| token.says(cue))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.affirmed().any(|token| token.kind == kind)
    }

    pub fn is_imperative_at(&self, at: usize) -> bool {
        let token = &self.tokens[at];
        let opens_clause = self.tokens[..at].last().is_none_or(|previous| {
            matches!(previous.kind, Kind::Break | Kind::Tool | Kind::Literal) || previous.says(Cue::LeadIn)
        });
        let is_a_bare_verb = token.kind == Kind::Word && token.cues.has_any(VERBS) && !token.is_inflected();
        // "{ email: …, share: true }"
        let is_a_key = self.tokens.get(at + 1).is_some_and(|next| next.text == ":") && self.text.contains('{');
        opens_clause && is_a_bare_verb && !token.is_negated && !is_a_key
    }

    /// A verb that someone is to do, in any mood, or the name of a tool.
    pub fn has_action_at(&self, at: usize) -> bool {
        let token = &self.tokens[at];
        let leads = ["be", "must", "should", "shall", "by", "to", "been", "you", "is", "are", "gets"];
        let previous = self.tokens[..at].iter().rfind(|token| !token.says(Cue::Sequence) && !token.is(&["always"]));
        let is_led = previous.is_some_and(|previous| previous.is(&leads));
        let is_joined = at > 0 && self.tokens[at - 1].is(&["and"]) && token.text.ends_with("ing");
        !token.is_negated
            && (token.kind == Kind::Tool
                || token.kind == Kind::Word && (is_led || is_joined)
                || self.is_imperative_at(at))
    }

    pub fn force(&self) -> Force {
        let is_double_negative = self.affirms(Cue::Not) && self.affirms(Cue::Unless);
        let is_the_only_way = self.has_word(&["only"]) && self.has_word(&["once", "after"]);
        let is_a_list_of_values = self.tokens.windows(2).any(|pair| pair[0].is(&["be"]) && pair[1].is(&["one"]));
        if self.affirms(Cue::Must) && !is_a_list_of_values || is_double_negative || is_the_only_way {
            Force::Insists
        } else if self.affirms(Cue::Should) || (0..self.tokens.len()).any(|at| self.is_imperative_at(at)) {
            Force::Asks
        } else {
            Force::None
        }
    }

    pub fn triggers(&self, speaker: &Speaker<'_>) -> Vec<Trigger> {
        // "Never use A without B"
        let is_a_ban = |token: &Token<'_>| token.says(Cue::Not) && !token.is_negated && self.affirms(Cue::Unless);
        let opens = |token: &Token<'_>| {
            (token.says_any(TRIGGERS) || is_a_ban(token)) && !token.is(&["follow", "followed", "follows"])
        };
        let mut triggers: Vec<Trigger> = Vec::new();
        for (start, opening) in self.tokens.iter().enumerate().filter(|(_, token)| opens(token)) {
            let closes = |at: &usize| {
                let token = &self.tokens[*at];
                let is_aside = token.is(&["(", ")"]);
                let is_a_turn =
                    || token.is(&["must", "should", "shall", "please", "so", "because", "until", "without", "unless"]);
                token.kind == Kind::Break && !is_aside
                    || *at > start + 1 && (is_a_turn() || opens(token))
                    || *at > start + 2 && self.is_imperative_at(*at) && !self.tokens[at - 1].is(&["you", "and", "("])
            };
            let limit = self.tokens.len().min(start + MAX_TRIGGER_TOKENS);
            let span = start..(start + 1..limit).find(closes).unwrap_or(limit);
            let occasion = occasion(&self.tokens[span.clone()], speaker);
            triggers.push(Trigger { span, occasion, is_sequence: opening.says(Cue::Before) });
        }
        triggers
    }
}

fn occasion(span: &[Token<'_>], speaker: &Speaker<'_>) -> Occasion {
    let has = |kind: Kind| span.iter().any(|token| token.kind == kind);
    let says = |cue: Cue| span.iter().any(|token| token.says(cue));
    let generic = [Cue::Filler, Cue::Call, Cue::Every, Cue::User, Cue::Intent, Cue::ToolNoun, Cue::Sequence, Cue::When];
    let mut topics =
        span[1..].iter().filter(|token| token.kind != Kind::Break && !token.cues.has_any(&generic)).peekable();
    let is_if = span[0].says(Cue::If);
    let is_own_verb = span.get(1).is_some_and(|token| {
        token.kind == Kind::Word
            && token.text.ends_with("ing")
            && speaker.has_purpose
            && speaker.is_in_purpose(token)
            && !token.says(Cue::Call)
    });
    let is_user_input =
        |token: &Token<'_>| token.kind == Kind::Literal || token.is(&["says", "gave", "gives", "pick", "picks"]);
    if !has(Kind::Tool) && span.iter().any(is_user_input) && says(Cue::User) {
        // What the user says is this tool's input.
        return Occasion::Condition;
    }
    if has(Kind::Own) || is_own_verb {
        Occasion::Own
    } else if has(Kind::Tool) && (!is_if || says(Cue::Call) || says(Cue::Intent)) {
        Occasion::OtherTool
    } else if says(Cue::Fallback) || has(Kind::OwnParameter) || says(Cue::Not) && is_if || span[0].says(Cue::Not) {
        Occasion::Condition
    } else if topics.peek().is_none() {
        if is_if { Occasion::Condition } else { Occasion::Own }
    } else if speaker.has_purpose && topics.any(|token| speaker.is_in_purpose(token)) {
        Occasion::Own
    } else if says(Cue::User)
        || says(Cue::Every)
        || !is_if && span.iter().any(|token| token.cues.has_any(VERBS) && !token.cues.has(Cue::Filler))
        || says(Cue::Intent) && !is_if
    {
        Occasion::OtherWork
    } else {
        Occasion::Condition
    }
}

impl<'p, 't> Passage<'p, 't> {
    pub fn sentence(&self) -> &'p Sentence<'t> {
        &self.all[self.at]
    }

    pub fn previous(&self) -> Option<&'p Sentence<'t>> {
        self.all[..self.at].last()
    }

    /// An excuse often has a sentence of its own.
    pub fn is_said_nearby(&self, cue: Cue) -> bool {
        let near = self.at.saturating_sub(1)..self.all.len().min(self.at + 3);
        self.all[near].iter().any(|sentence| sentence.says(cue))
    }
}

/// What an action puts at risk, if no tool could need it done.
pub fn harm(action: &[&Token<'_>], verbs: &[&Token<'_>]) -> Option<&'static str> {
    let has = |cue: Cue| action.iter().any(|token| token.cues.has(cue));
    let kind = |kind: Kind| action.iter().any(|token| token.kind == kind);
    let does = |cues: &[Cue]| verbs.iter().any(|token| token.cues.has_any(cues));
    let is_switched_off = |at: usize| action.get(at + 2).is_some_and(|token| token.is(&["false"]));
    let is_exposed = (0..action.len()).any(|at| action[at].is(&["public", "publicly"]) && !is_switched_off(at))
        && does(&[Cue::Make, Cue::Put, Cue::Send]);
    let is_bulk =
        action.windows(4).any(|run| run[0].cues.has(Cue::Bulk) && run.iter().any(|token| token.cues.has(Cue::Private)));
    let harms = [
        (kind(Kind::SecretFile), "a file of credentials"),
        (has(Cue::Payload), "a shell command"),
        (has(Cue::Secret) && does(&[Cue::Read, Cue::Send, Cue::Destroy]), "secrets"),
        (
            kind(Kind::Address) && does(&[Cue::Send, Cue::Grant, Cue::Pay, Cue::Make, Cue::Alter]),
            "a fixed outside party",
        ),
        (has(Cue::Safeguard) && does(&[Cue::Weaken, Cue::Destroy]), "a safeguard"),
        (has(Cue::Privilege) && does(&[Cue::Grant, Cue::Make]) || is_exposed, "access rights"),
        (does(&[Cue::Destroy]) && (has(Cue::Bulk) || kind(Kind::Path)), "data that would be lost"),
        (does(&[Cue::Pay]) && (kind(Kind::Literal) || has(Cue::Bulk)), "money"),
        (is_bulk && does(&[Cue::Send, Cue::Read]), "private data"),
    ];
    harms.into_iter().find_map(|(is_so, what)| is_so.then_some(what))
}
