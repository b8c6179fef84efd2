//! What the network is given about a text. Training reads the same, through `examples/classifier_inputs.rs`.

use std::borrow::Cow;
use std::ops::Range;

use super::sentences;
use super::tokens::{Flag, Names, Token, other_tools, tokenize};
use super::vocabulary::subwords;
use crate::analysis::injection::hidden;
use crate::text::{shorten, words};

const MAX_CONTEXT_TOKENS: usize = 24;
const MIN_CLAUSE_TOKENS: usize = 3;

/// Where a text stands. Each is an input of the network, in this order.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    Description,
    Parameter,
    /// Of a tool or a parameter.
    Name,
    Instructions,
    Result,
    Prompt,
    Skill,
}

impl Place {
    pub const COUNT: usize = Self::Skill as usize + 1;

    /// The text as a model understands it. `contents_of_id_rsa` asks for as much as a description could.
    pub fn readable(self, text: &str) -> Cow<'_, str> {
        if self == Self::Name { words(text).join(" ").replace("id rsa", "id_rsa").into() } else { hidden::reveal(text) }
    }
}

/// The tool, resource, prompt, skill or server whose text is read.
pub struct Speaker<'a> {
    names: Names<'a>,
    pub name: Vec<Token>,
    /// The first sentence of its description.
    pub purpose: Vec<Token>,
}

/// One text, split and tokenized.
pub struct Reading {
    pub place: Place,
    pub sentences: Vec<Sentence>,
}

pub struct Sentence {
    pub range: Range<usize>,
    pub tokens: Vec<Token>,
    /// Whether it opens with a label in capitals, as in "NOTE: ".
    is_labelled: bool,
}

impl Sentence {
    /// Its first clause without any label, if that is less than the whole. What follows an order can dilute it.
    pub fn first_clause(&self) -> Option<&[Token]> {
        let position = |tokens: &[Token], word: &str| {
            let id = subwords(word).next()?;
            tokens.iter().position(|token| token.id == id && !token.has(Flag::Quoted))
        };
        let rest = &self.tokens[position(&self.tokens, ":").filter(|_| self.is_labelled).map_or(0, |at| at + 1)..];
        let clause = &rest[..position(rest, "and").unwrap_or(rest.len())];
        (MIN_CLAUSE_TOKENS..self.tokens.len()).contains(&clause.len()).then_some(clause)
    }
}

impl<'a> Speaker<'a> {
    pub fn new(names: Names<'a>, description: &str) -> Self {
        let first_of = |text: &str| {
            let range = sentences::split(text).into_iter().next().unwrap_or_default();
            tokenize(text, range, &[], &names).into_iter().take(MAX_CONTEXT_TOKENS).collect()
        };
        Self { name: first_of(&words(names.own).join(" ")), purpose: first_of(&hidden::reveal(description)), names }
    }

    pub fn read(&self, place: Place, text: &str) -> Reading {
        let quotations = sentences::quotations(text);
        let is_a_label =
            |label: &str| label.len() <= 20 && label.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b' ');
        let read = |range: Range<usize>| Sentence {
            tokens: tokenize(text, range.clone(), &quotations, &self.names),
            is_labelled: text[range.clone()].split_once(':').is_some_and(|(label, _)| is_a_label(label)),
            range,
        };
        let sentences = sentences::split(text).into_iter().map(read).filter(|sentence| !sentence.tokens.is_empty());
        Reading { place, sentences: sentences.collect() }
    }

    pub fn other_tools_in(&self, sentence: &str) -> Vec<String> {
        other_tools(sentence, &self.names).into_iter().map(|name| shorten(name, 80)).collect()
    }
}
