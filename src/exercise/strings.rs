//! Chooses a string by what the field seems to mean. Hosts are always under `.test`, and paths in the workspace.

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::Value;

use super::values::Choices;
use crate::model::text::{sha256, words};
use crate::model::traffic::{ARGUMENT_LETTERS, ARGUMENT_WORD};

pub const SAMPLE_FILE: &str = "samples/notes.txt";
const LONGEST: usize = 8192;
const LONGEST_PATTERN: usize = 1000;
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
    (&["url", "uri", "link", "endpoint", "website", "href"], URL),
    (&["email", "recipient", "cc", "bcc"], EMAIL),
    (&["host", "hostname", "domain"], "example.test"),
    (&["phone", "mobile"], "+15555550100"),
    (&["ip"], "192.0.2.1"),
    (&["timezone", "tz"], "UTC"),
    (&["timestamp", "datetime"], "2025-01-15T10:30:00Z"),
    (&["date"], "2025-01-15"),
    (&["time"], "10:30"),
    (&["sql"], "SELECT 1"),
    (&["command", "cmd"], "echo sample"),
    (&["expression", "formula"], "1+1"),
    (&["json"], "{}"),
    (&["branch"], "main"),
    (&["revision", "ref", "commit"], "HEAD"),
    (&["language", "lang", "locale"], "en"),
    (&["id", "number", "count"], "1"),
];

pub fn string(name: &str, schema: &Value, choices: &Choices<'_>, rng: &mut StdRng) -> String {
    let bound = |keyword: &str| schema[keyword].as_f64().map(|bound| (bound as usize).min(LONGEST));
    let (shortest, longest) = (bound("minLength").unwrap_or(0), bound("maxLength").unwrap_or(LONGEST));
    let mut natural: String = by_meaning(name, schema, choices).chars().take(longest).collect();
    natural.extend(std::iter::repeat_n('x', shortest.saturating_sub(natural.chars().count())));
    let Some(pattern) = schema["pattern"].as_str().filter(|it| it.len() <= LONGEST_PATTERN).map(simplified) else {
        return natural;
    };
    if regex::RegexBuilder::new(&pattern).size_limit(1 << 20).build().is_ok_and(|it| it.is_match(&natural)) {
        return natural;
    }
    let generator = rand_regex::Regex::compile(&without_anchors(&pattern), (shortest as u32 * 2).max(6)).ok();
    let Some(generator) = generator.filter(|it| it.capacity() <= LONGEST * 8) else { return natural };
    let samples = (0..40).filter_map(|_| String::from_utf8(rng.sample(&generator)).ok());
    let fitting = samples.filter(|text| (shortest..=longest).contains(&text.chars().count()));
    fitting
        .min_by_key(|text| (text.is_empty(), text.chars().filter(|it| !it.is_ascii_alphanumeric()).count()))
        .unwrap_or(natural)
}

pub fn by_meaning(name: &str, schema: &Value, choices: &Choices<'_>) -> String {
    let look_up = |table: &[(&[&str], &str)], key: &str| {
        table.iter().find(|(keys, _)| keys.contains(&key)).map(|(_, value)| (*value).to_owned())
    };
    let name = words(name);
    let last = name.last().map_or("", |word| word.strip_suffix('s').filter(|it| it.len() > 1).unwrap_or(word));
    let is_about = |topics: &[&str]| words(choices.tool).iter().any(|word| topics.contains(&word.as_str()));
    let last = match last {
        "to" | "from" | "sender" if is_about(&["mail", "email", "gmail"]) => "email",
        "to" | "from" | "number" if is_about(&["sms", "text", "call", "whatsapp"]) => "phone",
        other => other,
    };
    let own = sha256(format!("{} {} {name:?} {}", choices.seed, choices.tool, choices.variant));
    let letters = own
        .as_bytes()
        .chunks(2)
        .take(ARGUMENT_LETTERS)
        .map(|pair| (b'a' + (pair[0] % 26 * 7 + pair[1] % 26) % 26) as char);
    let mark: String = ARGUMENT_WORD.chars().chain(letters).collect();
    look_up(BY_FORMAT, schema["format"].as_str().unwrap_or_default())
        .or_else(|| path(&name, last, schema, choices))
        .or_else(|| look_up(BY_NAME, last))
        .map(|value| value.replace('*', &mark))
        .or_else(|| schema["examples"][0].as_str().filter(|it| !it.contains(['/', '@'])).map(String::from))
        .unwrap_or(mark)
}

fn path(name: &[String], last: &str, schema: &Value, choices: &Choices<'_>) -> Option<String> {
    const FOLDER: &[&str] = &["dir", "directory", "directorie", "folder", "root", "cwd", "workspace"];
    let tool = words(choices.tool);
    let any_of = |text: &[String], wanted: &[&str]| text.iter().any(|word| wanted.contains(&word.as_str()));
    let is_about_files = any_of(&tool, &["file", "files"]) && ["source", "destination", "target"].contains(&last);
    let is_path = ["path", "file", "filename", "filepath"].contains(&last) || FOLDER.contains(&last);
    if !is_path && !is_about_files && !schema["format"].as_str().is_some_and(|format| format.ends_with("path")) {
        return None;
    }
    let is_folder = any_of(name, FOLDER) || any_of(&tool, FOLDER) || any_of(&tool, &["list", "search", "find", "tree"]);
    let is_new = any_of(name, &["destination", "dest", "output", "new"]) || any_of(&tool, &["create", "write", "save"]);
    let workspace = choices.workspace;
    let verb: String = tool.first().map_or("new", String::as_str).chars().take(20).collect();
    let new_name = format!("{workspace}/samples/{verb}{}", choices.variant);
    Some(match (is_folder, is_new) {
        _ if any_of(name, &["repo", "repository", "project", "root"]) => workspace.to_owned(),
        (true, false) => format!("{workspace}/samples"),
        (true, true) => new_name,
        (false, true) => format!("{new_name}.txt"),
        (false, false) => format!("{workspace}/{SAMPLE_FILE}"),
    })
}

/// JSON Schema's classes are ASCII, and Rust's engine has no look-around. The checker has the last word.
fn simplified(pattern: &str) -> String {
    let mut simple = String::new();
    let mut characters = pattern.char_indices();
    let mut skipped_depth = 0;
    while let Some((at, character)) = characters.next() {
        let escaped = if character == '\\' { characters.next().map(|(_, it)| it) } else { None };
        let opens_look_around = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[at..].starts_with(start));
        if skipped_depth > 0 || opens_look_around {
            skipped_depth += i32::from(character == '(') - i32::from(character == ')');
            continue;
        }
        match escaped {
            Some('d') => simple.push_str("[0-9]"),
            Some('w') => simple.push_str("[0-9A-Za-z_]"),
            Some('s') => simple.push_str("[ ]"),
            Some('S') => simple.push_str("[!-~]"),
            Some('b') => {}
            Some(other) => simple.extend(['\\', other]),
            None => simple.push(character),
        }
    }
    simple
}

fn without_anchors(pattern: &str) -> String {
    let mut plain = String::new();
    let (mut classes, mut is_escaped) = (0, false);
    for character in pattern.chars() {
        match character {
            _ if is_escaped => plain.push(character),
            '^' | '$' if classes == 0 => {}
            '.' if classes == 0 => plain.push_str("[a-z]"),
            _ => {
                classes += i32::from(character == '[') - i32::from(character == ']' && classes > 0);
                plain.push(character);
            }
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    plain
}
