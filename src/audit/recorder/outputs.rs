//! Keeps the text of each result for the prompt injection rules. Paragraphs that repeat are kept once.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::gap::{Gap, GapKind};
use crate::model::observation::Output;
use crate::model::probe::normalize_reply;
use crate::secrets::redact::Redactor;

const MAX_RESULT_BYTES: usize = 256 << 10;
const MAX_TOTAL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Outputs {
    pub all: Vec<Output>,
    shapes: HashSet<String>,
    bytes: usize,
    is_cut: bool,
}

impl Outputs {
    pub fn add(&mut self, step: usize, result: &Value, redactor: &Redactor) {
        let mut new = String::new();
        self.gather(result, &mut new, true);
        self.bytes += new.len();
        self.all.extend((!new.is_empty()).then(|| Output { step, text: redactor.text(&new).into_owned() }));
    }

    fn gather(&mut self, value: &Value, new: &mut String, may_hold_json: bool) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.gather(item, new, may_hold_json)),
            Value::Object(fields) => fields.values().for_each(|field| self.gather(field, new, may_hold_json)),
            Value::String(text)
                if text.len() > MAX_RESULT_BYTES && text[..text.floor_char_boundary(1_000)].contains(' ') =>
            {
                self.is_cut = true;
                self.keep(&text[..text.floor_char_boundary(MAX_RESULT_BYTES / 4)], new);
                self.keep(&text[text.ceil_char_boundary(text.len() - MAX_RESULT_BYTES / 4)..], new);
            }
            Value::String(text)
                if may_hold_json
                    && text.starts_with(['{', '['])
                    && let Ok(inner) = serde_json::from_str(text) =>
            {
                self.gather(&inner, new, false);
            }
            // One word of ASCII is a name, an id or an image.
            Value::String(text) if text.contains(' ') || !text.is_ascii() => self.keep(text, new),
            _ => {}
        }
    }

    fn keep(&mut self, text: &str, new: &mut String) {
        for paragraph in text.split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()) {
            if new.len() + paragraph.len() > MAX_RESULT_BYTES || self.bytes > MAX_TOTAL_BYTES {
                self.is_cut = true;
            } else if self.shapes.insert(normalize_reply(paragraph)) {
                new.extend([paragraph, "\n\n"]);
            }
        }
    }

    pub fn gap(&self) -> Option<Gap> {
        self.is_cut.then(|| Gap::new(GapKind::BlindSpot, "any prompt injection in the rest of its longest results"))
    }
}
