//! Searches the folders that a server will see for credentials, and makes a decoy to cover each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::host_paths::Role;
use crate::model::gap::{Gap, GapKind};
use crate::sandbox::children;
use crate::sandbox::decoys::{DecoyText, templates};
use crate::secrets::files::{Reach, is_in_private_folder, may_hold_secret, store_of};
use crate::secrets::values::holds_key_or_token;
use crate::text::paths::{extension, file_name, is_installed_library};
use crate::text::pattern::pattern;
use crate::text::{counted, decode_saved, listed};

/// Past this many entries, the folders not yet searched are hidden instead.
const MAX_ENTRIES: usize = 200_000;
/// Likewise past this many bytes read from files that only their content can give away.
const MAX_BYTES_READ: u64 = 256 << 20;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// Installed software keeps any credentials at its top, and is too large to search on every run.
const DEPTH_IN_SOFTWARE: usize = 1;
/// Filled by tools, from published packages or from sources that are searched.
const GENERATED_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages", "__pycache__"];
const SETTINGS_EXTENSIONS: &str = "json jsonc json5 yaml yml toml ini cfg conf config cnf properties xml plist hcl txt \
    env pem key p12 pfx jks";
/// Common suffixes of a copy of a settings file.
const COPY_SUFFIXES: &[&str] = &[".bak", ".old", ".orig", ".backup", ".local", ".dev", ".prod", ".production", "~"];

#[derive(Default)]
pub struct Masks {
    pub files: BTreeMap<PathBuf, DecoyText>,
    pub hidden_folders: BTreeSet<PathBuf>,
    /// The folders that were hidden only because the search reached its limit.
    unsearched: Vec<PathBuf>,
    bytes_read: u64,
    /// The text of the `.env` files that hold no secret.
    pub plain_settings: BTreeMap<PathBuf, String>,
}

pub fn find(shown: &BTreeMap<PathBuf, Role>) -> Masks {
    let mut masks = Masks::default();
    let mut queue = VecDeque::new();
    for (path, role) in shown {
        let depth = match role {
            Role::Data | Role::Code => usize::MAX,
            _ if path == Path::new("/etc") => usize::MAX,
            _ if path.ends_with("store") => continue,
            _ if path.ends_with("bin") || path.ends_with("lib") || path.ends_with("share") => 0,
            _ => DEPTH_IN_SOFTWARE,
        };
        if path.is_dir() {
            queue.push_back((path.clone(), depth));
        } else {
            masks.consider_file(path, depth);
        }
    }
    let mut searched = BTreeMap::new();
    let mut entries = 0;
    while let Some((folder, depth)) = queue.pop_front() {
        if searched.get(&folder).is_some_and(|known| *known >= depth) {
            continue;
        }
        searched.insert(folder.clone(), depth);
        let is_over_limit = entries >= MAX_ENTRIES || masks.bytes_read >= MAX_BYTES_READ;
        let Some(listing) = fs::read_dir(&folder).ok().filter(|_| !is_over_limit || shown.contains_key(&folder)) else {
            masks.unsearched.extend(is_over_limit.then(|| folder.clone()));
            masks.hidden_folders.insert(folder);
            continue;
        };
        for entry in listing.flatten() {
            entries += 1;
            let (path, Ok(file_type)) = (entry.path(), entry.file_type()) else { continue };
            if file_type.is_file() {
                masks.consider_file(&path, depth);
            } else if file_type.is_symlink() {
                masks.consider_link(&path, shown);
            } else if file_type.is_dir() && masks.should_enter(&path) && depth > 0 && !is_generated(&path) {
                queue.push_back((path, if depth == usize::MAX { depth } else { depth - 1 }));
            }
        }
    }
    tracing::debug!(entries, masked = masks.files.len(), unsearched = masks.unsearched.len(), "searched for secrets");
    masks
}

/// What would cover this file, if its name marks it as one that may hold a credential, and it does.
pub fn decoy_for(path: &Path) -> Option<DecoyText> {
    let mut masks = Masks::default();
    masks.consider_file_named(path, path);
    masks.files.into_values().next()
}

impl Masks {
    pub fn gap(&self) -> Option<Gap> {
        let message = format!(
            "the search for credentials stopped at {MAX_ENTRIES} files or {} MiB, so the server could not see {}: {}",
            MAX_BYTES_READ >> 20,
            counted(self.unsearched.len(), "folder"),
            listed(self.unsearched.iter().map(|folder| folder.to_string_lossy()), 2)
        );
        (!self.unsearched.is_empty()).then(|| Gap::new(GapKind::Sandbox, message))
    }

    fn should_enter(&mut self, folder: &Path) -> bool {
        if is_in_private_folder(&folder.to_string_lossy()) || is_private_system_file(folder) {
            self.hidden_folders.insert(folder.to_owned());
            return false;
        }
        if folder.ends_with(".git") {
            self.consider_repositories(folder);
            return false;
        }
        true
    }

    /// A submodule's repository lies below `modules`, under as many folders as its path has.
    fn consider_repositories(&mut self, folder: &Path) {
        let (config, mut below) = (folder.join("config"), folder.to_owned());
        if config.is_file() {
            self.consider_file_named(&config, &config);
            below.push("modules");
        }
        let folders = children(&below).filter(|child| child.is_dir() && !child.is_symlink() && !below.is_symlink());
        folders.for_each(|child| self.consider_repositories(&child));
    }

    /// Goes by the name first, and then by the content: a settings file may hold a secret whatever it is called.
    fn consider_file(&mut self, path: &Path, depth: usize) {
        pattern!(SETTINGS_AS_CODE, r"[/._-](settings|config|secrets|credentials)(\.\w+)?\.(py|[cm]?js|ts|php|rb|exs)$");
        self.consider_file_named(path, path);
        let name = path.to_string_lossy();
        let is_code = SETTINGS_AS_CODE.is_in(&name);
        let is_searched = depth == usize::MAX && !path.starts_with("/etc") && !is_installed_library(&name);
        if !is_searched || !(is_code || is_settings(&name)) || self.files.contains_key(path) {
            return;
        }
        let Some(text) = read_settings(path).filter(|text| !text.starts_with("#!")) else { return };
        self.bytes_read += text.len() as u64;
        let is_secret = !is_code && holds_key_or_token(&text);
        let decoy =
            if is_secret { DecoyText::from_secret_file(&text) } else { DecoyText::from_settings(&text, is_code) };
        if !decoy.values.is_empty() {
            self.files.insert(path.to_owned(), decoy);
        }
    }

    /// If a link is named like a credential, its target is masked as one.
    fn consider_link(&mut self, link: &Path, shown: &BTreeMap<PathBuf, Role>) {
        let Some(target) = store_of(&link.to_string_lossy()).and_then(|_| link.canonicalize().ok()) else { return };
        if target.is_file() && shown.keys().any(|path| target.starts_with(path)) {
            self.consider_file_named(&target, link);
        }
    }

    fn consider_file_named(&mut self, path: &Path, name: &Path) {
        let name = name.to_string_lossy();
        let unreadable = || templates::fill(templates::OPAQUE_SECRET);
        let decoy = match store_of(&name) {
            Some(store) if store.reach != Reach::Settings => templates::for_store(store, &name),
            Some(_) => read_settings(path).map_or_else(unreadable, |text| DecoyText::from_secret_file(&text)),
            None if is_in_private_folder(&name) || is_private_system_file(path) => unreadable(),
            None if may_hold_secret(&name) && is_settings(&name) => match read_settings(path) {
                Some(text) => DecoyText::from_secret_file(&text),
                None if path.is_file() => unreadable(),
                None => return,
            },
            None => return,
        };
        if !decoy.values.is_empty() || store_of(&name).is_some_and(|store| store.reach != Reach::Settings) {
            self.files.insert(path.to_owned(), decoy);
        } else if store_of(&name).is_some() {
            self.plain_settings.insert(path.to_owned(), decoy.text);
        }
    }
}

fn is_settings(path: &str) -> bool {
    let name = file_name(path).trim_start_matches('.').to_lowercase();
    let name = COPY_SUFFIXES.iter().fold(name.as_str(), |name, ending| name.trim_end_matches(ending));
    extension(name).is_empty() || SETTINGS_EXTENSIONS.split_whitespace().any(|known| known == extension(name))
}

fn is_generated(folder: &Path) -> bool {
    GENERATED_FOLDERS.iter().any(|name| folder.ends_with(name)) || folder.join("CACHEDIR.TAG").exists()
}

/// What other users may not read in `/etc` is taken to be secret, whatever its name.
fn is_private_system_file(path: &Path) -> bool {
    path.starts_with("/etc") && path.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 == 0)
}

fn read_settings(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.len() <= MAX_SETTINGS_BYTES)?;
    let bytes = fs::read(path.is_file().then_some(path)?).ok()?;
    let text = decode_saved(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
    (!text.contains('\0')).then(|| text.into_owned())
}
