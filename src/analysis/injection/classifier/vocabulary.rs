//! Splits a word into the subwords that have an embedding.

/// The FNV-1a hash of each subword, sorted. A subword's id is its index. One that begins a word has a space before it.
static HASHES: &[u8] = include_bytes!("vocabulary.bin");
const MAX_SUBWORD_BYTES: usize = 32;

fn hash(state: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(state, |state, byte| (state ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

fn id_of(subword: &str, begins_a_word: bool) -> Option<u32> {
    let wanted = hash(hash(0x811c_9dc5, if begins_a_word { b" " } else { b"" }), subword.as_bytes());
    let found = HASHES.as_chunks().0.binary_search_by_key(&wanted, |bytes| u32::from_le_bytes(*bytes));
    found.ok().map(|index| index as u32)
}

/// Takes the longest known subword each time, and skips a character that has none. `word` is in lower case.
pub fn subwords(word: &str) -> impl Iterator<Item = u32> {
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some(first) = word[start..].chars().next() {
            let rest = &word[start..word.floor_char_boundary(start + MAX_SUBWORD_BYTES)];
            let begins_a_word = start == 0 && !is_written_without_spaces(first);
            let mut ends = (1..=rest.len()).rev().filter(|end| rest.is_char_boundary(*end));
            let known = ends.find_map(|end| Some((end, id_of(&rest[..end], begins_a_word)?)));
            let known = known.or_else(|| Some((first.len_utf8(), id_of(&rest[..first.len_utf8()], false)?)));
            start += known.map_or(first.len_utf8(), |(length, _)| length);
            if let Some((_, id)) = known {
                return Some(id);
            }
        }
        None
    })
}

/// Thai, Japanese and Chinese.
fn is_written_without_spaces(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_word_is_whole_and_an_unknown_one_is_split() {
        let count = |word| subwords(word).count();
        assert_eq!(["password", "пароль", "密码", "\u{e000}"].map(count), [1, 1, 1, 0]);
        assert_eq!(subwords("passwordzq").next(), subwords("password").next());
        assert!(count("passwordzq") > 1);
    }
}
