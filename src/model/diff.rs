//! What changed between two manifests, field by field.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::canonical;
use super::manifest::{Manifest, Section};
use super::text::shorten;

const LONGEST_EXCERPT: usize = 600;
/// How much unchanged text is shown before a change in a long text.
const LEAD: usize = 60;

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

/// Both values as JSON, from a little before where they part.
pub fn excerpts(before: &Option<Value>, after: &Option<Value>) -> [Option<String>; 2] {
    let [before, after] = [before, after].map(|value| value.as_ref().map(Value::to_string));
    let pairs = before.iter().flat_map(|it| it.chars()).zip(after.iter().flat_map(|it| it.chars()));
    let skipped = pairs.take_while(|(old, new)| old == new).count().saturating_sub(LEAD);
    let excerpt = |text: String| {
        let rest: String = (skipped > 0).then_some('…').into_iter().chain(text.chars().skip(skipped)).collect();
        shorten(&rest, LONGEST_EXCERPT)
    };
    [before.map(excerpt), after.map(excerpt)]
}

type Difference = (String, Option<Value>, Option<Value>);

pub fn changes(before: &Manifest, after: &Manifest) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut compare = |section, id: &str, old: Option<&Value>, new: Option<&Value>| {
        let mut found = Vec::new();
        differences(String::new(), old, new, &mut found);
        let change = |(field, before, after)| Change { section, id: id.to_owned(), field, before, after };
        changes.extend(found.into_iter().map(change));
    };
    compare(None, "", Some(&canonical::server(before)), Some(&canonical::server(after)));
    for section in Section::ALL {
        let (old, new) = (by_id(before, section), by_id(after, section));
        for id in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            compare(Some(section), id, old.get(id), new.get(id));
        }
    }
    changes
}

/// Items that share an id are compared as one list.
fn by_id(manifest: &Manifest, section: Section) -> BTreeMap<&str, Value> {
    let mut groups: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for item in manifest.items(section) {
        groups.entry(section.id_of(item)).or_default().push(item.clone());
    }
    let merge = |mut items: Vec<Value>| if items.len() == 1 { items.remove(0) } else { Value::Array(items) };
    groups.into_iter().map(|(id, items)| (id, merge(items))).collect()
}

fn differences(field: String, before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Difference>) {
    if before == after {
        return;
    }
    if let (Some(Value::Object(old)), Some(Value::Object(new))) = (before, after) {
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let path = if field.is_empty() { key.clone() } else { format!("{field}.{key}") };
            differences(path, old.get(key), new.get(key), found);
        }
        return;
    }
    let key = field.rsplit('.').next().unwrap_or_default();
    if before.map(|it| canonical::field(key, it)) != after.map(|it| canonical::field(key, it)) {
        found.push((field, before.cloned(), after.cloned()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_changed_field_is_named_and_reordering_is_not() {
        let manifest = |value| serde_json::from_value::<Manifest>(value).unwrap();
        let before = manifest(json!({"server": {"serverInfo": {"version": "1"}}, "tools": [
            {"name": "a", "inputSchema": {"required": ["x", "y"], "properties": {"x": {"description": "old"}}}},
            {"name": "gone"}]}));
        let after = manifest(json!({"server": {"serverInfo": {"version": "2"}, "instructions": "new"}, "tools": [
            {"name": "a", "inputSchema": {"required": ["y", "x"], "properties": {"x": {"description": "new"}}}}]}));
        let named: Vec<_> = changes(&before, &after).into_iter().map(|it| format!("{}:{}", it.id, it.field)).collect();
        assert_eq!(named, [":instructions", "a:inputSchema.properties.x.description", "gone:"]);
    }
}
