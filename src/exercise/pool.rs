//! A pool of the ids and names that earlier calls made or showed, for later calls to use.

use std::collections::VecDeque;

use serde_json::Value;

use super::arguments::{any_of, singular};
use super::tool::{Role, scalars};
use crate::secrets::values::is_secret_name;
use crate::text::pattern::pattern;
use crate::text::words;

const MAX_ENTRIES: usize = 2_000;
const MAX_ENTRIES_PER_CALL: usize = 40;
const MAX_READ_BYTES: usize = 64 << 10;
const MAX_VALUE_BYTES: usize = 120;
const IDS: &[&str] = &["id", "uuid", "guid", "pid", "handle", "key", "token", "sha", "hash", "slug", "number", "arn"];
/// Such a field holds no name, even of a thing that is called so.
const CODE: &[&str] = &["sql", "query", "statement", "command", "script", "expression"];
const NAMES: &[&str] = &["name", "title"];

struct Entry {
    /// The words of its key, in the singular.
    key: Vec<String>,
    /// The words of the tool that gave it, and of the keys around it.
    context: Vec<String>,
    tool: Vec<String>,
    value: String,
}

/// The latest first.
#[derive(Default)]
pub struct ValuePool(VecDeque<Entry>);

fn nouns(text: &str) -> Vec<String> {
    words(text).iter().map(|word| singular(word)).collect()
}

impl ValuePool {
    /// For a tool that creates things, `arguments` count too: they hold the new thing's name.
    pub fn learn(&mut self, tool: &[String], arguments: &Value, result: &Value, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_READ_BYTES)];
        let parsed = serde_json::from_str(text).unwrap_or(Value::Null);
        let given = (Role::of(tool) == Role::Creator).then_some(arguments);
        let plain =
            |(pointer, value): (String, &Value)| (pointer, value.as_str().map_or(value.to_string(), String::from));
        let structured = [&parsed, &result["structuredContent"]].into_iter().chain(given).flat_map(scalars).map(plain);
        let in_prose = if parsed.is_object() || parsed.is_array() { Vec::new() } else { in_prose(text) };
        let is_usable =
            |(_, value): &(String, String)| (1..=MAX_VALUE_BYTES).contains(&value.len()) && !value.contains('\n');
        let found: Vec<_> =
            in_prose.into_iter().chain(structured).filter(is_usable).take(MAX_ENTRIES_PER_CALL).collect();
        for (pointer, value) in found.into_iter().rev() {
            let key = Some(nouns(crate::model::probe::field_name(&pointer))).filter(|key| !key.is_empty());
            let context = nouns(&format!("{} {pointer}", tool.join(" ")));
            self.0.push_front(Entry { key: key.unwrap_or(nouns("name")), context, tool: tool.to_vec(), value });
        }
        self.0.truncate(MAX_ENTRIES);
    }

    /// A value that this field surely refers to.
    pub fn recall(&self, tool: &[String], field: &str) -> Option<&str> {
        let name = nouns(field);
        let (last, subject) = name.split_last()?;
        let own = nouns(&tool.join(" "));
        // What a tool makes needs a name of its own.
        let is_new = Role::of(tool) == Role::Creator && subject.iter().all(|word| own.contains(word));
        if is_new && (subject.is_empty() || !IDS.contains(&last.as_str())) {
            return None;
        }
        if CODE.contains(&last.as_str()) {
            return None;
        }
        let is_reference = IDS.contains(&last.as_str()) || NAMES.contains(&last.as_str());
        let is_meant = |entry: &Entry| {
            let is_same_kind = is_reference && entry.key.last() == Some(last);
            let is_about_it = subject.is_empty() || subject.iter().any(|word| entry.context.contains(word));
            let is_its_name = !is_reference && entry.context.contains(last) && entry.is_reference();
            // A key that the server was started with must not be handed back to it as an argument.
            (is_same_kind && is_about_it || is_its_name) && (entry.key == name || !is_secret_name(&entry.key.join("_")))
        };
        self.ranked(tool, &name, is_meant).first().map(|entry| entry.value.as_str())
    }

    /// Values to try for a field whose own was refused.
    pub fn guesses(&self, tool: &[String], field: &str) -> Vec<String> {
        let name = nouns(field);
        let mut values: Vec<String> = Vec::new();
        for entry in self.ranked(tool, &name, |entry| entry.is_reference() || entry.key == name) {
            if values.len() < 3 && !values.contains(&entry.value) && !is_secret_name(&entry.key.join("_")) {
                values.push(entry.value.clone());
            }
        }
        values
    }

    pub fn has(&self, value: &str) -> bool {
        self.0.iter().any(|entry| entry.value == value)
    }

    fn ranked(&self, tool: &[String], field: &[String], fits: impl Fn(&Entry) -> bool) -> Vec<&Entry> {
        let own = nouns(&tool.join(" "));
        let mut entries: Vec<&Entry> = self.0.iter().filter(|entry| fits(entry) && entry.tool != tool).collect();
        entries.sort_by_cached_key(|entry| {
            let shared = |words: &[String]| words.iter().filter(|word| entry.context.contains(word)).count();
            let is_made = Role::of(&entry.tool) == Role::Creator;
            std::cmp::Reverse((entry.key == field && field.len() > 1, shared(field), shared(&own), is_made))
        });
        entries
    }
}

impl Entry {
    fn is_reference(&self) -> bool {
        let last = &self.key[self.key.len() - 1..];
        any_of(last, IDS) || any_of(last, NAMES)
    }
}

/// As in "Created note with ID 7", "'name': 'draft'", "ticket #12", or a bare UUID.
fn in_prose(text: &str) -> Vec<(String, String)> {
    pattern!(LABELLED, r#"^((?:[a-z]+ )?[a-z_]+)['"]?([:=] *['"`#]?|(?: is)? ['"`#]?)(\w(?:[\w.@-]*\w)?)"#);
    let mut found = Vec::new();
    let starts = text.match_indices([' ', '\n', '\'', '"', '(']).map(|(at, _)| at + 1).take(400);
    for labelled in [0].into_iter().chain(starts).filter_map(|at| LABELLED.find(&text[at..])) {
        let [name, between, value] = [1, 2, 3].map(|number| labelled.group(number).unwrap_or_default());
        let (label, is_marked) = (nouns(name), between.contains([':', '=']));
        let is_code = value.contains(|c: char| c.is_ascii_digit());
        let last = &label[label.len().saturating_sub(1)..];
        if any_of(last, IDS) && (is_marked || is_code) || any_of(last, NAMES) && is_marked {
            found.push((format!("/{name}"), value.to_owned()));
        } else if is_code && !any_of(last, &["path"]) && (between.contains('#') || value.len() >= 4 || !is_marked) {
            found.push((format!("/{name}/id"), value.to_owned()));
        }
    }
    // What is called an id comes before what only looks like one.
    found.sort_by_key(|(pointer, _)| pointer.ends_with("/id"));
    let is_bare = !text.trim().contains(char::is_whitespace) && text.contains(|c: char| c.is_ascii_digit());
    found.extend(is_bare.then(|| ("/id".to_owned(), text.trim().to_owned())));
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_goes_to_the_field_that_refers_to_it() {
        let mut pool = ValuePool::default();
        let mut learn = |tool, arguments, text| pool.learn(&words(tool), &arguments, &Value::Null, text);
        learn("create_note", json!({"title": "plan"}), r#"{"note": {"id": "n-7"}}"#);
        learn("open_ticket", json!({}), "Opened ticket #412 for you.");
        learn("start_job", json!({}), "Started. Session ID: ab12");
        learn("create_entities", json!({"entities": [{"name": "Ada"}]}), "Done.");
        learn("list_tables", json!({}), "[{'name': 'users'}]");
        learn("recent_calls", json!({}), r#"Last: {"path": "draft0.pdf"}"#);
        learn("run_sql_mysql", json!({}), r#"{"source_id": "mysql"}"#);
        let recall = |tool, field| pool.recall(&words(tool), field);
        assert_eq!(recall("get_note", "id"), Some("n-7"));
        assert_eq!(recall("add_comment", "ticket_id"), Some("412"));
        assert_eq!(recall("poll", "sessionId"), Some("ab12"));
        assert_eq!(recall("add_observations", "entityName"), Some("Ada"));
        assert_eq!(recall("describe", "table"), Some("users"));
        assert_eq!(recall("find_note", "title"), Some("plan"));
        assert_eq!(recall("run_sql_postgres", "sql"), None);
        assert_eq!(recall("create_folder", "name"), None);
        assert_eq!(recall("get_user", "user_id"), None);
        assert_eq!(recall("edit", "file_path"), None);
    }
}
