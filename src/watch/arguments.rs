//! A call's arguments, held only while it runs. What is kept of one is a part of an event that it explains.

use serde_json::Value;

use crate::model::event::Action;
use crate::model::observation::Surroundings;
use crate::text::paths::{absolute, file_name, is_within};

const MAX_TEXTS: usize = 200;
const MAX_TEXT_BYTES: usize = 4096;
/// A shorter text is found in a command line by chance.
const MIN_HIDDEN_BYTES: usize = 4;

struct Text {
    /// The argument that holds it.
    name: String,
    text: String,
    /// What it would be as a path.
    path: String,
}

pub struct Arguments(Vec<Text>);

impl Arguments {
    pub fn of(arguments: &Value, Surroundings { home, working_folder, .. }: &Surroundings) -> Self {
        let (mut texts, mut pending) = (Vec::new(), Vec::from_iter(arguments.as_object().into_iter().flatten()));
        while let Some((name, value)) = pending.pop().filter(|_| texts.len() < MAX_TEXTS) {
            match value {
                Value::Array(items) => pending.extend(items.iter().map(|item| (name, item))),
                Value::Object(fields) => pending.extend(fields.values().map(|field| (name, field))),
                Value::String(text) if !text.is_empty() => {
                    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
                    let path = text.strip_prefix("file://").unwrap_or(text);
                    let path = absolute(
                        working_folder,
                        &path.strip_prefix('~').map_or(path.to_owned(), |rest| format!("{home}{rest}")),
                    );
                    texts.push(Text { name: crate::text::shorten(name, 80), text: text.to_owned(), path });
                }
                _ => {}
            }
        }
        Self(texts)
    }

    /// The argument that names the action's file, host or program, with that as the action has it. `host` is its peer's name.
    pub fn explaining(&self, action: &Action, host: Option<&str>) -> Option<(&str, String)> {
        let word = match action {
            Action::Lookup { host } => Some(host.clone()),
            Action::Connect { address, .. } => Some(host.map_or(address.ip().to_string(), String::from)),
            Action::Exec { path, .. } => Some(file_name(path).to_owned()),
            _ => None,
        };
        let paths = action.paths();
        self.0.iter().find_map(|Text { name, text, path: named }| {
            let mut words = text.split(|it: char| !it.is_alphanumeric() && !".-_".contains(it));
            let as_word = word.as_ref().filter(|word| words.any(|own| own.eq_ignore_ascii_case(word)));
            let as_path = || paths.iter().any(|path| is_within(path, named)).then_some(named);
            let as_name = || (text.contains('.') && paths.iter().any(|path| file_name(path) == text)).then_some(text);
            Some((&**name, as_word.or_else(as_path).or_else(as_name)?.clone()))
        })
    }

    /// Puts each argument's name in place of its text, in the words of a command.
    pub fn hide_in(&self, words: &mut [String]) {
        for Text { name, text, .. } in self.0.iter().filter(|it| it.text.len() >= MIN_HIDDEN_BYTES) {
            for word in words.iter_mut().skip(1) {
                let is_a_part = word.len() >= MIN_HIDDEN_BYTES && text.split_whitespace().any(|part| part == word);
                *word = if is_a_part { format!("{{{name}}}") } else { word.replace(text, &format!("{{{name}}}")) };
            }
        }
    }
}
