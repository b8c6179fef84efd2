//! Compares two manifests, field by field, and two reports.

pub mod canonical;
pub mod outline;
mod reports;
pub mod scope;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::model::behavior::Behavior;
use crate::model::changes::Changes;
use crate::model::diff::Change;
use crate::model::manifest::{Manifest, Section};

type Difference = (String, Option<Value>, Option<Value>);

impl Changes {
    /// Each pair is the earlier, then the later.
    pub fn between(manifests: Option<(&Manifest, &Manifest)>, behaviors: Option<(&Behavior, &Behavior)>) -> Self {
        let manifest = manifests.map(|(before, after)| changes(before, after)).unwrap_or_default();
        let mut all = Self { manifest, ..Self::default() };
        if let Some((before, after)) = behaviors {
            (all.behavior_added, all.behavior_removed) = (after.beyond(before), before.beyond(after));
            all.behavior_removed
                .retain(|removed| removed.tool.as_ref().is_none_or(|tool| after.tools.contains_key(tool)));
        }
        all
    }
}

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
    if before.map(|value| canonical::field(key, value)) != after.map(|value| canonical::field(key, value)) {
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
        let named: Vec<_> =
            changes(&before, &after).into_iter().map(|change| format!("{}:{}", change.id, change.field)).collect();
        assert_eq!(named, [":instructions", "a:inputSchema.properties.x.description", "gone:"]);
    }
}
