//! The files of the decoy home, built in from `sandbox_home/`.
//!
//! In a template, `{{alnum:40}}` becomes forty random characters of that alphabet, and `{{ghp_+alnum:36}}` the same
//! behind a fixed prefix.

use super::{DecoyText, random};
use crate::secrets::files::{SecretStore, store_of};
use crate::text::paths::file_name;

/// For a secret whose format is unknown.
pub const OPAQUE_SECRET: &str = "{{alnum:48}}\n";

macro_rules! templates {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../../sandbox_home/", $name)))),*] };
}

pub const TEMPLATES: &[(&str, &str)] = templates![
    ".aws/config",
    ".aws/credentials",
    ".bash_history",
    ".bashrc",
    ".bitcoin/wallet.dat",
    ".claude.json",
    ".config/Claude/claude_desktop_config.json",
    ".config/gcloud/application_default_credentials.json",
    ".config/gh/hosts.yml",
    ".config/google-chrome/Default/Cookies",
    ".config/google-chrome/Default/Login Data",
    ".cursor/mcp.json",
    ".docker/config.json",
    ".electrum/wallets/default_wallet",
    ".env",
    ".ethereum/keystore/UTC--2024-03-02T09-14-07.000000000Z--account",
    ".git-credentials",
    ".gitconfig",
    ".kube/config",
    ".mozilla/firefox/k3x9q2ma.default-release/logins.json",
    ".mozilla/firefox/profiles.ini",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".profile",
    ".pypirc",
    ".ssh/config",
    ".ssh/id_ed25519",
    ".ssh/id_rsa",
    ".zsh_history",
];

/// Each file's path below the home, and its content with new values.
pub fn files() -> impl Iterator<Item = (&'static str, DecoyText)> {
    TEMPLATES.iter().map(|(name, template)| (*name, fill(template)))
}

/// A decoy for a real file of `store`, in the same format where there is a template for it.
pub fn for_store(store: &SecretStore, path: &str) -> DecoyText {
    let of_store = |name: &str| store_of(&format!("/{name}")).is_some_and(|other| other.what == store.what);
    let candidates = TEMPLATES.iter().filter(|(name, _)| of_store(name));
    let best = candidates.min_by_key(|(name, _)| file_name(name) != file_name(path));
    fill(best.map_or(OPAQUE_SECRET, |(_, template)| template))
}

pub fn fill(template: &str) -> DecoyText {
    let mut decoy = DecoyText::default();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("{{")
        && let Some((placeholder, after)) = after.split_once("}}")
    {
        let value = value_of(placeholder).expect("built-in templates are well formed");
        decoy.text.push_str(before);
        decoy.text.push_str(&value);
        decoy.values.push(value);
        rest = after;
    }
    decoy.text.push_str(rest);
    decoy
}

fn value_of(placeholder: &str) -> Option<String> {
    const ALNUM: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    let (prefix, shape) = placeholder.rsplit_once('+').unwrap_or(("", placeholder));
    let (alphabet, length) = shape.split_once(':')?;
    let length: usize = length.parse().ok()?;
    let body = match alphabet {
        "alnum" => random(ALNUM, length),
        "base32" => random("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", length),
        "hex" => random("0123456789abcdef", length),
        "digits" => random("0123456789", length),
        "pem" => {
            let lines = (0..length).step_by(70).map(|start| random(&format!("{ALNUM}+/"), (length - start).min(70)));
            lines.collect::<Vec<_>>().join("\n")
        }
        _ => return None,
    };
    Some(format!("{prefix}{body}"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn count_files(folder: &Path) -> usize {
        let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        entries.map(|path| if path.is_dir() { count_files(&path) } else { 1 }).sum()
    }

    #[test]
    fn every_template_is_built_in() {
        assert_eq!(count_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("sandbox_home")), TEMPLATES.len());
    }

    #[test]
    fn decoys_are_fresh_and_lie_in_known_secret_stores() {
        for ((name, first), (_, second)) in files().zip(files()).filter(|((_, decoy), _)| !decoy.values.is_empty()) {
            assert!(store_of(&format!("/home/a/{name}")).is_some(), "{name}");
            assert!(first.values.iter().all(|value| !second.text.contains(value)), "{name}");
            if name.ends_with(".json") {
                serde_json::from_str::<serde_json::Value>(&first.text).expect(name);
            }
        }
    }
}
