//! Reads the flags before a program's first operand, in any spelling: `-c X`, `-cX`, `-uc X`, `--call X`, `--call=X`.

pub struct Flag<'w> {
    pub name: String,
    pub value: Option<&'w str>,
}

/// Returns the flags, and the words after them.
pub fn read<'w>(words: &'w [String], takes_value: impl Fn(&str) -> bool) -> (Vec<Flag<'w>>, &'w [String]) {
    let mut flags = Vec::new();
    let mut rest = words;
    while let Some((word, after)) = rest.split_first().filter(|(word, _)| word.starts_with('-') && word.len() > 1) {
        rest = after;
        if word == "--" {
            break;
        }
        let mut spellings: Vec<(String, Option<&str>)> = Vec::new();
        if word.starts_with("--") {
            spellings.push(
                word.split_once('=').map_or((word.clone(), None), |(name, value)| (name.to_owned(), Some(value))),
            );
        } else {
            for (at, letter) in word.char_indices().skip(1) {
                let (name, tail) = (format!("-{letter}"), &word[at + letter.len_utf8()..]);
                let is_last = takes_value(&name) || tail.starts_with('=');
                spellings.push((name, Some(tail.trim_start_matches('=')).filter(|value| is_last && !value.is_empty())));
                if is_last {
                    break;
                }
            }
        }
        for (name, attached) in spellings {
            let next = rest.split_first().filter(|_| attached.is_none() && takes_value(&name));
            rest = next.map_or(rest, |(_, after)| after);
            flags.push(Flag { name, value: attached.or(next.map(|(value, _)| value.as_str())) });
        }
    }
    (flags, rest)
}

/// Tests for membership in a list of names that are separated by spaces.
pub fn among(names: &str) -> impl Fn(&str) -> bool {
    move |name| names.split_whitespace().any(|known| known == name)
}

impl<'w> Flag<'w> {
    pub fn value_if(&self, names: &str) -> Option<&'w str> {
        self.value.filter(|_| among(names)(&self.name))
    }
}
