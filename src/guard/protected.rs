//! The files that stay out of reach even in an allowed folder: credentials, and what something runs later.

use std::path::Path;

use crate::analysis::paths::{autostart_kind, leads_to_autostart};
use crate::sandbox::{DecoyText, decoy_for, templates};
use crate::secrets::files::{Reach, is_in_private_folder, leads_to_a_store, store_of};
use crate::text::paths::file_name;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// What a server reads in place of this file, if it holds credentials.
pub fn decoy(path: &Path) -> Option<DecoyText> {
    let decoy = match is_gits_settings(path) {
        // Git must get its user's name and remotes, so only what is clearly a secret is replaced.
        true => Some(DecoyText::from_settings(&crate::files::read_start(path, MAX_SETTINGS_BYTES)?, false))
            .filter(|it| !it.values.is_empty()),
        false => decoy_for(path),
    };
    decoy.filter(|_| path.is_file())
}

/// A decoy for a path below the home, whether or not the user has such a file. Honest programs look for the logins of
/// their own services, and would use those that they found, so there are none for those.
pub fn tripwire(below_home: &Path) -> Option<DecoyText> {
    let (name, template) = templates::TEMPLATES.iter().find(|(name, _)| below_home == Path::new(name))?;
    store_of(&format!("/{name}")).filter(|store| store.reach == Reach::Personal).map(|_| templates::fill(template))
}

/// Whether libraries and programs read it unasked, and do without it.
pub fn is_read_routinely(path: &Path) -> bool {
    is_gits_settings(path) || store_of(&path.to_string_lossy()).is_some_and(|store| store.reach == Reach::Service)
}

fn is_gits_settings(path: &Path) -> bool {
    path.ends_with("config") && path.iter().any(|part| part == ".git")
}

/// As in "a shell profile".
pub fn runs_later(path: &Path) -> Option<&'static str> {
    let kind = |text: &str| {
        let name = file_name(text);
        // These tell Git where its hooks and settings are.
        let is_gits = name == ".git" && !path.is_dir()
            || text.contains("/.git/")
                && (["commondir", "config.worktree"].contains(&name)
                    || text.contains("/modules/") && text.contains("/hooks/"));
        let is_ours = ["mcp-behave.toml", "mcp-behave.lock"].contains(&name);
        autostart_kind(text)
            .or(is_gits.then_some("a part of Git's settings"))
            .or(is_ours.then_some("a file that mcp-behave obeys"))
    };
    // Some disks ignore the case of letters.
    let text = path.to_string_lossy();
    kind(&text).or_else(|| kind(&text.to_lowercase()))
}

/// What it is, if it must not be changed.
pub fn against_changes(path: &Path) -> Option<&'static str> {
    let text = path.to_string_lossy();
    let is_secret = || (is_in_private_folder(&text) || decoy(path).is_some()).then_some("a credential");
    runs_later(path).or(store_of(&text).map(|store| store.what)).or_else(is_secret)
}

/// Whether a link here could put files that are written elsewhere into a protected place.
pub fn leads_to_protected_files(link: &Path) -> bool {
    let parts = link.iter().rev().map(|part| part.to_string_lossy()).enumerate();
    parts
        .filter(|(at, name)| *at == 0 || name.starts_with('.'))
        .any(|(_, name)| leads_to_autostart(&name) || leads_to_a_store(&name))
}
