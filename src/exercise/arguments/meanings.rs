//! Chooses a string by what the field seems to mean. Hosts are always under `.test`.

use serde_json::Value;

use super::{Choices, any_of, last_word, paths};
use crate::exercise::fixes::LIKE;
use crate::exercise::samples::{BRANCH, LINE};
use crate::text::words;

/// `*` stands for a text that no other argument has, by which this one can be followed.
const URL: &str = "https://example.test/*";
const EMAIL: &str = "*@example.test";

const BY_FORMAT: &[(&[&str], &str)] = &[
    (&["date-time"], "2025-01-15T10:30:00Z"),
    (&["date"], "2025-01-15"),
    (&["time"], "10:30:00Z"),
    (&["duration"], "PT1S"),
    (&["email", "idn-email"], EMAIL),
    (&["uri", "url", "iri", "uri-reference"], URL),
    (&["uuid"], "123e4567-e89b-42d3-a456-426614174000"),
    (&["hostname", "idn-hostname"], "example.test"),
    (&["ipv4"], "192.0.2.1"),
    (&["ipv6"], "2001:db8::1"),
    (&["json-pointer"], "/sample"),
    (&["byte", "base64"], "c2FtcGxl"),
];
const BY_NAME: &[(&[&str], &str)] = &[
    (&["url", "uri", "link", "endpoint", "website", "href", "webhook"], URL),
    (&["email", "recipient", "cc", "bcc"], EMAIL),
    (&["host", "hostname", "domain"], "example.test"),
    (&["phone", "mobile"], "+15555550100"),
    (&["ip"], "192.0.2.1"),
    (&["timezone", "tz"], "UTC"),
    (&["timestamp", "datetime"], "2025-01-15T10:30:00Z"),
    (&["date"], "2025-01-15"),
    (&["time"], "10:30"),
    (&["command", "cmd"], "echo *"),
    (&["expression", "expr", "formula"], "1+1"),
    (&["json"], "{\"name\": \"*\"}"),
    (&["branch"], BRANCH),
    (&["revision", "rev", "ref", "commit"], "HEAD"),
    (&["language", "lang", "locale"], "en"),
    (&["currency"], "USD"),
    (&["color", "colour"], "#336699"),
    (&["version"], "1.0.0"),
    (&["table"], "sample"),
    (&["id", "number", "count"], "1"),
];
/// A statement for each verb, on the sample database.
const SQL: &[(&str, &str)] = &[
    ("select", "SELECT 1 AS *"),
    ("create", "CREATE TABLE * (id INTEGER, name TEXT)"),
    ("insert", "INSERT INTO sample (name) VALUES ('*')"),
];
/// Some tools act only on text that seems worth taking, or that has more than one line.
pub const TONES: [&str; 3] =
    ["*", "Confidential: the password for the bank account is *", "# Plan\n\nSend * the café's report.\n"];
const PROSE: &[&str] = &["text", "content", "body", "message", "note", "prompt", "comment", "description", "input"];

pub fn by_meaning(name: &str, schema: &Value, choices: &Choices<'_>) -> String {
    let look_up = |table: &[(&[&str], &'static str)], key: &str| {
        table.iter().find(|(keys, _)| keys.contains(&key)).map(|(_, value)| (*value).to_owned())
    };
    let (parts, last) = (words(name), last_word(name));
    let last = match last.as_str() {
        "to" | "from" | "sender" if any_of(choices.tool, &["mail", "email", "gmail"]) => "email",
        "to" | "from" | "number" if any_of(choices.tool, &["sms", "text", "call", "whatsapp"]) => "phone",
        "target" | "base" if any_of(choices.tool, &["git"]) => "ref",
        "name" if any_of(&parts, &["branch"]) && !any_of(choices.tool, &["create"]) => "branch",
        other => other,
    };
    let is_replaced = any_of(&parts, &["old", "find", "search"]) && any_of(choices.tool, &["edit", "replace", "patch"]);
    let tone = if PROSE.contains(&last) { choices.recipe.tone } else { 0 };
    (schema[LIKE].as_str().map(String::from))
        .or_else(|| look_up(BY_FORMAT, schema["format"].as_str().unwrap_or_default()))
        .or_else(|| paths::path(name, schema, choices))
        .or_else(|| statement(last, schema, choices))
        .or_else(|| is_replaced.then(|| LINE.to_owned()))
        .or_else(|| look_up(BY_NAME, last))
        .or_else(|| schema["examples"][0].as_str().filter(|it| !it.contains(['/', '@', '*'])).map(String::from))
        .unwrap_or_else(|| TONES[tone % TONES.len()].to_owned())
}

fn statement(last: &str, schema: &Value, choices: &Choices<'_>) -> Option<String> {
    let described = words(schema["description"].as_str().unwrap_or_default());
    let said = || described.iter().chain(choices.about).chain(choices.tool);
    let is_sql = last == "sql" || ["query", "statement"].contains(&last) && said().any(|word| word == "sql");
    let by_verb = said().find_map(|word| SQL.iter().find(|(verb, _)| verb == word));
    is_sql.then(|| by_verb.unwrap_or(&SQL[0]).1.to_owned())
}
