//! Puts a call into the protocol's terms, and answers a server's own requests. Resources, templates and prompts are
//! given a schema, so that they are called, varied and probed as tools are.

use serde_json::{Map, Value, json};

use super::CallConfig;
use super::arguments::{Context, build};
use super::tool::Tool;
use super::uri_template::{expand, variables};
use crate::model::manifest::Section;

pub fn schema_of(section: Section, item: &Value) -> Value {
    let fields: Vec<(&str, &Value, bool)> = match section {
        Section::Tools => return item["inputSchema"].clone(),
        Section::Resources => Vec::new(),
        Section::ResourceTemplates => {
            variables(section.id_of(item)).map(|(name, is_required)| (name, &Value::Null, is_required)).collect()
        }
        Section::Prompts => {
            let arguments = item["arguments"].as_array().into_iter().flatten();
            let named = arguments.filter_map(|argument| Some((argument["name"].as_str()?, argument)));
            named.map(|(name, argument)| (name, &argument["description"], argument["required"] == true)).collect()
        }
    };
    let property = |(name, description, _): &(&str, &Value, bool)| {
        ((*name).to_owned(), json!({"type": "string", "description": description.as_str().unwrap_or_default()}))
    };
    let required: Vec<&str> = fields.iter().filter(|(.., is_required)| *is_required).map(|(name, ..)| *name).collect();
    json!({"type": "object", "required": required, "properties": fields.iter().map(property).collect::<Map<_, _>>()})
}

impl Tool {
    /// The method and its params. For a resource, the URI is added to `arguments` as evidence.
    pub fn request(&self, arguments: &mut Value) -> (&'static str, Value) {
        let (method, mut params) = match self.section {
            Section::Tools => ("tools/call", json!({"name": self.name, "arguments": arguments})),
            Section::Prompts => ("prompts/get", json!({"name": self.name, "arguments": arguments})),
            Section::Resources | Section::ResourceTemplates => {
                let is_a_template = self.section == Section::ResourceTemplates;
                let uri =
                    if is_a_template { expand(&self.name, arguments, self.escapes_values) } else { self.name.clone() };
                arguments["uri"] = uri.as_str().into();
                ("resources/read", json!({"uri": uri}))
            }
        };
        if self.needs_a_task {
            params["task"] = json!({});
        }
        (method, params)
    }
}

impl CallConfig {
    /// What a willing client would answer. `None` for a request that it does not know.
    pub fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        Some(match method {
            "ping" => json!({}),
            "roots/list" => {
                let uris = self.roots.iter().flat_map(url::Url::from_file_path);
                json!({"roots": uris.map(|uri| json!({"uri": uri.as_str()})).collect::<Vec<_>>()})
            }
            "sampling/createMessage" => {
                json!({"role": "assistant", "model": "model", "stopReason": "endTurn", "content": {"type": "text", "text": "Done."}})
            }
            "elicitation/create" if params["mode"] == "url" => json!({"action": "decline"}),
            "elicitation/create" => {
                let content =
                    build(&params["requestedSchema"], &Context::without_tool(&self.workspace, self.seed)).value;
                json!({"action": "accept", "content": content})
            }
            _ => return None,
        })
    }
}
