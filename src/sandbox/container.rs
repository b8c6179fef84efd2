//! An unpacked image that is to be a sandbox's root, and what its user asks for it.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::Variables;

const MAX_LINKS_PER_PATH: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Container {
    /// The image's files on the host. They are never changed.
    pub root: PathBuf,
    /// The image's own.
    pub variables: Variables,
    /// From the engine's flags. Their secrets are replaced by decoys, and a secret without a value gets one.
    pub passed: Vec<(String, Option<String>)>,
    /// `NAME[:GROUP]`, by names or numbers. Empty for root.
    pub user: String,
    pub working_folder: String,
    pub volumes: Vec<Volume>,
    /// The folders that the image declares as volumes.
    pub own_volumes: Vec<String>,
    /// How many of the command's first words are the image's. The rest are the user's.
    pub own_words: usize,
    /// Real secrets that the server is not given, and that no report may show.
    pub withheld_secrets: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    /// `None` for a folder that the engine would keep or make.
    pub source: Option<PathBuf>,
    pub target: String,
    pub is_read_only: bool,
}

/// The absolute path that `path` leads to for a process whose root is `root`. No part of it is a link, so it can be
/// joined to `root`. Parts that do not exist are kept.
pub fn resolve_in(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let parts = |path: &Path| -> Vec<OsString> {
        let is_a_step = |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
        path.components().filter(is_a_step).rev().map(|part| part.as_os_str().to_owned()).collect()
    };
    let (mut pending, mut real, mut links) = (parts(path), PathBuf::new(), 0);
    while let Some(part) = pending.pop() {
        if part == ".." {
            real.pop();
        } else if let Ok(target) = root.join(&real).join(&part).read_link() {
            links += 1;
            if links > MAX_LINKS_PER_PATH {
                return Err(rustix::io::Errno::LOOP.into());
            } else if target.is_absolute() {
                real.clear();
            }
            pending.extend(parts(&target));
        } else {
            real.push(part);
        }
    }
    Ok(Path::new("/").join(real))
}

/// Where `path` lies on the host, with its links followed inside `root`.
pub fn locate_in(root: &Path, path: &Path) -> io::Result<PathBuf> {
    Ok(root.join(resolve_in(root, path)?.iter().skip(1).collect::<PathBuf>()))
}
