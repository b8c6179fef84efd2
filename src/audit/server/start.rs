//! Starts a server or reaches it, and finds the transport and the handshake that it speaks.

use super::connection::{Connection, TransportChoice};
use super::endpoint::{self, FoundEndpoint};
use super::session::{Interruption, Session};
use super::start_error::{Cause, StartError};
use super::{Instance, Launch, Server};
use crate::audit::AuditError;
use crate::client::{Client, Failure, Handshake, Link, http};
use crate::model::endpoint::Transport;
use crate::model::observation::Phase;
use crate::model::traffic::Replies;
use crate::sandbox::Dialer;

const MAX_STARTS: usize = 12;
const MAX_HUNG_STARTS: usize = 2;
/// The last is for a server that can do without the network.
const OTHER_REPLIES: [Replies; 4] = [Replies::Plausible, Replies::EmptyLists, Replies::FilledLists, Replies::Failing];

type Started<'a> = Result<Connection<'a>, AuditError>;

/// Detects the transport unless it is `known`. `initialize` goes first, because some servers exit on any other first
/// request. Each attempt gets a new server.
pub async fn start<'a>(instance: &'a Instance<'a>, known: Option<TransportChoice>) -> Started<'a> {
    let launch = match &instance.server {
        Server::Launched(launch) => launch,
        Server::Remote(endpoint) => {
            return reach(instance, endpoint).await.map_err(|cause| StartError::remote(redacted(instance, cause)));
        }
    };
    let transport = match instance.settings.transport {
        Some(Transport::Stdio) => TransportChoice::Stdio(Handshake::Initialize),
        None if instance.settings.url.is_none() => TransportChoice::Any,
        _ => TransportChoice::Http,
    };
    if let Some(known) = known {
        return launch_with(instance, launch, known).await;
    }
    let first = match launch_with_decoys(instance, launch, transport).await {
        Err(AuditError::Start(error)) if transport != TransportChoice::Http => error,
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
        if let Ok(connection) = launch_with(instance, launch, TransportChoice::Stdio(*handshake)).await {
            return Ok(connection);
        }
    }
    Err(first.into())
}

/// Starts it again for as long as it says which setting it lacks, and then with other replies if it asked a host.
/// All that it did meanwhile stays in the journal.
async fn launch_with_decoys<'a>(
    instance: &'a Instance<'a>,
    launch: &'a Launch,
    transport: TransportChoice,
) -> Started<'a> {
    let (mut starts, mut other_replies) = (0, OTHER_REPLIES.into_iter());
    loop {
        starts += 1;
        let yielded_ports = launch.network.yielded_ports();
        let mut error = match launch_with(instance, launch, transport).await {
            Err(AuditError::Start(error)) => error,
            other => return other,
        };
        if launch.network.yielded_ports() > yielded_ports {
            continue;
        }
        // Each start that hangs takes the whole time-out.
        let limit = if error.has_hung() { MAX_HUNG_STARTS } else { MAX_STARTS };
        let mut changes_replies = || {
            let replies = other_replies.next().filter(|_| !error.hosts.is_empty() && error.has_exited());
            replies.inspect(|replies| launch.replies_at_start.set(*replies)).is_some()
        };
        if starts >= limit || !instance.supply(|settings| settings.answer(&error.complaint())) && !changes_replies() {
            error.supplied = launch.missing_settings.borrow().names();
            return Err(error.into());
        }
    }
}

async fn reach<'a>(instance: &'a Instance<'a>, endpoint: &http::Endpoint) -> Result<Connection<'a>, Cause> {
    instance.journal.begin(Phase::Startup, None);
    let limit = instance.settings.startup_timeout;
    let connecting = tokio::time::timeout(limit, endpoint.connect(instance.settings.transport, instance.host()));
    let connected = connecting.await.map_err(|_| Cause::Interrupted(Interruption::timed_out(limit)))?;
    let (client, transport) = connected.map_err(Cause::Failed)?;
    let found_endpoint = Some(FoundEndpoint { http: endpoint.clone(), transport, listens_on: None, _bridge: None });
    Ok(Connection { instance, session: None, client, transport: TransportChoice::Http, found_endpoint })
}

async fn launch_with<'a>(instance: &'a Instance<'a>, launch: &'a Launch, transport: TransportChoice) -> Started<'a> {
    let (mut session, link, dialer) = Session::launch(instance, launch).await?;
    let mut port_problem = (transport == TransportChoice::Http).then(|| "it opened no port that fits".to_owned());
    let connecting = handshake(instance, transport, link, &dialer, &mut port_problem);
    let cause = match session.supervise_start(instance.settings.startup_timeout, connecting).await {
        Ok(Ok((client, transport, found_endpoint))) => match session.finish_starting().await {
            Ok(()) => return Ok(Connection { instance, session: Some(session), client, transport, found_endpoint }),
            Err(interruption) => Cause::Interrupted(interruption),
        },
        Ok(Err(Failure::Closed)) => Cause::Interrupted(session.cause_of_hangup().await),
        Ok(Err(failure)) => Cause::Failed(failure),
        Err(interruption) => Cause::Interrupted(interruption),
    };
    let output_tail = session.kill().await;
    let port_problem = port_problem.map(|text| instance.journal.redact(&text));
    let (cause, hosts) = (redacted(instance, cause), instance.journal.hosts());
    let (notes, supplied) = Default::default();
    Err(Box::new(StartError { cause, is_remote: false, output_tail, hosts, port_problem, notes, supplied }).into())
}

async fn handshake(
    instance: &Instance<'_>,
    transport: TransportChoice,
    link: Link,
    dialer: &Dialer,
    port_problem: &mut Option<String>,
) -> Result<(Client, TransportChoice, Option<FoundEndpoint>), Failure> {
    let handshake = if let TransportChoice::Stdio(handshake) = transport { handshake } else { Handshake::Initialize };
    tokio::select! {
        biased;
        client = Client::connect(link, handshake, instance.host()), if transport != TransportChoice::Http => {
            Ok((client?, TransportChoice::Stdio(handshake), None))
        }
        found = endpoint::find(instance, dialer, port_problem), if !matches!(transport, TransportChoice::Stdio(_)) => {
            found.map(|(client, found_endpoint)| (client, TransportChoice::Http, Some(found_endpoint)))
        }
    }
}

fn redacted(instance: &Instance<'_>, mut cause: Cause) -> Cause {
    if let Cause::Failed(failure) = &mut cause
        && let Failure::Refused { message, .. } | Failure::Http { message, .. } | Failure::Malformed(message) = failure
    {
        *message = instance.journal.redact(message);
    }
    cause
}
