//! Reads what a value should look like from a description or a refusal, as keywords of a schema.

use serde_json::{Value, json};

use super::fixes::LIKE;
use super::samples::STEM;
use crate::text::pattern::pattern;

const MAX_TEXT_BYTES: usize = 2_000;
const MAX_OPTIONS: usize = 40;

/// The first phrase that is found decides.
const FORMS: &[(&[&str], &str)] = &[
    (
        &["yyyy-mm-ddt", "rfc 3339", "rfc3339", "iso datetime", "iso timestamp", "valid datetime"],
        "2025-01-15T10:30:00Z",
    ),
    (&["yyyy-mm-dd hh:mm:ss", "%y-%m-%d %h:%m:%s"], "2025-01-15 10:30:00"),
    (&["yyyy-mm-dd hh:mm", "%y-%m-%d %h:%m"], "2025-01-15 10:30"),
    (
        &["yyyy-mm-dd", "%y-%m-%d", "iso date", "isoformat", "iso 8601 date", "valid date", "iso-8601 date"],
        "2025-01-15",
    ),
    (&["iso 8601", "iso8601", "iso-8601", "iso format"], "2025-01-15T10:30:00Z"),
    (&["dd/mm/yyyy", "mm/dd/yyyy"], "01/02/2025"),
    (&["hh:mm:ss"], "10:30:00"),
    (&["hh:mm"], "10:30"),
    (&["a uuid", "valid uuid", "hexadecimal uuid"], "123e4567-e89b-42d3-a456-426614174000"),
    (&["valid email", "an email address", "invalid email"], "*@example.test"),
    (&["valid url", "be a url", "http(s)", "http or https", "unknown url type", "url to "], "https://example.test/*"),
    (&["valid json", "json string", "jsondecode", "expecting value", "json-encoded"], "{\"name\": \"*\"}"),
    (&["base64"], "bWludXRlcw=="),
    (&["valid ip", "ipv4"], "192.0.2.1"),
    (&["cron expression"], "0 9 1 1 1"),
    (&["owner/repo", "owner/name"], "example/*"),
    (&["hexadecimal", "hex string", "hex digits"], "6d696e7574657300"),
    (&["invalid literal for int", "be numeric", "be a number", "be an integer", "only digits", "to float"], "1"),
];

/// A description is only a guide, so only its surest forms count. A refusal is read more eagerly.
pub fn in_description(text: &str) -> Option<Value> {
    let text = start_of(text);
    options(text, false).or_else(|| form(text)).or_else(|| quoted_choices(text))
}

/// "Whether to list local ones ('local') or all ('all')".
fn quoted_choices(text: &str) -> Option<Value> {
    pattern!(QUOTED, r#"\(['"`]([a-z][\w-]*)['"`]\)|['"`]([a-z][\w-]*)['"`] (?:for|to|=|-) "#);
    let found: Vec<&str> = QUOTED.find_all(text).map(|found| found.value()).take(MAX_OPTIONS).collect();
    (found.len() > 1 && examples(text).is_empty()).then(|| json!({"enum": found}))
}

/// The likeliest first.
pub fn in_refusal(text: &str) -> Vec<Value> {
    pattern!(LENGTH, r"(at least|at most|exactly|more than|be) (\d{1,4}) (characters|chars|digits)");
    pattern!(RANGE, r"(?:between|at least|greater than(?: or equal to)?|>=?|minimum(?: is| of)?) (-?\d{1,9})\b");
    pattern!(
        END,
        r#"(start|begin|end)(?:s|n?ing)? (?:with|in):? (?:the prefix |an? )?\\?['"`]?([\w./:@#-]*[\w/:@#-])"#
    );
    pattern!(EXTENSION, r#"[ '"*(]\.([a-z]{2,5})\b"#);
    pattern!(PATTERN, r"\^[!-~]{2,200}\$");
    let text = start_of(text);
    let length = LENGTH.find(text).and_then(|found| {
        let count: usize = found.group(2)?.parse().ok()?;
        Some(match (found.group(1)?, found.group(3)?) {
            (_, "digits") => json!({LIKE: "1".repeat(count)}),
            ("at least", _) => json!({"minLength": count}),
            ("at most" | "more than", _) => json!({"maxLength": count}),
            _ => json!({"minLength": count, "maxLength": count}),
        })
    });
    let range = RANGE.find(text).and_then(|found| found.value().parse::<i64>().ok());
    let end = END.find(text).map(|found| match found.group(2).unwrap_or_default() {
        suffix if found.value().eq_ignore_ascii_case("end") => json!({LIKE: format!("{STEM}{suffix}")}),
        prefix if prefix.starts_with("http") && prefix.contains('.') => {
            json!({LIKE: format!("{}/*", prefix.trim_end_matches('/'))})
        }
        prefix if prefix.starts_with("http") => json!({"format": "uri"}),
        prefix => json!({LIKE: format!("{prefix}*")}),
    });
    let pattern = PATTERN.find(text).map(|found| json!({"pattern": found.value().replace("\\\\", "\\")}));
    let range = range.map(|min| json!({"exclusiveMinimum": min}));
    let extension = EXTENSION.find(text).map(|found| json!({LIKE: format!("{STEM}.{}", found.value())}));
    [options(text, true), pattern, end, form(text), length, range, extension].into_iter().flatten().collect()
}

/// The fields that a refusal says are missing or of another type, as the usual validators word it: the path to each, and
/// its type.
pub fn missing_fields(text: &str) -> Vec<(Vec<String>, &str)> {
    pattern!(ZOD, r#""expected": *"(string|number|boolean|array|object)"[^{}]*?"path": *\[([^\]]+)\]"#);
    pattern!(NAMED,
        r#"KeyError\(['"](\w+)|['"](\w+)['"] is a required property|(\w+)\n +Field required"#
        r#"|missing (?:\d )?(?:required )?(?:positional )?(?:argument|parameter|field)s?:? ['"]?(\w+)"#);
    let text = start_of(text);
    let parts = |path: &str| path.split(',').map(|part| part.trim().trim_matches('"').to_owned()).collect();
    let typed = ZOD.find_all(text).filter_map(|found| Some((parts(found.group(2)?), found.group(1)?)));
    typed.chain(NAMED.find_all(text).map(|found| (vec![found.value().to_owned()], "string"))).collect()
}

/// The values that a text gives as examples.
pub fn examples(text: &str) -> Vec<String> {
    pattern!(EXAMPLE, r"(?:e\.g\.|for example|examples?|such as|like|try)[,:]? +" r#"(?:['"`]([^'"`\n]{1,80})['"`]|(\w[\w./:@+-]*\w))"#);
    let found = EXAMPLE.find_all(start_of(text)).map(|found| found.value().to_owned());
    found.filter(|example| !example.starts_with(['/', '~'])).take(3).collect()
}

/// The whole addresses in a text, which show what a tool takes better than their hosts do.
pub fn urls(text: &str) -> Vec<String> {
    pattern!(URL, r"https?://[\w.-]+\.[a-z]+/[\w./%?=&+@~-]*\w(?:$|[^\w./%?=&+@~{<$:-]|\.\s|\.$)");
    let whole = |found: &str| found.trim_end_matches(|last: char| !last.is_alphanumeric()).to_owned();
    URL.find_all(start_of(text)).map(|found| whole(found.text())).take(2).collect()
}

/// Host names in a text, other than in examples.
pub fn hosts(text: &str) -> Vec<String> {
    pattern!(HOST, r"\b(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev|ai|co|gov|edu|app|test|example)\b");
    let found = HOST.find_all(start_of(text)).map(|host| host.value().to_owned());
    found.filter(|host| host != "example.test").take(3).collect()
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

fn form(text: &str) -> Option<Value> {
    let text = text.to_lowercase();
    let form = FORMS.iter().find(|(phrases, _)| phrases.iter().any(|phrase| text.contains(phrase)));
    form.map(|(_, like)| json!({LIKE: like}))
}

fn options(text: &str, is_refusal: bool) -> Option<Value> {
    pattern!(LEAD,
        r"\b(?:(?:must be |should be |expected |can be )?(one of(?: the following)?|choose from|options:|choices:"
        r"|(?:allowed|valid|supported|available|possible|known|permitted|accepted)(?: \w+){0,2}(?: are:?|:))"
        r"|must be|should be|expected|use|only|either|can be):? *");
    pattern!(ITEM,
        r#"^[\[({ \n*-]*(?:\\?['"`]([^'"`\\\n]{1,60})\\?['"`]|(\w(?:[\w./:+-]*\w)?))"#
        r"(?: \([^)]*\))?(,? or |,? and |, *| *\| *)?");
    LEAD.find_all(text).find_map(|lead| {
        let (mut rest, mut found, mut are_quoted) = (lead.rest(), Vec::new(), true);
        while let Some(item) = ITEM.find(rest).filter(|_| found.len() < MAX_OPTIONS) {
            if are_quoted && !found.is_empty() && item.group(1).is_none() {
                break;
            }
            are_quoted &= item.group(1).is_some();
            found.push(item.value());
            rest = if item.group(3).is_some() { item.rest() } else { "" };
        }
        let is_a_list = match (lead.group(1).is_some(), found.len()) {
            (true, count) => count > 1 || is_refusal && count == 1,
            (false, count) => count > 1 && (are_quoted || is_refusal) || is_refusal && are_quoted && count == 1,
        };
        is_a_list.then(|| json!({"enum": found}))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_says_what_to_send() {
        let cases = json!([
            ["mode must be one of: fast, slow or off.", {"enum": ["fast", "slow", "off"]}],
            ["ValueError(\"unit must be one of ['km', 'mi']\")", {"enum": ["km", "mi"]}],
            ["Expected 'a' | 'b', received 'x'", {"enum": ["a", "b"]}],
            ["Input should be 'up' or 'down'", {"enum": ["up", "down"]}],
            ["Unknown city. Available cities: Oslo, Lima", {"enum": ["Oslo", "Lima"]}],
            ["expected an ISO date", {LIKE: "2025-01-15"}],
            ["time data 'x' does not match format '%Y-%m-%d'", {LIKE: "2025-01-15"}],
            ["the id must start with 'ORD-'", {LIKE: "ORD-*"}],
            ["must be a path starting with \\\"/\\\"", {LIKE: "/*"}],
            ["code must match ^[A-Z]{3}$", {"pattern": "^[A-Z]{3}$"}],
            ["needs at least 30 characters", {"minLength": 30}],
            ["year must be between 1900 and 2100", {"exclusiveMinimum": 1900}],
            ["only .csv files can be read", {LIKE: "handover.csv"}],
        ]);
        for case in cases.as_array().unwrap() {
            assert_eq!(in_refusal(case[0].as_str().unwrap()).first(), Some(&case[1]), "{}", case[0]);
        }
    }

    #[test]
    fn prose_is_not_taken_for_a_list() {
        for text in ["Can be long, short or empty", "Only letters, digits and spaces", "Use this to search"] {
            assert_eq!(in_description(text), None, "{text}");
        }
        assert_eq!(in_description("Local ones ('local') or all ('all')"), Some(json!({"enum": ["local", "all"]})));
        assert_eq!(in_description("Either 'asc' (default) or 'desc'"), Some(json!({"enum": ["asc", "desc"]})));
    }
}
