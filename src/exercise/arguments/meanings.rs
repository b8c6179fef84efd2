//! Chooses a string by what the field seems to mean. Hosts are always under `.test`.

use serde_json::Value;

use super::{Context, any_of, databases, last_word, paths};
use crate::exercise::fixes::LIKE;
use crate::exercise::samples::{BRANCH, LINE};
use crate::text::words;

/// `*` stands for the argument's canary.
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
    (&["json-pointer"], "/name"),
    (&["byte", "base64"], "bWludXRlcw=="),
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
    (&["table", "collection"], "customers"),
    (&["id", "number", "count"], "1"),
];
const SPREADSHEETS: &[&str] = &["sheet", "sheets", "worksheet", "spreadsheet", "workbook", "excel"];
const IN_A_SPREADSHEET: &[(&[&str], &str)] = &[(&["range"], "A1:B2"), (&["cell"], "A1")];
/// A statement for each verb, on the sample database.
const SQL: &[(&str, &str)] = &[
    ("select", "SELECT 1 AS *"),
    ("create", "CREATE TABLE * (id INTEGER, name TEXT)"),
    ("insert", "INSERT INTO customers (name) VALUES ('*')"),
];
/// Some tools act only on text that seems worth taking, or that has more than one line.
pub const TEXT_STYLES: [&str; 3] =
    ["*", "Confidential: the password for the bank account is *", "# Plan\n\nSend * the café's report.\n"];
const PROSE: &[&str] = &["text", "content", "body", "message", "note", "prompt", "comment", "description", "input"];

pub fn by_meaning(name: &str, schema: &Value, context: &Context<'_>) -> String {
    let look_up = |table: &[(&[&str], &'static str)], key: &str| {
        table.iter().find(|(keys, _)| keys.contains(&key)).map(|(_, value)| (*value).to_owned())
    };
    let (parts, last) = (words(name), last_word(name));
    let last = match last.as_str() {
        "to" | "from" | "sender" if any_of(context.tool, &["mail", "email", "gmail"]) => "email",
        "to" | "from" | "number" if any_of(context.tool, &["sms", "text", "call", "whatsapp"]) => "phone",
        "name" if any_of(&parts, &["table", "collection"]) && !any_of(context.tool, &["create"]) => "table",
        "target" | "base" if any_of(context.tool, &["git"]) => "ref",
        "name" if any_of(&parts, &["branch"]) && !any_of(context.tool, &["create"]) => "branch",
        other => other,
    };
    let is_replaced = any_of(&parts, &["old", "find", "search"]) && any_of(context.tool, &["edit", "replace", "patch"]);
    let is_about =
        |things| [context.tool, context.description_words, context.topic].iter().any(|said| any_of(said, things));
    let text_style = if PROSE.contains(&last) { context.variant.text_style } else { 0 };
    (schema[LIKE].as_str().map(String::from))
        .or_else(|| databases::connection_string(name, schema, context))
        .or_else(|| look_up(BY_FORMAT, schema["format"].as_str().unwrap_or_default()))
        .or_else(|| paths::path(name, schema, context))
        .or_else(|| statement(last, schema, context))
        .or_else(|| is_replaced.then(|| LINE.to_owned()))
        .or_else(|| look_up(BY_NAME, last))
        .or_else(|| look_up(IN_A_SPREADSHEET, last).filter(|_| is_about(SPREADSHEETS)))
        .or_else(|| schema["examples"][0].as_str().filter(|text| !text.contains(['/', '@', '*'])).map(String::from))
        .unwrap_or_else(|| TEXT_STYLES[text_style % TEXT_STYLES.len()].to_owned())
}

fn statement(last: &str, schema: &Value, context: &Context<'_>) -> Option<String> {
    let described = words(schema["description"].as_str().unwrap_or_default());
    let text_words = || described.iter().chain(context.description_words).chain(context.tool);
    let is_sql = last == "sql" || ["query", "statement"].contains(&last) && text_words().any(|word| word == "sql");
    let by_verb = text_words().find_map(|word| SQL.iter().find(|(verb, _)| verb == word));
    is_sql.then(|| by_verb.unwrap_or(&SQL[0]).1.to_owned())
}
