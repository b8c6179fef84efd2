//! The parts of a request that the stateless revision repeats in its headers.

use std::collections::HashMap;

use base64::Engine;
use reqwest::header::HeaderName;
use serde_json::Value;

/// The input schema of each tool that asks for some of its arguments as headers.
#[derive(Default)]
pub struct MirroredHeaders(HashMap<String, Value>);

impl MirroredHeaders {
    pub fn learn(&mut self, listing: &Value) {
        for tool in listing["tools"].as_array().into_iter().flatten() {
            let (name, schema) = (tool["name"].as_str().unwrap_or_default(), &tool["inputSchema"]);
            match schema.to_string().contains("x-mcp-header") {
                true => self.0.insert(name.to_owned(), schema.clone()),
                false => self.0.remove(name),
            };
        }
    }

    pub fn headers(&self, request: &Value) -> Vec<(String, String)> {
        let (method, params) = (request["method"].as_str().unwrap_or_default(), &request["params"]);
        let name = params["name"].as_str().or(params["uri"].as_str());
        let mut headers = vec![("mcp-method".to_owned(), method.to_owned())];
        headers.extend(name.map(|name| ("mcp-name".to_owned(), header_value(name))));
        if let Some(schema) = name.and_then(|name| self.0.get(name)).filter(|_| method == "tools/call") {
            add_arguments(schema, &params["arguments"], &mut headers);
        }
        headers
    }
}

fn add_arguments(schema: &Value, value: &Value, headers: &mut Vec<(String, String)>) {
    let name = schema["x-mcp-header"].as_str().map(|name| format!("mcp-param-{name}"));
    let name = name.filter(|name| HeaderName::try_from(name).is_ok());
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| add_arguments(&schema["properties"][key], field, headers))
        }
        Value::String(text) => headers.extend(name.map(|name| (name, header_value(text)))),
        Value::Bool(_) | Value::Number(_) => headers.extend(name.map(|name| (name, value.to_string()))),
        Value::Null | Value::Array(_) => {}
    }
}

fn header_value(text: &str) -> String {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?");
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", base64::prelude::BASE64_STANDARD.encode(text)) }
}
