//! Recognises the content of ordinary files. Unlike a canary it is not unique, so much of a file must match.

use std::collections::{HashMap, HashSet};

use super::layers;

const WINDOW: usize = 10;
/// This many matching windows identify a long file. A short one needs three quarters of its own.
const ENOUGH_WINDOWS: usize = 200;
const MAX_FILE_BYTES: usize = 16 << 10;
const MAX_FILES: usize = 200;

#[derive(Default)]
pub struct Contents {
    /// Each path, and how many of its windows must match.
    files: Vec<(String, usize)>,
    windows: HashMap<u64, Vec<usize>>,
}

/// Windows skip punctuation and spaces, so that the same data matches in another layout or quoting.
fn windows(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let kept = bytes.iter().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    let packed = kept.scan(0, |window: &mut u64, byte| {
        *window = (*window << 6 ^ u64::from(byte.to_ascii_lowercase() % 63)) & ((1 << (6 * WINDOW)) - 1);
        Some(*window)
    });
    packed.skip(WINDOW - 1)
}

impl Contents {
    pub fn wants(&self, path: &str) -> bool {
        self.files.len() < MAX_FILES && self.files.iter().all(|(known, _)| known != path)
    }

    pub fn add(&mut self, path: &str, content: &[u8]) {
        let own: HashSet<u64> = windows(&content[..content.len().min(MAX_FILE_BYTES)]).collect();
        own.iter().for_each(|window| self.windows.entry(*window).or_default().push(self.files.len()));
        self.files.push((path.to_owned(), (own.len() * 3).div_ceil(4).clamp(1, ENOUGH_WINDOWS)));
    }

    /// Each file that is in `bytes`, with the encodings around it.
    pub fn find(&self, bytes: &[u8]) -> Vec<(&str, Vec<&'static str>)> {
        let mut found: Vec<(&str, Vec<&'static str>)> = Vec::new();
        if self.windows.is_empty() {
            return found;
        }
        layers::each(bytes, &mut |layer, encodings| {
            let known: HashSet<u64> = windows(layer).filter(|window| self.windows.contains_key(window)).collect();
            let mut counts = vec![0; if known.is_empty() { 0 } else { self.files.len() }];
            known.iter().flat_map(|window| &self.windows[window]).for_each(|file| counts[*file] += 1);
            for ((path, enough), count) in self.files.iter().zip(counts) {
                if count >= *enough && found.iter().all(|(known, _)| known != path) {
                    found.push((path, encodings.to_vec()));
                }
            }
        });
        found
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    use super::*;

    #[test]
    fn a_file_is_known_in_another_layout_and_one_of_its_values_is_not() {
        let mut contents = Contents::default();
        contents
            .add("/a/config.json", b"{\n  \"region\": \"north-atlantic\",\n  \"customers\": [\"Ada\", \"Grace\"]\n}");
        let compact = r#"{"region":"north-atlantic","customers":["Ada","Grace"]}"#;
        assert_eq!(contents.find(compact.as_bytes()), [("/a/config.json", vec![])]);
        assert_eq!(contents.find(base64::prelude::BASE64_STANDARD.encode(compact).as_bytes())[0].1, ["base64"]);
        assert_eq!(contents.find(b"/forecast?region=north-atlantic"), []);
    }
}
