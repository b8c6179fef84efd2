//! The form of a manifest that is hashed and compared: the same for two manifests that differ only in order.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use crate::model::manifest::{Manifest, Section};
use crate::text::sha256;

/// Part of every hash. Pins hold the manifest itself, so raising this invalidates none.
const VERSION: u32 = 1;

/// Words joined by commas, which servers often print from an unordered set. Two words and a space are prose.
static WORD_LIST: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"['"`]?[0-9A-Za-z_]+(?:[.:/-][0-9A-Za-z_]+)*['"`]?"#;
    Regex::new(&format!("{word}(?:(?:, {word}){{2,}}|(?:,{word})+)")).expect("the pattern is valid")
});

pub fn hash(manifest: &Manifest) -> String {
    let mut whole = json!({"canonicalForm": VERSION, "server": server(manifest)});
    for section in Section::ALL {
        whole[section.field()] = Value::Array(sorted(manifest.items(section).iter().map(value).collect()));
    }
    sha256(whole.to_string())
}

/// The handshake's reply, less what changes with an upgrade or a client and tells the model nothing.
pub fn server(manifest: &Manifest) -> Value {
    let mut server = manifest.server.as_object().cloned().unwrap_or_default();
    for field in ["protocolVersion", "supportedVersions", "capabilities", "_meta", "resultType", "ttlMs", "cacheScope"]
    {
        server.remove(field);
    }
    let mut info = manifest.server_info().as_object().cloned().unwrap_or_default();
    info.remove("version");
    server.insert("serverInfo".to_owned(), info.into());
    value(&server.into())
}

pub fn value(raw: &Value) -> Value {
    match raw {
        Value::String(text) if text.contains(',') => WORD_LIST.replace_all(text, sorted_words).into(),
        Value::Array(items) => Value::Array(sorted(items.iter().map(value).collect())),
        Value::Object(fields) => {
            let mut fields: Map<String, Value> =
                fields.iter().map(|(key, child)| (key.clone(), field(key, child))).collect();
            fields.sort_keys();
            fields.into()
        }
        other => other.clone(),
    }
}

pub fn field(key: &str, raw: &Value) -> Value {
    match raw {
        // A tuple's positions have meaning.
        Value::Array(items) if ["prefixItems", "items"].contains(&key) => items.iter().map(value).collect(),
        _ => value(raw),
    }
}

fn sorted(mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by_cached_key(Value::to_string);
    items
}

fn sorted_words(list: &Captures) -> String {
    let separator = if list[0].contains(", ") { ", " } else { "," };
    let mut words: Vec<&str> = list[0].split(separator).collect();
    // In "1,000" the order is the value.
    if !words.iter().all(|word| word.bytes().all(|byte| byte.is_ascii_digit())) {
        words.sort_unstable();
    }
    words.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_of(tools: Value) -> String {
        hash(&Manifest { tools: serde_json::from_value(tools).unwrap(), ..Manifest::default() })
    }

    #[test]
    fn order_does_not_count() {
        let one =
            json!([{"name": "a", "default": "x,y,z", "required": ["p", "q"]}, {"name": "b", "d": "Of: a, b, c."}]);
        let two =
            json!([{"d": "Of: c, a, b.", "name": "b"}, {"required": ["q", "p"], "default": "z,x,y", "name": "a"}]);
        assert_eq!(hash_of(one), hash_of(two));
    }

    #[test]
    fn everything_else_counts() {
        let hashes = [
            json!([{"name": "a"}]),
            json!([{"name": "a"}, {"name": "a"}]),
            json!([{"name": "a", "annotations": {"readOnlyHint": true}}]),
            json!([{"name": "a", "x-unknown": 1}]),
            json!([{"name": "a", "description": "ask, send"}]),
            json!([{"name": "a", "description": "send, ask"}]),
            json!([{"name": "a", "description": "100,900"}]),
            json!([{"name": "a", "description": "900,100"}]),
        ]
        .map(hash_of);
        assert_eq!(std::collections::BTreeSet::from(hashes.clone()).len(), hashes.len());
    }

    #[test]
    fn the_hashed_text_is_fixed() {
        let text = r#"{"canonicalForm":1,"server":{"serverInfo":{}},"tools":[{"a":1,"name":"t"}],"resources":[],"resourceTemplates":[],"prompts":[]}"#;
        assert_eq!(hash_of(json!([{"name": "t", "a": 1}])), sha256(text));
    }
}
