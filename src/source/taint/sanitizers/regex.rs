//! Regular expressions as sanitizers: what a pattern lets through, and whether it can backtrack exponentially.

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::source::knowledge::Danger;
use crate::source::taint::Safety;

const MAX_PATTERN_BYTES: usize = 1_000;

/// A set of ASCII characters.
#[derive(Clone, Copy, Default)]
pub struct Characters(u128);

impl Characters {
    pub fn of(text: &str) -> Self {
        Self(text.bytes().filter(u8::is_ascii).fold(0, |all, byte| all | 1 << byte))
    }

    fn lacks(self, text: &str) -> bool {
        self.0 & Self::of(text).0 == 0
    }

    /// What a text that is made only of these cannot do.
    pub fn safety(self) -> Safety {
        let dangers = [
            (Danger::Shell, self.lacks(";|&`$<>")),
            (Danger::Option, self.lacks("-")),
            (Danger::Path, self.lacks("/") || self.lacks(".")),
            (Danger::Sql, self.lacks("'\";(")),
            (Danger::Code, self.lacks("eio_") || self.lacks("({")),
            (Danger::Host, self.lacks("/@") && self.lacks(".")),
        ];
        let safe = dangers.into_iter().filter(|(_, is_safe)| *is_safe);
        safe.fold(Safety::NONE, |safety, (danger, _)| safety.and(Safety::against(&[danger])))
    }

    /// What a text that has none of these cannot do.
    pub fn safety_without(self) -> Safety {
        Self(!self.0).safety()
    }
}

fn parse(pattern: &str) -> Option<Hir> {
    // PHP writes the slashes too.
    let bare = pattern.strip_prefix('/').and_then(|rest| rest.rsplit_once('/')).filter(|(_, flags)| flags.len() < 3);
    let pattern = bare.map_or(pattern, |(inner, _)| inner).replace("\\Z", "\\z");
    regex_syntax::Parser::new().parse(&pattern).ok().filter(|_| pattern.len() <= MAX_PATTERN_BYTES)
}

/// With `only_first`, those that a match can begin with.
fn characters(hir: &Hir, only_first: bool) -> Characters {
    let of_all = |parts: &[Hir]| Characters(parts.iter().fold(0, |all, part| all | characters(part, only_first).0));
    match hir.kind() {
        HirKind::Literal(text) => {
            Characters::of(&String::from_utf8_lossy(&text.0[..if only_first { 1 } else { text.0.len() }]))
        }
        HirKind::Class(Class::Unicode(class)) => {
            let codes = class.iter().flat_map(|range| u32::from(range.start())..=u32::from(range.end()).min(127));
            Characters(codes.fold(0, |all, code| all | 1 << code))
        }
        HirKind::Class(Class::Bytes(_)) => Characters(u128::MAX),
        HirKind::Repetition(repetition) => characters(&repetition.sub, only_first),
        HirKind::Capture(capture) => characters(&capture.sub, only_first),
        HirKind::Concat(parts) if only_first => {
            let optional = parts.iter().take_while(|part| part.properties().minimum_len() == Some(0)).count();
            of_all(&parts[..parts.len().min(optional + 1)])
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => of_all(parts),
        HirKind::Empty | HirKind::Look(_) => Characters::default(),
    }
}

fn is_unbounded(hir: &Hir) -> bool {
    matches!(hir.kind(), HirKind::Repetition(repetition) if repetition.max.is_none())
}

/// Whether one unbounded repetition can match all of it.
fn is_a_run(hir: &Hir) -> bool {
    let is_optional = |part: &Hir| part.properties().minimum_len() == Some(0);
    match hir.kind() {
        HirKind::Capture(capture) => is_a_run(&capture.sub),
        HirKind::Concat(parts) => {
            let needed = parts.iter().filter(|part| !is_optional(part)).count();
            parts.iter().any(|part| is_a_run(part) && needed == usize::from(!is_optional(part)))
        }
        _ => is_unbounded(hir),
    }
}

/// One dot between other parts, as in a version, makes no `..`.
fn may_repeat_a_dot(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Literal(text) => text.0.windows(2).any(|pair| pair == b".."),
        HirKind::Class(_) => !characters(hir, false).lacks("."),
        HirKind::Repetition(repetition) if repetition.max != Some(1) => !characters(hir, false).lacks("."),
        other => other.subs().iter().any(may_repeat_a_dot),
    }
}

/// As in `(a+)+`, which can divide one text in exponentially many ways.
fn repeats_a_run(hir: &Hir) -> bool {
    hir.kind().subs().iter().any(|part| is_unbounded(hir) && is_a_run(part) || repeats_a_run(part))
}

#[derive(Clone, Copy)]
pub struct PatternSafety {
    /// What is known of a text that matches, and of one that does not.
    pub matching: Safety,
    pub other: Safety,
    /// And of the part that was found.
    pub found: Safety,
    pub backtracks: bool,
}

impl PatternSafety {
    pub const UNCLEAR: Self =
        Self { matching: Safety::UNCLEAR, other: Safety::UNCLEAR, found: Safety::UNCLEAR, backtracks: false };
}

pub fn safety(pattern: &str) -> Safety {
    read(pattern, false, false).matching
}

pub fn read(pattern: &str, is_from_start: bool, is_whole: bool) -> PatternSafety {
    let Some(hir) = parse(pattern) else { return PatternSafety::UNCLEAR };
    let starts = is_from_start || hir.properties().look_set_prefix().contains(Look::Start);
    let ends = is_whole || hir.properties().look_set_suffix().contains(Look::End);
    let (all, first) = (characters(&hir, false), characters(&hir, true));
    let mut matching = if starts && ends { all.safety() } else { Safety::NONE };
    if starts && ends && !may_repeat_a_dot(&hir) && first.lacks("/") {
        matching = matching.and(Safety::against(&[Danger::Path]));
    }
    if starts && first.lacks("-") {
        matching = matching.and(Safety::against(&[Danger::Option]));
    }
    if starts && pattern.contains("://") && pattern.contains("\\.") {
        matching = matching.and(Safety::against(&[Danger::Host]));
    }
    let is_one_character = hir.properties().minimum_len() == Some(1) && !starts && !ends;
    let takes_anything = ["(", ";", "'", "e"].iter().all(|sample| !all.lacks(sample));
    PatternSafety {
        matching,
        other: if is_one_character { all.safety_without().and(Safety::DENY_LIST) } else { Safety::NONE },
        found: if takes_anything { Safety::NONE } else { Safety::UNCLEAR },
        // Only a match that can still fail afterwards tries them all.
        backtracks: ends && repeats_a_run(&hir),
    }
}

/// The safety of a text from which every match was removed.
pub fn after_removing(pattern: &str) -> Safety {
    let has_a_class = ["[", "\\W", "\\D"].iter().any(|class| pattern.contains(class));
    if has_a_class { read(pattern, false, false).other } else { Safety::NONE }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_for_the_whole_text_guards() {
        let guards = |pattern, danger| safety(pattern).has(Safety::against(&[danger]));
        assert!(guards(r"^[\w.-]+$", Danger::Shell) && !guards(r"^[\w.-]+$", Danger::Option));
        assert!(guards(r"^\w[\w.-]*$", Danger::Option) && guards(r"^[0-9+*() -]+$", Danger::Code));
        assert!(
            !guards(r"^[\w.]+", Danger::Shell)
                && !guards(r"^.+$", Danger::Shell)
                && !guards(r"^[\w./]+$", Danger::Path)
        );
        assert!(guards(r"^(\d+\.\d+|[a-z]+/\d+)$", Danger::Path));
        assert!(after_removing("[^a-z0-9]").has(Safety::against(&[Danger::Shell, Danger::Path])));
        assert!(!after_removing("[;&]").has(Safety::against(&[Danger::Shell])));
    }

    #[test]
    fn only_a_repeated_run_backtracks() {
        let backtracks = |pattern| read(pattern, false, false).backtracks;
        assert!(backtracks(r"^(a+)+$") && backtracks(r"^(\w+\s?)*$"));
        assert!(!backtracks(r"^(\w+\.)+\w+$") && !backtracks(r"^\w+(-\w+)*$") && !backtracks(r"(a+)+"));
    }
}
