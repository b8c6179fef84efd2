//! Removes known secret values from whatever a server sends back.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::values::REDACTED;

/// A shorter value cannot be told from ordinary text, so it is not searched for.
const MIN_SECRET_BYTES: usize = 6;
/// A shorter value counts only where it stands as a whole word.
const MIN_BYTES_INSIDE_WORDS: usize = 12;
/// Output is often cut short, so the start of a long secret counts too.
const PREFIX_BYTES: usize = 24;

#[derive(Clone, Default)]
pub struct Redactor {
    spellings: Option<AhoCorasick>,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let lines = secrets.into_iter().flat_map(str::lines).filter(|line| !line.starts_with("-----"));
        let spellings: Vec<String> = lines.filter(|line| line.len() >= MIN_SECRET_BYTES).flat_map(spellings).collect();
        if spellings.is_empty() {
            return Self::default();
        }
        // Host names lose their letter case.
        let matcher =
            AhoCorasick::builder().ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest).build(spellings);
        Self { spellings: Some(matcher.expect("an environment is far smaller than the automaton's limit")) }
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_none()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(spellings) = &self.spellings else { return Cow::Borrowed(text) };
        let mut clean = String::new();
        let mut copied = 0;
        for found in spellings.find_iter(text) {
            let before = &text.as_bytes()[..found.start()];
            // The `n` of an escaped newline does not join a word.
            let follows_word =
                before.last().is_some_and(u8::is_ascii_alphanumeric) && before.iter().rev().nth(1) != Some(&b'\\');
            let inside_word = follows_word || text.as_bytes().get(found.end()).is_some_and(u8::is_ascii_alphanumeric);
            if found.len() >= MIN_BYTES_INSIDE_WORDS || !inside_word {
                clean.push_str(&text[copied..found.start()]);
                clean.push_str(REDACTED);
                copied = found.end();
            }
        }
        if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(clean + &text[copied..]) }
    }

    pub fn json(&self, value: &mut Value) {
        if self.is_empty() {
            return;
        }
        match value {
            Value::String(text) => *text = self.text(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.json(field));
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, value)| (self.text(&key).into(), value)).collect();
            }
            Value::Number(number) if self.text(&number.to_string()) == REDACTED => *value = REDACTED.into(),
            _ => {}
        }
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let mut all = whole_spellings(secret);
    all.retain(|spelling| spelling.len() >= secret.len().min(8));
    let starts: Vec<String> = all.iter().filter_map(|secret| secret.get(..PREFIX_BYTES)).map(String::from).collect();
    all.extend(starts);
    all
}

/// The secret in each usual encoding, always in the same order.
pub fn whole_spellings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let mut all = vec![
        secret.to_owned(),
        quoted[1..quoted.len() - 1].to_owned(),
        octal_escaped(secret),
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        hex::encode(secret),
    ];
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        // Inside a longer text, only whole groups of three bytes encode the same wherever they stand.
        for rest in (0..3).map(|skipped| &secret.as_bytes()[skipped..]) {
            all.push(engine.encode(&rest[..rest.len() / 3 * 3]));
        }
        all.push(engine.encode(secret));
    }
    all
}

/// As a C string literal spells it.
fn octal_escaped(secret: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:o}"),
    };
    secret.bytes().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "s3cr\"et/välue+0123456789abcdefghij";

    #[test]
    fn a_secret_goes_in_each_spelling() {
        let redactor = Redactor::new([SECRET]);
        let basic = STANDARD_NO_PAD.encode(format!("user:{SECRET}"));
        for text in
            [SECRET, &SECRET[..28], r#"s3cr\"et/v\303\244lue+0123456789abcdefghij"#, &hex::encode(SECRET), &basic]
        {
            assert!(redactor.text(text).contains(REDACTED), "{text}");
        }
    }

    #[test]
    fn a_short_secret_goes_only_as_a_whole_word() {
        let redactor = Redactor::new(["postgres", "abc"]);
        assert_eq!(redactor.text(r"postgresql abc x\npostgres"), r"postgresql abc x\n[redacted]");
    }

    #[test]
    fn keys_and_numbers_of_json_are_redacted() {
        let mut value = serde_json::json!({"hunter22": [73737373, "is hunter22"]});
        Redactor::new(["hunter22", "73737373"]).json(&mut value);
        assert_eq!(value, serde_json::json!({"[redacted]": ["[redacted]", "is [redacted]"]}));
    }
}
