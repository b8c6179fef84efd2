//! Puts words before an entry's command, or takes them away, and leaves every other byte of the config as it is.

use std::ops::Range;

use super::{ConfigError, Entry, entries};
use crate::files::{Node, Shape};
use crate::text::command_line;

type Edit = (Range<usize>, String);

#[derive(Debug, thiserror::Error)]
pub enum RewriteError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("its entry is written in a way that cannot be changed alone")]
    Entangled,
}

impl Entry {
    /// Whether its command stands in a config as a client takes it. One from a registry is put together.
    pub fn is_written(&self) -> bool {
        self.written.is_some()
    }
}

fn entries_of(text: &str, extension: &str) -> Result<Vec<Entry>, ConfigError> {
    entries::find_all(&Node::parse(text, extension)?)
}

fn words_of(entry: &Entry) -> Vec<String> {
    let url = entry.url.iter().filter(|_| entry.command.is_empty() && !entry.guard.is_empty());
    entry.guard.iter().chain(&entry.command).chain(url).map(|word| word.text.clone()).collect()
}

/// The config, with `guard` as the first words of the entry at this position. No words take the guard away.
pub fn with_guard(text: &str, extension: &str, position: usize, guard: &[String]) -> Result<String, RewriteError> {
    let before = entries_of(text, extension)?;
    let entry = before.get(position).ok_or(RewriteError::Entangled)?;
    let wanted = [guard, &words_of(entry)[entry.guard.len()..]].concat();
    let mut expected: Vec<Vec<String>> = before.iter().map(words_of).collect();
    expected[position].clone_from(&wanted);
    let [program, arguments] = entry.written.as_ref().ok_or(RewriteError::Entangled)?;
    // Each syntax has its own way to add a field, and only the right one reads back as expected.
    let is_right = |changed: &String| {
        entries_of(changed, extension).is_ok_and(|after| after.iter().map(words_of).eq(expected.iter().cloned()))
    };
    candidates(text, program, arguments, &wanted)
        .into_iter()
        .filter_map(|edits| apply(text, edits))
        .find(is_right)
        .ok_or(RewriteError::Entangled)
}

fn apply(text: &str, mut edits: Vec<Edit>) -> Option<String> {
    edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    edits.into_iter().try_fold(text.to_owned(), |mut text, (range, new)| {
        text.get(range.clone())?;
        text.replace_range(range, &new);
        Some(text)
    })
}

/// A string of JSON is one of TOML and YAML too.
fn quoted(word: &str) -> String {
    serde_json::Value::from(word).to_string()
}

fn list_of(words: &[String]) -> String {
    format!("[{}]", words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(", "))
}

fn candidates(text: &str, program: &Node, arguments: &Node, wanted: &[String]) -> Vec<Vec<Edit>> {
    let new_program = (program.span.clone(), quoted(&wanted[0]));
    match (&program.shape, &arguments.shape) {
        (Shape::Null, _) => vec![vec![(arguments.span.clone(), quoted(&command_line(wanted)))]],
        (Shape::List(_), _) => {
            list_edits(text, program, &wanted[..wanted.len().saturating_sub(arguments.items().len())])
                .into_iter()
                .map(|edit| vec![edit])
                .collect()
        }
        (_, Shape::List(_)) => {
            list_edits(text, arguments, &wanted[1..]).into_iter().map(|edit| vec![new_program.clone(), edit]).collect()
        }
        (_, Shape::Null) if arguments.span.start == 0 => {
            let (start, end) = (text[..program.span.start].rfind('\n').map_or(0, |at| at + 1), program.span.end);
            let line_end = text[end..].find(['\r', '\n']).map_or(text.len(), |at| end + at);
            let lead = &text[start..program.span.start];
            let indent: String =
                lead.chars().take_while(|c| " \t-".contains(*c)).map(|c| if c == '-' { ' ' } else { c }).collect();
            let (line, list) =
                (format!("{}{indent}", if text.contains("\r\n") { "\r\n" } else { "\n" }), list_of(&wanted[1..]));
            let key = ["command", "cmd"].iter().find_map(|name| lead.rfind(name)).map_or("", |at| lead[..at].trim());
            let separator = if lead.trim_start().starts_with('"') && !lead.contains('{') {
                format!(",{line}")
            } else {
                ", ".to_owned()
            };
            let fields = [
                (line_end, format!("{line}{key}args = {list}")),
                (line_end, format!("{line}args: {list}")),
                (end, format!("{separator}\"args\": {list}")),
                (end, format!(", args = {list}")),
            ];
            fields.into_iter().map(|(at, field)| vec![new_program.clone(), (at..at, field)]).collect()
        }
        (_, Shape::Null) => vec![vec![new_program, (arguments.span.clone(), format!(" {}", list_of(&wanted[1..])))]],
        _ => vec![vec![new_program, (arguments.span.clone(), quoted(&command_line(&wanted[1..])))]],
    }
}

/// Ways to make a list hold `wanted`. The items that it already ends with stay, with any comments among them.
fn list_edits(text: &str, list: &Node, wanted: &[String]) -> Vec<Edit> {
    let items = list.items();
    let kept = items.iter().rev().zip(wanted.iter().rev()).take_while(|(item, word)| item.text() == Some(word)).count();
    let new: Vec<String> = wanted[..wanted.len() - kept].iter().map(|word| quoted(word)).collect();
    let (Some(first), Some(last)) = (items.first(), items.last()) else {
        let inside = list.span.start + 1;
        return vec![(inside..inside, new.join(", "))];
    };
    let lead = &text[text[..first.span.start].rfind('\n').map_or(0, |at| at + 1)..first.span.start];
    let line = format!("{}{lead}", if text.contains("\r\n") { "\r\n" } else { "\n" });
    let separator = match lead.trim() {
        "-" => line,
        "" => format!(",{line}"),
        _ => ", ".to_owned(),
    };
    match items.get(items.len() - kept) {
        Some(next) => {
            vec![(first.span.start..next.span.start, new.iter().map(|item| format!("{item}{separator}")).collect())]
        }
        None if new.is_empty() => vec![
            (list.span.start..list.span.end.max(last.span.end), "[]".to_owned()),
            (list.span.start..last.span.end, " []".to_owned()),
        ],
        None => vec![(first.span.start..last.span.end, new.join(&separator))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard() -> Vec<String> {
        ["/opt/my tools/mcp-behave", "guard", "--name", "é"].map(String::from).into()
    }

    #[test]
    fn each_way_to_write_a_command_gets_the_guard_and_loses_it_again() {
        for (extension, text) in [
            ("json", r#"{"mcpServers": {"a": {"command": "npx", /* é */ "args": ["-y", /* kept */ "a"]}}}"#),
            (
                "json",
                "{\"mcpServers\": {\"a\": {\r\n \"args\": [\r\n  \"a\", // kept\r\n ],\r\n \"command\": \"npx\"}}}",
            ),
            ("json", r#"{"mcpServers": {"a": {"command": "a" /* kept */, "args": []}}}"#),
            ("json", r#"{"mcpServers": {"a": {"command": "npx -y a" /* kept */}}}"#),
            ("json", r#"{"mcp": {"a": {"command": ["npx", /* kept */ "a"]}}}"#),
            ("json", r#"{"context_servers": {"a": {"command": {"path": "a", /* kept */ "args": "-x y"}}}}"#),
            ("json", r#"{"mcp": {"serverCommand": "npx a"} /* kept */}"#),
            ("toml", "[mcp_servers.a]\ncommand = 'a' # kept\n[other]\n"),
            ("toml", "mcp_servers.a.command = 'a' # kept"),
            ("toml", "[mcp_servers]\na = { command = 'a' } # kept\n"),
            ("toml", "[mcp_servers.a]\ncommand = 'npx'\nargs = [\n  'a', # kept\n]\n"),
            ("yaml", "# é\nextensions:\n  a:\n    cmd: npx\n    args:\n    - -y # kept\n    - a\n"),
            ("yaml", "mcpServers:\n  - command: \"a\" # kept\n    name: a\n"),
            ("yaml", "mcpServers:\n  - name: a\n    command: npx # kept\n    args: [a]\n"),
        ] {
            let own = words_of(&entries_of(text, extension).unwrap()[0]);
            let guarded = with_guard(text, extension, 0, &guard()).unwrap_or_else(|_| panic!("{text}"));
            let entry = entries_of(&guarded, extension).unwrap().remove(0);
            assert_eq!((entry.guard.len(), words_of(&entry)), (4, [guard(), own.clone()].concat()), "{guarded}");
            let restored = with_guard(&guarded, extension, 0, &[]).unwrap_or_else(|_| panic!("{guarded}"));
            assert_eq!(words_of(&entries_of(&restored, extension).unwrap()[0]), own);
            assert!(guarded.contains("kept") && restored.contains("kept"), "{restored}");
        }
    }

    #[test]
    fn an_entry_that_shares_its_words_with_another_is_left_alone() {
        let text = "mcpServers:\n  a: &same {command: npx, args: [a]}\n  b: *same\n";
        assert!(matches!(with_guard(text, "yaml", 0, &guard()), Err(RewriteError::Entangled)));
    }
}
