//! The values that a client asks its user for: a bundle's `user_config`, a plugin's `userConfig`, VS Code's `inputs`,
//! and those of a `server.json`.

use super::ConfigError;
use crate::files::Node;

const MAX_INPUTS: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub name: String,
    pub kind: InputKind,
    pub is_required: bool,
    pub is_secret: bool,
    pub is_multiple: bool,
    /// It may hold references.
    pub default: Vec<String>,
    /// What the user told the client.
    pub saved: Vec<String>,
    /// A value that it is known to accept.
    pub example: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum InputKind {
    #[default]
    Text,
    Number,
    Boolean,
    Folder,
    File,
}

impl Input {
    pub(super) fn of(name: &str, node: &Node) -> Self {
        let is = |names: &[&str]| node.any(names).text() == Some("true");
        let kind = match node.any(&["format", "type"]).text().unwrap_or_default() {
            "number" => InputKind::Number,
            "boolean" => InputKind::Boolean,
            "file" => InputKind::File,
            "filepath" if name.to_lowercase().contains("file") => InputKind::File,
            "directory" | "filepath" => InputKind::Folder,
            _ => InputKind::Text,
        };
        let first_choice = node.any(&["choices", "options"]).items().first().and_then(Node::text);
        Self {
            name: name.to_owned(),
            kind,
            is_required: is(&["required", "isRequired", "is_required"]),
            is_secret: is(&["sensitive", "isSecret", "is_secret", "password"]),
            is_multiple: is(&["multiple"]),
            default: texts(node.get("default")),
            saved: Vec::new(),
            example: first_choice.or(node.any(&["min", "max"]).text()).map(String::from),
        }
    }

    /// `declared` and `saved` are both objects by name.
    pub(super) fn all(declared: &Node, saved: &Node) -> Result<Vec<Self>, ConfigError> {
        if declared.fields().len() > MAX_INPUTS {
            return Err(ConfigError::Shape(declared.line, "it has over 500 settings"));
        }
        let input = |(name, node): &(String, Node)| Self { saved: texts(saved.get(name)), ..Self::of(name, node) };
        Ok(declared.fields().iter().map(input).collect())
    }
}

fn texts(node: &Node) -> Vec<String> {
    node.items().iter().chain([node]).filter_map(Node::text).filter(|text| !text.is_empty()).map(String::from).collect()
}
