//! The key and the hash of the Python tool (0.1.2), so that its pins are honoured.

use serde_json::{Value, json};

use crate::model::manifest::Manifest;
use crate::text::{push_json_escape, sha256};

pub fn key(command: &[String]) -> String {
    sha256(dumps(&json!(command)))[..16].to_owned()
}

pub fn hash(manifest: &Manifest) -> String {
    let pick =
        |item: &Value, fields: &[&str]| -> Value { fields.iter().map(|field| (*field, item[field].clone())).collect() };
    let resource = |resource: &Value| {
        let mut picked = pick(resource, &["uri", "name", "description", "mimeType"]);
        // It hashed the URI as its URL parser printed it.
        let parsed = resource["uri"].as_str().and_then(|uri| url::Url::parse(uri).ok());
        picked["uri"] = parsed.map_or_else(|| resource["uri"].clone(), |uri| uri.as_str().into());
        picked
    };
    let prompt = |prompt: &Value| {
        let mut picked = pick(prompt, &["name", "description"]);
        let arguments = prompt["arguments"].as_array().into_iter().flatten();
        picked["arguments"] = arguments.map(|argument| pick(argument, &["name", "required"])).collect();
        picked
    };
    sha256(dumps(&json!({
        "tools": manifest.tools.iter().map(|tool| pick(tool, &["name", "description", "inputSchema"])).collect::<Value>(),
        "resources": manifest.resources.iter().map(resource).collect::<Value>(),
        "prompts": manifest.prompts.iter().map(prompt).collect::<Value>(),
    })))
}

/// As `json.dumps(value, sort_keys=True)`.
fn dumps(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(dumps).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            let field = |(key, value): (&String, &Value)| format!("{}: {}", dumps(&json!(key)), dumps(value));
            format!("{{{}}}", fields.into_iter().map(field).collect::<Vec<_>>().join(", "))
        }
        Value::Number(number) if number.is_f64() => float(number.as_f64().unwrap_or_default()),
        other => other.to_string().chars().fold(String::new(), |mut ascii, character| {
            if character < '\u{7f}' {
                ascii.push(character)
            } else {
                push_json_escape(&mut ascii, character)
            }
            ascii
        }),
    }
}

/// Rust and Python choose between plain and scientific at the same sizes, and spell the exponent differently.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_printed_as_python_prints_it() {
        let value = json!({"b": [1, 1.0, 1e-5, 1.5e300, 0.0001, null, true], "a": "é🎉\n\u{7f}\""});
        let python = r#"{"a": "\u00e9\ud83c\udf89\n\u007f\"", "b": [1, 1.0, 1e-05, 1.5e+300, 0.0001, null, true]}"#;
        assert_eq!(dumps(&value), python);
    }
}
