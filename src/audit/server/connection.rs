//! A connection after the handshake, to a sandboxed or a remote server.

use std::time::Duration;

use serde_json::Value;

use super::Instance;
use super::endpoint::FoundEndpoint;
use super::session::{Interruption, Session};
use crate::client::{Client, Failure, Handshake};
use crate::model::observation::Phase;

/// The transport to use. The one that worked is used again after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportChoice {
    /// Whichever of stdio and a port answers first.
    Any,
    Stdio(Handshake),
    Http,
}

pub struct Connection<'a> {
    pub instance: &'a Instance<'a>,
    /// `None` for a remote server.
    pub session: Option<Session<'a>>,
    pub client: Client,
    pub transport: TransportChoice,
    pub found_endpoint: Option<FoundEndpoint>,
}

impl Connection<'_> {
    pub fn begin(&self, phase: Phase) {
        self.instance.journal.begin(phase, None);
        self.instance.launch().inspect(|launch| launch.network.set_replies(launch.replies_at_start.get()));
        self.session.iter().for_each(Session::reset_limits);
    }

    pub async fn supervise<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Interruption> {
        match &self.session {
            Some(session) => session.supervise(limit, work).await,
            None => tokio::time::timeout(limit, work).await.map_err(|_| Interruption::timed_out(limit)),
        }
    }

    /// The outer error means that the server must be restarted.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        limit: Duration,
    ) -> Result<Result<Value, Failure>, Interruption> {
        let reply = self.supervise(limit, self.client.request(method, params)).await?;
        if !matches!(reply, Err(Failure::Closed | Failure::Http { status: None, .. })) {
            return Ok(reply);
        }
        Err(if let Some(session) = &self.session { session.cause_of_hangup().await } else { Interruption::HungUp })
    }

    pub async fn settle(&mut self) -> Result<(), Interruption> {
        match &mut self.session {
            Some(session) => session.settle().await,
            None => Ok(()),
        }
    }

    pub async fn kill(self) {
        if let Some(session) = self.session {
            session.kill().await;
        }
    }

    pub async fn shut_down(self) {
        self.begin(Phase::Shutdown);
        self.client.close().await;
        if let Some(session) = self.session {
            session.shut_down().await;
        }
    }
}
