//! A throwaway machine for one server. It knows nothing of MCP, and of the tracer only its command line.
//!
//! `plan` turns a `Request` into a description of the sandbox, with `decoys` in place of secrets. The `stage`
//! processes build it, and `runtime` controls it from outside, over the `channel`. The `supervisor` answers the system
//! calls that no namespace can: it keeps the time, and stands in for the namespaces where there are none. For a
//! guarded server it opens real files and connections, as a `monitor` decides.

mod channel;
mod container;
mod decoys;
mod error;
mod host;
mod monitor;
mod plan;
mod runtime;
pub mod stage;
mod supervisor;
mod sys;

use std::path::{Path, PathBuf};

pub use container::{Container, Volume, locate_in, resolve_in};
pub use decoys::{DecoyText, same_shape, templates};
pub use error::SandboxError;
pub use host::{Host, KERNEL_FOLDERS, Variables, children, is_executable, is_in_any};
pub use monitor::{Access, Decision, Monitor, RealFile};
pub use plan::guarded::{Layout, check_landlock};
pub use plan::made_up_secret;
pub use plan::{SandboxPlan, confine_search_paths, decoy_for, is_a_search_path};
pub use runtime::{Dialer, Exit, Pipes, Quiescence, Sandbox, Snapshot, Stages};
use serde::{Deserialize, Serialize};

use crate::model::observation::{Isolation, NetworkMode};

/// Set by the project's Docker image, where the container is the boundary.
const IN_OUR_IMAGE: &str = "MCP_BEHAVE_IN_CONTAINER";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub memory_mib: u64,
    pub disk_mib: u64,
    pub processes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_mib: 2048, disk_mib: 1024, processes: 256 }
    }
}

impl Limits {
    fn threads(&self) -> u64 {
        self.processes.saturating_mul(16)
    }
}

/// What to run, and how it is confined.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub command: Vec<String>,
    /// Run one by one before the command, in the same sandbox.
    pub before: Vec<Script>,
    /// From the user, so never replaced by decoys.
    pub variables: Variables,
    pub expose: Vec<PathBuf>,
    /// The server's own manifest wrote the command, so a path in it is not the user's, and is not shown.
    pub is_from_manifest: bool,
    /// More code that the command needs, and the variables by which it finds it.
    pub code: Vec<PathBuf>,
    pub code_variables: Variables,
    pub limits: Limits,
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub download: Option<Download>,
    /// The command is in this image, which takes the place of the host's files and variables.
    pub container: Option<Container>,
    /// The server is in real use, and its secrets have been replaced already.
    pub is_guarded: bool,
    /// For a guarded server: programs among the user's files that it may run.
    pub programs: Vec<PathBuf>,
}

impl Request {
    /// A manifest may name its own files, and those that the user's settings name.
    pub fn may_show(&self, path: &Path) -> bool {
        let given = self.variables.values().map(Path::new).filter(|path| path.is_absolute());
        let mut allowed = self.code.iter().map(PathBuf::as_path).chain(given).flat_map(Path::canonicalize);
        !self.is_from_manifest || path.canonicalize().is_ok_and(|real| allowed.any(|folder| real.starts_with(folder)))
    }

    fn has_own_network(&self) -> bool {
        self.network == NetworkMode::Sealed
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    pub command: Vec<String>,
    pub folder: String,
    pub variables: Variables,
}

/// For a package manager, which is trusted with some real things and gets no decoys.
#[derive(Clone, Debug, Default)]
pub struct Download {
    /// Writes here are kept.
    pub writable: Vec<PathBuf>,
    /// Its settings files, which keep their real secrets.
    pub settings: Vec<PathBuf>,
}

/// What `--isolation auto` tries, best first. It never picks `none`.
pub fn automatic_isolations(host: &Host) -> Vec<Isolation> {
    let mut all = vec![Isolation::Full];
    all.extend((sys::landlock_version() > 0).then_some(Isolation::Restricted));
    all.extend(is_in_our_image(host).then_some(Isolation::Container));
    all
}

pub fn is_in_our_image(host: &Host) -> bool {
    host.variables.get(IN_OUR_IMAGE).is_some_and(|value| value == "1")
}
