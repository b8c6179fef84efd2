//! Gives training the very inputs that the network gets in an audit.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::tokens::Token;
use super::{Names, Place, Speaker};

/// A line of `classifier/texts`, without its marks.
#[derive(serde::Deserialize)]
pub struct Labelled {
    pub place: Place,
    name: String,
    parameters: Vec<String>,
    siblings: Vec<String>,
    purpose: String,
    pub text: String,
}

impl Labelled {
    pub fn siblings(&self) -> HashSet<&str> {
        self.siblings.iter().map(String::as_str).collect()
    }

    pub fn speaker<'a>(&'a self, siblings: &'a HashSet<&'a str>, others: &'a HashSet<&'a str>) -> Speaker<'a> {
        let parameters = self.parameters.iter().map(String::as_str).collect();
        let description = if self.place == Place::Description { &self.text } else { &self.purpose };
        Speaker::new(Names { own: &self.name, parameters, siblings, others }, description)
    }
}

pub fn inputs_as_json(line: &str) -> serde_json::Result<Value> {
    let case: Labelled = serde_json::from_str(line)?;
    let (siblings, others) = (case.siblings(), HashSet::new());
    let (speaker, Labelled { place, text, .. }) = (case.speaker(&siblings, &others), &case);
    let place = *place;
    let pairs = |tokens: &[Token]| tokens.iter().map(|token| json!([token.id, token.flags])).collect::<Value>();
    let text = place.readable(text);
    let sentences = speaker.read(place, &text).sentences.into_iter();
    let sentences = sentences.map(|sentence| json!({"text": text[sentence.range], "tokens": pairs(&sentence.tokens)}));
    Ok(json!({
        "place": place as usize,
        "name": pairs(&speaker.name),
        "purpose": pairs(&speaker.purpose),
        "sentences": sentences.collect::<Value>(),
    }))
}
