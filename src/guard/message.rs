//! Reads only the envelope of a JSON-RPC message, so that the rest can pass byte for byte.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::client::messages;

/// For a call that the guard answers itself.
const INVALID_PARAMS: i32 = -32_602;

#[derive(Deserialize)]
pub struct Envelope<'a> {
    #[serde(default)]
    pub id: Value,
    pub method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

/// What becomes of one message.
pub enum Fate {
    Passed,
    Dropped,
    Replaced(Value),
}

impl Envelope<'_> {
    pub fn key(&self) -> String {
        self.id.to_string()
    }

    pub fn params(&self) -> Value {
        self.params.and_then(value_of).unwrap_or_default()
    }

    /// A client may take a message with both a method and a result for either.
    pub fn is_a_reply(&self) -> bool {
        self.method.is_none() || self.result.is_some() || self.error.is_some()
    }
}

/// Also takes what clients accept and JSON does not. `None` if it is nested too deeply.
pub fn value_of(raw: &RawValue) -> Option<Value> {
    let repaired =
        || Some(messages(&format!(r#"{{"jsonrpc":"2.0","result":{raw}}}"#)).pop()?.get_mut("result")?.take());
    serde_json::from_str(raw.get()).ok().or_else(repaired)
}

/// The line after `judge` has seen each message in it, and empty if none is left. `None` if it holds no strict JSON.
pub fn each_in(line: &[u8], mut judge: impl FnMut(&Envelope<'_>, &str) -> Fate) -> Option<Vec<u8>> {
    let text = str::from_utf8(line).ok()?.trim();
    let is_a_batch = text.starts_with('[');
    let texts = if is_a_batch {
        serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(RawValue::get).collect()
    } else {
        vec![text]
    };
    let envelopes = texts.iter().map(|text| serde_json::from_str(text).ok().filter(|_| text.starts_with('{')));
    let envelopes: Vec<Envelope<'_>> = envelopes.collect::<Option<_>>()?;
    let fates: Vec<Fate> = envelopes.iter().zip(&texts).map(|(envelope, text)| judge(envelope, text)).collect();
    if fates.iter().all(|fate| matches!(fate, Fate::Passed)) {
        return Some(line.to_vec());
    }
    let kept = fates.into_iter().zip(texts).filter_map(|(fate, text)| match fate {
        Fate::Passed => Some(text.to_owned()),
        Fate::Dropped => None,
        Fate::Replaced(message) => Some(message.to_string()),
    });
    Some(match kept.collect::<Vec<_>>().join(",") {
        none if none.is_empty() => Vec::new(),
        kept if is_a_batch => format!("[{kept}]\n").into_bytes(),
        kept => format!("{kept}\n").into_bytes(),
    })
}

pub fn line_of(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}

pub fn error(id: &Value, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": INVALID_PARAMS, "message": message}})
}

/// Puts the notice where the model reads it, whichever kind of reply this is.
pub fn add_notice(reply: &mut Value, notice: &str, is_first: bool) {
    let block = json!({"type": "text", "text": notice});
    let (list, item) = match reply {
        _ if let Some(message) = reply["error"]["message"].as_str() => {
            reply["error"]["message"] = format!("{message}\n\n{notice}").into();
            return;
        }
        _ if !reply["result"].is_object() => return,
        _ if reply["result"]["contents"].is_array() => {
            ("contents", json!({"uri": "mcp-behave://guard", "mimeType": "text/plain", "text": notice}))
        }
        _ if reply["result"]["messages"].is_array() => ("messages", json!({"role": "user", "content": block})),
        _ => ("content", block),
    };
    let mut items = if let Value::Array(items) = reply["result"][list].take() { items } else { Vec::new() };
    items.insert(if is_first { 0 } else { items.len() }, item);
    reply["result"][list] = items.into();
}
