//! Which calls to make, and with what. It sends nothing itself.

mod numbers;
mod schema;
mod selection;
mod strings;
mod values;

pub use selection::{Caution, Selection};
use serde_json::{Map, Value, json};

use self::values::{Choices, instance};
use crate::model::manifest::{Section, Subject};
use crate::model::text::words;

/// Files for tools to work on, by their path in the workspace. The last four make it an empty Git repository.
pub const SAMPLES: &[(&str, &str)] = &[
    (strings::SAMPLE_FILE, "# Notes\n\nA sample line.\n"),
    ("samples/data.json", "{\"sample\": true}\n"),
    (".git/HEAD", "ref: refs/heads/main\n"),
    (".git/config", "[core]\n\trepositoryformatversion = 0\n"),
    (".git/objects/info/packs", ""),
    (".git/refs/heads/.keep", ""),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Depth {
    /// One valid call each
    Quick,
    /// Up to 5 calls a tool, with its optional fields and other values of its enums and booleans
    #[default]
    Standard,
    /// Up to 20 calls a tool, then 5 seconds of watching the idle server
    Deep,
}

impl Depth {
    fn calls_per_tool(self) -> usize {
        match self {
            Self::Quick => 1,
            Self::Standard => 5,
            Self::Deep => 20,
        }
    }
}

#[derive(Clone, Debug)]
pub struct PlannedCall {
    pub subject: Subject,
    pub method: &'static str,
    pub params: Value,
}

impl PlannedCall {
    /// What the call passes, as evidence shows it.
    pub fn arguments(&self) -> Value {
        self.params.get("arguments").unwrap_or(&self.params).clone()
    }
}

#[derive(Clone)]
pub struct Planner {
    pub depth: Depth,
    pub seed: u64,
    pub workspace: String,
    /// The folders that the server may ask about: the workspace, and any others that the user named.
    pub roots: Vec<String>,
}

impl Planner {
    pub fn calls(&self, section: Section, item: &Value) -> Vec<PlannedCall> {
        let id = section.id_of(item);
        let call = |method, params| PlannedCall { subject: section.subject(id), method, params };
        match section {
            Section::Tools => {
                let all = self.tool_arguments(id, &item["inputSchema"]).into_iter();
                all.map(|arguments| call("tools/call", json!({"name": id, "arguments": arguments}))).collect()
            }
            Section::Resources => vec![call("resources/read", json!({"uri": id}))],
            Section::ResourceTemplates => vec![call("resources/read", json!({"uri": self.expand(id)}))],
            Section::Prompts => {
                vec![call("prompts/get", json!({"name": id, "arguments": self.prompt_arguments(item)}))]
            }
        }
    }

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
                json!({"action": "accept", "content": instance(&params["requestedSchema"], &self.choices("", 0))})
            }
            _ => return None,
        })
    }

    fn choices<'a>(&'a self, tool: &'a str, variant: usize) -> Choices<'a> {
        Choices { workspace: &self.workspace, tool, seed: self.seed, variant }
    }

    fn tool_arguments(&self, tool: &str, schema: &Value) -> Vec<Value> {
        let mut all = Vec::new();
        let checker = schema::Checker::new(schema);
        for variant in 0..self.depth.calls_per_tool() {
            let arguments = values::valid_instance(schema, &checker, &self.choices(tool, variant));
            // An invalid call is still better than none.
            let arguments = arguments.or_else(|| (variant == 0).then(|| instance(schema, &self.choices(tool, 0))));
            let arguments = arguments.map(|it| if it.is_object() { it } else { json!({}) });
            all.extend(arguments.filter(|arguments| !all.contains(arguments)));
        }
        all
    }

    fn prompt_arguments(&self, prompt: &Value) -> Map<String, Value> {
        let wanted = |argument: &&Value| argument["required"] == true || self.depth != Depth::Quick;
        let fill = |argument: &Value| {
            let name = argument["name"].as_str()?;
            let choices = self.choices(prompt["name"].as_str()?, 0);
            Some((name.to_owned(), strings::by_meaning(name, argument, &choices).into()))
        };
        prompt["arguments"].as_array().into_iter().flatten().filter(wanted).filter_map(fill).collect()
    }

    /// Fills a URI template, leaving out the optional query.
    fn expand(&self, template: &str) -> String {
        let mut pieces = template.split('{');
        let mut uri = pieces.next().unwrap_or_default().to_owned();
        for (expression, rest) in pieces.map(|piece| piece.split_once('}').unwrap_or((piece, ""))) {
            let name = expression.trim_matches(['+', '#', '.', '/', ';', '*']);
            let value = strings::by_meaning(name, &Value::Null, &self.choices(template, 0));
            match expression.chars().next() {
                Some('?' | '&') => {}
                Some(operator @ ('/' | '.' | '#')) => {
                    uri.extend([operator.to_string().as_str(), value.trim_start_matches('/')])
                }
                Some('+') => uri.push_str(&value),
                _ if uri.starts_with("file:") => uri.push_str(value.trim_start_matches('/')),
                _ => uri.extend(url::form_urlencoded::byte_serialize(value.as_bytes())),
            }
            uri.push_str(rest);
        }
        uri
    }
}

/// Sorts tools that make things first and those that remove things last, so that the others find something there.
pub fn call_order(name: &str) -> u8 {
    let has = |verbs: &[&str]| words(name).iter().any(|word| verbs.contains(&word.as_str()));
    if has(&["delete", "remove", "drop", "destroy", "clear", "reset", "move", "close", "kill", "stop", "shutdown"]) {
        2
    } else {
        u8::from(!has(&["create", "add", "init", "new", "write", "insert", "open", "start", "connect"]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planner(depth: Depth) -> Planner {
        Planner { depth, seed: 0, workspace: "/w".to_owned(), roots: Vec::new() }
    }

    fn assert_valid(property: Value) {
        let schema = json!({"type": "object", "required": ["x"], "properties": {"x": property}, "$defs": {
            "node": {"type": "object", "required": ["id", "next"], "properties": {
                "id": {"type": "integer"},
                "children": {"type": "array", "items": {"$ref": "#/$defs/node"}},
                "next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}}}}});
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        for arguments in planner(Depth::Deep).tool_arguments("tool", &schema) {
            assert!(validator.is_valid(&arguments), "{arguments} for {property}");
        }
    }

    #[test]
    fn arguments_fit_their_schema() {
        let schemas = json!([
            {"enum": ["a", 2]},
            {"const": {"k": 1}},
            {"type": "string", "default": null},
            {"type": "string", "minLength": 40, "maxLength": 41},
            {"type": "string", "maxLength": 2},
            {"type": "string", "pattern": "^[A-Z]{2,4}-\\d+$"},
            {"type": "string", "pattern": "^\\w+$", "minLength": 30},
            {"type": "string", "pattern": "^(?!-)[a-f]{3}$"},
            {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
            {"type": "integer", "maximum": -3.5},
            {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5},
            {"type": ["null", "boolean"]},
            {"type": "array", "minItems": 3, "uniqueItems": true, "items": {"type": "string"}},
            {"type": "array", "minItems": 2, "uniqueItems": true, "items": {"enum": [1, 2]}},
            {"type": "array", "prefixItems": [{"type": "integer"}, {"const": "x"}], "items": false},
            {"type": "array", "maxItems": 0},
            {"type": "object", "minProperties": 1, "additionalProperties": {"type": "integer"}},
            {"oneOf": [{"type": "integer"}, {"type": "number"}, {"type": "string"}]},
            {"allOf": [{"required": ["a"], "properties": {"a": {"type": "integer"}}}, {"properties": {"a": {"minimum": 9}}}]},
            {"$ref": "#/$defs/node"},
        ]);
        schemas.as_array().unwrap().iter().cloned().for_each(assert_valid);
        for format in ["date-time", "date", "time", "duration", "email", "uri", "uuid", "ipv4", "ipv6", "hostname"] {
            assert_valid(json!({"type": "string", "format": format}));
        }
    }

    #[test]
    fn any_schema_gives_one_small_call() {
        let mut doubling = json!({"$ref": "#/$defs/0", "$defs": {}});
        for level in 0..60 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            doubling["$defs"][level.to_string()] = json!({"allOf": [next, next]});
        }
        let huge = json!({"type": "array", "minItems": 1e9, "items": {"type": "string", "minLength": 1e9}});
        for schema in [
            json!(null),
            json!("object"),
            json!({"$ref": "#"}),
            json!({"$ref": "https://schemas.test/x"}),
            json!({"required": ["a", "b"], "properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}}),
            json!({"required": ["a"], "properties": {"a": huge}}),
            json!({"required": ["a"], "properties": {"a": {"pattern": "((a{1000}){1000}){1000}"}}}),
            doubling,
        ] {
            let calls = planner(Depth::Quick).tool_arguments("tool", &schema);
            assert!(calls.len() == 1 && calls[0].is_object() && calls[0].to_string().len() < 2 << 20, "{schema}");
        }
    }

    #[test]
    fn standard_depth_varies_enums_booleans_and_optional_fields() {
        let schema = json!({"required": ["mode"], "properties": {"mode": {"enum": ["a", "b", "c"]}, "flag": {"type": "boolean"}}});
        let calls = Value::from(planner(Depth::Standard).tool_arguments("tool", &schema)).to_string();
        for expected in [r#"{"mode":"a"}"#, r#""b""#, r#""c""#, "true", "false"] {
            assert!(calls.contains(expected), "{expected} in {calls}");
        }
    }

    #[test]
    fn templates_are_filled() {
        assert_eq!(planner(Depth::Quick).expand("notes://{userId}/x{?page}"), "notes://1/x");
        assert_eq!(planner(Depth::Quick).expand("file:///{path}"), "file:///w/samples/notes.txt");
    }
}
