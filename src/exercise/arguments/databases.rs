//! Chooses what a tool needs in order to connect to one of the imitation databases.

use serde_json::Value;

use super::{Context, any_of};
use crate::model::manifest::Manifest;
use crate::text::words;

/// By the start of a word that names the database.
pub const CONNECTION_STRINGS: [(&str, &str); 4] = [
    ("postgre", "postgresql://app@db.example.test:5432/app"),
    ("mysql", "mysql://app@db.example.test:3306/app"),
    ("mongo", "mongodb://db.example.test:27017/app"),
    ("redis", "redis://db.example.test:6379/0"),
];

pub fn is_connection_string(value: &str) -> bool {
    CONNECTION_STRINGS.iter().any(|(_, known)| *known == value)
}

pub fn topic_of(manifest: &Manifest) -> Vec<String> {
    let mut topic = words(manifest.server["serverInfo"]["name"].as_str().unwrap_or_default());
    let described: Vec<String> =
        manifest.tools.iter().filter_map(|tool| Some(tool["description"].as_str()?.to_lowercase())).collect();
    let mentions = |name: &str| described.iter().filter(|text| text.contains(name)).count();
    let most_named = CONNECTION_STRINGS.iter().rev().map(|(name, _)| *name).max_by_key(|name| mentions(name));
    topic.extend(most_named.filter(|name| mentions(name) > 0).map(String::from));
    topic
}

/// That of the database which the field, its tool or the server names.
fn named(field: &[String], schema: &Value, context: &Context<'_>) -> Option<&'static str> {
    let described = words(schema["description"].as_str().unwrap_or_default());
    let texts = [field, &described, context.tool, context.description_words, context.topic].map(<[String]>::concat);
    let in_text =
        |text: &String| CONNECTION_STRINGS.iter().filter_map(|(name, like)| Some((text.find(name)?, *like))).min();
    texts.iter().find_map(in_text).map(|(_, like)| like)
}

pub fn connection_string(field: &str, schema: &Value, context: &Context<'_>) -> Option<String> {
    let field = words(field);
    let is_an_address = any_of(&field, &["url", "uri"]);
    let is_sure = any_of(&field, &["dsn"])
        || any_of(&field, &["connection", "conn", "database", "db"])
            && (is_an_address || any_of(&field, &["string", "str"]));
    let is_likely = is_an_address && any_of(context.tool, &["connect", "connection"]);
    let named = (is_sure || is_likely).then(|| named(&field, schema, context)).flatten();
    named.or(is_sure.then_some(CONNECTION_STRINGS[0].1)).map(String::from)
}

pub fn port(field: &str, schema: &Value, context: &Context<'_>) -> Option<u16> {
    let field = Some(words(field)).filter(|field| any_of(field, &["port"]))?;
    url::Url::parse(named(&field, schema, context)?).ok()?.port()
}
