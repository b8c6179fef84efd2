//! Decoys: made-up secrets with the shape of real ones.

pub mod templates;

use std::ops::Range;

use rand::seq::IndexedRandom;

use crate::model::observation::{Decoy, DecoySource};
use crate::secrets::issuers::token_prefix;
use crate::secrets::settings::{Secret, secrets_in};
use crate::secrets::values::{Suspicion, secret_ranges};
use crate::text::hosts::hosts_in;
use crate::text::pattern::pattern;

const MAX_HOSTS: usize = 20;

/// A text with decoys in it.
#[derive(Clone, Debug, Default)]
pub struct DecoyText {
    pub text: String,
    /// The decoys.
    pub values: Vec<String>,
    /// The name and the real value of each secret that was replaced.
    pub replaced: Vec<(String, String)>,
}

fn random(alphabet: &str, length: usize) -> String {
    let mut rng = rand::rng();
    (0..length).filter_map(|_| alphabet.as_bytes().choose(&mut rng)).map(|&byte| byte as char).collect()
}

/// A random value that keeps only the issuer's prefix, the length and the punctuation of `secret`.
pub fn same_shape(secret: &str) -> String {
    // Escapes stay, so that the file or the URL around them still parses.
    pattern!(ESCAPE, r"\\u[\da-f]{4}|\\[ -~]|%[\da-f]{2}|&#?\w{2,6};");
    let prefix = token_prefix(secret).map_or("", |(prefix, _)| prefix);
    let body = &secret[prefix.len()..];
    let is_hex = body.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let mut escapes = ESCAPE.find_all(body).map(|escape| escape.range()).peekable();
    let mut decoy = prefix.to_owned();
    for (at, c) in body.char_indices() {
        escapes.next_if(|escape| escape.end <= at);
        let alphabet = match c {
            _ if escapes.peek().is_some_and(|escape| escape.contains(&at)) => "",
            // JSON and TOML allow no leading zero in a number.
            '1'..='9' if at == 0 => "123456789",
            '0'..='9' => "0123456789",
            'a'..='f' if is_hex => "abcdef",
            'A'..='F' if is_hex => "ABCDEF",
            'A'..='Z' => "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
            _ if c.is_alphanumeric() => "abcdefghijklmnopqrstuvwxyz",
            _ => "",
        };
        decoy.push(random(alphabet, 1).pop().unwrap_or(c));
    }
    if decoy == secret { decoy + &random("123456789", 8) } else { decoy }
}

impl DecoyText {
    /// A variable's value with its secrets swapped.
    pub fn from_value(name: &str, value: &str, suspicion: Suspicion) -> Self {
        if value.contains("PRIVATE KEY-----") {
            return Self::from_secret_file(value);
        }
        let ranges = secret_ranges(name, value, suspicion);
        Self::replacing(value, ranges.into_iter().map(|range| Secret { name, range }).collect())
    }

    /// For a file known to hold secrets: replaces everything that is not clearly a plain setting.
    pub fn from_secret_file(content: &str) -> Self {
        let (mut secrets, mut start, mut block) = (Vec::new(), 0, "");
        for part in content.split("-----") {
            let is_marker = part.starts_with("BEGIN ") || part.starts_with("END ");
            let found = if is_marker || block.contains("CERTIFICATE") || block.contains("PUBLIC KEY") {
                Vec::new()
            } else if block.is_empty() {
                secrets_in(part, false).into_iter().chain(secrets_by_line(part)).collect()
            } else {
                vec![Secret { name: "", range: part.len() - part.trim_start().len()..part.trim_end().len() }]
            };
            secrets.extend(found.into_iter().map(|secret| Secret { range: shifted(secret.range, start), ..secret }));
            (start, block) = (start + part.len() + "-----".len(), if part.starts_with("BEGIN ") { part } else { "" });
        }
        Self::replacing(content, secrets)
    }

    /// For any other settings file: replaces only what is clearly a secret.
    pub fn from_settings(content: &str, is_code: bool) -> Self {
        Self::replacing(content, secrets_in(content, is_code))
    }

    fn replacing(text: &str, mut secrets: Vec<Secret<'_>>) -> Self {
        secrets.retain(|secret| !secret.range.is_empty());
        secrets.sort_by_key(|secret| (secret.range.start, usize::MAX - secret.range.end));
        secrets.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            kept.range.end = kept.range.end.max(if overlaps { next.range.end } else { 0 });
            overlaps
        });
        let (mut decoy, mut copied) = (Self::default(), 0);
        for Secret { name, range } in secrets {
            let value = same_shape(&text[range.clone()]);
            decoy.text.extend([&text[copied..range.start], &value]);
            decoy.values.push(value);
            copied = range.end;
            let name = name.trim_matches(|c: char| !c.is_alphanumeric());
            decoy.replaced.push((name.to_owned(), text[range].to_owned()));
        }
        decoy.text.push_str(&text[copied..]);
        decoy
    }

    /// What the observation records of it. `None` if it holds no decoy.
    pub fn decoy(&self, source: DecoySource) -> Option<Decoy> {
        (!self.values.is_empty()).then(|| Decoy {
            source,
            values: self.values.clone(),
            names: self.replaced.iter().map(|(name, _)| name.clone()).collect(),
            hosts: hosts_in(&self.text).take(MAX_HOSTS).collect(),
        })
    }
}

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

fn secrets_by_line(text: &str) -> impl Iterator<Item = Secret<'_>> {
    let mut next = 0;
    text.split_inclusive('\n').flat_map(move |line| {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.#\u{feff} \t".contains(c));
        let (name, value, suspicion) = match line.split_once('=').filter(|(name, rest)| is_name(name) && rest.len() > 3)
        {
            Some((name, value)) => (name, value, Suspicion::High),
            None if line.contains([':', '=', '[', '#', '{']) => ("", line, Suspicion::Ordinary),
            None => ("", line, Suspicion::High),
        };
        let is_wrapping = |c: char| c.is_whitespace() || (!name.is_empty() && "\"'".contains(c));
        let value = value.trim_start_matches(is_wrapping);
        next += line.len();
        let start = next - value.len();
        let ranges = secret_ranges(name, value.trim_end_matches(is_wrapping), suspicion);
        ranges.into_iter().map(move |range| Secret { name, range: shifted(range, start) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoy_keeps_the_shape_and_not_the_value() {
        let shape = regex::Regex::new(r"^xoxb-\d{6}-[a-z]{4}%2F[A-Z]{4}$").unwrap();
        let decoy = same_shape("xoxb-123456-wxyz%2FWXYZ");
        assert!(shape.is_match(&decoy) && decoy != "xoxb-123456-wxyz%2FWXYZ", "{decoy}");
        assert_ne!(same_shape("!!!"), "!!!");
    }

    #[test]
    fn a_settings_file_keeps_its_settings_however_it_was_saved() {
        let file = "\u{feff}API_KEY=realkeyone\r\nPORT=8080\r\nexport DB_URL=\"postgres://app:realtwo@db.test/x\"\r\n\
                    # OLD_TOKEN = 'realthree'\r\nPHRASE=real four horse\r\n\
                    PEM=\"-----BEGIN PRIVATE KEY-----\nrealfive\n-----END PRIVATE KEY-----\"\nLOG_LEVEL=debug";
        let decoy = DecoyText::from_secret_file(file);
        assert!(!decoy.text.contains("real"), "{}", decoy.text);
        assert_eq!((decoy.text.len(), decoy.values.len()), (file.len(), 5));
        for kept in ["PORT=8080\r\n", "export DB_URL=\"postgres://app:", "@db.test/x\"", "LOG_LEVEL=debug"] {
            assert!(decoy.text.contains(kept), "{kept}");
        }
    }

    #[test]
    fn git_config_and_json_lose_their_tokens() {
        let file = "[remote]\n\turl = https://u:realone@git.test/a\n\textraheader = AUTHORIZATION: basic realtwo\n\
                    {\"client_secret\": \"realthree\"}\n";
        assert!(!DecoyText::from_secret_file(file).text.contains("real"));
    }

    #[test]
    fn a_file_of_settings_still_parses() {
        let decoy = DecoyText::from_settings(
            r#"{"password": "r\u00e9al\"one", "db": {"pass": 10203040, "port": 5432}}"#,
            false,
        );
        let parsed: serde_json::Value = serde_json::from_str(&decoy.text).unwrap();
        assert!(
            parsed["password"] != "réal\"one" && parsed["db"]["pass"] != 10_203_040 && parsed["db"]["port"] == 5432
        );
    }

    #[test]
    fn a_certificate_is_no_secret() {
        let file = "-----BEGIN CERTIFICATE-----\nMIIB9k3Jd9Xq2LmZ8vB1nT5yW7cR4pH6sF0aGe\n-----END CERTIFICATE-----\n";
        assert_eq!(DecoyText::from_secret_file(file).text, file);
    }
}
