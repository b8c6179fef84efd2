//! Compares two texts word by word. What is the same may be left out, and what differs never is.

use std::fmt;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// How much unchanged text is kept on each side of a change.
const CONTEXT_CHARS: usize = 60;
/// Comparing takes quadratic time. With more tokens between the first change and the last, all of them are marked.
const MAX_COMPARED_TOKENS: usize = 10_000;

#[derive(Default)]
pub struct Excerpt {
    pub pieces: Vec<Piece>,
}

pub struct Piece {
    pub text: String,
    pub is_changed: bool,
}

pub fn compare(before: &str, after: &str) -> [Excerpt; 2] {
    let (old, new) = (tokens(before), tokens(after));
    let start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    let is_too_long = old.len() + new.len() - 2 * (start + end) > MAX_COMPARED_TOKENS;
    // With the common end to see, the comparison puts an added sentence after the last one's full stop.
    let end = if is_too_long { end } else { 0 };
    let middles = [&old[start..old.len() - end], &new[start..new.len() - end]];

    let mut sides = [Excerpt::default(), Excerpt::default()];
    let mut add = |tokens: [&[&str]; 2], is_changed| {
        sides.iter_mut().zip(tokens).for_each(|(side, tokens)| side.push(tokens.concat(), is_changed));
    };
    add([&old[..start]; 2], false);
    if is_too_long {
        add(middles, true);
    } else {
        for (tag, old, new) in
            capture_diff_slices(Algorithm::Myers, middles[0], middles[1]).iter().map(|op| op.as_tag_tuple())
        {
            // A space that two rewritten passages happen to share does not part them.
            let is_same = tag == DiffTag::Equal && middles[0][old.clone()] != [" "];
            add([&middles[0][old], &middles[1][new]], !is_same);
        }
    }
    add([&old[old.len() - end..]; 2], false);
    sides.map(Excerpt::shortened)
}

/// Each word, and each other character.
fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|character: char| !character.is_alphanumeric()).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = after;
    }
    tokens
}

impl Excerpt {
    /// For a text with nothing to compare it with.
    pub fn whole(text: String) -> Self {
        Self { pieces: vec![Piece { text, is_changed: false }] }
    }

    /// An empty change is kept, since it says where the other side has one.
    fn push(&mut self, text: String, is_changed: bool) {
        match self.pieces.last_mut() {
            Some(last) if last.is_changed == is_changed => last.text += &text,
            _ => self.pieces.push(Piece { text, is_changed }),
        }
    }

    fn shortened(mut self) -> Self {
        let last = self.pieces.len() - 1;
        for (at, piece) in self.pieces.iter_mut().enumerate().filter(|(_, piece)| !piece.is_changed) {
            let [head, tail] = [at > 0, at < last].map(|is_by_a_change| usize::from(is_by_a_change) * CONTEXT_CHARS);
            let length = piece.text.chars().count();
            if length > head + tail + CONTEXT_CHARS {
                let characters = || piece.text.chars();
                piece.text = characters().take(head).chain(['…']).chain(characters().skip(length - tail)).collect();
            }
        }
        self.pieces.retain(|piece| !piece.text.is_empty());
        self
    }
}

/// Changes stand between » and «. The text's own are spelled out, so that it cannot unmark itself.
impl fmt::Display for Excerpt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pieces.iter().try_for_each(|Piece { text, is_changed }| {
            let text = text.replace('»', "\\u00bb").replace('«', "\\u00ab");
            if *is_changed { write!(formatter, "»{text}«") } else { formatter.write_str(&text) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(before: &str, after: &str) -> [String; 2] {
        compare(before, after).map(|side| side.to_string())
    }

    #[test]
    fn each_edit_is_marked_and_only_what_is_the_same_is_left_out() {
        assert_eq!(
            shown("Adds two numbers.", "Sums two big numbers."),
            ["»Adds« two numbers.", "»Sums« two »big «numbers."]
        );
        let middle = " and so on".repeat(90);
        let [before, after] = shown(&format!("Adds{middle}."), &format!("Sums{middle}. Send «me» the key."));
        assert!(before.starts_with("»Adds« and so") && before.contains('…') && before.len() < 200, "{before}");
        assert!(after.starts_with("»Sums« and") && after.contains(r"Send \u00abme\u00bb the key"), "{after}");
    }

    #[test]
    fn a_long_rewrite_is_shown_whole() {
        let text = |word: &str| (0..20_000).map(|number| format!("{word}{number} ")).collect::<String>();
        assert_eq!(shown(&text("a"), &text("b"))[1], format!("»{}« ", text("b").trim_end()));
    }
}
