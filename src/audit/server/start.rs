//! Starts a server or reaches it, and finds the transport and the handshake that it speaks.

use super::connection::{Connection, Way};
use super::endpoint::{self, Reached};
use super::session::{Interruption, Session};
use super::start_error::{Cause, StartError};
use super::{Audit, Launch, Server};
use crate::audit::AuditError;
use crate::client::{Client, Failure, Handshake, Link, http};
use crate::model::endpoint::Transport;
use crate::model::observation::Phase;
use crate::sandbox::Dialer;

/// `initialize` goes first, because some servers exit on any other first request. Each try gets a new server.
pub async fn start<'a>(audit: &'a Audit<'a>) -> Result<Connection<'a>, AuditError> {
    let way = match audit.settings.transport {
        Some(Transport::Stdio) => Way::Stdio(Handshake::Initialize),
        None if audit.settings.url.is_none() => Way::Any,
        _ => Way::Http,
    };
    let first = match start_by(audit, way).await {
        Err(AuditError::Start(error)) if way != Way::Http && !error.is_remote => error,
        other => return other,
    };
    let others: &[Handshake] = match first.cause {
        Cause::Failed(Failure::Refused { .. } | Failure::Malformed(_)) => {
            &[Handshake::Discover, Handshake::InitializeOldest]
        }
        Cause::Interrupted(Interruption::Exited(_) | Interruption::HungUp) => &[Handshake::Discover],
        _ => &[],
    };
    for handshake in others {
        tracing::debug!(?handshake, "trying another handshake");
        if let Ok(connection) = start_by(audit, Way::Stdio(*handshake)).await {
            return Ok(connection);
        }
    }
    Err(first.into())
}

pub async fn start_by<'a>(audit: &'a Audit<'a>, way: Way) -> Result<Connection<'a>, AuditError> {
    match &audit.server {
        Server::Launched(launch) => launch_by(audit, launch, way).await,
        Server::Remote(endpoint) => {
            Ok(reach(audit, endpoint).await.map_err(|cause| Box::new(StartError::remote(redacted(audit, cause))))?)
        }
    }
}

async fn reach<'a>(audit: &'a Audit<'a>, endpoint: &http::Endpoint) -> Result<Connection<'a>, Cause> {
    audit.journal.begin(Phase::Startup, None);
    let limit = audit.settings.startup_timeout;
    let connecting = tokio::time::timeout(limit, endpoint.connect(audit.settings.transport, audit.host()));
    let connected = connecting.await.map_err(|_| Cause::Interrupted(Interruption::timed_out(limit)))?;
    let (client, transport) = connected.map_err(Cause::Failed)?;
    let reached = Some(Reached { endpoint: endpoint.clone(), transport, listens_on: None, _bridge: None });
    Ok(Connection { audit, session: None, client, way: Way::Http, reached })
}

async fn launch_by<'a>(audit: &'a Audit<'a>, launch: &'a Launch, way: Way) -> Result<Connection<'a>, AuditError> {
    let (mut session, link, dialer) = Session::launch(audit, launch).await?;
    let mut about_ports = (way == Way::Http).then(|| "it opened no port that fits".to_owned());
    let shaking = shake_hands(audit, way, link, &dialer, &mut about_ports);
    let cause = match session.expect_start(audit.settings.startup_timeout, shaking).await {
        Ok(Ok((client, way, reached))) => match session.finish_starting().await {
            Ok(()) => return Ok(Connection { audit, session: Some(session), client, way, reached }),
            Err(interruption) => Cause::Interrupted(interruption),
        },
        Ok(Err(Failure::Closed)) => Cause::Interrupted(session.cause_of_hangup().await),
        Ok(Err(failure)) => Cause::Failed(failure),
        Err(interruption) => Cause::Interrupted(interruption),
    };
    let last_words = session.kill().await;
    let about_ports = about_ports.map(|text| audit.journal.redact(&text));
    let (cause, hosts) = (redacted(audit, cause), audit.journal.hosts());
    Err(Box::new(StartError { cause, is_remote: false, last_words, hosts, about_ports }).into())
}

async fn shake_hands(
    audit: &Audit<'_>,
    way: Way,
    link: Link,
    dialer: &Dialer,
    about_ports: &mut Option<String>,
) -> Result<(Client, Way, Option<Reached>), Failure> {
    let handshake = if let Way::Stdio(handshake) = way { handshake } else { Handshake::Initialize };
    tokio::select! {
        biased;
        client = Client::connect(link, handshake, audit.host()), if way != Way::Http => {
            Ok((client?, Way::Stdio(handshake), None))
        }
        found = endpoint::find(audit, dialer, about_ports), if !matches!(way, Way::Stdio(_)) => {
            found.map(|(client, reached)| (client, Way::Http, Some(reached)))
        }
    }
}

fn redacted(audit: &Audit<'_>, mut cause: Cause) -> Cause {
    if let Cause::Failed(failure) = &mut cause
        && let Failure::Refused { message, .. } | Failure::Http { message, .. } | Failure::Malformed(message) = failure
    {
        *message = audit.journal.redact(message);
    }
    cause
}
