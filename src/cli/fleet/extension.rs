//! What a server from a bundle or a plugin is started with. Its author wrote its entry, so only the values that stand
//! for the user's count as given: naming a host or a path in a manifest explains nothing, and shows no file.

use std::path::{Path, PathBuf};

use super::values::{PROJECT_NAMES, Values};
use crate::audit::Settings;
use crate::configs::{Entry, Launch, names_in, sole_name};
use crate::model::origin::{ExtensionKind, SettingSource};
use crate::sandbox::{Host, Variables, same_shape};
use crate::secrets::values::{Suspicion, replace_secrets, secret_ranges};
use crate::text::paths::file_name;

const PLUGIN_VARIABLES: [&str; 5] =
    ["CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "PLUGIN_DATA", "CLAUDE_PROJECT_DIR"];

/// The folder that its relative paths start from. Claude Code starts a plugin's server in the project.
pub fn base_folder(kind: ExtensionKind, entry: &Entry, launch: &Launch, values: &Values<'_>) -> PathBuf {
    let is_only_its_own = |word: &String| values.root.join(word).is_file() && !values.project.join(word).exists();
    let is_own = kind == ExtensionKind::Bundle || entry.folder.is_some() || launch.command.iter().any(is_only_its_own);
    if is_own { values.root.clone() } else { values.project.clone() }
}

/// A bundle's program may lie at its top, and its client brings a `python`.
pub fn find_program(program: &str, root: &Path) -> Option<String> {
    let host =
        Host::current().ok().filter(|host| !program.contains('/') && host.find_program(program, host.path()).is_none());
    let own = Some(root.join(program)).filter(|path| path.is_file()).map(|path| path.display().to_string());
    host.and(own.or_else(|| (program == "python").then(|| "python3".to_owned())))
}

/// Whether a word of its command names a program that came with it. `folder` is where it starts.
pub fn is_own_program(word: &str, search_path: &str, folder: &Path, values: &Values<'_>) -> bool {
    let root = values.root.canonicalize().unwrap_or_else(|_| values.root.clone());
    let places =
        if word.contains('/') { vec![""] } else { search_path.split(':').filter(|it| !it.is_empty()).collect() };
    let mut found = places.into_iter().flat_map(|place| folder.join(place).join(word).canonicalize());
    !file_name(word).contains('.') && found.any(|real| real.is_file() && real.starts_with(&root))
}

/// `written` are the entry's variables, before they are filled.
pub fn apply(settings: &mut Settings, kind: ExtensionKind, entry: &Entry, written: &Variables, values: &Values<'_>) {
    let (mut users, mut own) = (Variables::new(), Variables::new());
    // As a variable, a value is shown and tracked wherever the entry puts it.
    for (name, (_, all)) in values.inputs.iter().filter(|(_, (source, _))| *source != SettingSource::Default) {
        let is_taken = written.get(name).is_some_and(|text| sole_name(text) != Some(name));
        for (at, value) in all.iter().enumerate() {
            users.insert(if at == 0 && !is_taken { name.clone() } else { format!("{name}_{}", at + 1) }, value.clone());
        }
    }
    if entry.words().flat_map(|word| names_in(&word.text)).any(|name| PROJECT_NAMES.contains(&name)) {
        users.insert("CLAUDE_PROJECT_DIR".to_owned(), values.project.display().to_string());
    }
    if kind == ExtensionKind::Plugin {
        // The client gives it this folder to write in.
        users.extend(values.data.iter().map(|folder| ("CLAUDE_PLUGIN_DATA".to_owned(), folder.display().to_string())));
        own.extend(PLUGIN_VARIABLES.map(|name| (name.to_owned(), values.fill(&format!("${{{name}}}")))));
        let options =
            entry.inputs.iter().map(|input| (input.name.to_uppercase(), values.inputs[&input.name].1.join(",")));
        own.extend(
            options
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| (format!("CLAUDE_PLUGIN_OPTION_{name}"), value)),
        );
    }
    for (name, text) in written.iter().filter(|(_, text)| !values.lacks_input(text)) {
        let is_a_secret =
            secret_ranges(name, text, Suspicion::Ordinary).first().is_some_and(|it| it.len() == text.len());
        match () {
            () if values.is_users(text) => users.insert(name.clone(), values.fill(text)),
            () if names_in(text).next().is_some() => own.insert(name.clone(), values.fill(text)),
            () if is_a_secret => users.insert(name.clone(), same_shape(text)),
            () => own.insert(name.clone(), replace_secrets(name, text, Suspicion::Ordinary, same_shape)),
        };
    }
    let given = values.given.iter().filter(|(name, _)| !values.inputs.contains_key(*name));
    users.extend(given.map(|(name, value)| (name.clone(), value.clone())));
    let is_usable =
        |name: &String, value: &String| !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
    own.retain(|name, value| !users.contains_key(name) && is_usable(name, value));
    users.retain(|name, value| is_usable(name, value));
    let request = &mut settings.request;
    (request.variables, request.code_variables, request.is_from_manifest) = (users, own, true);
    request.code = [values.root.clone()].into_iter().chain(values.data.clone()).collect();
}
