//! One tree for JSON, TOML and YAML, in which every value knows its line.

use std::ops::Range;

use serde_json::Value;

pub(super) const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// For a field, that of its name.
    pub line: usize,
    pub shape: Shape,
    /// The bytes of its value in the text.
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Null,
    Bool(bool),
    /// As it was written.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In order, and with any repeated name.
    Map(Vec<(String, Node)>),
}

/// It never quotes the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

static NULL: Node = Node { line: 1, shape: Shape::Null, span: 0..0 };

impl Node {
    pub const NULL: &'static Self = &NULL;

    /// One that stands in no text.
    pub fn new(line: usize, shape: Shape) -> Self {
        Self { line, shape, span: 0..0 }
    }

    /// The format is told by the extension, or else by the text. An empty file is null.
    pub fn parse(text: &str, extension: &str) -> Result<Self, SyntaxError> {
        let first_line = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let start = first_line.unwrap_or("{");
        let is_a_table = start.starts_with('[') && start[1..].starts_with(char::is_alphabetic);
        let is_an_assignment = start.split_once('=').is_some_and(|(name, _)| !name.contains([':', '{', '[', '/']));
        match &*extension.to_lowercase() {
            "yaml" | "yml" => super::yaml::parse(text),
            "toml" => super::toml::parse(text),
            "json" | "jsonc" | "json5" => super::json::parse(text),
            _ if is_a_table || is_an_assignment => super::toml::parse(text),
            _ if start.starts_with(['{', '[', '/', '"']) && first_line.is_some() => super::json::parse(text),
            _ => super::yaml::parse(text),
        }
    }

    /// Null where there is no such field. The last of a repeated name counts, as it does for clients.
    pub fn get(&self, name: &str) -> &Self {
        self.fields().iter().rfind(|(known, _)| known == name).map_or(&NULL, |(_, node)| node)
    }

    /// The first of these fields that is there.
    pub fn any(&self, names: &[&str]) -> &Self {
        names.iter().map(|name| self.get(name)).find(|node| !node.is_null()).unwrap_or(&NULL)
    }

    pub fn fields(&self) -> &[(String, Self)] {
        if let Shape::Map(fields) = &self.shape { fields } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    pub fn is_null(&self) -> bool {
        self.shape == Shape::Null
    }

    /// A scalar, as a program would be given it.
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) | Shape::Number(text) => Some(text),
            Shape::Bool(is_true) => Some(if *is_true { "true" } else { "false" }),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Null => Value::Null,
            Shape::Bool(is_true) => Value::Bool(*is_true),
            Shape::Number(digits) => digits.parse().map_or_else(|_| digits.clone().into(), Value::Number),
            Shape::Text(text) => text.clone().into(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(fields) => {
                Value::Object(fields.iter().map(|(name, node)| (name.clone(), node.to_json())).collect())
            }
        }
    }
}

/// Finds the line of a byte.
pub(super) struct Lines<'t> {
    text: &'t str,
    ends: Vec<usize>,
}

impl<'t> Lines<'t> {
    pub fn of(text: &'t str) -> Self {
        Self { text, ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    pub fn line(&self, at: usize) -> usize {
        self.ends.partition_point(|end| *end < at) + 1
    }

    pub fn error(&self, at: usize, message: impl ToString) -> SyntaxError {
        let before = &self.text[..self.text.floor_char_boundary(at)];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        SyntaxError { line: self.line(at), column, message: message.to_string() }
    }
}

pub(super) fn too_deep() -> String {
    format!("it is nested over {MAX_DEPTH} deep")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_the_same_tree_with_its_own_lines() {
        let expected = serde_json::json!({"a": {"b": ["x", 1, true]}});
        for (text, line) in [
            ("// note\r\n{\"a\": {\r\n\"b\": [\"x\", 1, true,], /* note */},}", 3),
            ("\"a\": {\"b\": [\"x\", 1, true]},", 1),
            ("# note\n[a]\nb = ['x', 1, true]", 3),
            ("a:\n  b:\n    - x\n    - 1\n    - true", 2),
            ("a:\n  <<: {b: [x, 1, true]}", 2),
        ] {
            let node = Node::parse(text, "").unwrap();
            assert_eq!((node.to_json(), node.get("a").get("b").line), (expected.clone(), line), "{text}");
        }
    }

    #[test]
    fn a_mistake_has_its_place() {
        for (text, extension, place) in [
            ("{\n  \"é\": 1\n  \"b\": 2}", "json", (2, 9)),
            ("a = 1\nb = ", "toml", (2, 5)),
            ("a: 1\n b: 2", "yaml", (2, 3)),
        ] {
            let error = Node::parse(text, extension).unwrap_err();
            assert_eq!((error.line, error.column), place, "{error}");
        }
    }

    #[test]
    fn depth_and_aliases_are_bounded() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        for (text, extension) in [(deep.clone(), "json"), (format!("a = {deep}"), "toml"), (deep, "yaml")] {
            assert!(Node::parse(&text, extension).unwrap_err().message.contains("nested over"), "{extension}");
        }
        let levels =
            (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(",")));
        let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
        assert!(Node::parse(&bomb, "yaml").unwrap_err().message.contains("aliases"));
    }
}
