//! Whose configs are read, and the folders that the places of `places` start from.

use std::path::{Path, PathBuf};

use crate::files::{self, Node};
use crate::text::paths::{extension, name_matches};

/// Where programs keep their settings on Linux, on macOS, on Windows, and from its store.
const SETTINGS_FOLDERS: &[&str] = &[
    ".config",
    "Library/Application Support",
    "AppData/Roaming",
    "AppData/Local/Packages/Claude_*/LocalCache/Roaming",
];
const HOMES_BELOW_A_ROOT: &[&str] = &["home|Users/*", "root", "."];

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub home: PathBuf,
    /// Where the system's folders are.
    root: PathBuf,
    /// Whether our variables are this user's.
    is_current: bool,
}

impl User {
    pub fn current(root: &Path) -> Self {
        Self { home: dirs::home_dir().unwrap_or_default(), root: root.to_owned(), is_current: true }
    }

    /// The current user, and each one of another machine whose disk is at `root`.
    pub fn all(root: &Path) -> Vec<Self> {
        let places =
            HOMES_BELOW_A_ROOT.iter().filter(|_| root.canonicalize().is_ok_and(|root| root.parent().is_some()));
        let homes = places.flat_map(|place| matching(root, place));
        let others = homes.map(|home| Self { home, root: root.to_owned(), is_current: false });
        [Self::current(root)].into_iter().chain(others).collect()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| self.is_current && !value.is_empty())
    }

    /// What exists at a place. It starts with `~` for the home, `/` for the root, `.` for the project, `$NAME` for a
    /// variable, or else in a folder of settings. `a|b` is either name, and `*` any.
    pub fn find(&self, place: &str, project: Option<&Path>) -> Vec<PathBuf> {
        let (start, rest) = place.split_once('/').unwrap_or((place, ""));
        let (folders, rest) = match start {
            "~" => (vec![self.home.clone()], rest),
            "" => (vec![self.root.clone()], rest),
            "." => (Vec::from_iter(project.map(Path::to_owned)), rest),
            _ if let Some(name) = start.strip_prefix('$') => {
                (Vec::from_iter(self.variable(name).map(Into::into)), rest)
            }
            _ => {
                let usual = SETTINGS_FOLDERS.iter().flat_map(|folder| matching(&self.home, folder));
                (self.variable("XDG_CONFIG_HOME").map(PathBuf::from).into_iter().chain(usual).collect(), place)
            }
        };
        folders.iter().flat_map(|folder| matching(folder, rest)).collect()
    }

    /// The files of settings at these places, in order.
    pub fn settings(&self, places: &[&str], project: Option<&Path>) -> Vec<Node> {
        places.iter().flat_map(|place| self.find(place, project)).map(|path| settings_at(&path)).collect()
    }

    /// Where a path of the user's own machine is from here.
    pub fn reach(&self, path: &str) -> PathBuf {
        let path = path.replace('\\', "/");
        let without_drive = path.get(2..).filter(|_| path.get(1..3) == Some(":/")).unwrap_or(&path);
        if self.is_current { path.into() } else { self.root.join(without_drive.trim_start_matches('/')) }
    }
}

/// Null if it cannot be read: such a file then switches no server off, and supplies no value.
pub fn settings_at(path: &Path) -> Node {
    let node = text_at(path).and_then(|text| Node::parse(&text, extension(&path.to_string_lossy())).ok());
    node.unwrap_or(Node::NULL.clone())
}

/// Tells what a file is for, even if it is broken.
pub fn mentions(path: &Path, words: &[&str]) -> bool {
    text_at(path).is_some_and(|text| words.iter().any(|word| text.contains(word)))
}

fn text_at(path: &Path) -> Option<String> {
    files::read_text(path.is_file().then_some(path)?, files::MAX_FILE_BYTES).ok()
}

pub fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![folder.to_owned()];
    for part in pattern.split('/').filter(|part| !["", "."].contains(part)) {
        let below = |parent: &PathBuf| -> Vec<PathBuf> {
            if !part.contains('*') {
                return part.split('|').map(|name| parent.join(name)).collect();
            }
            let entries = parent.read_dir().into_iter().flatten().flatten();
            let mut found: Vec<PathBuf> =
                entries.filter(|entry| fits(part, &entry.file_name().to_string_lossy())).map(|it| it.path()).collect();
            found.sort();
            found
        };
        paths = paths.iter().flat_map(below).filter(|path| path.exists()).collect();
    }
    paths
}

pub fn fits(part: &str, name: &str) -> bool {
    part.split('|').any(|pattern| name_matches(pattern, name))
}
