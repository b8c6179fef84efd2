//! Starts a server and finds the handshake that it speaks.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::session::{Interruption, Session};
use super::{Audit, AuditError};
use crate::client::{Client, Failure, Handshake};
use crate::model::text::{inert, shorten, words};

const SHOWN_LINES: usize = 12;

/// A server that has shaken hands.
pub struct Connection<'a> {
    pub session: Session<'a>,
    pub client: Client,
    pub handshake: Handshake,
}

impl Connection<'_> {
    /// The outer error means that the server is of no more use.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        limit: Duration,
    ) -> Result<Result<Value, Failure>, Interruption> {
        match self.session.expect(limit, self.client.request(method, params)).await? {
            Err(Failure::Closed) => Err(self.session.cause_of_hangup().await),
            reply => Ok(reply),
        }
    }
}

#[derive(Debug)]
enum Cause {
    Interrupted(Interruption),
    Refused(String),
}

#[derive(Debug, thiserror::Error)]
pub struct StartError {
    cause: Cause,
    last_words: String,
    hosts: Vec<String>,
}

/// `initialize` goes first, because some servers exit on any other first request. Each try gets a new server.
pub async fn start<'a>(audit: &'a Audit<'a>) -> Result<Connection<'a>, AuditError> {
    let first = match start_with(audit, Handshake::Initialize).await {
        Err(AuditError::Start(error)) => error,
        other => return other,
    };
    let others: &[Handshake] = match first.cause {
        Cause::Refused(_) => &[Handshake::Discover, Handshake::InitializeOldest],
        Cause::Interrupted(Interruption::Exited(_) | Interruption::HungUp) => &[Handshake::Discover],
        Cause::Interrupted(_) => &[],
    };
    for handshake in others {
        if let Ok(connection) = start_with(audit, *handshake).await {
            return Ok(connection);
        }
    }
    Err(first.into())
}

pub async fn start_with<'a>(audit: &'a Audit<'a>, handshake: Handshake) -> Result<Connection<'a>, AuditError> {
    let (mut session, link) = Session::launch(audit).await?;
    let connecting = Client::connect(link, handshake, audit.journal.clone());
    let cause = match session.expect_start(audit.settings.startup_timeout, connecting).await {
        Ok(Ok(client)) => match session.settle().await {
            Ok(()) => return Ok(Connection { session, client, handshake }),
            Err(interruption) => Cause::Interrupted(interruption),
        },
        Ok(Err(Failure::Closed)) => Cause::Interrupted(session.cause_of_hangup().await),
        Ok(Err(failure)) => Cause::Refused(audit.journal.redact(&failure.to_string())),
        Err(interruption) => Cause::Interrupted(interruption),
    };
    let last_words = session.kill().await;
    let hosts = audit.network.host_names().values().map(|host| audit.journal.redact(host)).collect();
    Err(StartError { cause, last_words, hosts }.into())
}

impl StartError {
    /// The last word in its output that reads like a variable's name.
    fn wanted_variable(&self) -> Option<&str> {
        let is_variable = |word: &&str| {
            word.contains('_')
                && word.starts_with(char::is_alphabetic)
                && !word.contains(char::is_lowercase)
                && word.len() < 64
        };
        let names = self.last_words.rsplit(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(is_variable);
        names.into_iter().find(|name| !name.starts_with("ERR_") && !name.ends_with("_NOT_FOUND"))
    }

    fn help(&self) -> String {
        let said = words(&self.last_words).join(" ");
        let said_any = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        if !self.hosts.is_empty() {
            let hosts = crate::model::text::listed(&self.hosts, 3);
            format!(
                "it tried to reach {}, and may need a real answer to start; the sandbox's network is sealed",
                inert(&hosts)
            )
        } else if said_any(&["no such file", "cannot find module", "no module named", "enoent", "can t open file"]) {
            "if a file that it needs is missing only in the sandbox, show it with `--expose PATH`".to_owned()
        } else if let Some(name) = self.wanted_variable() {
            format!("if it needs {name}, pass it with `-e {name}=VALUE`; a made-up value usually does")
        } else if matches!(self.cause, Cause::Interrupted(Interruption::TimedOut(_) | Interruption::Stalled)) {
            "check that the command speaks MCP on stdio; if it is only slow, raise `--startup-timeout`".to_owned()
        } else {
            "pass a variable that it needs with `-e NAME=VALUE`, or a file with `--expose PATH`".to_owned()
        }
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Interrupted(cause) => writeln!(formatter, "the server did not start: it {cause}")?,
            Cause::Refused(reply) => {
                writeln!(formatter, "the server refused the handshake: {}", inert(&shorten(reply, 400)))?
            }
        }
        let lines: Vec<&str> = self.last_words.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
            writeln!(formatter, "  | {}", inert(&shorten(line, 300)))?;
        }
        write!(formatter, "help: {}", self.help())
    }
}
