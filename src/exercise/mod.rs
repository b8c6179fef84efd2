//! Decides which calls to make, and with which arguments. It learns from each reply. An [`Executor`] sends the calls.

pub mod arguments;
mod budget;
mod clues;
mod constants;
mod environment;
mod estimate;
mod fixes;
mod given_calls;
mod hints;
mod messages;
mod pool;
mod probes;
mod reach;
mod repeats;
mod reply_fields;
mod samples;
mod scheduler;
mod selection;
mod sleepers;
mod tool;
mod turns;
mod uri_template;
mod vary;
mod warm_up;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use budget::{INTERRUPTED, TimeBudget, is_interrupted};
pub use clues::Clues;
pub use estimate::Turn;
pub use given_calls::GivenCall;
use parking_lot::Mutex;
pub use scheduler::{Scheduler, Shard};
pub use selection::{Caution, Selection};
use serde_json::Value;
pub use tool::Response;

use crate::model::event::Event;
use crate::model::fixture::{BROWSER, Fixture, STUB_FOLDER};
use crate::model::gap::GapKind;
use crate::model::observation::Call;
pub use crate::model::observation::Depth;
use crate::model::traffic::Replies;

impl Depth {
    pub fn time_budget(self) -> Duration {
        Duration::from_secs(match self {
            Self::Quick => 120,
            Self::Standard => 300,
            Self::Deep => 1200,
        })
    }
}

#[derive(Clone, Debug)]
pub struct PlannedCall {
    /// As evidence shows it. The outcome and the reply are filled in when it ends.
    pub call: Call,
    pub method: &'static str,
    pub params: Value,
    pub replies: Replies,
    /// What JSON replies must have besides the usual fields.
    pub reply_fields: Value,
    /// How often it is sent.
    pub times: usize,
    /// The least depth at which it is made.
    pub depth: Depth,
}

/// The settings for all the calls of an audit.
#[derive(Clone, Default)]
pub struct CallConfig {
    pub depth: Depth,
    pub seed: u64,
    pub budget: TimeBudget,
    pub given_calls: Vec<GivenCall>,
    pub probing: Probing,
    /// Whether a call can be repeated and the server restarted without harm.
    pub is_sealed: bool,
    /// Whether calls reach real services, and so are kept few.
    pub is_live: bool,
    pub repeats_calls: bool,
    pub may_move_the_clock: bool,
    /// The tools that spend their calls waiting for a timer.
    pub sleepers: Arc<Mutex<std::collections::BTreeSet<String>>>,
    /// The tools that answered no call in time.
    pub hanging_tools: Arc<Mutex<std::collections::BTreeSet<String>>>,
    /// Whether those get only a short wait, as in a provoked start.
    pub cuts_hangs_short: bool,
    /// What comes before the path of a folder that must really exist. It is empty where the sandbox has a root of its own.
    pub root: String,
    /// The script that starts the machine's browser.
    pub browser: Option<String>,
    /// What each tool needed in order to work, by its name, for the server's other starts.
    pub lessons: Arc<Mutex<BTreeMap<String, (fixes::Fixes, Value)>>>,
    pub workspace: String,
    /// The folders that the server may ask about: the workspace, and any others that the user named.
    pub roots: Vec<String>,
    /// Files that the user named and that do not exist yet.
    pub missing_files: Vec<String>,
    pub home: String,
    pub working_folder: String,
    /// The folders of interpreters and their libraries.
    pub runtime: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Probing {
    #[default]
    Off,
    Everything,
    /// Only these, each a tool's name and a JSON pointer, as in `search/query`.
    Fields(Vec<String>),
}

impl CallConfig {
    /// What must be in the sandbox before the server starts.
    pub fn fixtures(&self) -> BTreeMap<String, Fixture> {
        let others = self.roots.iter().filter(|root| **root != self.workspace).flat_map(|root| samples::files_in(root));
        let databases = self.missing_files.iter().filter(|path| samples::is_database(path));
        let databases = databases.map(|path| (path.clone(), samples::file_for(path)));
        let browser = self.browser.clone().map(|script| (self.stub_path(BROWSER), Fixture::Script(script)));
        samples::workspace_in(&self.workspace).chain(others).chain(databases).chain(browser).collect()
    }

    /// Where the server finds a program of this name, last on its `PATH`.
    fn stub_path(&self, name: &str) -> String {
        format!("{}{STUB_FOLDER}/{name}", self.root)
    }
}

/// A running server, as the scheduler sees it.
pub trait Executor {
    /// `None` once the server cannot be started again.
    async fn call(&mut self, planned: PlannedCall) -> Option<Response>;
    /// Stops the server. The next call gets a new one in a new sandbox.
    async fn shut_down(&mut self);
    /// Starts the server again, so that the waits of `sleepers` can be skipped. Returns whether it was stopped.
    async fn restart_with_a_clock(&mut self) -> bool {
        false
    }
    /// Told once each tool but the destructive ones has had a call.
    fn has_called_each(&self) {}
    /// Whether a tool that gave this reply will be called again with other settings.
    fn asks_for_a_setting(&self, _reply: &str) -> bool {
        false
    }
    /// Replaces a file at the path if it was placed before. It is placed again after a restart.
    fn place(&mut self, path: &str, fixture: Fixture);
    fn remove(&mut self, path: &str);
    /// Places again what was placed at this path, if anything was.
    fn restore(&mut self, path: &str);
    fn startup_events(&self) -> &[Event];
    /// A port on the sandbox's loopback where the auditor listens.
    fn loopback_port(&self) -> Option<u16>;
    fn gap(&self, kind: GapKind, message: String);
    fn announce(&self, turn: &Turn<'_>);
}
