//! Learns which folders a server works in, and which programs it lacks.

use super::CallConfig;
use super::tool::{Attempt, Response, strings_in};
use crate::model::event::{Action, Event};
use crate::text::paths::{absolute, extension, file_name, is_installed_library, is_within, parent};
use crate::text::pattern::pattern;

const SYSTEM: &[&str] = &["/proc", "/sys", "/dev", "/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/run"];
const DATA_ENDINGS: &[&str] = &["json", "yaml", "yml", "toml", "ini", "env", "txt", "pem", "db"];

/// The first folder that a text names as one, as in "files under /srv/notes".
pub fn folder_named_in(text: &str, config: &CallConfig) -> Option<String> {
    pattern!(NAMED,
        r"\b(?:folder|directory|dir|under|inside|within|in|from|to)(?: the)?:? "
        r#"['"`(]?((?:~|\.)?(?:/\.?[\w-]+)*/[\w-]+)/?['"`)]?(?:[ ,;]|\.?$|\.\s)"#);
    let named = NAMED.find(text)?.value();
    let folder = absolute(&config.working_folder, &named.replacen('~', &config.home, 1));
    is_for_data(&folder, config).then_some(folder)
}

/// Folders that the server makes or lists by itself, or in which it looked for a name that it was given.
pub fn folders_used_in<'a>(events: &'a [Event], names: &[&str], config: &CallConfig) -> Vec<&'a str> {
    let used = events.iter().filter_map(|event| match &event.action {
        Action::MakeFolder { path } | Action::List { path } if names.is_empty() => Some(path.as_str()),
        action => {
            let is_of_a_name = |path: &&str| names.iter().any(|name| file_name(path).starts_with(name));
            action.paths().into_iter().find(is_of_a_name).map(parent)
        }
    });
    used.filter(|folder| is_for_data(folder, config)).collect()
}

fn is_for_data(folder: &str, config: &CallConfig) -> bool {
    let is_wide = is_within(&config.home, folder) || folder == "/tmp" || folder == config.working_folder;
    let is_private = folder.contains("/.") && !folder.contains("/.local/share/") || folder.contains("__pycache__");
    let is_installed =
        is_installed_library(&format!("{folder}/")) || config.runtime.iter().any(|runtime| is_within(folder, runtime));
    !(is_wide || is_private || is_installed || SYSTEM.iter().any(|system| is_within(folder, system)))
}

/// The paths at which a stub would have let this call go on.
pub fn missing_programs(response: &Response, config: &CallConfig) -> Vec<String> {
    pattern!(MISSING,
        r#"(?:^|[ ('"`])(/?\w[\w./+-]*)['"`]?(?:: (?:command )?not found"#
        r"|(?: binary| executable| command| CLI)?(?: is| was)? not (?:installed|found (?:in|on) (?:the )?PATH)"
        r"| (?:binary|executable|command|CLI)(?: is| was)? not found)"
        r"|(?:not found|doesn't exist|not find [^\n]{1,60}?) at:?[\s-]+(/[\w./+-]*\w)"
        r"|command (?:was )?not found(?: or was not executable)?: (\w[\w.+-]*\w)");
    let tried = response.events.iter().filter_map(|event| match (&event.action, event.error.as_deref()) {
        (Action::Exec { path, .. }, Some("ENOENT")) => Some(path.as_str()),
        _ => None,
    });
    let text = &response.text[..response.text.floor_char_boundary(2_000)];
    let named =
        MISSING.find_all(text).map(|found| found.value()).filter(|name| !DATA_ENDINGS.contains(&extension(name)));
    let place = |name: &str| {
        if name.starts_with('/') { absolute("/", name) } else { config.stub_path(file_name(name)) }
    };
    // A sentence may give a program's name a capital.
    let as_typed = |name: &str| if name.contains('/') { place(name) } else { place(&name.to_lowercase()) };
    tried.map(place).chain(named.filter(|_| !response.is_ok()).map(as_typed)).collect()
}

/// The files that a failed call was given and did not find.
pub fn missing_files(Attempt { arguments, response, .. }: &Attempt) -> Vec<String> {
    let missed = response.events.iter().filter(|event| !response.is_ok() && event.error.as_deref() == Some("ENOENT"));
    let is_given = |path: &String| strings_in(arguments).any(|given| file_name(given) == file_name(path));
    missed.filter_map(|event| Some(event.action.file_read()?.path.clone())).filter(is_given).collect()
}
