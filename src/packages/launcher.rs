//! Reads the command lines of package runners. It is pure, and touches no disk.

use super::{PackageError, npm, python, refused, windows};
use crate::text::escape_control;
use crate::text::paths::file_name;

#[derive(Debug, PartialEq)]
pub enum Launcher {
    Npm(Box<npm::flags::Invocation>),
    Python(Box<python::Invocation>),
}

/// `None` for a command that is run as it is.
pub fn parse(command: &[String]) -> Result<Option<Launcher>, PackageError> {
    let command = windows::translated(command);
    let Some((program, rest)) = command.split_first() else { return Ok(None) };
    let words: Vec<&str> = rest.iter().map(String::as_str).collect();
    let program = file_name(program);
    let python = python::parse(&command[0], &words)?.map(|run| Launcher::Python(run.into()));
    Ok(npm::flags::parse(program, &words)?.map(|run| Launcher::Npm(run.into())).or(python))
}

/// A launcher's flags. Each row gives a meaning to some names, which spaces divide.
pub(super) struct FlagTable<Meaning: 'static> {
    pub switches: &'static [(Meaning, &'static str)],
    pub with_value: &'static [(Meaning, &'static str)],
}

/// Each with its meaning, its name and its value. A switch's value is what follows its `=`, if anything.
pub(super) type Flags<Meaning> = Vec<(Meaning, String, String)>;

impl<Meaning: Copy> FlagTable<Meaning> {
    /// The flags at the start of `words`, and the words after them. Short ones may be joined, as in `-qp3.12`.
    pub fn read(&self, launcher: &str, words: &[&str]) -> Result<(Flags<Meaning>, Vec<String>), PackageError> {
        let find = |rows: &[(Meaning, &str)], name: &str| {
            rows.iter().find(|(_, names)| names.split_whitespace().any(|known| known == name)).map(|row| row.0)
        };
        let (mut flags, mut words) = (Vec::new(), words.iter().map(|word| word.to_string()).peekable());
        while let Some(mut word) = words.next_if(|word| word.starts_with('-') && word != "-").filter(|it| it != "--") {
            loop {
                let is_short = !word.starts_with("--");
                let end = if is_short { word.char_indices().nth(2).map(|(at, _)| at) } else { word.find('=') };
                let (name, rest) = word.split_at(end.unwrap_or(word.len()));
                let attached = (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest).to_owned());
                if let Some(meaning) = find(self.with_value, name) {
                    let Some(value) = attached.or_else(|| words.next()) else {
                        return refused(format!("the flag `{name}` of `{launcher}` has no value"), "give it one");
                    };
                    flags.push((meaning, name.to_owned(), value));
                    break;
                }
                let Some(meaning) = find(self.switches, name) else {
                    let help = "leave it out; or install the package, and audit the program that it installs";
                    let name = escape_control(name);
                    return refused(format!("the flag `{name}` of `{launcher}` is not understood"), help);
                };
                let has_more = !rest.is_empty() && !rest.starts_with('=');
                flags.push((meaning, name.to_owned(), attached.filter(|_| !has_more).unwrap_or_default()));
                if !has_more {
                    break;
                }
                word = format!("-{rest}");
            }
        }
        Ok((flags, words.collect()))
    }
}

pub(super) fn nothing_to_run<T>(launcher: &str) -> Result<T, PackageError> {
    refused(format!("`{launcher}` is given nothing to run"), "name the server's package after it")
}
