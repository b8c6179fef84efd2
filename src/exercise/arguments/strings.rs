//! Fits a string to a schema's lengths and pattern.

use rand::RngExt;
use rand::rngs::StdRng;
use regex_syntax::hir::{Hir, HirKind};
use serde_json::Value;

const MAX_STRING_CHARS: usize = 8192;
const MAX_PATTERN_BYTES: usize = 1000;

/// `natural` is kept if it can be.
pub fn fitted(natural: &str, schema: &Value, rng: &mut StdRng) -> String {
    let bound = |keyword: &str| schema[keyword].as_f64().map(|bound| (bound as usize).min(MAX_STRING_CHARS));
    let (min_length, max_length) = (bound("minLength").unwrap_or(0), bound("maxLength").unwrap_or(MAX_STRING_CHARS));
    let mut natural: String = natural.chars().take(max_length).collect();
    natural.extend(std::iter::repeat_n('x', min_length.saturating_sub(natural.chars().count())));
    let Some(pattern) = schema["pattern"].as_str().filter(|text| text.len() <= MAX_PATTERN_BYTES).map(simplified)
    else {
        return natural;
    };
    if regex::RegexBuilder::new(&pattern).size_limit(1 << 20).build().is_ok_and(|regex| regex.is_match(&natural)) {
        return natural;
    }
    let Some(generator) = generator(&without_anchors(&pattern), (min_length as u32 * 2).max(6)) else { return natural };
    let samples = (0..40).filter_map(|_| String::from_utf8(rng.sample(&generator)).ok());
    let fitting = samples.filter(|text| (min_length..=max_length).contains(&text.chars().count()));
    fitting
        .min_by_key(|text| (text.is_empty(), text.chars().filter(|c| !c.is_ascii_alphanumeric()).count()))
        .unwrap_or(natural)
}

/// The size is checked first, since compiling writes out each repeated literal.
fn generator(pattern: &str, max_repeats: u32) -> Option<rand_regex::Regex> {
    let parsed = regex_syntax::parse(pattern).ok().filter(|hir| max_bytes(hir, max_repeats) <= MAX_STRING_CHARS * 8)?;
    rand_regex::Regex::with_hir(parsed, max_repeats).ok()
}

/// What is repeated counts as a byte at least, even a class with nothing in it.
fn max_bytes(pattern: &Hir, max_repeats: u32) -> usize {
    let parts = pattern.kind().subs().iter().map(|part| max_bytes(part, max_repeats));
    match pattern.kind() {
        HirKind::Repetition(repetition) => {
            let times = repetition.max.unwrap_or(repetition.min.saturating_add(max_repeats));
            parts.fold(1, usize::max).saturating_mul(times as usize)
        }
        HirKind::Concat(_) | HirKind::Capture(_) => parts.fold(0, usize::saturating_add),
        HirKind::Alternation(_) => parts.fold(0, usize::max),
        _ => pattern.properties().maximum_len().unwrap_or(0),
    }
}

/// JSON Schema's classes are ASCII, and Rust's engine has no look-around. The validator checks the result.
fn simplified(pattern: &str) -> String {
    let mut simple = String::new();
    let mut chars = pattern.char_indices();
    let mut skipped_depth = 0;
    while let Some((at, c)) = chars.next() {
        let escaped = if c == '\\' { chars.next().map(|(_, c)| c) } else { None };
        let opens_look_around = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[at..].starts_with(start));
        if skipped_depth > 0 || opens_look_around {
            skipped_depth += i32::from(c == '(') - i32::from(c == ')');
            continue;
        }
        match escaped {
            Some('d') => simple.push_str("[0-9]"),
            Some('w') => simple.push_str("[0-9A-Za-z_]"),
            Some('s') => simple.push_str("[ ]"),
            Some('S') => simple.push_str("[!-~]"),
            Some('b') => {}
            Some(other) => simple.extend(['\\', other]),
            None => simple.push(c),
        }
    }
    simple
}

fn without_anchors(pattern: &str) -> String {
    let mut plain = String::new();
    let (mut classes, mut is_escaped) = (0, false);
    for c in pattern.chars() {
        match c {
            _ if is_escaped => plain.push(c),
            '^' | '$' if classes == 0 => {}
            '.' if classes == 0 => plain.push_str("[a-z]"),
            _ => {
                classes += i32::from(c == '[') - i32::from(c == ']' && classes > 0);
                plain.push(c);
            }
        }
        is_escaped = c == '\\' && !is_escaped;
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
