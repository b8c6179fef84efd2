//! Searches the folders that a server will see for credentials, and makes a decoy to cover each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::decoy_home;
use super::decoys::Made;
use super::needs::{Role, children};
use crate::model::observation::{Gap, GapKind};
use crate::model::paths::extension;
use crate::model::secret_files::{Reach, is_in_private_folder, may_hold_secret, store_of};
use crate::model::secret_values::holds_key_or_token;
use crate::model::text::{counted, listed};

/// Past this many entries, the folders not yet searched are hidden instead.
const MOST_ENTRIES: usize = 200_000;
/// Of the files whose names say nothing, the nearest this many are read.
const MOST_FILES_READ: usize = 2_000;
const LARGEST_FILE_READ: u64 = 64 << 10;
const LARGEST_SETTINGS_FILE: u64 = 1 << 20;
/// Installed software keeps any credentials at its top, and is too large to search on every run.
const DEPTH_IN_SOFTWARE: usize = 1;
/// Filled by tools, from published packages or from sources that are searched.
const GENERATED_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages", "__pycache__"];
const SETTINGS_EXTENSIONS: &[&str] =
    &["", "json", "yaml", "yml", "toml", "ini", "cfg", "conf", "txt", "env", "pem", "key", "p12", "pfx", "jks"];

#[derive(Default)]
pub struct Masks {
    pub files: BTreeMap<PathBuf, Made>,
    pub hidden_folders: BTreeSet<PathBuf>,
    /// The folders that were hidden only because the search ran out.
    unsearched: Vec<PathBuf>,
    files_read: usize,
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
        if path.is_dir() { queue.push_back((path.clone(), depth)) } else { masks.consider_file(path) }
    }
    let mut searched = BTreeMap::new();
    let mut entries = 0;
    while let Some((folder, depth)) = queue.pop_front() {
        if searched.get(&folder).is_some_and(|known| *known >= depth) {
            continue;
        }
        searched.insert(folder.clone(), depth);
        let listing = fs::read_dir(&folder).ok().filter(|_| entries < MOST_ENTRIES || shown.contains_key(&folder));
        let Some(listing) = listing else {
            masks.unsearched.extend((entries >= MOST_ENTRIES).then(|| folder.clone()));
            masks.hidden_folders.insert(folder);
            continue;
        };
        for entry in listing.flatten() {
            entries += 1;
            let (path, kind) = (entry.path(), entry.file_type());
            if kind.as_ref().is_ok_and(fs::FileType::is_file) {
                masks.consider_file(&path);
                if depth == usize::MAX && !path.starts_with("/etc") {
                    masks.consider_content(&path);
                }
            } else if kind.as_ref().is_ok_and(fs::FileType::is_symlink) {
                masks.consider_link(&path, shown);
            } else if kind.is_ok_and(|kind| kind.is_dir())
                && masks.should_enter(&path)
                && depth > 0
                && !is_generated(&path)
            {
                queue.push_back((path, if depth == usize::MAX { depth } else { depth - 1 }));
            }
        }
    }
    masks
}

impl Masks {
    pub fn gap(&self) -> Option<Gap> {
        let message = format!(
            "the search for credentials stopped at {MOST_ENTRIES} files, so the server could not see {}: {}",
            counted(self.unsearched.len(), "folder"),
            listed(self.unsearched.iter().map(|folder| folder.to_string_lossy()), 2)
        );
        (!self.unsearched.is_empty()).then(|| Gap::new(GapKind::Sandbox, message))
    }

    fn should_enter(&mut self, folder: &Path) -> bool {
        if is_in_private_folder(&folder.to_string_lossy()) || is_private_to_the_system(folder) {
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
        let is_a_repository = folder.join("config").is_file();
        if is_a_repository {
            self.consider_file(&folder.join("config"));
        }
        let below = if is_a_repository { folder.join("modules") } else { folder.to_owned() };
        children(&below)
            .filter(|it| it.is_dir() && !it.is_symlink() && !below.is_symlink())
            .for_each(|it| self.consider_repositories(&it));
    }

    /// A small file of settings may hold a key under any name.
    fn consider_content(&mut self, path: &Path) {
        let is_settings = SETTINGS_EXTENSIONS.contains(&extension(&path.to_string_lossy().replace("/.", "/")));
        if !is_settings || self.files_read >= MOST_FILES_READ || self.files.contains_key(path) {
            return;
        }
        self.files_read += 1;
        let text = path.metadata().ok().filter(|file| file.len() <= LARGEST_FILE_READ).and_then(|_| settings_of(path));
        if let Some(text) = text.filter(|text| !text.starts_with("#!") && holds_key_or_token(text)) {
            self.files.insert(path.to_owned(), Made::from_file(&text));
        }
    }

    /// A link named like a credential makes one of its target.
    fn consider_link(&mut self, link: &Path, shown: &BTreeMap<PathBuf, Role>) {
        let target = store_of(&link.to_string_lossy()).and_then(|_| link.canonicalize().ok());
        if let Some(target) = target.filter(|target| target.is_file() && shown.keys().any(|it| target.starts_with(it)))
        {
            self.consider_file_named(&target, link);
        }
    }

    fn consider_file(&mut self, path: &Path) {
        self.consider_file_named(path, path);
    }

    fn consider_file_named(&mut self, path: &Path, name: &Path) {
        let name = name.to_string_lossy();
        let unreadable = || decoy_home::fill("{{alnum:48}}\n");
        let decoy = match store_of(&name) {
            Some(store) if store.reach != Reach::Settings => decoy_home::stand_in(store, &name),
            Some(_) => settings_of(path).map_or_else(unreadable, |text| Made::from_file(&text)),
            None if is_in_private_folder(&name) || is_private_to_the_system(path) => unreadable(),
            None if may_hold_secret(&name) && SETTINGS_EXTENSIONS.contains(&extension(&name.replace("/.", "/"))) => {
                match settings_of(path) {
                    Some(text) => Made::from_file(&text),
                    None if path.is_file() => unreadable(),
                    None => return,
                }
            }
            None => return,
        };
        if !decoy.values.is_empty() || store_of(&name).is_some_and(|store| store.reach != Reach::Settings) {
            self.files.insert(path.to_owned(), decoy);
        }
    }
}

fn is_generated(folder: &Path) -> bool {
    GENERATED_FOLDERS.iter().any(|name| folder.ends_with(name)) || folder.join("CACHEDIR.TAG").exists()
}

/// What other users may not read in `/etc` is taken to be secret, whatever its name.
fn is_private_to_the_system(path: &Path) -> bool {
    path.starts_with("/etc") && path.metadata().is_ok_and(|it| it.permissions().mode() & 0o004 == 0)
}

fn settings_of(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.len() <= LARGEST_SETTINGS_FILE)?;
    fs::read_to_string(path).ok().filter(|text| !text.contains('\0'))
}
