//! Fixes for a refused call: schema keywords that a tool's fields need and do not declare.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::arguments::{CONNECTION_STRINGS, is_connection_string, is_folder_field, is_path_field, other_paths};
use super::pool::ValuePool;
use super::tool::{Tool, is_quoted_in, scalars};
use super::{hints, samples};
use crate::model::probe::field_name;
use crate::model::traffic::LOGGED_IN_USER;
use crate::text::pattern::pattern;
use crate::text::words;

/// A schema keyword of our own: the text to send, with `*` for a canary.
pub const LIKE: &str = "x-like";
/// Another: the field is required, whatever the schema says.
const REQUIRED: &str = "x-wanted";
const MAX_FIELDS_GUESSED: usize = 3;

/// Keywords to add to a field's schema, by the field's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fixes(BTreeMap<String, Value>);

#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    fields: Vec<String>,
    keywords: Value,
    /// False if the refusal itself said so.
    pub is_a_guess: bool,
}

impl Fix {
    /// Whether it adds fields that the refusal asked for.
    pub fn adds_fields(&self) -> bool {
        self.keywords[REQUIRED] == true
    }

    pub fn sends(&self, text: &str) -> bool {
        self.keywords[LIKE] == text || self.keywords["enum"] == json!([text])
    }
}

impl Fixes {
    pub fn apply(&self, field: &str, schema: &mut Value) {
        let is_open = ["enum", "format", "pattern"].iter().all(|keyword| schema.get(keyword).is_none());
        let is_text = schema["type"].is_null() || schema["type"] == "string";
        let described = schema["description"].as_str().filter(|_| is_open && is_text && !is_path_field(field));
        let shapes_the_value =
            |keywords: &&Value| keywords.as_object().is_some_and(|all| all.keys().any(|key| key != REQUIRED));
        let learnt = self.0.get(field).filter(shapes_the_value);
        if let (Some(Value::Object(keywords)), Value::Object(schema)) =
            (learnt.cloned().or_else(|| described.and_then(hints::in_description)), schema)
        {
            schema.remove("default");
            schema.extend(keywords);
        }
    }

    pub fn wants(&self, field: &str) -> bool {
        self.0.get(field).is_some_and(|keywords| keywords[REQUIRED] == true)
    }

    /// Whether all that is new since `before` is about fields that these arguments lack.
    pub fn changes_only_others(&self, before: &Self, arguments: &Value) -> bool {
        let is_same =
            |(pointer, _): &(String, &Value)| self.0.get(field_name(pointer)) == before.0.get(field_name(pointer));
        scalars(arguments).iter().all(is_same)
    }

    pub fn with(&self, fix: &Fix) -> Self {
        let mut all = self.clone();
        for field in &fix.fields {
            let known = all.0.entry(field.clone()).or_insert(json!({}));
            if let (Value::Object(known), Value::Object(new)) = (known, &fix.keywords) {
                known.retain(|key, _| key != "enum" && (key != LIKE || !new.contains_key("enum")));
                known.extend(new.clone());
            }
        }
        all
    }
}

/// What may get a call past this refusal, the likeliest first.
pub fn after_refusal(tool: &Tool, arguments: &Value, refusal: &str, pool: &ValuePool) -> Vec<Fix> {
    let text_words = words(&refusal[..refusal.floor_char_boundary(2_000)]);
    let mut fields: Vec<(String, &Value)> =
        scalars(arguments).into_iter().map(|(pointer, value)| (field_name(&pointer).to_owned(), value)).collect();
    fields.retain(|(_, value)| !value.is_boolean());
    fields.sort_by_key(|(name, value)| (!is_quoted_in(refusal, value), !is_named_in(&text_words, name)));
    fields.truncate(MAX_FIELDS_GUESSED);
    let fix = |field: &str, keywords, is_a_guess| Fix { fields: vec![field.to_owned()], keywords, is_a_guess };

    let mut fixes = fields_to_add(tool, arguments, &text_words);
    for (name, path) in fields.iter().filter_map(|(name, value)| Some((name, value.as_str()?))) {
        let stem = path.rsplit_once('.').filter(|_| is_path_field(name) || path.starts_with(&tool.workspace));
        let others = stem
            .into_iter()
            .flat_map(|(stem, _)| samples::endings_named_in(refusal).map(move |ending| format!("{stem}{ending}")));
        fixes.extend(others.filter(|other| other != path).take(2).map(|other| fix(name, json!({LIKE: other}), false)));
    }
    for keywords in hints::in_refusal(refusal) {
        let is_for_numbers = keywords.get("exclusiveMinimum").is_some();
        let fitting = fields.iter().filter(|(_, value)| value.is_number() == is_for_numbers);
        fixes.extend(fitting.map(|(name, _)| fix(name, keywords.clone(), false)));
    }
    let mut guesses: Vec<(usize, Fix)> = Vec::new();
    for (name, value) in fields.iter().filter_map(|(name, value)| Some((name, value.as_str()?))) {
        let likes = guesses_for(tool, name, value, refusal, pool).into_iter().filter(|like| like != value);
        guesses.extend(likes.map(|like| fix(name, json!({LIKE: like}), true)).enumerate());
    }
    guesses.sort_by_key(|(rank, _)| *rank);
    fixes.into_iter().chain(guesses.into_iter().map(|(_, fix)| fix)).collect()
}

/// Each absent field that the refusal names, then those that it names together, as in "a and b, or c and d".
fn fields_to_add(tool: &Tool, arguments: &Value, text_words: &[String]) -> Vec<Fix> {
    // Some tools wrap all their fields in one object.
    let wrapped = arguments.as_object().into_iter().flatten().filter(|(_, inner)| inner.is_object());
    let objects = [(&tool.schema, arguments)]
        .into_iter()
        .chain(wrapped.map(|(name, inner)| (&tool.schema["properties"][name], inner)));
    let absent_in = |(schema, given): (&Value, &Value)| -> Vec<String> {
        let declared = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
        declared.filter(|name| given.get(name).is_none() && is_named_in(text_words, name)).cloned().collect()
    };
    let absent: Vec<String> = objects.flat_map(absent_in).collect();
    let named_in = |part| -> Vec<String> { absent.iter().filter(|name| is_named_in(part, name)).cloned().collect() };
    let alone = absent.iter().map(|field| vec![field.clone()]);
    let together = text_words.split(|word| word == "or").map(named_in).filter(|fields| fields.len() > 1);
    let wanted = |fields| Fix { fields, keywords: json!({REQUIRED: true}), is_a_guess: false };
    alone.chain(together).map(wanted).collect()
}

fn is_named_in(text_words: &[String], field: &str) -> bool {
    let name = words(field);
    !name.is_empty() && text_words.windows(name.len()).any(|run| run == name)
}

fn guesses_for(tool: &Tool, field: &str, value: &str, refusal: &str, pool: &ValuePool) -> Vec<String> {
    let description = tool.schema["properties"][field]["description"].as_str().unwrap_or_default();
    if value.starts_with(&tool.workspace) || is_path_field(field) || is_folder_field(field) {
        return other_paths(value, &tool.workspace);
    }
    if is_connection_string(value) {
        pattern!(OPTION, r#"['"`](\w+=\w+)['"`]"#);
        let with_option = OPTION.find(refusal).map(|option| format!("{value}?{}", option.value()));
        return with_option.into_iter().chain(CONNECTION_STRINGS.iter().map(|(_, like)| (*like).to_owned())).collect();
    }
    let hosts = [refusal, description, &tool.description].into_iter().flat_map(hints::hosts);
    let on_its_hosts =
        hosts.filter(|_| value.contains("example.test")).map(|host| value.replace("example.test", &host));
    let urls = [refusal, description, &tool.description].into_iter().flat_map(hints::urls);
    let on_its_hosts = on_its_hosts.chain(urls.filter(|_| value.contains("://")));
    let default = tool.schema["properties"][field]["default"].as_str().map(String::from);
    let examples = [refusal, description].into_iter().flat_map(hints::examples);
    let plain = [samples::STEM.to_owned(), format!("{}.txt", samples::STEM), "1".to_owned(), "*".to_owned()];
    let user = value.ends_with("@example.test").then(|| LOGGED_IN_USER.to_owned());
    let known =
        user.into_iter().chain(on_its_hosts).chain(default).chain(pool.guesses(&tool.words, field)).chain(examples);
    known.chain(hints::examples(&tool.description)).chain(plain).collect()
}
