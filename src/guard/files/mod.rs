//! The folders of a guarded server. `access` decides where each path leads, and `moves` what may be renamed or linked.

mod access;
mod moves;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, mkdirat, openat, openat2};
use rustix::io::Errno;

use crate::sandbox::{Access, Container, Decision, KERNEL_FOLDERS, Layout, is_in_any, resolve_in};
use crate::text::paths::{is_code, is_installed_library};

const SYSTEM_CODE: &[&str] = &["/usr/lib", "/usr/lib64", "/usr/bin", "/usr/share", "/lib", "/lib64", "/bin"];

#[derive(Default)]
pub struct Files {
    pub layout: Layout,
    /// The server's private home.
    pub home: PathBuf,
    /// The cached package, and where its changes are kept.
    pub package: Option<(PathBuf, PathBuf)>,
    pub container: Option<Container>,
    /// The guard's own files and folders, which no server reads or changes.
    pub guards: Vec<PathBuf>,
    /// Those that it may read, and never change.
    pub read_only: Vec<PathBuf>,
    pub decoys: Mutex<HashMap<FileVersion, Arc<str>>>,
}

/// A path, and when its file was last changed.
type FileVersion = (PathBuf, Option<SystemTime>);

/// With no link and no `..` in it. Parts that do not exist are kept.
pub fn resolve(path: &Path, follows: bool) -> PathBuf {
    let flags = OFlags::PATH | OFlags::CLOEXEC | if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
    if is_plain(path) && openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).err() != Some(Errno::LOOP)
    {
        return path.components().collect();
    }
    resolve_below(Path::new("/"), path, follows)
}

/// A loop of links stays as it is, and the broker, which follows none, fails on it.
fn resolve_below(root: &Path, path: &Path, follows: bool) -> PathBuf {
    let resolved = match path.parent().zip(path.file_name()).filter(|_| !follows) {
        Some((folder, name)) => resolve_in(root, folder).map(|folder| folder.join(name)),
        None => resolve_in(root, path),
    };
    resolved.unwrap_or_else(|_| crate::text::paths::absolute("/", &path.to_string_lossy()).into())
}

fn is_plain(path: &Path) -> bool {
    path.components().all(|part| part != Component::ParentDir)
}

fn is_a_change(access: Access) -> bool {
    matches!(access, Access::Write | Access::MakeFolder)
}

/// Joining an empty path would add a slash.
fn below(folder: &Path, rest: &Path) -> PathBuf {
    folder.components().chain(rest.components()).collect()
}

/// Whether a program keeps only what it can make again there.
pub fn is_a_cache(path: &str) -> bool {
    path.split('/').any(|part| part.to_lowercase().contains("cache") || part == ".npm")
}

impl Files {
    /// The host's path for one that the server is given.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        resolve(&self.in_volume(path).unwrap_or_else(|| path.to_owned()), true)
    }

    fn in_volume(&self, path: &Path) -> Option<PathBuf> {
        let container = self.container.as_ref()?;
        let volumes = container.volumes.iter().filter_map(|volume| {
            Some((
                path.strip_prefix(resolve_in(&container.root, Path::new(&volume.target)).ok()?).ok()?,
                volume.source.as_ref()?,
            ))
        });
        volumes.min_by_key(|(rest, _)| rest.as_os_str().len()).map(|(rest, source)| below(source, rest))
    }

    /// In the private home, for a file whose real folder the server has seen. It follows none of the server's links.
    fn make_folders_above(&self, own: &Path) {
        let Some(rest) = own.parent().and_then(|folder| folder.strip_prefix(&self.home).ok()) else { return };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let enter = |folder: OwnedFd, name| {
            let _ = mkdirat(&folder, name, Mode::RWXU);
            openat(&folder, name, flags, Mode::empty())
        };
        let _ = openat(CWD, &self.home, flags, Mode::empty()).and_then(|home| rest.iter().try_fold(home, enter));
    }

    fn code_folder_of(&self, path: &Path) -> Option<&PathBuf> {
        self.layout.code.iter().chain(&self.layout.runtime).find(|folder| path.starts_with(folder))
    }

    /// The program with its links followed, and whether the sandbox lets it run. `None` if there is none.
    pub fn program(&self, path: &Path) -> Option<(PathBuf, bool)> {
        if let Some(container) = &self.container {
            let real = resolve_below(&container.root, path, true);
            let is_searched_for =
                path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with("sbin"));
            return (!is_searched_for || below(&container.root, real.strip_prefix("/").ok()?).exists())
                .then_some((real, true));
        }
        let is_own = |path: &Path| [&self.layout.scratch, &self.home].iter().any(|own| path.starts_with(own));
        if is_own(path) && is_plain(path) && !path.is_symlink()
            || is_in_any(path, KERNEL_FOLDERS)
            || path.starts_with("/memfd:")
        {
            return Some((path.to_owned(), true));
        }
        let real = Some(resolve(path, true)).filter(|real| crate::sandbox::is_executable(real))?;
        Some((real.clone(), is_own(&real) || self.code_folder_of(&real).is_some()))
    }

    /// What needs no policy and no look at the disk. `path` has no `..`.
    fn routine(&self, path: &Path, access: Access) -> Option<Decision> {
        let Layout { covers, scratch, decoys, hidden_folders, .. } = &self.layout;
        let is_library = || {
            let text = path.to_string_lossy();
            let is_changeable = self.package.as_ref().is_some_and(|(package, _)| path.starts_with(package));
            // Landlock allows a folder that holds a secret child by child, and so no child that is newer.
            let is_whole =
                |folder: &PathBuf| decoys.keys().chain(hidden_folders).all(|secret| !secret.starts_with(folder));
            is_in_any(path, SYSTEM_CODE) && !decoys.contains_key(path)
                || (is_code(&text) || is_installed_library(&text) && !is_changeable)
                    && self.code_folder_of(path).is_some_and(is_whole)
        };
        match covers.get(path) {
            Some(cover) => {
                Some(if is_a_change(access) { Decision::Refused(Errno::ACCESS) } else { Decision::Own(cover.clone()) })
            }
            None if path.starts_with(scratch) => Some(Decision::Own(path.to_owned())),
            None if is_in_any(path, KERNEL_FOLDERS) && !path.starts_with("/dev/shm") => Some(Decision::Native),
            None => (!is_a_change(access) && is_library()).then_some(Decision::Native),
        }
    }
}
