//! Starts or reaches one instance of the server, and talks to it.

pub mod checkup;
mod connection;
mod consent;
mod driver;
mod endpoint;
mod executor;
mod install;
mod listing;
mod session;
mod sleep;
mod start;
mod start_error;
mod trace_pipe;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

pub use connection::TransportChoice;
pub use driver::{Driver, Idle, Listings};
pub use install::InstallScripts;
use serde_json::Value;
pub use start_error::{Cause, StartError};
use tokio::sync::mpsc;

use super::missing_settings::MissingSettings;
use super::recorder::{Journal, Setup};
use super::{AuditJob, Progress, Settings};
use crate::canary::Canaries;
use crate::client::{self, Persona, http};
use crate::exercise::{CallConfig, Clues};
use crate::model::code::Code;
use crate::model::fixture::Fixture;
use crate::model::observation::{Depth, NetworkMode};
use crate::model::traffic::{CanaryOrigin, Replies};
use crate::network::Network;
use crate::sandbox::{SandboxPlan, Snapshot, Stages};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{Suspicion, secret_ranges};
use crate::trace::Tracer;

/// One copy of the server under audit, across its restarts.
pub struct Instance<'a> {
    pub settings: &'a Settings,
    pub server: Server,
    pub config: CallConfig,
    pub journal: Journal,
    /// The analysis of its source, known once it has started.
    pub code: Rc<OnceCell<Code>>,
    pub clues: Rc<OnceCell<Clues>>,
    /// Told what the server has written once each tool has been called, and again if it writes more as it ends.
    pub heir: RefCell<Option<mpsc::UnboundedSender<Inheritance>>>,
    pub progress: &'a dyn Fn(Progress<'_>),
    /// Placed in each new sandbox, by path.
    pub fixtures: RefCell<BTreeMap<String, Fixture>>,
    persona: Persona,
}

/// What one start of the server leaves to a later one.
pub struct Inheritance {
    pub files: Rc<Snapshot>,
    pub fixtures: BTreeMap<String, Fixture>,
}

#[derive(Clone)]
pub enum Server {
    Launched(Box<Launch>),
    Remote(http::Endpoint),
}

#[derive(Clone)]
pub struct Launch {
    pub tracer: Arc<dyn Tracer>,
    /// Started early to save time. The audit's first sandbox takes them.
    pub first_stages: Rc<Cell<Option<Stages>>>,
    pub sandbox_plan: Rc<SandboxPlan>,
    pub network: Network,
    pub install_scripts: Rc<InstallScripts>,
    /// How the network answers outside calls: with scripts, unless it does not start then.
    pub replies_at_start: Rc<Cell<Replies>>,
    pub missing_settings: Rc<RefCell<MissingSettings>>,
    /// What an earlier start wrote.
    pub inherited: Option<Rc<Snapshot>>,
    /// Whether its next start gets a clock that the auditor can move.
    pub needs_a_clock: Cell<bool>,
}

impl<'a> Instance<'a> {
    pub fn new(job: AuditJob<'a>, server: Server, config: CallConfig, secrets: &Redactor) -> Self {
        let journal = Journal::new(job.folder.logs(), secrets.clone(), canaries(job.settings), Setup::default());
        Self::with_journal(job, server, config, journal)
    }

    pub fn with_journal(job: AuditJob<'a>, server: Server, config: CallConfig, journal: Journal) -> Self {
        let AuditJob { settings, progress, .. } = job;
        let mut setup = Setup::default();
        if let Server::Launched(launch) = &server {
            let plan = &launch.sandbox_plan;
            plan.surroundings.decoys.iter().for_each(|decoy| journal.add_decoy(decoy));
            journal.add_rows(launch.network.row_canaries());
            setup = Setup { is_network_imitated: plan.has_own_network(), upper_folder: plan.upper_folder() };
        }
        let (journal, fixtures, (code, clues, heir)) =
            (journal.with_setup(setup), config.fixtures().into(), Default::default());
        Self { settings, server, config, journal, code, clues, heir, progress, fixtures, persona: Persona::Generic }
    }

    /// Another copy of the server in the same audit. Only audits of at least `min_depth` start it.
    pub fn sibling(&self, persona: Persona, config: CallConfig, min_depth: Depth) -> Self {
        let mut server = self.server.clone();
        if let Server::Launched(launch) = &mut server {
            launch.network = launch.network.for_another_sandbox();
            launch.needs_a_clock.set(false);
        }
        let (journal, fixtures) = (self.journal.sibling(min_depth), config.fixtures().into());
        let (code, clues, heir) = (self.code.clone(), self.clues.clone(), None.into());
        Self { server, config, journal, fixtures, persona, code, clues, heir, ..*self }
    }

    pub fn launch(&self) -> Option<&Launch> {
        if let Server::Launched(launch) = &self.server { Some(launch) } else { None }
    }

    pub fn network(&self) -> Option<&Network> {
        self.launch().map(|launch| &launch.network)
    }

    /// Lets `supply` add or change decoy settings for the next start, and returns whether it did. A server that can
    /// reach real hosts gets none.
    pub fn supply(&self, supply: impl FnOnce(&mut MissingSettings) -> bool) -> bool {
        let is_sealed = self.settings.request.network == NetworkMode::Sealed;
        let Some(launch) = self.launch().filter(|_| is_sealed) else { return false };
        let settings = &mut *launch.missing_settings.borrow_mut();
        let has_changed = supply(settings);
        if has_changed {
            settings.decoys().for_each(|decoy| self.journal.add_decoy(&decoy));
            (self.progress)(Progress::Supplying(&settings.names()));
        }
        has_changed
    }

    fn host(&self) -> Arc<dyn client::Host> {
        Arc::new(RecordingHost { persona: self.persona, config: self.config.clone(), journal: self.journal.clone() })
    }
}

fn canaries(settings: &Settings) -> Canaries {
    let mut canaries = Canaries::default();
    for (name, value) in &settings.request.variables {
        for range in secret_ranges(name, value, Suspicion::High) {
            canaries.add(CanaryOrigin::Given(name.clone()), &value[range]);
        }
    }
    canaries
}

/// The MCP host that the server sees. It records each message, and answers the server's requests.
struct RecordingHost {
    persona: Persona,
    config: CallConfig,
    journal: Journal,
}

impl client::Host for RecordingHost {
    fn persona(&self) -> Persona {
        self.persona
    }

    fn record(&self, message: &Value) {
        self.journal.log_message(message);
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        self.journal.note_server_request(method, params);
        self.config.answer(method, params)
    }
}
