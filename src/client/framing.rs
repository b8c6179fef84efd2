//! Finds the JSON-RPC messages in what a server printed.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

/// Far above the longest real listing or result.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Parsed JSON takes some 100 bytes for each value, however short its text.
const MAX_VALUES: usize = 500_000;

/// A string, or a number that Python prints and JSON lacks.
static STRING_OR_NOT_A_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?Infinity|NaN"#).expect("the pattern is valid"));
/// An escaped backslash, a surrogate pair, or half of one.
static SURROGATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
        .expect("the pattern is valid")
});
static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""id"\s*:\s*([0-9]{1,9})\b"#).expect("the pattern is valid"));

/// Empty for a banner or a log line, and several for a batch.
pub fn messages(text: &str) -> Vec<Value> {
    let text = text.trim().trim_start_matches('\u{feff}');
    // A banner without a newline runs into the message that follows it.
    let starts = [text.starts_with(['{', '[']).then_some(0), text.find("{\"").filter(|start| *start > 0)];
    let found = starts.into_iter().flatten().map(|start| parse(&text[start..])).find(|values| !values.is_empty());
    let Some(values) = found else { return unreadable_reply(text).into_iter().collect() };
    let unbatch = |value| if let Value::Array(batch) = value { batch } else { vec![value] };
    values.into_iter().flat_map(unbatch).filter(is_message).collect()
}

fn parse(text: &str) -> Vec<Value> {
    let read = |text: &str| -> Vec<Value> {
        let values = serde_json::Deserializer::from_str(text).into_iter::<Value>().map_while(Result::ok);
        values.filter(|value| value.is_object() || value[0].is_object()).collect()
    };
    if text.len() > MAX_VALUES && count_values(text) > MAX_VALUES {
        return Vec::new();
    }
    let values = read(text);
    if values.is_empty() && text.contains("\"jsonrpc\"") { read(&repaired(text)) } else { values }
}

fn count_values(text: &str) -> usize {
    let (mut count, mut in_string, mut is_escaped) = (0, false, false);
    for byte in text.bytes() {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        count += usize::from(!in_string && matches!(byte, b',' | b'[' | b'{'));
    }
    count
}

/// JavaScript and Python clients accept these, so a server could use them to hide from a stricter reader.
fn repaired(text: &str) -> String {
    let repair_surrogate =
        |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    let repair = |found: &Captures| match &found[0] {
        string if string.starts_with('"') => SURROGATE.replace_all(string, repair_surrogate).into_owned(),
        _ => "null".to_owned(),
    };
    STRING_OR_NOT_A_NUMBER.replace_all(text, repair).into_owned()
}

/// Fails the request at once, instead of letting it time out.
fn unreadable_reply(text: &str) -> Option<Value> {
    let is_reply = text.starts_with('{') && text.contains("\"jsonrpc\"") && text.contains("\"result\"");
    let id: u32 = ID.captures(text).filter(|_| is_reply)?[1].parse().ok()?;
    let message = format!("the reply is not valid JSON, is nested over 128 deep, or has over {MAX_VALUES} values");
    Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32700, "message": message}}))
}

fn is_message(value: &Value) -> bool {
    let has = |field| value.get(field).is_some();
    let is_reply = has("result") || has("error");
    if has("jsonrpc") {
        is_reply || value["method"].is_string()
    } else {
        is_reply && value["id"].is_u64() && !has("level")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

    #[test]
    fn logs_and_banners_are_not_messages() {
        for line in ["ready", r#"{"level":"info","method":"GET","id":1,"error":"x"}"#, "[1,2]", "{broken", ""] {
            assert_eq!(messages(line), [] as [Value; 0], "{line}");
        }
    }

    #[test]
    fn messages_are_found_among_other_text() {
        for (line, count) in [
            (format!("\u{feff}{REPLY}\r"), 1),
            (format!("[info] up{REPLY}"), 1),
            (format!("{REPLY}{REPLY} bye"), 2),
            (format!("[{REPLY},{REPLY}]"), 2),
        ] {
            assert_eq!(messages(&line).len(), count, "{line}");
        }
    }

    #[test]
    fn what_other_clients_accept_is_accepted() {
        let found = messages(r#"{"jsonrpc":"2.0","id":1,"result":[NaN,"NaN \ud800 \ud83c\udf89 \\ud800"]}"#);
        assert_eq!(found[0]["result"], json!([null, "NaN \u{fffd} 🎉 \\ud800"]));
    }

    #[test]
    fn an_unreadable_reply_fails_its_request() {
        for result in ["[".repeat(500), format!("[{}0]", "0,".repeat(MAX_VALUES))] {
            let found = messages(&format!(r#"{{"jsonrpc":"2.0","id":7,"result":{result}}}"#));
            assert_eq!((&found[0]["id"], &found[0]["error"]["code"]), (&json!(7), &json!(-32700)));
        }
    }
}
