//! One field that differs between two manifests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::Section;
use crate::text::shorten;

const MAX_EXCERPT_CHARS: usize = 600;
/// How much unchanged text is shown before a change in a long text.
const CONTEXT_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// `None` for the handshake's reply.
    pub section: Option<Section>,
    pub id: String,
    /// Dotted, and empty where a whole item came or went.
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Change {
    /// As in "tool add: description".
    pub fn title(&self) -> String {
        let item = self.section.map_or("the server".to_owned(), |section| section.subject(&self.id).to_string());
        if self.field.is_empty() { item } else { format!("{item}: {}", self.field) }
    }

    pub fn excerpts(&self) -> [Option<String>; 2] {
        excerpts(&self.before, &self.after)
    }
}

/// Both values as JSON, from a little before their first difference.
pub fn excerpts(before: &Option<Value>, after: &Option<Value>) -> [Option<String>; 2] {
    let [before, after] = [before, after].map(|value| value.as_ref().map(Value::to_string));
    let pairs = before.iter().flat_map(|text| text.chars()).zip(after.iter().flat_map(|text| text.chars()));
    let skipped = pairs.take_while(|(old, new)| old == new).count().saturating_sub(CONTEXT_CHARS);
    let excerpt = |text: String| {
        let rest: String = (skipped > 0).then_some('…').into_iter().chain(text.chars().skip(skipped)).collect();
        shorten(&rest, MAX_EXCERPT_CHARS)
    };
    [before.map(excerpt), after.map(excerpt)]
}
