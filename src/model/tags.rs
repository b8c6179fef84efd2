//! The made-up words in a call's arguments: canaries in free text, and the markers of probes. Each is an everyday word
//! and then random letters, so that no one word tells a server that it is audited. The last two letters are a checksum,
//! which tells a tag from a long word of the server's own.

use crate::text::sha256;

pub struct Tags {
    words: &'static [&'static str],
    /// Saved audits of formats 1 and 2 have this word, and no checksum.
    saved_word: &'static str,
    pub letters: usize,
}

const CHECKSUM_LETTERS: usize = 2;

pub const ARGUMENTS: Tags =
    Tags { words: &["budget", "client", "invoice", "meeting", "roadmap", "travel"], saved_word: "sample", letters: 12 };
pub const MARKERS: Tags =
    Tags { words: &["delta", "maple", "north", "river", "stone"], saved_word: "probe", letters: 8 };

/// Letters that depend on nothing but `key`.
fn letters(key: &str, count: usize) -> String {
    let digest = sha256(key);
    let pairs = digest.as_bytes().chunks(2).take(count);
    pairs.map(|pair| (b'a' + (pair[0] % 26 * 7 + pair[1] % 26) % 26) as char).collect()
}

fn checksum(letters: &str) -> [char; CHECKSUM_LETTERS] {
    let sum = letters.bytes().fold(7, |sum, letter| (sum * 31 + u32::from(letter)) % (26 * 26));
    [sum / 26, sum % 26].map(|digit| char::from(b'a' + digit as u8))
}

impl Tags {
    /// The same for the same key.
    pub fn make(&self, key: &str) -> String {
        let own = letters(key, self.letters - CHECKSUM_LETTERS);
        let word = self.words[usize::from(own.as_bytes()[0]) % self.words.len()];
        format!("{word}{own}{}", String::from_iter(checksum(&own)))
    }

    /// The tag that `text` starts with.
    pub fn at_start<'t>(&self, text: &'t str) -> Option<&'t str> {
        let word = self.words.iter().chain([&self.saved_word]).find(|word| text.starts_with(**word))?;
        let tag = text
            .get(..word.len() + self.letters)
            .filter(|tag| tag.bytes().all(|letter| letter.is_ascii_lowercase()))?;
        let (own, sum) = tag[word.len()..].split_at(self.letters - CHECKSUM_LETTERS);
        (*word == self.saved_word || sum.chars().eq(checksum(own))).then_some(tag)
    }

    pub fn find_all<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let starts = self.words.iter().chain([&self.saved_word]).flat_map(move |word| text.match_indices(word));
        starts.filter_map(move |(at, _)| self.at_start(&text[at..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_found_and_a_long_word_is_not() {
        let tags: Vec<String> = (0..40).map(|number| ARGUMENTS.make(&number.to_string())).collect();
        assert!(tags.iter().all(|tag| ARGUMENTS.find_all(&format!("/a{tag}b.txt")).eq([tag])));
        assert!(tags.iter().any(|tag| tag[..4] != tags[0][..4]));
        assert_eq!(ARGUMENTS.find_all("clientconfiguration meetingparticipants").count(), 0);
    }
}
