//! What a container gets of the host. A volume is shown on the terms of `--expose`, or else replaced.

use std::path::{Path, PathBuf};

use crate::model::gap::{Gap, GapKind};
use crate::sandbox::decoys::templates;
use crate::sandbox::host::{KERNEL_FOLDERS, is_in_any};
use crate::sandbox::plan::host_paths::{self, HostPaths, Role};
use crate::sandbox::plan::text;
use crate::sandbox::{Container, Host, Request, SandboxError, Volume, resolve_in};
use crate::text::paths::{absolute, with_tilde};

#[derive(Default)]
pub struct Volumes {
    pub shown: HostPaths,
    /// Each shown path, and its place in the image. A folder comes before what is in it.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// The targets that are folders with nothing of the host's.
    pub folders: Vec<PathBuf>,
    /// The templates of the decoys that replace what is not shown.
    pub decoys: Vec<(PathBuf, &'static str)>,
    /// Those that the user chose, in that order.
    pub targets: Vec<PathBuf>,
    pub gaps: Vec<Gap>,
}

pub fn plan(host: &Host, request: &Request, container: &Container) -> Result<Volumes, SandboxError> {
    let is_users =
        |volume: &Volume| volume.source.as_ref().map_or(!request.is_from_manifest, |path| request.may_show(path));
    let mut all: Vec<(Volume, bool)> =
        container.volumes.iter().map(|volume| (volume.clone(), is_users(volume))).collect();
    for path in &request.expose {
        let real = host_paths::exposable(host, path)?;
        all.push((Volume { target: text(&real), source: Some(real), is_read_only: false }, true));
    }
    let mut volumes = Volumes::default();
    for (Volume { source, target, .. }, is_users) in all {
        let place = resolve_in(&container.root, Path::new(&target)).ok();
        let place = place.filter(|place| place.parent().is_some() && !is_in_any(place, KERNEL_FOLDERS));
        let reason = match (&source, &place) {
            (None, _) => {
                volumes.folders.extend(place.clone());
                None
            }
            (Some(_), None) => Some("nothing is mounted at `/`, `/dev`, `/proc` or `/sys`".to_owned()),
            (Some(source), Some(place)) => volumes.add(host, source, place, is_users),
        };
        volumes.targets.extend(place.filter(|_| is_users));
        volumes.gaps.extend(source.zip(reason).map(|(source, reason)| {
            let source = with_tilde(&text(&source), &text(&host.home));
            Gap::new(GapKind::Sandbox, format!("what it would do with {source} at {target}: {reason}"))
        }));
    }
    volumes.mounts.sort_by(|(_, one), (_, other)| one.cmp(other));
    Ok(volumes)
}

impl Volumes {
    /// Returns why the source is not shown, if it is not.
    fn add(&mut self, host: &Host, source: &Path, target: &Path, is_users: bool) -> Option<String> {
        let real = source.canonicalize().unwrap_or_else(|_| absolute("/", &text(source)).into());
        let is_special = real.exists() && !real.is_dir() && !real.is_file();
        if is_special || real.extension().is_some_and(|extension| extension == "sock") {
            return Some("a socket or a device is never shown".to_owned());
        }
        let reason = match host_paths::exposable(host, source) {
            Ok(_) if !is_users => "only its own manifest names it",
            Ok(real) if std::fs::File::open(&real).is_ok() => {
                self.shown.paths.insert(real.clone(), Role::Data);
                self.mounts.push((real, target.to_owned()));
                return None;
            }
            Ok(_) => "it cannot be read",
            Err(_) if !real.exists() => "it does not exist",
            Err(_) => host_paths::NEVER_SHOWN,
        };
        let place = |name: &str| Some(rebased(host.home.join(name).strip_prefix(&real).ok()?, target));
        let mut decoys: Vec<_> =
            templates::TEMPLATES.iter().filter_map(|(name, template)| Some((place(name)?, *template))).collect();
        if decoys.is_empty() && real.is_file() {
            decoys.push((target.to_owned(), templates::OPAQUE_SECRET));
        }
        if decoys.iter().all(|(path, _)| path != target) {
            self.folders.push(target.to_owned());
        }
        let substitute = if decoys.is_empty() { "an empty folder" } else { "decoys" };
        self.decoys.extend(decoys);
        Some(format!("{reason}, so it got {substitute}"))
    }

    /// Where the container sees this path of the host.
    pub fn targets_of<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.mounts.iter().filter_map(move |(source, target)| Some(rebased(path.strip_prefix(source).ok()?, target)))
    }
}

/// Joining an empty path would add a slash.
fn rebased(rest: &Path, folder: &Path) -> PathBuf {
    folder.components().chain(rest.components()).collect()
}
