//! Runs one audit: joins the sandbox, the trace, the network, the client and the calls into an Observation.

mod background;
pub mod checkup;
mod connection;
mod endpoint;
mod events;
mod exercise;
mod finish;
mod flows;
mod journal;
mod lane;
mod launched;
mod listing;
mod migrate;
mod outputs;
mod own_source;
mod remote;
pub mod saved;
mod session;
mod settings;
mod start;
mod start_error;
mod trace_pipe;
mod visit;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;

pub use launched::find_strace;
pub use settings::{Progress, Settings};

use self::journal::Journal;
use self::saved::AuditFolder;
use self::start_error::StartError;
use crate::canary::Canaries;
use crate::client::{Persona, http};
use crate::exercise::Planner;
use crate::model::behavior::Behavior;
use crate::model::code::Code;
use crate::model::event::now;
use crate::model::fixture::Fixture;
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Depth, Observation};
use crate::model::traffic::CanaryOrigin;
use crate::network::Network;
use crate::packages::PackageError;
use crate::sandbox::{Blueprint, SandboxError, Stages};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{Suspicion, secret_ranges};
use crate::trace::StraceError;

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Strace(#[from] StraceError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Package(PackageError),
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
    /// Whether tracing or the sandbox could not be set up.
    pub fn is_about_the_machine(&self) -> bool {
        matches!(self, Self::Strace(_)) || matches!(self, Self::Sandbox(error) if error.is_about_the_machine())
    }
}

/// What an audit is given by its caller.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub settings: &'a Settings,
    pub folder: &'a AuditFolder,
    /// Tells what a pin should remember from what every program does, which takes an opinion.
    pub behavior_of: fn(&Observation) -> Option<Behavior>,
    pub progress: &'a dyn Fn(Progress<'_>),
}

/// What stays the same while a server is started, and perhaps started again.
struct Audit<'a> {
    settings: &'a Settings,
    server: Server,
    planner: Planner,
    journal: Arc<Journal>,
    /// Known once the server has started.
    code: Rc<OnceCell<Code>>,
    progress: &'a dyn Fn(Progress<'_>),
}

enum Server {
    Launched(Box<Launch>),
    Remote(http::Endpoint),
}

struct Launch {
    tracer: Vec<OsString>,
    /// Started while the blueprint was made.
    first_stages: Cell<Option<Stages>>,
    blueprint: Rc<Blueprint>,
    network: Network,
    /// What each script that runs before the server is.
    install_scripts: Vec<String>,
    /// What each new sandbox gets, by its path.
    fixture: RefCell<BTreeMap<String, Fixture>>,
}

pub async fn run(order: Order<'_>) -> Result<Observation, AuditError> {
    let started_at = now();
    let (observation, secrets) = match &order.settings.remote {
        Some(url) => remote::observe(order, url).await?,
        None => launched::observe(order).await?,
    };
    let mut observation = finish::finish(order, Observation { started_at, ..observation }, &secrets).await;
    // The report does not depend on the disk.
    if let Err(error) = order.folder.save(&observation) {
        observation.gaps.push(Gap::new(GapKind::NotStored, error.to_string()));
    }
    Ok(observation)
}

impl<'a> Audit<'a> {
    fn launch(&self) -> Option<&Launch> {
        if let Server::Launched(launch) = &self.server { Some(launch) } else { None }
    }

    fn network(&self) -> Option<&Network> {
        self.launch().map(|launch| &launch.network)
    }

    /// The same audit, for another copy of the server. No audit under `depth` starts that copy.
    fn beside(&self, persona: Persona, planner: Planner, depth: Depth) -> Self {
        let server = match &self.server {
            Server::Remote(endpoint) => Server::Remote(endpoint.clone()),
            Server::Launched(launch) => Server::Launched(Box::new(Launch {
                tracer: launch.tracer.clone(),
                first_stages: None.into(),
                blueprint: launch.blueprint.clone(),
                network: launch.network.beside(),
                install_scripts: launch.install_scripts.clone(),
                fixture: RefCell::new(planner.fixture().into_iter().collect()),
            })),
        };
        Self {
            server,
            planner,
            journal: Arc::new(self.journal.beside(persona, depth)),
            code: self.code.clone(),
            ..*self
        }
    }

    fn new(order: Order<'a>, server: Server, planner: Planner, secrets: &Redactor) -> Self {
        let Order { settings, folder, progress, .. } = order;
        let blueprint = if let Server::Launched(launch) = &server { Some(&*launch.blueprint) } else { None };
        let marks = marks(settings, blueprint);
        let journal = Arc::new(Journal::new(folder.logs(), secrets.clone(), planner.clone(), marks, blueprint));
        Self { settings, server, planner, journal, code: Rc::default(), progress }
    }
}

fn marks(settings: &Settings, blueprint: Option<&Blueprint>) -> Canaries {
    let mut marks = Canaries::default();
    for (name, value) in &settings.request.variables {
        secret_ranges(name, value, Suspicion::High)
            .into_iter()
            .for_each(|it| marks.add(CanaryOrigin::Given(name.clone()), &value[it]));
    }
    for decoy in blueprint.iter().flat_map(|blueprint| &blueprint.surroundings.decoys) {
        decoy.values.iter().for_each(|value| marks.add(CanaryOrigin::Decoy(decoy.source.clone()), value));
    }
    marks
}
