//! Finds the code of a server that uses no known SDK, by the names of the tools that it listed.

use serde_json::Value as Json;

use super::registrations::HANDLERS;
use super::{ArgumentStyle, EntryPoint, Registry};
use crate::model::manifest::SubjectKind;
use crate::source::taint::{Closure, Value};
use crate::text::words;

/// What is often put before or after a tool's name to name its function.
const AFFIXES: &[&str] = &["handle", "handler", "tool", "do", "on", "cmd", "impl"];
const MAX_LISTED: usize = 2_000;

fn essence(name: &str) -> String {
    words(name).into_iter().filter(|word| !AFFIXES.contains(&word.as_str())).collect()
}

impl Registry {
    pub fn for_listed(listed: &[Json]) -> Self {
        let names = listed.iter().take(MAX_LISTED).filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), None)));
        Self { listed: names.collect(), ..Self::default() }
    }

    /// As in `{"add": add}` or `{"add": {"run": add}}`.
    pub fn note_table(&mut self, table: &Value) {
        for (name, entry) in &table.fields {
            if let Some(handler) = self.listed.get_mut(&**name) {
                let mut parts = [entry].into_iter().chain(entry.field(HANDLERS)).chain(&entry.items);
                *handler = parts.find_map(|part| part.closures.first().cloned()).or(handler.take());
            }
        }
    }

    /// Gives each listed tool that has no code yet the function that a map or its name points to.
    pub fn add_by_name(&mut self, listed: &[Json], functions: &[Closure]) {
        let named: foldhash::HashMap<String, &Closure> =
            functions.iter().map(|closure| (essence(&closure.function.name), closure)).collect();
        for tool in listed.iter().take(MAX_LISTED) {
            let Some(name) = tool["name"].as_str() else { continue };
            let known: Vec<&EntryPoint> =
                self.of_kind(SubjectKind::Tool).filter(|entry| name.ends_with(&entry.name)).collect();
            let has_sdk_dispatcher =
                !self.dispatchers.is_empty() && self.dispatchers.iter().all(|it| !it.function.names_tool_calls);
            if known.iter().any(|entry| entry.handler.is_some()) || has_sdk_dispatcher && !known.is_empty() {
                continue;
            }
            let by_table = self.listed.get(name).cloned().flatten();
            let Some(handler) = by_table.or_else(|| named.get(&essence(name)).copied().cloned()) else { continue };
            let properties = tool["inputSchema"]["properties"].as_object().cloned().unwrap_or_default();
            let takes_each =
                handler.function.parameters.iter().any(|parameter| properties.contains_key(&*parameter.name));
            let style = if takes_each { ArgumentStyle::Separate } else { ArgumentStyle::OneObject };
            let entry = EntryPoint::new(SubjectKind::Tool, name.to_owned(), handler.span());
            self.add(EntryPoint {
                description: tool["description"].as_str().map(String::from),
                properties,
                handler: Some(handler),
                style,
                ..entry
            });
        }
    }
}
