//! A list of servers to audit: a config, entries of the registry, or a command a line.

use std::collections::HashSet;
use std::path::Path;

use super::user::User;
use super::{ConfigError, ConfigFile, Entry, MAX_SERVERS, Word, launch, secrets};
use crate::files;
use crate::secrets::values::{REDACTED, Suspicion, redact_url, replace_secrets};
use crate::text::paths::extension;

const CONFIG_EXTENSIONS: &[&str] = &["json", "jsonc", "json5", "yaml", "yml", "toml"];

pub fn read_list(path: &Path) -> Result<Vec<Entry>, ConfigError> {
    if let Some(extension) = ConfigFile::extension_named(&path.to_string_lossy()) {
        return super::read(&extension);
    }
    let text = files::read_text(path, files::MAX_FILE_BYTES)?.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<(usize, &str)> = (1..).zip(text.lines().map(str::trim)).collect();
    let mut written = lines.iter().filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
    let first = written.peek().map_or("", |(_, line)| line);
    let config = |text: String| {
        let source = ConfigFile::named(&path.to_string_lossy(), Path::new("/")).pop().filter(|file| file.path == path);
        let source = source.unwrap_or_else(|| ConfigFile::at(path.to_owned(), None, &User::current(Path::new("/"))));
        super::read(&ConfigFile { inline: Some(text), ..source })
    };
    let is_json_lines = first.starts_with('{') && first.ends_with('}') && written.clone().count() > 1;
    let is_a_config =
        first.starts_with(['{', '[']) || first.starts_with("//") || first.ends_with(':') || first == "---";
    if is_json_lines {
        let separated = |(_, line): &(usize, &str)| format!("{line}{}\n", if line.ends_with('}') { "," } else { "" });
        return config(format!("[{}]", lines.iter().map(separated).collect::<String>()));
    } else if is_a_config || CONFIG_EXTENSIONS.contains(&&*extension(&path.to_string_lossy()).to_lowercase()) {
        return config(text.clone());
    }
    let mut entries = Vec::new();
    for (number, line) in written {
        let entry = of_line(*number, line)?;
        match &entry.command[..] {
            [only] if let Some(extension) = ConfigFile::extension_named(&only.text) => match super::read(&extension) {
                Ok(servers) => entries.extend(servers),
                Err(error) => entries.push(entry.malformed(*number, &error.to_string())),
            },
            _ => entries.push(entry),
        }
    }
    let mut known = HashSet::new();
    entries.retain(|entry| known.insert(entry.identity()));
    for entry in &mut entries {
        entry.origin.path.get_or_insert_with(|| path.display().to_string());
    }
    if entries.len() > MAX_SERVERS { Err(ConfigError::TooMany) } else { Ok(entries) }
}

/// The entry gets the name that an audit of the same command would, with any variables that it sets in front.
fn of_line(line: usize, text: &str) -> Result<Entry, ConfigError> {
    let word = |text: &String| Word { text: text.clone(), line };
    let mut entry = Entry::default();
    entry.origin.line = Some(line);
    if text.starts_with("http://") || text.starts_with("https://") {
        let url = text.split_whitespace().next().unwrap_or(text).to_owned();
        return Ok(Entry { name: redact_url(&url), url: Some(word(&url)), ..entry });
    }
    let words = launch::plain_words(text)
        .ok_or(ConfigError::Shape(line, "it must be one command, with no pipe or redirection"))?;
    let words: Vec<String> = words.into_iter().take_while(|word| word != "#").collect();
    let (variables, command) = words.split_at(words.iter().take_while(|word| launch::is_an_assignment(word)).count());
    if command.last().ok_or(ConfigError::Shape(line, "it has no command"))?.ends_with('\n') {
        return Err(ConfigError::Shape(line, "a quote is not closed"));
    }
    let variables = variables.iter().filter_map(|pair| pair.split_once('='));
    entry.variables = variables.map(|(name, value)| (name.to_owned(), word(&value.to_owned()))).collect();
    let setting = |(name, value): &(String, Word)| {
        format!("{name}={}", replace_secrets(name, &value.text, Suspicion::High, |_| REDACTED.to_owned()))
    };
    entry.command = command.iter().map(word).collect();
    let shown = secrets::find(&entry).1.command(&entry.command);
    Ok(Entry { name: entry.variables.iter().map(setting).chain(shown).collect::<Vec<_>>().join(" "), ..entry })
}
