//! A regular expression over English prose, compiled when it is first used.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

/// It ignores letter case, and its classes are ASCII: Unicode's would take milliseconds to compile.
pub struct Pattern {
    source: &'static str,
    compiled: OnceLock<Regex>,
}

/// One match. Group 0 is all of it.
pub struct Found<'t> {
    text: &'t str,
    groups: regex::bytes::Captures<'t>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(self.source).unicode(false).case_insensitive(true).build();
        self.compiled.get_or_init(|| compile().expect("the pattern is valid"))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }

    pub fn find<'t>(&self, text: &'t str) -> Option<Found<'t>> {
        self.regex().captures(text.as_bytes()).map(|groups| Found { text, groups })
    }

    /// Faster than `find_all`, and in constant memory.
    pub fn ranges(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.regex().find_iter(text.as_bytes()).map(|found| found.range())
    }

    pub fn find_all<'t>(&self, text: &'t str) -> impl Iterator<Item = Found<'t>> {
        self.regex().captures_iter(text.as_bytes()).map(move |groups| Found { text, groups })
    }

    /// A match for which `replacement` gives nothing stays as it is.
    pub fn replace_all(&self, text: &str, replacement: impl Fn(&Found<'_>) -> Option<String>) -> String {
        let (mut replaced, mut done) = (String::new(), 0);
        for (range, new) in self.find_all(text).filter_map(|found| Some((found.range(), replacement(&found)?))) {
            replaced.extend([&text[done..range.start], &new]);
            done = range.end;
        }
        replaced + &text[done..]
    }
}

impl<'t> Found<'t> {
    /// Never inside a character.
    pub fn range(&self) -> Range<usize> {
        let whole = self.groups.get_match();
        self.text.floor_char_boundary(whole.start())..self.text.ceil_char_boundary(whole.end())
    }

    pub fn text(&self) -> &'t str {
        &self.text[self.range()]
    }

    pub fn group(&self, number: usize) -> Option<&'t str> {
        self.text.get(self.groups.get(number)?.range())
    }

    /// The first group that took part, for a pattern with one group in each alternative.
    pub fn value(&self) -> &'t str {
        (1..self.groups.len()).find_map(|number| self.group(number)).unwrap_or(self.text())
    }

    pub fn rest(&self) -> &'t str {
        &self.text[self.range().end..]
    }
}

/// Declares a static [`Pattern`] from literals that follow one another.
macro_rules! pattern {
    ($visibility:vis $name:ident, $($part:literal)+) => {
        $visibility static $name: $crate::text::pattern::Pattern = $crate::text::pattern::Pattern::new(concat!($($part),+));
    };
}
pub(crate) use pattern;
