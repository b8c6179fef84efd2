//! What the user asks of an audit, already validated.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use crate::client::http;
use crate::exercise::{CallConfig, Depth, GivenCall, Probing, Selection, TimeBudget, Turn};
use crate::model::endpoint::Transport;
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::model::provocation::{Provocation, Provocations};
use crate::network::Mocks;
use crate::packages::Installation;
use crate::pins::PinStore;
use crate::sandbox::Request;

#[derive(Clone)]
pub struct Settings {
    /// For a remote server, only its command counts: the URL as it was typed.
    pub request: Request,
    pub remote: Option<Url>,
    /// `None` is the auditor's own.
    pub working_folder: Option<PathBuf>,
    /// For a server from a config or a scan: its name, its origin and the facts of its entry.
    pub found: Option<Observation>,
    /// The bridge that the user typed, which this server is behind.
    pub bridge: Option<&'static str>,
    /// `None` takes the best that the machine allows.
    pub isolation: Option<Isolation>,
    /// In place of strace.
    pub uses_ebpf: bool,
    pub transport: Option<Transport>,
    /// Where a launched server's endpoint is.
    pub url: Option<Url>,
    pub http: http::Options,
    pub login: bool,
    pub mocks: Mocks,
    pub selection: Selection,
    pub depth: Depth,
    pub seed: u64,
    pub time_budget: Duration,
    pub given_calls: Vec<GivenCall>,
    /// The scan of `--source`.
    pub source: Option<Observation>,
    pub probing: Probing,
    pub provocations: Provocations,
    /// `None` chooses by the number of tools.
    pub sandboxes: Option<usize>,
    /// The flags that another audit needs in order to make the same calls. They hold no secret.
    pub flags_to_repeat: Vec<String>,
    pub call_timeout: Duration,
    pub startup_timeout: Duration,
    pub reverse_dns: bool,
    pub pins: PinStore,
    /// From `--name`.
    pub name: Option<String>,
    /// What a lock file calls it, where its own name would not tell it from another entry of a config.
    pub name_in_lock: Option<String>,
    pub accept: bool,
}

impl Settings {
    /// Lacks the fields that depend on the sandbox.
    pub(super) fn call_config(&self) -> CallConfig {
        let Self { depth, seed, time_budget, .. } = *self;
        let is_live = self.request.network == NetworkMode::Live;
        CallConfig {
            depth,
            seed,
            budget: TimeBudget::new(time_budget),
            is_live,
            may_move_the_clock: self.provocations.contains(&Provocation::Timers),
            given_calls: self.given_calls.clone(),
            ..CallConfig::default()
        }
    }
}

pub enum Progress<'a> {
    Downloading(&'a str),
    /// An install script that may take minutes.
    Building(&'a str),
    /// What is about to be started, in place of a package or an image. Of several, the last is the one that was audited.
    Installed(Box<Installation>),
    /// The user must visit this page.
    LogIn(&'a Url),
    Starting {
        is_remote: bool,
    },
    /// It is started again, with decoys for these settings.
    Supplying(&'a str),
    Calling(&'a Turn<'a>),
    ShuttingDown,
}
