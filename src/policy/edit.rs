//! Adds to the text of a policy, and keeps its comments and its order.

use anyhow::Context;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use crate::model::behavior::Kind;

/// With one more entry in the allow-list at these keys, such as `["tools", "search"]`.
pub fn with_entry(text: &str, keys: &[&str], kind: Kind, entry: &str) -> anyhow::Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in keys {
        let mut new = Table::new();
        new.set_implicit(true);
        table = table
            .entry(key)
            .or_insert(Item::Table(new))
            .as_table_like_mut()
            .with_context(|| format!("`{key}` is no table"))?;
    }
    add_items(table.entry(&kind.to_string()).or_insert(toml_edit::value(Array::new())), &[entry]);
    Ok(document.to_string())
}

/// With every entry of `other` that it lacks. Where both have a setting, its own stays.
pub fn with_entries_of(text: &str, other: &str) -> anyhow::Result<String> {
    let mut document: DocumentMut = text.parse()?;
    merge(document.as_table_mut(), other.parse::<DocumentMut>()?.as_table());
    Ok(document.to_string())
}

fn merge(own: &mut dyn TableLike, other: &dyn TableLike) {
    for (key, item) in other.iter() {
        let known = own.entry(key).or_insert(item.clone());
        if let Some((known, table)) = known.as_table_like_mut().zip(item.as_table_like()) {
            merge(known, table);
        } else if let Some(items) = item.as_array() {
            add_items(known, &items.iter().filter_map(Value::as_str).collect::<Vec<_>>());
        }
    }
}

fn add_items(list: &mut Item, entries: &[&str]) {
    if let Some(only) = list.as_str() {
        *list = toml_edit::value(Array::from_iter([only]));
    }
    let Some(list) = list.as_array_mut() else { return };
    for entry in entries {
        if list.iter().all(|known| known.as_str() != Some(entry)) {
            list.push(*entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_added_once_and_all_else_stays() {
        let text = "# Ours.\n[allow]\nhosts = \"a.test\"\nread = [\"~/a\"] # notes\n";
        let added = with_entry(text, &["allow"], Kind::Read, "~/b \"c\"").unwrap();
        assert_eq!(added, "# Ours.\n[allow]\nhosts = \"a.test\"\nread = [\"~/a\", '~/b \"c\"'] # notes\n");
        assert_eq!(with_entry(&added, &["allow"], Kind::Read, "~/a").unwrap(), added);
        let added = with_entry(text, &["tools", "a.b"], Kind::Hosts, "b.test").unwrap();
        assert_eq!(added, format!("{text}\n[tools.\"a.b\"]\nhosts = [\"b.test\"]\n"));
    }

    #[test]
    fn a_new_draft_adds_to_an_edited_policy() {
        let merged = with_entries_of(
            "# Ours.\n[allow]\nhosts = \"a.test\"\n",
            "[allow]\nhosts = [\"b.test\"]\nread = [\"./a\"]\n",
        );
        assert_eq!(merged.unwrap(), "# Ours.\n[allow]\nhosts = [\"a.test\", \"b.test\"]\nread = [\"./a\"]\n");
    }
}
