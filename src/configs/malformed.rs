//! Finds a field of an entry that has a type which no client accepts.

use crate::files::{Node, Shape};

type Check = fn(&Node) -> bool;

const FIELDS: &[(&str, Check, &str)] = &[
    ("command cmd", |node| is_text(node) || is_a_list_of_words(node) || is_an_object(node), "a string"),
    ("args", |node| is_text(node) || is_a_list_of_words(node), "a list of strings"),
    ("env envs environment headers http_headers env_http_headers", are_pairs, "an object of strings"),
    ("env_vars env_keys", |node| matches!(node.shape, Shape::List(_)), "a list"),
    ("url httpUrl serverUrl uri cwd envFile", is_text, "a string"),
];

/// Its line, and what is wrong. The value may be a secret, so it is not quoted.
pub fn problem_in(entry: &Node) -> Option<(usize, String)> {
    if !is_an_object(entry) {
        return (!entry.is_null()).then(|| (entry.line, "it must be an object".to_owned()));
    }
    FIELDS.iter().find_map(|(names, is_right, wanted)| {
        let name = names.split(' ').find(|name| !entry.get(name).is_null() && !is_right(entry.get(name)))?;
        Some((entry.get(name).line, format!("`{name}` must be {wanted}")))
    })
}

fn is_text(node: &Node) -> bool {
    matches!(node.shape, Shape::Text(_))
}

fn is_an_object(node: &Node) -> bool {
    matches!(node.shape, Shape::Map(_))
}

fn is_a_list_of_words(node: &Node) -> bool {
    matches!(&node.shape, Shape::List(items) if items.iter().all(|item| item.text().is_some()))
}

fn are_pairs(node: &Node) -> bool {
    let is_a_pair = |item: &Node| item.text().map_or(!item.get("name").is_null(), |text| text.contains('='));
    match &node.shape {
        Shape::Map(fields) => fields.iter().all(|(_, value)| value.is_null() || value.text().is_some()),
        Shape::List(items) => items.iter().all(is_a_pair),
        _ => false,
    }
}
