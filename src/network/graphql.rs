//! The reply to a GraphQL query has the fields that the query selects.

use std::iter::Peekable;

use serde_json::{Map, Value, json};

use crate::text::pattern::pattern;

const MAX_DEPTH: usize = 16;
const MAX_TOKENS: usize = 2_000;

/// `None` unless the request's address or body holds a query.
pub fn reply(path: &str, body: &[u8]) -> Option<Value> {
    pattern!(OPERATION, r"^\s*(query\b|mutation\b|fragment\b|\{)");
    pattern!(TOKEN, r#"(?s)\((?:[^()"]|"(?:[^"\\]|\\.)*")*\)|#[^\n]*|\.\.\.\s*(?:on\s+)?\w*|@?\w+|[{}:]"#);
    let in_address = url::form_urlencoded::parse(path.split_once('?').unwrap_or_default().1.as_bytes());
    let in_body = || Some(serde_json::from_slice::<Value>(body).ok()?["query"].as_str()?.to_owned());
    let query = in_address.into_owned().find(|(name, _)| name == "query").map(|(_, query)| query).or_else(in_body)?;
    let tokens = TOKEN.ranges(&query).map(|range| &query[range]).filter(|token| !token.starts_with(['(', '#', '@']));
    let mut tokens = tokens.take(MAX_TOKENS).skip_while(|token| *token != "{").peekable();
    (OPERATION.is_in(&query) && tokens.next().is_some()).then(|| json!({"data": selection(&mut tokens, 0)}))
}

/// The fields up to the closing brace.
fn selection<'t>(tokens: &mut Peekable<impl Iterator<Item = &'t str>>, depth: usize) -> Map<String, Value> {
    let mut fields = Map::new();
    while let Some(name) = tokens.next().filter(|token| *token != "}" && depth < MAX_DEPTH) {
        // After an alias comes the field's own name.
        let kind = tokens.next_if_eq(&":").and_then(|_| tokens.next()).unwrap_or(name);
        let inner = tokens.next_if_eq(&"{").map(|_| selection(tokens, depth + 1));
        match inner {
            _ if name.starts_with("...") => fields.extend(inner.unwrap_or_default()),
            Some(inner) if kind.ends_with('s') && !["nodes", "edges"].iter().any(|list| inner.contains_key(*list)) => {
                fields.insert(name.to_owned(), if kind.ends_with("rrors") { json!([]) } else { json!([inner]) });
            }
            inner => drop(fields.insert(name.to_owned(), inner.map_or_else(|| scalar(kind), Value::Object))),
        }
    }
    fields
}

fn scalar(name: &str) -> Value {
    match crate::text::words(name).iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["has" | "is", ..] => false.into(),
        ["success" | "ok"] => true.into(),
        [.., "count" | "number" | "total"] => 1.into(),
        [.., "at" | "date"] => "2025-01-15T10:30:00Z".into(),
        [.., "id"] => "1".into(),
        _ => "example".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_selected_field_is_there() {
        let query =
            r#"query Q($a: ID) { mine: issues(filter: {title: ")"}) { nodes { id ... on Bug { isOpen } } } schema }"#;
        let data = json!({"data": {"mine": {"nodes": [{"id": "1", "isOpen": false}]}, "schema": "example"}});
        assert_eq!(reply("/graphql", json!({"query": query}).to_string().as_bytes()), Some(data));
        assert_eq!(reply("/api?query=%7B+schema+%7D", b""), Some(json!({"data": {"schema": "example"}})));
        assert_eq!(reply("/search?query=a+%7Bb%7D", b""), None);
    }
}
