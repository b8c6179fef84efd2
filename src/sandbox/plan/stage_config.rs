//! Everything that the inner stage needs in order to build a sandbox and run programs in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::landlock_rules::Grant;
use super::mount_steps::MountStep;
use crate::model::observation::{Isolation, NetworkMode};
use crate::sandbox::{Limits, Script, Variables, locate_in, resolve_in};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageConfig {
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub is_download: bool,
    pub limits: Limits,
    pub files: FileSystem,
    /// Takes the place of the root that `files` builds.
    pub image: Option<ImageRoot>,
    /// The last is the server.
    pub programs: Vec<Program>,
    /// For all programs, besides each script's own.
    pub variables: Variables,
    /// How far ahead the date starts, if the auditor keeps the time.
    pub clock: Option<Duration>,
    /// For a guarded server: what it may touch without the broker, if its root is `Mounted`.
    pub guard: Option<Vec<Grant>>,
}

impl StageConfig {
    /// Whether the supervisor makes the sockets, for want of a network namespace or in order to judge each connection.
    pub fn has_relayed_sockets(&self) -> bool {
        self.isolation != Isolation::Full && self.network == NetworkMode::Sealed || self.guard.is_some()
    }

    /// Whether the supervisor redirects writes, for want of a mount namespace.
    pub fn has_overlay(&self) -> bool {
        self.isolation == Isolation::Restricted && !self.is_download && self.guard.is_none()
    }

    /// Under full isolation it may be asked nothing, but while it listens the kernel refuses the server a listener.
    pub fn is_supervised(&self) -> bool {
        self.isolation == Isolation::Full || self.has_relayed_sockets() || self.has_overlay() || self.clock.is_some()
    }
}

/// The folder in the scratch folder that holds what seems to be written elsewhere, under its whole path.
pub const UPPER: &str = "upper";

pub fn in_upper(scratch: &Path, path: &Path) -> PathBuf {
    scratch.join(UPPER).join(path.strip_prefix("/").unwrap_or(path))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileSystem {
    /// A root of its own, built by these steps.
    Mounted(Vec<MountStep>),
    /// The host's file system, and a scratch folder that the reaper makes and removes.
    Shared { scratch: RawPath, contents: Vec<(RawPath, String)>, grants: Vec<Grant> },
}

/// Its paths are taken literally: a link that is in their way is replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageRoot {
    /// The image's files on the host.
    pub lower: RawPath,
    /// The user and the group that the server appears to be.
    pub ids: (u32, u32),
    /// Paths of the root that was built, and where each goes in the image. A folder comes before what is in it.
    pub mounts: Vec<(RawPath, RawPath)>,
    pub folders: Vec<RawPath>,
    pub files: Vec<(RawPath, String)>,
}

/// Where the host keeps `path` of a container: in a volume, or below `root`.
pub fn on_host<'a>(root: &Path, mounts: impl Iterator<Item = (&'a Path, &'a Path)>, path: &Path) -> Option<PathBuf> {
    let real = resolve_in(root, path).ok()?;
    let in_volume = |(source, target): (&Path, &Path)| {
        Some(source.components().chain(real.strip_prefix(target).ok()?.components()).collect())
    };
    mounts.filter_map(in_volume).last().or_else(|| locate_in(root, &real).ok())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub path: String,
    pub script: Script,
}

/// A path that survives JSON even where it is not UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawPath(std::ffi::OsString);

impl std::ops::Deref for RawPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl From<&Path> for RawPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}
