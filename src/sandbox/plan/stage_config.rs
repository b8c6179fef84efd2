//! Everything that the inner stage needs in order to build a sandbox and run programs in it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::landlock_rules::Grant;
use super::mount_steps::MountStep;
use crate::model::observation::{Isolation, NetworkMode};
use crate::sandbox::{Limits, Script, Variables};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageConfig {
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub is_download: bool,
    pub limits: Limits,
    pub files: FileSystem,
    /// The last is the server.
    pub programs: Vec<Program>,
    /// For all programs, besides each script's own.
    pub variables: Variables,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileSystem {
    /// A root of its own, built by these steps.
    Mounted(Vec<MountStep>),
    /// The host's file system, and a scratch folder that the reaper makes and removes.
    Shared { scratch: RawPath, contents: Vec<(RawPath, String)>, grants: Vec<Grant> },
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
