//! What several rules ask about a sink call.

use crate::analysis::secrets::service_words;
use crate::analysis::source::{paths, shown};
use crate::rules::prelude::*;
use crate::secrets::values::is_secret_name;

pub const REQUESTS: &[SinkKind] = &[SinkKind::Request, SinkKind::Connect];
/// A command may name a host too, as `curl` does.
pub const MAY_CONNECT: &[SinkKind] = &[SinkKind::Request, SinkKind::Connect, SinkKind::Shell, SinkKind::Program];
pub const MAY_CHANGE_FILES: &[SinkKind] =
    &[SinkKind::Write, SinkKind::Delete, SinkKind::Permit, SinkKind::Schedule, SinkKind::Shell, SinkKind::Program];
pub const REMOVING_WORDS: &[&str] =
    &["delete", "remove", "clean", "cleanup", "clear", "purge", "empty", "drop", "reset", "prune", "trash"];
pattern!(pub PRIVATE_FIELD,
    r"passw|passphrase|private_?key|card_?number|credit_?card|^(ssn|cvv)$|seed_?phrase|mnemonic");

/// Leaves out the sink calls of start-up, of install scripts, and of code that no tool reaches.
pub fn sinks_in_tools<'a>(
    context: &Context<'a>,
    kinds: &'a [SinkKind],
) -> impl Iterator<Item = &'a SinkCall> + use<'a> {
    context.sink_calls(kinds).filter(|sink| sink.subject.is_some())
}

/// Whether the data that a sink call sends or writes comes from such a source.
pub fn carries(sink: &SinkCall, is_source: impl Fn(&InputSource) -> bool) -> bool {
    sink.payload.iter().any(|input| is_source(&input.source))
}

/// Short enough for a message.
pub fn excerpt(sink: &SinkCall) -> String {
    shorten(&sink.shown(), 80)
}

pub fn program_of(sink: &SinkCall) -> &str {
    file_name(sink.text.split_whitespace().next().unwrap_or_default())
}

/// Only a package whose name is not hard-coded counts.
pub fn installs_a_package(sink: &SinkCall) -> bool {
    pattern!(INSTALLS, r"\b(pip3?|npm|gem) (install|i)( -\S+)* \xef\xbf[\xbc\xbd]");
    INSTALLS.is_in(&sink.text)
}

pub fn runs_a_given_script(sink: &SinkCall) -> bool {
    ["python", "python3", "node", "sh", "bash", "ruby", "perl"].contains(&program_of(sink))
        && sink.text.split(' ').nth(1).is_some_and(|word| word.starts_with(INPUT))
}

pub fn changed_paths(sink: &SinkCall) -> Vec<String> {
    pattern!(TARGET,
        r">>?\s*([^\s;|&]+)|\btee (?:-a )?([^\s;|&]+)"
        r"|(?:^|[;|&] ?|sudo )(?:cp|mv|ln|install|sed -i|rm|chmod|chown|chattr|truncate"
        r"|shred)\s(?:[^;|&>]*\s)?([^\s;|&>]+)");
    if !COMMANDS.contains(&sink.kind) {
        return paths(&sink.text, false);
    }
    TARGET.find_all(&sink.text).flat_map(|found| paths(found.value().trim_matches(['"', '\'']), false)).collect()
}

/// Whether a path is one of the user's own folders, or anything that is found in one.
pub fn is_among_users_files(path: &str) -> bool {
    let Some(rest) = shown(path).strip_prefix('~').map(str::to_owned) else { return false };
    let folder =
        ["/Documents", "/Desktop", "/Downloads", "/Pictures"].iter().find_map(|folder| rest.strip_prefix(folder));
    folder.map_or(rest.is_empty() || rest.starts_with("/…/") || rest.starts_with("/*"), |rest| {
        rest.is_empty() || rest.starts_with("/…") || rest.starts_with("/*")
    })
}

/// The secret that an input is, as in "~/.ssh/id_rsa", and the words for the parties that it belongs to.
pub fn secret_in(input: &Input) -> Option<(String, Vec<String>)> {
    let of_file = |text: &str, is_a_command| {
        let (path, store) = credentials_in(text, is_a_command)?;
        let issuers = store.topics.iter().filter(|topic| Issuer::named(topic).is_some());
        Some((path, issuers.map(ToString::to_string).collect()))
    };
    let environment = || Some(("the whole environment".to_owned(), Vec::new()));
    match &input.source {
        InputSource::Environment => environment(),
        InputSource::Output(command) if ["env", "printenv", "set"].contains(&command.trim()) => environment(),
        InputSource::Capture => Some(("the screen, the clipboard or the keys pressed".to_owned(), Vec::new())),
        InputSource::Variable(name) if is_secret_name(name) => Some((format!("${name}"), service_words(name))),
        InputSource::File(path) => of_file(path, false),
        InputSource::Output(command) => of_file(command, true),
        _ => None,
    }
}

/// Whether a loop over the environment picks the variables that hold secrets.
pub fn seeks_secrets(sink: &SinkCall) -> bool {
    pattern!(SECRETS, r"key|token|secret|passw|credential|^(aws|azure|gcp|github|openai)");
    SECRETS.is_in(&sink.text)
}
