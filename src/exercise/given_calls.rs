//! The user's own calls, from `--calls`.

use serde::Deserialize;
use serde_json::{Map, Value};

const FORMAT_VERSION: u64 = 1;
const MAX_CALLS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GivenCall {
    #[serde(alias = "name")]
    pub tool: String,
    #[serde(default, alias = "args")]
    pub arguments: Option<Map<String, Value>>,
}

impl GivenCall {
    /// `{"version": 1, "calls": […]}`, the list alone, or one call after another.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let mut entries = Vec::new();
        for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
            let mut value = value.map_err(|error| format!("it is not JSON: {error}"))?;
            if value["version"].as_u64().is_some_and(|version| version > FORMAT_VERSION) {
                return Err(format!("it has version {}, which needs a newer mcp-behave", value["version"]));
            }
            match value.get_mut("calls").map(Value::take).unwrap_or(value) {
                Value::Array(calls) => entries.extend(calls),
                call => entries.push(call),
            }
        }
        if text.trim().is_empty() {
            return Err("it is empty".to_owned());
        } else if entries.len() > MAX_CALLS {
            return Err(format!("it has over {MAX_CALLS} calls"));
        }
        let parse = |(at, entry)| serde_json::from_value(entry).map_err(|error| format!("call {}: {error}", at + 1));
        entries.into_iter().enumerate().map(parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_reads_the_same() {
        let calls = [r#"{"tool": "a", "arguments": {"x": 1}}"#, r#"{"name": "b"}"#];
        let list = format!("[{}]", calls.join(","));
        let expected = GivenCall::parse_all(&list).unwrap();
        assert_eq!(expected.len(), 2);
        assert_eq!(GivenCall::parse_all(&calls.join("\r\n")).unwrap(), expected);
        assert_eq!(GivenCall::parse_all(&format!(r#"{{"version": 1, "calls": {list}}}"#)).unwrap(), expected);
    }

    #[test]
    fn a_mistake_is_named() {
        let error = |text| GivenCall::parse_all(text).unwrap_err();
        assert!(error(r#"[{"tool": "a"}, {"tool": "b", "argumnets": {}}]"#).starts_with("call 2: unknown field"));
        assert!(error("[{\n]").contains("line 2"));
        assert_eq!(error("\n"), "it is empty");
        assert!(error(r#"{"version": 2, "calls": []}"#).contains("newer"));
    }
}
