//! Escapes, splits and formats text. Most of it comes from a server, and must stay text wherever it is shown.

pub mod hosts;
pub mod paths;
pub mod pattern;
pub mod reply;
pub mod word_diff;

use std::borrow::Cow;
use std::fmt::Write;

/// Spells out every character that could move the cursor, reorder a line or hide in one.
pub fn escape_control(text: &str) -> Cow<'_, str> {
    let needs_escape_at = |(at, character)| needs_escape(character) || starts_a_ci_command(&text[at..]);
    if !text.char_indices().any(needs_escape_at) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for (at, character) in text.char_indices() {
        match character {
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            _ if needs_escape_at((at, character)) => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    Cow::Owned(shown)
}

/// JSON with the same value, in which the characters that [`escape_control`] spells out are `\u` escapes.
pub fn escape_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for (at, character) in json.char_indices() {
        // JSON has already escaped ASCII controls inside strings; those that remain are layout.
        if character >= '\u{7f}' && needs_escape(character) || starts_a_ci_command(&json[at..]) {
            push_json_escape(&mut shown, character);
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn push_json_escape(json: &mut String, character: char) {
    for unit in character.encode_utf16(&mut [0; 2]) {
        let _ = write!(json, "\\u{unit:04x}");
    }
}

/// The runners of GitHub and Azure obey these anywhere in a line of their log.
fn starts_a_ci_command(text: &str) -> bool {
    text.starts_with("##[") || text.starts_with("##vso[")
}

fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}'
            | '\u{e0000}'..='\u{e01ef}')
}

/// A file's text, as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode_saved(bytes: &[u8]) -> std::io::Result<Cow<'_, str>> {
    let invalid = |reason: String| std::io::Error::new(std::io::ErrorKind::InvalidData, reason);
    let to_unit = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => {
            let line = |error: std::str::Utf8Error| bytes[..error.valid_up_to()].split(|b| *b == b'\n').count();
            let text = str::from_utf8(bytes)
                .map_err(|error| invalid(format!("it is not UTF-8 text on line {}", line(error))))?;
            return Ok(text.trim_start_matches('\u{feff}').into());
        }
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(to_unit).collect();
    let text = String::from_utf16(&units).map_err(|_| invalid("it is neither UTF-8 nor UTF-16 text".to_owned()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned().into())
}

/// The text in the encoding that [`decode_saved`] finds in `original`, with a byte-order mark if that has one.
pub fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let has_mark = [&b"\xff\xfe"[..], b"\xfe\xff", b"\xef\xbb\xbf"].iter().any(|mark| original.starts_with(mark));
    let text = format!("{}{text}", if has_mark { "\u{feff}" } else { "" });
    match original {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    }
}

/// As `String::from_utf8_lossy`, but many times faster on text that is valid.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// At most `limit` characters, the last being an ellipsis if any were cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// The lower-case words of prose or of an identifier: `readAWSFile_v2` gives read, aws, file, v2.
pub fn words(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for run in text.split(|character: char| !character.is_alphanumeric()).filter(|run| !run.is_empty()) {
        let letters: Vec<char> = run.chars().collect();
        let mut start = 0;
        for at in 1..=letters.len() {
            let starts_word = letters.get(at).is_none_or(|letter| {
                let ends_acronym =
                    letters.get(at + 1).is_some_and(|next| next.is_lowercase()) && at + 2 < letters.len();
                letter.is_uppercase() && (letters[at - 1].is_lowercase() || ends_acronym)
            });
            if starts_word {
                found.push(letters[start..at].iter().collect::<String>().to_lowercase());
                start = at;
            }
        }
    }
    found
}

/// Splits a text into sentences, at the given ASCII punctuation.
pub fn sentences<'t>(text: &'t str, punctuation: &[char]) -> impl Iterator<Item = &'t str> + use<'t> {
    let ends_sentence = |(at, mark): &(usize, &str)| {
        let (before, rest) = (&text[..*at], &text[at + 1..]);
        // A wrapped line goes on in lower case.
        if *mark == "\n" {
            !rest.trim_start_matches(' ').starts_with(char::is_lowercase)
        } else {
            rest.starts_with(char::is_whitespace) && !before.ends_with("e.g") && !before.ends_with("i.e")
        }
    };
    let ends = text.match_indices(punctuation).filter(ends_sentence).map(|(at, _)| at + 1);
    let ends: Vec<usize> = [0].into_iter().chain(ends).chain([text.len()]).collect();
    (1..ends.len()).map(move |next| text[ends[next - 1]..ends[next]].trim()).filter(|sentence| !sentence.is_empty())
}

/// "1 tool", "2 tools".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An RFC 3339 time for a person, as in "2026-01-31 12:00 UTC". Any other text stays as it is.
pub fn readable_time(time: &str) -> String {
    time.parse::<jiff::Timestamp>().map_or(time.to_owned(), |time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

/// The first few items, and how many more there are.
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let head = items.iter().take(shown).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(shown) {
        0 => head,
        rest => format!("{head} and {rest} more"),
    }
}

/// A command as a person would type it. Locks and reports name servers by this, so it cannot follow `shlex`, which
/// quotes more words, and differently from one version to the next.
pub fn command_line<T: AsRef<str>>(command: &[T]) -> String {
    let quote = |word: &T| {
        let word = word.as_ref();
        let plain = |character: char| character.is_alphanumeric() || "@%+=:,./-_~[]".contains(character);
        if !word.is_empty() && word.chars().all(plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    command.iter().map(quote).collect::<Vec<_>>().join(" ")
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(bytes))
}

/// For enums whose JSON name is also their name in prose.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )*};
}
pub(crate) use display_as_serialized;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_bidi_controls_are_spelled_out() {
        assert_eq!(escape_control("a\x1b[2Jb\u{202e}c\nd\u{9b}"), r"a\u{1b}[2Jb\u{202e}c\nd\u{9b}");
        assert_eq!(escape_control("naïve 日本語 🎉"), "naïve 日本語 🎉");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let value = serde_json::json!({"text": "a\u{202e}b\u{e0041}\u{9b}\n"});
        let shown = escape_json(&serde_json::to_string_pretty(&value).unwrap());
        assert!(shown.is_ascii());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), value);
    }

    #[test]
    fn identifiers_split_into_words() {
        assert_eq!(words("readAWSFile_v2 URLs"), ["read", "aws", "file", "v2", "urls"]);
    }

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shorten("日本語です", 3), "日本…");
        assert_eq!(shorten("abc", 3), "abc");
    }
}
