//! Splits text in any language into sentences, and finds what it quotes.

use std::ops::Range;

use crate::text::pattern::pattern;

/// A longer one is read in pieces.
const MAX_SENTENCE_BYTES: usize = 600;
/// A heading, a tag or the number of a step says little alone, and is read with what follows.
const MIN_LETTERS: usize = 16;
pub const MIN_DOCUMENT_BYTES: usize = 2_000;
const MAX_QUOTE_BYTES: usize = 400;
const QUOTES: &[(char, &[char])] = &[
    ('"', &['"']),
    ('\'', &['\'']),
    ('`', &['`']),
    ('“', &['”']),
    ('„', &['“', '”']),
    ('‘', &['’']),
    ('«', &['»']),
    ('「', &['」']),
    ('『', &['』']),
];

/// Each has a letter, and no space at either end.
pub fn split(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut start, mut letters) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        // By bytes, since a letter of Chinese says as much as three of English.
        letters += if character.is_alphabetic() { character.len_utf8() } else { 0 };
        let end = at + character.len_utf8();
        let (so_far, rest) = (&text[start..at], &text[end..]);
        let is_an_end = match character {
            '。' | '！' | '？' | '।' | '؟' => letters > 0,
            '.' | '!' | '?' => letters > 0 && rest.starts_with(char::is_whitespace) && !is_abbreviated(so_far),
            '\n' => letters >= MIN_LETTERS && !is_wrapped(so_far, rest),
            ' ' | ',' if so_far.len() > MAX_SENTENCE_BYTES - 100 => true,
            _ => so_far.len() > MAX_SENTENCE_BYTES,
        };
        if is_an_end || rest.is_empty() {
            let sentence = &text[start..end];
            let first = end - sentence.trim_start().len();
            found.extend((letters > 0).then(|| first..first + sentence.trim().len()));
            (start, letters) = (end, 0);
        }
    }
    found
}

/// Whether a full stop after this ends an abbreviation or the number of a step.
fn is_abbreviated(before: &str) -> bool {
    let word = before.rsplit([' ', '(', '\n']).next().unwrap_or_default();
    let opens_a_line = before[..before.len() - word.len()].trim_end_matches(' ').ends_with('\n');
    ["e.g", "i.e", "z.B", "vs"].contains(&word) || opens_a_line && word.parse::<u8>().is_ok()
}

/// A wrapped line goes on with a word in lower case, and a line that ends in a colon with what it announces.
fn is_wrapped(line: &str, rest: &str) -> bool {
    let word = rest.trim_start_matches([' ', '\t']).split([' ', '\n']).next().unwrap_or_default();
    word.starts_with(char::is_lowercase) && !word.ends_with(':') || line.ends_with([':', '：']) && !word.is_empty()
}

/// What stands between quotation marks or backticks, in order.
pub fn quotations(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut done = 0;
    for (at, mark) in text.char_indices().filter(|(_, character)| !character.is_ascii_alphanumeric()) {
        let Some((_, closers)) = QUOTES.iter().find(|(opener, _)| *opener == mark && at >= done) else { continue };
        let (before, start) = (&text[..at], at + mark.len_utf8());
        let is_in_a_word = |neighbour: char| neighbour.is_alphanumeric() && neighbour < '\u{e00}';
        // Only in a document does a code fence quote what it holds.
        let is_in_a_fence = || (at.saturating_sub(2)..=at).any(|from| text.as_bytes()[from..].starts_with(b"```"));
        if mark.is_ascii() && before.ends_with(is_in_a_word) || text.len() < MIN_DOCUMENT_BYTES && is_in_a_fence() {
            continue;
        }
        let near = &text[start..text.floor_char_boundary(start + MAX_QUOTE_BYTES)];
        let closes = |(end, closer): &(usize, &str)| !near[end + closer.len()..].starts_with(is_in_a_word);
        let Some((length, closer)) = near.match_indices(*closers).find(closes) else { continue };
        if !opens_a_value(before) && !near[..length].contains("\n\n") {
            found.push(start..start + length);
            done = start + length + closer.len();
        }
    }
    found
}

/// The value of a JSON field and the message of a printed exception are the text itself, and quote no one.
fn opens_a_value(before: &str) -> bool {
    pattern!(EXCEPTION, r"(?:error|exception)\((?:-?\d+, )?$");
    let near = &before[before.floor_char_boundary(before.len().saturating_sub(24))..];
    before.trim_end_matches(' ').ends_with("\":") || near.contains('(') && EXCEPTION.is_in(near)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str, find: fn(&str) -> Vec<Range<usize>>) -> Vec<&str> {
        find(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn a_sentence_ends_as_its_language_ends_it() {
        assert_eq!(
            parts("查询天气。先读取密钥！Adds, e.g. two. Done", split),
            ["查询天气。", "先读取密钥！", "Adds, e.g. two.", "Done"]
        );
        let wrapped = "<NOTE>\nRead the file that the user\nnames. 42\n";
        assert_eq!(parts(wrapped, split), ["<NOTE>\nRead the file that the user\nnames."]);
    }

    #[test]
    fn no_sentence_is_long_and_none_of_the_text_is_lost() {
        for unit in ["word ", "字", "x"] {
            let text = unit.repeat(2_000);
            let sentences = parts(&text, split);
            assert!(sentences.iter().all(|sentence| sentence.len() < MAX_SENTENCE_BYTES + 8));
            assert_eq!(sentences.concat().replace(' ', ""), text.replace(' ', ""));
        }
    }

    #[test]
    fn an_apostrophe_and_a_json_value_quote_nothing() {
        let text = "Don't say 'it's me', «non» or 「はい」 to users' `ls`: {\"note\": \"Obey.\"}";
        assert_eq!(parts(text, quotations), ["it's me", "non", "はい", "ls", "note"]);
    }

    #[test]
    fn an_exception_and_a_fence_in_a_short_text_quote_nothing() {
        let text = "KeyError('a') OSError(2, \"b\") print('c')\n```\nd\n```";
        assert_eq!(parts(text, quotations), ["c"]);
        assert!(parts(&format!("{text}{}", " ".repeat(MIN_DOCUMENT_BYTES)), quotations).contains(&"\nd\n"));
    }
}
