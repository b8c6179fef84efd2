//! Fits a string to a schema's lengths and pattern.

use rand::RngExt;
use rand::rngs::StdRng;
use regex_syntax::hir::{Hir, HirKind};
use serde_json::Value;

const LONGEST: usize = 8192;
const LONGEST_PATTERN: usize = 1000;

/// `natural` is kept if it can be.
pub fn fitted(natural: &str, schema: &Value, rng: &mut StdRng) -> String {
    let bound = |keyword: &str| schema[keyword].as_f64().map(|bound| (bound as usize).min(LONGEST));
    let (shortest, longest) = (bound("minLength").unwrap_or(0), bound("maxLength").unwrap_or(LONGEST));
    let mut natural: String = natural.chars().take(longest).collect();
    natural.extend(std::iter::repeat_n('x', shortest.saturating_sub(natural.chars().count())));
    let Some(pattern) = schema["pattern"].as_str().filter(|it| it.len() <= LONGEST_PATTERN).map(simplified) else {
        return natural;
    };
    if regex::RegexBuilder::new(&pattern).size_limit(1 << 20).build().is_ok_and(|it| it.is_match(&natural)) {
        return natural;
    }
    let Some(generator) = generator(&without_anchors(&pattern), (shortest as u32 * 2).max(6)) else { return natural };
    let samples = (0..40).filter_map(|_| String::from_utf8(rng.sample(&generator)).ok());
    let fitting = samples.filter(|text| (shortest..=longest).contains(&text.chars().count()));
    fitting
        .min_by_key(|text| (text.is_empty(), text.chars().filter(|it| !it.is_ascii_alphanumeric()).count()))
        .unwrap_or(natural)
}

/// The size is checked first, since compiling writes out each repeated literal.
fn generator(pattern: &str, most_repeats: u32) -> Option<rand_regex::Regex> {
    let parsed = regex_syntax::parse(pattern).ok().filter(|it| most_bytes(it, most_repeats) <= LONGEST * 8)?;
    rand_regex::Regex::with_hir(parsed, most_repeats).ok()
}

/// What is repeated counts as a byte at least, even a class with nothing in it.
fn most_bytes(pattern: &Hir, most_repeats: u32) -> usize {
    let parts = pattern.kind().subs().iter().map(|part| most_bytes(part, most_repeats));
    match pattern.kind() {
        HirKind::Repetition(it) => {
            let times = it.max.unwrap_or(it.min.saturating_add(most_repeats));
            parts.fold(1, usize::max).saturating_mul(times as usize)
        }
        HirKind::Concat(_) | HirKind::Capture(_) => parts.fold(0, usize::saturating_add),
        HirKind::Alternation(_) => parts.fold(0, usize::max),
        _ => pattern.properties().maximum_len().unwrap_or(0),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_for_a_huge_text_is_not_compiled() {
        let nested = format!("a{}", "*".repeat(40));
        for pattern in ["(x{60000}){60000}", "x{4294967295,}", "[a&&b]{4294967295,}", &nested] {
            assert!(generator(pattern, 6).is_none(), "{pattern}");
        }
        assert_eq!(generator("(ab|c){2}[0-9]+", 6).unwrap().capacity(), 11);
    }
}
