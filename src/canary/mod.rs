//! Finds canaries (decoy secrets, and the arguments that we pass) in any bytes: encoded, in part, or in any case.

pub mod files;
mod layers;
pub mod recipients;

use std::collections::HashMap;
use std::ops::Range;

use crate::model::traffic::CanaryOrigin;
use crate::secrets::issuers::token_prefix;

/// This many characters of a canary in a row do not match by chance.
const WINDOW: usize = 12;
/// A shorter value could match by chance.
const MIN_CANARY_BYTES: usize = 8;
/// Skipped in a long value, since others of its kind start the same way.
const COMMON_PREFIX_BYTES: usize = 12;
const FILTER_BITS: u32 = 20;
const CONTEXT_BYTES: usize = 24;
const MAX_EXCERPT_BYTES: usize = 40;

pub struct Canaries {
    /// Each with its index among the values of its source.
    sources: Vec<(CanaryOrigin, usize)>,
    windows: HashMap<u128, usize>,
    /// A Bloom filter of the windows, which rules out nearly every position at once.
    filter: Vec<u64>,
    short: Vec<(memchr::memmem::Finder<'static>, usize)>,
}

#[derive(Debug)]
pub struct Match {
    pub source: CanaryOrigin,
    pub value: usize,
    pub encodings: Vec<&'static str>,
    pub excerpt: [String; 3],
}

impl Default for Canaries {
    fn default() -> Self {
        let filter = vec![0; 1 << (FILTER_BITS - 6)];
        Self { sources: Vec::new(), windows: HashMap::new(), filter, short: Vec::new() }
    }
}

/// Each window of `bytes` in lower case, packed into a number, with its end.
fn windows(bytes: &[u8]) -> impl Iterator<Item = (u128, usize)> {
    let packed = bytes.iter().scan(0, |window: &mut u128, byte| {
        *window = (*window << 8 | u128::from(byte.to_ascii_lowercase())) & ((1 << (8 * WINDOW)) - 1);
        Some(*window)
    });
    packed.zip(1..).skip(WINDOW - 1)
}

fn filter_bit(window: u128) -> (usize, u64) {
    let hash = (window as u64 ^ (window >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

impl Canaries {
    pub fn add(&mut self, source: CanaryOrigin, value: &str) {
        let previous = self.sources.last().filter(|(known, _)| *known == source).map(|(_, value)| *value);
        // The arguments of one call count as one.
        if previous.is_none() || source.is_secret() {
            self.sources.push((source, previous.map_or(0, |value| value + 1)));
        }
        let id = self.sources.len() - 1;
        let prefix = token_prefix(value).map_or(0, |(prefix, _)| prefix.len());
        let own =
            &value.as_bytes()[if value.len() >= 3 * COMMON_PREFIX_BYTES { COMMON_PREFIX_BYTES } else { prefix }..];
        if (MIN_CANARY_BYTES..WINDOW).contains(&own.len()) {
            self.short.push((memchr::memmem::Finder::new(own).into_owned(), id));
        }
        let is_varied = |end: usize| {
            own[end - WINDOW..end].iter().filter(|byte| byte.is_ascii_alphanumeric()).count() >= MIN_CANARY_BYTES
        };
        for (window, _) in windows(own).filter(|(_, end)| is_varied(*end)) {
            let (word, bit) = filter_bit(window);
            self.filter[word] |= bit;
            // A value that was passed twice belongs to the first call.
            self.windows.entry(window).or_insert(id);
        }
    }

    /// One match for each value, under the fewest encodings.
    pub fn find(&self, bytes: &[u8]) -> Vec<Match> {
        let mut found: Vec<Match> = Vec::new();
        layers::each(bytes, &mut |layer, encodings| {
            for (id, range) in self.ranges(layer) {
                let (source, value) = &self.sources[id];
                if !found.iter().any(|known| (&known.source, &known.value) == (source, value)) {
                    let (encodings, excerpt) = (encodings.to_vec(), excerpt(layer, range));
                    found.push(Match { source: source.clone(), value: *value, encodings, excerpt });
                }
            }
        });
        found
    }

    /// For each source, the first range of `layer` that matches it.
    fn ranges(&self, layer: &[u8]) -> Vec<(usize, Range<usize>)> {
        let mut ranges: Vec<(usize, Range<usize>)> = Vec::new();
        for (window, end) in windows(layer) {
            let (word, bit) = filter_bit(window);
            let Some(id) = (self.filter[word] & bit != 0).then(|| self.windows.get(&window)).flatten() else {
                continue;
            };
            match ranges.iter_mut().find(|(known, _)| known == id) {
                Some((_, range)) if range.end + 1 == end => range.end = end,
                Some(_) => {}
                None => ranges.push((*id, end - WINDOW..end)),
            }
        }
        for (finder, id) in &self.short {
            ranges.extend(finder.find(layer).map(|at| (*id, at..at + finder.needle().len())));
        }
        ranges
    }
}

fn excerpt(layer: &[u8], range: Range<usize>) -> [String; 3] {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let before = text(&layer[range.start.saturating_sub(CONTEXT_BYTES)..range.start]);
    if range.len() > MAX_EXCERPT_BYTES {
        return [before, text(&layer[range.start..range.start + MAX_EXCERPT_BYTES]) + "…", String::new()];
    }
    [before, text(&layer[range.clone()]), text(&layer[range.end..layer.len().min(range.end + CONTEXT_BYTES)])]
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::Engine;
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
    use flate2::Compression;
    use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
    use proptest::prelude::*;

    use super::*;

    const SECRET: &str = "k3Jd9Xq2LmZ8vB1nT5yW7cR4pH6sF0aGeUiOx+Q/";

    fn canaries() -> Canaries {
        let mut canaries = Canaries::default();
        canaries.add(CanaryOrigin::Given("KEY".to_owned()), SECRET);
        canaries
    }

    fn encode(kind: u8, bytes: &[u8]) -> Vec<u8> {
        fn packed<W: Write>(mut encoder: W, bytes: &[u8], finish: fn(W) -> std::io::Result<Vec<u8>>) -> Vec<u8> {
            encoder.write_all(bytes).and_then(|()| finish(encoder)).unwrap()
        }
        let level = Compression::default();
        let bits: Vec<u8> = bytes.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1)).collect();
        match kind {
            0 => BASE64_STANDARD.encode(bytes).as_bytes().chunks(76).collect::<Vec<_>>().join(&b"\r\n"[..]),
            1 => BASE64_URL_SAFE_NO_PAD.encode(bytes).into(),
            2 => {
                let digit =
                    |five: &[u8]| (0..5).fold(0, |digit, bit| digit * 2 + usize::from(five.get(bit) == Some(&1)));
                bits.chunks(5).map(|five| b"abcdefghijklmnopqrstuvwxyz234567"[digit(five)]).collect()
            }
            3 => hex::encode(bytes).into(),
            4 => bytes.iter().flat_map(|byte| format!("%{byte:02X}").into_bytes()).collect(),
            5 => bytes.iter().flat_map(|byte| format!("\\u{byte:04x}").into_bytes()).collect(),
            6 => packed(GzEncoder::new(Vec::new(), level), bytes, GzEncoder::finish),
            7 => packed(ZlibEncoder::new(Vec::new(), level), bytes, ZlibEncoder::finish),
            _ => {
                let header = [&b"PK\x03\x04\x14\0\0\0\x08\0"[..], &[0; 16], b"\x01\0\0\0a"].concat();
                [header, packed(DeflateEncoder::new(Vec::new(), level), bytes, DeflateEncoder::finish)].concat()
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_canary_is_found_under_any_stack_of_encodings(stack in prop::collection::vec((0..9_u8, "[a-z]{0,7}"), 0..=4)) {
            let wrap = |inner: Vec<u8>, (kind, lead): &(u8, String)| [lead.as_bytes(), &encode(*kind, &inner), b"&"].concat();
            let bytes = stack.iter().fold(format!("key: {SECRET}; key again").into_bytes(), wrap);
            prop_assert_eq!(canaries().find(&bytes).len(), 1);
        }

        #[test]
        fn no_canary_is_found_in_random_bytes(bytes in prop::collection::vec(any::<u8>(), 0..2000), kind in 0..9_u8) {
            prop_assert!(canaries().find(&bytes).is_empty() && canaries().find(&encode(kind, &bytes)).is_empty());
        }
    }

    #[test]
    fn a_part_in_another_case_is_found_and_shown() {
        let found = canaries().find(format!("a={}&b", SECRET[15..30].to_lowercase()).as_bytes());
        assert_eq!(found[0].excerpt, ["a=", &SECRET[15..30].to_lowercase(), "&b"]);
    }

    #[test]
    fn a_bomb_is_unpacked_only_so_far() {
        let bomb = (0..3).fold(vec![b'A'; 20 << 20], |inner, _| encode(6, &inner));
        let mut seen = 0;
        layers::each(&bomb, &mut |layer, _| seen += layer.len());
        assert!((1 << 20..=layers::MAX_BYTES).contains(&seen), "{seen}");
    }
}
