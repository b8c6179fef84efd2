//! One field that differs between two manifests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::Section;
use crate::text::word_diff::{self, Excerpt};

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

    pub fn excerpts(&self) -> [Option<Excerpt>; 2] {
        excerpts(&self.before, &self.after)
    }
}

/// Both values as JSON, with every word that differs.
pub fn excerpts(before: &Option<Value>, after: &Option<Value>) -> [Option<Excerpt>; 2] {
    match [before, after].map(|value| value.as_ref().map(Value::to_string)) {
        [Some(before), Some(after)] => word_diff::compare(&before, &after).map(Some),
        sides => sides.map(|side| side.map(Excerpt::whole)),
    }
}
