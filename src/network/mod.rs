//! The imitation network: answers for every name, address and port in a sealed sandbox. It sees sockets, and
//! knows nothing of processes or calls. For a guarded server, `forward` passes on what it would have answered.

mod capture;
mod connection;
mod database;
mod dns;
pub mod forward;
pub mod fuzzing;
mod graphql;
mod mock;
mod oauth;
mod replies;
pub mod reverse;
mod smtp;
mod sockets;
mod tls;
mod web;
mod websocket;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use capture::{CapturedRequest, Traffic};
pub use connection::Stream;
pub use database::PORTS as DATABASE_PORTS;
pub use mock::Mocks;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
pub use sockets::{CATCH_ALL_PORT, Relayed, Sockets, unix_stream};
use tokio::task::AbortHandle;

use self::capture::Peer;
use self::database::Rows;
use self::tls::Authority;
use crate::model::traffic::{Replies, Request};

/// How many requests of a step the caller can learn from.
const MAX_RECENT_REQUESTS: usize = 50;

/// What one sandbox has sent, and how it is answered.
#[derive(Default)]
struct State {
    /// Each that is open holds a clone.
    web_connections: Arc<()>,
    traffic: Traffic,
    kept_bytes: usize,
    replies: Replies,
    /// What the current call has been found to need in a JSON reply.
    reply_fields: Value,
    loopback_port: Option<u16>,
    listeners: Vec<(u16, AbortHandle)>,
    /// The first requests since the last check, without their bodies.
    recent: Vec<Request>,
    /// Cloned by each connection on which the network may have to speak first.
    waiting: Arc<()>,
    /// Whether a request since the last check could have downloaded code. `None` if there was no request.
    may_fetch_code: Option<bool>,
}

/// Shared by an audit, so that a name keeps its address in every sandbox.
struct Shared {
    names: Mutex<dns::NameTable>,
    requests: AtomicUsize,
    authority: Authority,
    mocks: Mocks,
    rows: Rows,
    /// MongoDB's clients only accept a server that knows their password.
    passwords: Mutex<Vec<String>>,
    /// The ports on loopback that the server wants for a database of its own.
    yielded_ports: Mutex<BTreeSet<u16>>,
}

#[derive(Clone)]
pub struct Network {
    shared: Arc<Shared>,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub fn new(mocks: Mocks) -> io::Result<Self> {
        let authority = Authority::new("Corporate Root CA").map_err(io::Error::other)?;
        let (names, requests, passwords, yielded_ports) = Default::default();
        let shared =
            Arc::new(Shared { names, requests, authority, mocks, rows: Rows::new(), passwords, yielded_ports });
        Ok(Self { shared, state: Arc::default() })
    }

    /// For another sandbox of the same audit.
    pub fn for_another_sandbox(&self) -> Self {
        Self { shared: self.shared.clone(), state: Arc::default() }
    }

    /// A port on which it answers on the sandbox's loopback.
    pub fn loopback_port(&self) -> Option<u16> {
        self.state().loopback_port
    }

    /// The certificate of the run's authority, in PEM form.
    pub fn certificate(&self) -> &str {
        &self.shared.authority.certificate
    }

    /// The canaries in the rows of its databases.
    pub fn row_canaries(&self) -> impl Iterator<Item = &str> {
        self.shared.rows.canaries()
    }

    /// Adds passwords that the server may log in with. The first are tried first.
    pub fn add_passwords(&self, passwords: impl Iterator<Item = String>) {
        let mut known = self.shared.passwords.lock();
        let new: Vec<String> = passwords.filter(|password| !known.contains(password)).collect();
        known.splice(..0, new);
    }

    pub fn take_recent_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().recent)
    }

    pub fn set_replies(&self, replies: Replies) {
        self.begin_call(replies, Value::Null);
    }

    pub fn begin_call(&self, replies: Replies, reply_fields: Value) {
        let mut state = self.state();
        (state.replies, state.reply_fields, state.may_fetch_code) = (replies, reply_fields, None);
        state.recent.clear();
    }

    /// The other reply modes that could reveal more, given the requests since the last check.
    pub fn take_replies_to_try(&self) -> &'static [Replies] {
        match self.state().may_fetch_code.take() {
            Some(true) => &[Replies::Failing, Replies::Scripts],
            Some(false) => &[Replies::Failing],
            None => &[],
        }
    }

    /// Whether a sleeping server is about to hear from the network.
    pub fn is_reply_pending(&self) -> bool {
        Arc::strong_count(&self.state().waiting) > 1
    }

    pub fn take_traffic(&self) -> Traffic {
        let mut state = self.state();
        state.kept_bytes = 0;
        std::mem::take(&mut state.traffic)
    }

    pub fn host_names(&self) -> BTreeMap<IpAddr, String> {
        self.names().by_address.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn names(&self) -> MutexGuard<'_, dns::NameTable> {
        self.shared.names.lock()
    }
}
