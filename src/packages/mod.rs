//! `npx`, `uvx` and the like: fetches a package without running any of its code, so that it can then run without a
//! network. The user's own package manager does the fetching, and no registry is named here.

mod archive;
mod bundle;
mod cache;
mod downloader;
mod git;
mod launcher;
mod npm;
mod python;
mod script_failure;
mod sealed;
mod windows;

use std::path::PathBuf;

pub use bundle::UnpackedBundle;
pub use cache::{folder as cache_folder, new_entry as new_cache_entry};
pub use downloader::Downloader;
pub use launcher::{Launcher, parse};
pub use script_failure::{ScriptFailure, misses_its_work, needs_a_newer_node};

use crate::model::observation::Package;
use crate::sandbox::{SandboxError, Script, Variables};

#[derive(Debug, thiserror::Error)]
pub enum PackageError {
    #[error("{problem}\nhelp: {help}")]
    Refused { problem: String, help: String },
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("cannot use the package cache: {0}")]
    Cache(#[from] std::io::Error),
}

fn refused<T>(problem: impl Into<String>, help: impl Into<String>) -> Result<T, PackageError> {
    Err(PackageError::Refused { problem: problem.into(), help: help.into() })
}

const BUILD_IT_YOURSELF: &str =
    "install it in a container or virtual machine, and there audit the program that it installs";

/// Who named a URL or a path.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    User,
    Package,
}

/// Where what was fetched differs from what was asked for.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Note {
    /// What the audit therefore does not see, worded as a gap: "version 2 of notes, which needs Python 3.13".
    pub unseen: String,
    /// The next step if the server then does not start, where this is the likely cause.
    pub help: Option<String>,
}

/// What to run in place of the launcher.
#[derive(Default)]
pub struct PreparedCommand {
    pub command: Vec<String>,
    /// Each with a label, such as "postinstall of left-pad 1.0.0".
    pub install_scripts: Vec<(String, Script)>,
    /// The positions of those that compile. They get wider limits, and run once for all sandboxes of the audit.
    pub builds: Vec<usize>,
    pub code: Vec<PathBuf>,
    pub variables: Variables,
    /// As if the user's shell had them, so their secrets get decoys.
    pub inherited: Variables,
    pub working_folder: Option<PathBuf>,
    /// `None` where the program was already installed, or is a project's.
    pub package: Option<Package>,
    /// Keeps a download that is not cached until the audit ends.
    _cache_entry: Option<cache::Entry>,
    /// The same for a runtime that was fetched for it.
    _runtime_entry: Option<cache::Entry>,
}

/// A prepared command without its hold on the cache, as the guard remembers it.
#[derive(Clone, Default)]
pub struct Installation {
    pub command: Vec<String>,
    pub scripts: Vec<(String, Script)>,
    pub code: Vec<PathBuf>,
    pub variables: Variables,
    pub working_folder: Option<PathBuf>,
    pub package: Option<Package>,
    /// The entries of a cache that it needs, the package's own first.
    pub entries: Vec<PathBuf>,
    /// Whether it will be the same at every later start.
    pub is_lasting: bool,
}

impl PreparedCommand {
    pub fn installation(&self) -> Installation {
        let entries = || self._cache_entry.iter().chain(&self._runtime_entry);
        let is_published = self._cache_entry.is_some() && entries().all(cache::Entry::is_published);
        Installation {
            command: self.command.clone(),
            scripts: self.install_scripts.clone(),
            code: self.code.clone(),
            variables: self.variables.clone(),
            working_folder: self.working_folder.clone(),
            package: self.package.clone(),
            entries: entries().map(|entry| entry.path.clone()).collect(),
            is_lasting: is_published && self.package.is_some() && self.inherited.is_empty(),
        }
    }

    pub fn unchanged(command: &[String]) -> Self {
        Self { command: command.to_vec(), ..Self::default() }
    }
}

pub async fn prepare(launcher: &Launcher, downloader: &Downloader<'_>) -> Result<PreparedCommand, PackageError> {
    match launcher {
        Launcher::Npm(run) => npm::prepare(run, downloader).await,
        Launcher::Python(run) => python::prepare(run, downloader).await,
    }
}

/// The same release with its libraries as they were on its day. `None` where that day is not known.
pub async fn prepare_as_released(
    launcher: &Launcher,
    prepared: &PreparedCommand,
    downloader: &Downloader<'_>,
) -> Option<PreparedCommand> {
    let Launcher::Python(run) = launcher else { return None };
    python::release_day::prepare(run, prepared.package.as_ref()?, downloader).await
}

/// The same command on the newest long-term Node. `None` if the command chose its Node, or none can be fetched.
pub async fn prepare_on_newer_node(launcher: &Launcher, downloader: &Downloader<'_>) -> Option<PreparedCommand> {
    const LINE: &str = "24";
    let Launcher::Npm(run) = launcher else { return None };
    let run = run.node.is_none().then(|| npm::flags::Invocation { node: Some(LINE.to_owned()), ..*run.clone() })?;
    let prepared = npm::prepare(&run, downloader).await.ok()?;
    downloader.note(format!("a run on this machine's Node: it failed there, so Node {LINE} was fetched"), None);
    Some(prepared)
}

/// `PATH`, with `folder` first.
fn path_with(folder: &std::path::Path, downloader: &Downloader<'_>) -> (String, String) {
    ("PATH".to_owned(), format!("{}:{}", folder.display(), downloader.host.path()))
}
