//! A server that has shaken hands, whether it runs in a sandbox here or somewhere else.

use std::time::Duration;

use serde_json::Value;

use super::Audit;
use super::endpoint::Reached;
use super::session::{Interruption, Session};
use crate::client::{Client, Failure, Handshake};
use crate::model::observation::Phase;
use crate::model::traffic::Replies;

/// How a launched server was reached, and so how it is reached again after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Whichever of stdio and a port answers first.
    Any,
    Stdio(Handshake),
    Http,
}

pub struct Connection<'a> {
    pub audit: &'a Audit<'a>,
    /// `None` for a remote server.
    pub session: Option<Session<'a>>,
    pub client: Client,
    pub way: Way,
    pub reached: Option<Reached>,
}

impl Connection<'_> {
    pub fn begin(&self, phase: Phase) {
        self.audit.journal.begin(phase, None);
        self.audit.network().inspect(|network| network.set_replies(Replies::Scripts));
        self.session.iter().for_each(Session::reset_limits);
    }

    pub async fn expect<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Interruption> {
        match &self.session {
            Some(session) => session.expect(limit, work).await,
            None => tokio::time::timeout(limit, work).await.map_err(|_| Interruption::timed_out(limit)),
        }
    }

    /// The outer error means that the server is of no more use.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        limit: Duration,
    ) -> Result<Result<Value, Failure>, Interruption> {
        let reply = self.expect(limit, self.client.request(method, params)).await?;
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
