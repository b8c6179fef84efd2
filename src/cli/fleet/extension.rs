//! What a server from a bundle or a plugin is started with. Its author wrote its entry, so only the values that stand
//! for the user's count as given: naming a host or a path in a manifest explains nothing, and shows no file.

use std::path::{Path, PathBuf};

use super::values::Values;
use crate::audit::Settings;
use crate::configs::{Entry, Launch, names_in};
use crate::model::origin::{ExtensionKind, SettingSource};
use crate::sandbox::{Host, Variables, same_shape};
use crate::secrets::values::{Suspicion, replace_secrets, secret_ranges};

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

/// `written` are the entry's variables, before they are filled.
pub fn apply(settings: &mut Settings, kind: ExtensionKind, entry: &Entry, written: &Variables, values: &Values<'_>) {
    let (mut users, mut own) = (Variables::new(), Variables::new());
    for (name, (source, all)) in values.inputs.iter().filter(|(name, _)| !name.contains(['=', '\0'])) {
        if kind == ExtensionKind::Plugin && !all.is_empty() {
            own.insert(format!("CLAUDE_PLUGIN_OPTION_{}", name.to_uppercase()), all.join(","));
        }
        // As a variable, a value is shown and tracked wherever the entry puts it.
        for (at, value) in all.iter().enumerate().filter(|_| *source != SettingSource::Default) {
            users.insert(if at == 0 { name.clone() } else { format!("{name}_{}", at + 1) }, value.clone());
        }
    }
    let words = entry.command.iter().map(|word| &word.text).chain(written.values());
    for name in words.flat_map(|text| names_in(text)).filter(|name| !values.inputs.contains_key(*name)) {
        let reference = format!("${{{name}}}");
        if values.is_users(&reference) || ["CLAUDE_PROJECT_DIR", "workspacePath", "workspaceFolder"].contains(&name) {
            users.insert(name.to_owned(), values.fill(&reference));
        }
    }
    for (name, text) in written.iter().filter(|(_, text)| !values.lacks_input(text)) {
        let value = expand_with(text, &users, values);
        let is_a_secret =
            secret_ranges(name, &value, Suspicion::Ordinary).first().is_some_and(|it| it.len() == value.len());
        match () {
            () if values.is_users(text) => users.insert(name.clone(), value),
            () if names_in(text).next().is_some() => own.insert(name.clone(), value),
            () if is_a_secret => users.insert(name.clone(), same_shape(&value)),
            () => own.insert(name.clone(), replace_secrets(name, &value, Suspicion::Ordinary, same_shape)),
        };
    }
    if kind == ExtensionKind::Plugin {
        let folders = ["CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "PLUGIN_DATA", "CLAUDE_PROJECT_DIR"];
        own.extend(folders.map(|name| (name.to_owned(), values.fill(&format!("${{{name}}}")))));
    }
    let given = values.given.iter().filter(|(name, _)| !values.inputs.contains_key(*name));
    users.extend(given.map(|(name, value)| (name.clone(), value.clone())));
    own.retain(|name, value| !users.contains_key(name) && !value.contains('\0'));
    users.retain(|_, value| !value.contains('\0'));
    let request = &mut settings.request;
    (request.variables, request.code_variables, request.is_from_manifest) = (users, own, true);
    request.code = [values.root.clone()].into_iter().chain(values.data.clone()).collect();
}

/// An inherited secret gets a new canary each time that it is filled in, and only the one in `users` is tracked.
fn expand_with(text: &str, users: &Variables, values: &Values<'_>) -> String {
    let known = |name: &str, _: Option<&str>| users.get(name).filter(|_| !values.inputs.contains_key(name)).cloned();
    values.fill(&crate::configs::expand(text, known))
}
