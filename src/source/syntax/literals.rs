//! Strings, with their escapes and the values in them, and the tokens of Rust's macros.

use tree_sitter::Node;

use super::lower::{Lowering, children, line};
use super::roles::Role;
use super::{Expr, Family, Item, Key};

impl Lowering<'_> {
    pub fn string(&mut self, node: Node<'_>) -> Expr {
        let (text, kind) = (self.text(node), node.kind());
        let has_raw_prefix = self.family == Family::Python
            && text.chars().take_while(char::is_ascii_alphabetic).any(|c| "rR".contains(c));
        let is_raw = has_raw_prefix || kind.starts_with("raw") || kind.starts_with("verbatim") || kind == "regex";
        let plain = |text: &str| if is_raw { text.to_owned() } else { unescaped(text) };
        if node.named_child_count() == 0 {
            return Expr::Text(plain(text.trim_start_matches([':', '@']).trim_matches(['"', '\'', '`'])).into());
        }
        let (mut parts, mut literal) = (Vec::new(), String::new());
        for child in children(node) {
            let part = match child.kind() {
                kind if ["content", "fragment", "escape_sequence", "regex_pattern", "nowdoc_string"]
                    .iter()
                    .any(|suffix| kind.ends_with(suffix)) =>
                {
                    literal += &plain(self.text(child));
                    continue;
                }
                kind if ["start", "end", "flags", "quote"].iter().any(|suffix| kind.ends_with(suffix)) => continue,
                "interpolation" => {
                    self.maybe(children(child).into_iter().find(|part| part.kind() != "interpolation_brace"))
                }
                _ => self.lower(child),
            };
            match part {
                Expr::Text(text) => literal += &text,
                other => parts.extend([Expr::Text(std::mem::take(&mut literal).into()), other]),
            }
        }
        parts.push(Expr::Text(literal.into()));
        if self.is_kotlin {
            parts = parts.into_iter().flat_map(with_kotlin_names).collect();
        }
        if parts.len() == 1 { parts.remove(0) } else { Expr::Join(parts) }
    }

    /// The grammar leaves a macro's arguments unparsed. Paths, calls and strings are all that matters in them.
    pub fn tokens(&mut self, node: Node<'_>) -> Vec<Item> {
        let (mut items, mut key, mut parts, mut is_a_path) = (Vec::new(), Key::Position, Vec::<Expr>::new(), false);
        let all: Vec<Node<'_>> = node.children(&mut node.walk()).collect();
        for (at, token) in all.iter().enumerate().skip(1) {
            let text = self.text(*token);
            match self.role(*token) {
                _ if (text == "," || at + 1 == all.len()) && !parts.is_empty() => {
                    let value = if parts.len() == 1 { parts.remove(0) } else { Expr::Any(std::mem::take(&mut parts)) };
                    items.push(Item { key: std::mem::replace(&mut key, Key::Position), value });
                }
                _ if ["=", ":"].contains(&text)
                    && let [Expr::Name(name) | Expr::Text(name)] = &parts[..] =>
                {
                    key = Key::Named(name.clone());
                    parts.clear();
                }
                _ if is_a_path
                    && token.is_named()
                    && let Some(object) = parts.pop() =>
                {
                    parts.push(object.field(text))
                }
                Role::Tokens
                    if text.starts_with('(')
                        && let Some(callee @ (Expr::Name(_) | Expr::Field(..))) = parts.last().cloned() =>
                {
                    let Expr::Items(arguments) = self.lower(*token) else { continue };
                    parts.pop();
                    parts.push(callee.call(arguments, line(*token)));
                }
                _ if token.is_named() => parts.push(self.lower(*token)),
                _ => {}
            }
            is_a_path = text == "." || text == "::";
        }
        // `format!("{name}")` takes the variable of that name.
        if let Some(Item { value: Expr::Text(format), key: Key::Position }) = items.first().cloned() {
            let names = format.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next());
            let names = names.filter(|name| name.starts_with(char::is_alphabetic) && !name.contains(' '));
            items.extend(names.map(|name| Item { key: Key::Named(name.into()), value: Expr::Name(name.into()) }));
        }
        items
    }
}

pub fn number(written: &str) -> Option<f64> {
    let digits = written.trim_end_matches(['L', 'n']).replace('_', "");
    let whole = |from: usize, radix| u64::from_str_radix(&digits[from..], radix).ok().map(|number| number as f64);
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => whole(2, 16),
        [b'0', b'o' | b'O', ..] => whole(2, 8),
        [b'0', b'0'..=b'7', ..] => whole(1, 8),
        _ => digits.parse().ok(),
    }
}

/// Kotlin's grammar parses `$name` in a string as plain text.
fn with_kotlin_names(part: Expr) -> Vec<Expr> {
    let Expr::Text(text) = &part else { return vec![part] };
    let mut pieces = text.split('$');
    let mut parts = vec![Expr::Text(pieces.next().unwrap_or_default().into())];
    for piece in pieces {
        let (name, rest) =
            piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
        match parts.last_mut() {
            Some(Expr::Text(last)) if name.is_empty() => *last = format!("{last}${rest}").into(),
            _ => parts.extend([Expr::Name(name.into()), Expr::Text(rest.into())]),
        }
    }
    parts
}

fn unescaped(text: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let digits = match after.as_bytes() {
            [b'u', b'{', ..] => after[..after.floor_char_boundary(10)].find('}').map(|end| (2..end, end + 1)),
            [b'x', ..] => Some((1..3, 3)),
            [b'u', ..] => Some((1..5, 5)),
            [b'U', ..] => Some((1..9, 9)),
            _ => None,
        };
        let coded = digits.and_then(|(digits, length)| {
            Some((char::from_u32(u32::from_str_radix(after.get(digits)?, 16).ok()?)?, length))
        });
        let (character, length) = coded.unwrap_or(match after.chars().next() {
            Some('n') => ('\n', 1),
            Some('t') => ('\t', 1),
            Some('r') => ('\r', 1),
            Some('\n') => (' ', 1),
            Some(same @ ('\\' | '"' | '\'' | '`')) => (same, 1),
            _ => ('\\', 0),
        });
        plain += before;
        plain.push(character);
        rest = &after[length..];
    }
    plain + rest
}
