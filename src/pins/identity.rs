//! What makes two audits be of the same server.

use serde_json::json;

use crate::model::observation::{Observation, Package, Registry, Surroundings, Target};
use crate::model::origin::ExtensionKind;
use crate::secrets::password_flag::{in_shell_line, passwords_after_p};
use crate::text::paths::file_name;
use crate::text::sha256;

pub fn entry_point(observation: &Observation) -> String {
    let package = observation.package.as_ref().map(|package| format!("{}:{}", package.registry, package.name));
    let Surroundings { entry_point, working_folder, .. } = &observation.surroundings;
    // A project's environment in the cache moves whenever its dependencies change.
    let is_cached = entry_point.contains("/mcp-behave/packages/installed-");
    let stable = is_cached.then(|| format!("{working_folder}:{}", file_name(entry_point)));
    package.or(stable).unwrap_or_else(|| entry_point.clone())
}

/// The command has its secrets redacted, so that a new key is no new server. A package is the same server in every
/// version, so the word that names it counts only by that name.
pub fn key(observation: &Observation) -> String {
    key_of(observation, &observation.target.command)
}

/// The key of a pin that was stored with the password after `-p` in its command.
pub fn key_with_password(observation: &Observation, as_typed: &[String]) -> String {
    let passwords = passwords_after_p(as_typed);
    let is_one = |at: usize| passwords.iter().any(|(word, _)| *word == at) || !in_shell_line(&as_typed[at]).is_empty();
    let words = as_typed.iter().zip(&observation.target.command).enumerate();
    let command: Vec<String> =
        words.map(|(at, (typed, redacted))| if is_one(at) { typed } else { redacted }.clone()).collect();
    key_of(observation, &command)
}

fn key_of(observation: &Observation, command: &[String]) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
    let names_package = |word: &str| {
        observation.package.as_ref().is_some_and(|package| {
            let is_file = package.is_local && [".tgz", ".tar.gz", ".whl"].iter().any(|ending| word.ends_with(ending));
            is_file
                || package.registry == Registry::Oci && names_image(word, package)
                || plain(word).split_once(&plain(&package.name)).is_some_and(|(before, after)| {
                    (before.is_empty() || before.ends_with('='))
                        && after.chars().next().is_none_or(|c| "@=<>~![".contains(c))
                })
        })
    };
    let words: Vec<&String> = command.iter().filter(|word| !names_package(word)).collect();
    let Target { name, command, .. } = &observation.target;
    let identity = match observation.is_named {
        true => json!(name),
        // Each version has another folder, and may have another command.
        false if let Some(extension) = &observation.origin.extension => {
            // An installed bundle has the user's own settings, and so may offer other tools than its file.
            let instance =
                if extension.kind == ExtensionKind::Plugin { Some(name) } else { observation.origin.client.as_ref() };
            json!([extension.kind, extension.name, instance])
        }
        // Two entries of a config may start one program with other variables, and so offer other tools.
        false if observation.origin.line.is_some() && *name != command.join(" ") => {
            json!([words, entry_point(observation), name])
        }
        false => json!([words, entry_point(observation)]),
    };
    sha256(identity.to_string())[..16].to_owned()
}

/// An image is named with or without its registry, and with any tag or digest.
fn names_image(word: &str, image: &Package) -> bool {
    let name = word.trim_start_matches("docker://").split('@').next().unwrap_or(word);
    let name = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name);
    let is_archive = ["docker-archive:", "oci-archive:", "oci:"].iter().any(|transport| word.starts_with(transport));
    is_archive
        || ["", "docker.io/", "docker.io/library/"].iter().any(|start| image.name.strip_prefix(start) == Some(name))
}

/// In a lock file, which other machines read: the name that it was given or found under, its package, or `command`.
pub fn portable_name(observation: &Observation, command: &[String]) -> String {
    let Target { name, command: as_typed, .. } = &observation.target;
    match observation.is_named || observation.origin.line.is_some() && *name != as_typed.join(" ") {
        true => name.clone(),
        false if observation.package.is_some() => entry_point(observation),
        false => command.join(" "),
    }
}
