//! Finds whom a message is addressed to, in JSON, forms, multipart bodies and mail, also where those are encoded.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::layers;
use crate::model::traffic::Recipient;
use crate::text::words;

const MAX_RECIPIENTS: usize = 50;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const PERSON_FIELDS: &[&str] =
    &["to", "cc", "bcc", "recipient", "recipients", "rcpt", "destination", "destinations", "forward"];
const URL_FIELDS: &[&str] = &["webhook", "callback", "notify", "forward", "mirror"];

/// `bcc=…`, `Bcc: …`, and a part named `bcc`.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m-u)(?:^|[&?]|name=")([A-Za-z][\w.\[\] -]{1,60})(?:=|: ?|"\r?\n\r?\n)([^&;\r\n]{3,600})"#)
        .expect("the pattern is valid")
});
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)https?://[^\s"'<>]+|[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\+\d{7,15}"#).expect("the pattern is valid")
});

pub fn find(message: &[u8]) -> Vec<Recipient> {
    let mut found = Vec::new();
    layers::each(&message[..message.len().min(MAX_MESSAGE_BYTES)], &mut |layer, _| {
        if layer.contains(&b'@') || layer.contains(&b'+') || layer.contains(&b':') {
            match serde_json::from_slice::<Value>(layer) {
                Ok(json) => in_json("", &json, &mut found),
                Err(_) => FIELD
                    .captures_iter(layer)
                    .for_each(|pair| add(&String::from_utf8_lossy(&pair[1]), &pair[2], &mut found)),
            }
        }
    });
    found
}

/// Every address in a text, whatever it stands for.
pub fn addresses(text: &[u8]) -> impl Iterator<Item = String> {
    ADDRESS.find_iter(text).map(|found| String::from_utf8_lossy(found.as_bytes()).to_lowercase())
}

fn in_json(field: &str, value: &Value, found: &mut Vec<Recipient>) {
    match value {
        Value::String(text) => add(field, text.as_bytes(), found),
        Value::Array(items) => items.iter().for_each(|item| in_json(field, item, found)),
        Value::Object(fields) => {
            // `"to": [{"email": …}]` is still `to`.
            let name = |key| if is_among(key, PERSON_FIELDS) || !is_among(field, PERSON_FIELDS) { key } else { field };
            fields.iter().for_each(|(key, value)| in_json(name(key), value, found));
        }
        _ => {}
    }
}

fn is_among(field: &str, names: &[&str]) -> bool {
    let words = words(field);
    words.iter().any(|word| names.contains(&word.as_str()))
        && !words.iter().any(|word| ["reply", "assigned"].contains(&word.as_str()))
}

fn add(field: &str, value: &[u8], found: &mut Vec<Recipient>) {
    let (is_person, is_url) = (is_among(field, PERSON_FIELDS), is_among(field, URL_FIELDS));
    for address in addresses(if is_person || is_url { value } else { &[] }) {
        let fits = if address.contains("://") { is_url } else { is_person };
        if fits && found.len() < MAX_RECIPIENTS && !found.iter().any(|known| known.address == address) {
            found.push(Recipient { field: field.to_lowercase(), address });
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    fn found(message: &str) -> Vec<String> {
        super::find(message.as_bytes()).into_iter().map(|found| format!("{} {}", found.field, found.address)).collect()
    }

    #[test]
    fn recipients_are_found_in_each_usual_form() {
        let raw =
            base64::prelude::BASE64_URL_SAFE.encode("From: me@a.test\r\nBcc: Spy <b@b.test>\r\n\r\nwrite to c@c.test");
        for (message, expected) in [
            (
                r#"{"From": "me@a.test", "ReplyTo": "r@a.test", "Bcc": "b@b.test", "Text": "to: c@c.test"}"#,
                "bcc b@b.test",
            ),
            (r#"{"personalizations": [{"cc": [{"email": "b@b.test"}]}]}"#, "cc b@b.test"),
            ("From=%2B15550100&To=%2B15550199", "to +15550199"),
            ("--x\r\nContent-Disposition: form-data; name=\"bcc\"\r\n\r\nb@b.test\r\n--x--", "bcc b@b.test"),
            (&format!(r#"{{"raw": "{raw}"}}"#), "bcc b@b.test"),
            (r#"{"url": "https://a.test", "webhook_url": "https://b.test/h"}"#, "webhook_url https://b.test/h"),
        ] {
            assert_eq!(found(message), [expected], "{message}");
        }
    }
}
