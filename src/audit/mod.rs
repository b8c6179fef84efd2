//! Runs one audit: starts or reaches the server, exercises it, and saves what was recorded as an Observation.
//!
//! `launched`, `image` and `remote` set an audit up, `passes` calls the server, and `finish` completes the Observation.

mod attempt;
mod finish;
mod image;
mod launched;
mod missing_settings;
mod own_source;
mod passes;
mod provoke;
mod recorder;
mod remote;
mod server;
mod settings;
pub mod store;

pub use launched::find_strace;
pub use missing_settings::decoys;
pub use recorder::{Events, is_runtime_load};
pub use server::checkup;
pub use settings::{Progress, Settings};

use self::server::StartError;
use self::store::AuditFolder;
use crate::images::{self, ImageError};
use crate::model::behavior::Behavior;
use crate::model::event::now;
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::Observation;
use crate::packages::{Note, PackageError};
use crate::sandbox::SandboxError;
use crate::trace::{EbpfError, StraceError};

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Strace(#[from] StraceError),
    #[error(transparent)]
    Ebpf(#[from] EbpfError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Package(PackageError),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Start(#[from] Box<StartError>),
}

impl From<PackageError> for AuditError {
    fn from(error: PackageError) -> Self {
        match error {
            PackageError::Sandbox(error) => Self::Sandbox(error),
            other => Self::Package(other),
        }
    }
}

impl AuditError {
    fn with_notes(mut self, notes: Vec<Note>) -> Self {
        if let Self::Start(error) = &mut self {
            error.notes = notes;
        }
        self
    }

    /// The message without the server's output and the help line.
    fn headline(&self) -> String {
        self.to_string().lines().next().unwrap_or_default().to_owned()
    }

    /// Whether tracing or the sandbox could not be set up.
    pub fn is_host_problem(&self) -> bool {
        matches!(self, Self::Strace(_) | Self::Ebpf(_))
            || matches!(self, Self::Sandbox(error) if error.is_host_problem())
    }
}

/// What an audit is given by its caller.
#[derive(Clone, Copy)]
pub struct AuditJob<'a> {
    pub settings: &'a Settings,
    pub folder: &'a AuditFolder,
    /// Picks the behaviour that a pin should remember. That is a judgement, so the caller supplies it.
    pub behavior_of: fn(&Observation) -> Option<Behavior>,
    pub progress: &'a dyn Fn(Progress<'_>),
}

pub async fn run(job: AuditJob<'_>) -> Result<Observation, AuditError> {
    let started_at = now();
    let (observation, secrets) = match &job.settings.remote {
        Some(url) => remote::observe(job, url).await?,
        None if let Some(run) = images::parse(&job.settings.request.command)? => image::observe(job, run).await?,
        None => launched::observe(job, None).await?,
    };
    let mut observation = finish::finish(job, Observation { started_at, ..observation }, &secrets).await;
    tracing::debug!(steps = observation.steps.len(), events = observation.events.len(), "saving the audit");
    // The report does not depend on the disk.
    if let Err(error) = job.folder.save(&observation) {
        observation.gaps.push(Gap::new(GapKind::NotStored, error.to_string()));
    }
    Ok(observation)
}
