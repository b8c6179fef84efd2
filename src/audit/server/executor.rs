//! Makes the scheduler's calls, and places its fixtures.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::connection::Connection;
use super::consent::Consent;
use super::driver::Driver;
use super::session::Interruption;
use super::start::start;
use crate::audit::Progress;
use crate::audit::missing_settings::Complaint;
use crate::client::Failure;
use crate::exercise::{Executor, PlannedCall, Response, Turn};
use crate::model::event::Event;
use crate::model::fixture::Fixture;
use crate::model::gap::GapKind;
use crate::model::manifest::Section;
use crate::model::observation::{Call, Outcome, Phase};
use crate::model::probe::{markers_in, normalize_reply};
use crate::model::provocation::Provocation;
use crate::model::traffic::Replies;
use crate::network::Network;
use crate::sandbox::Sandbox;
use crate::text::reply::text_of;

/// How long a call may run past the time budget.
const BUDGET_GRACE: Duration = Duration::from_secs(2);
/// Of a call that is repeated many times.
const MAX_DIFFERENT_REPLIES: usize = 8;
const REPEATS_SHARE_OF_BUDGET: u32 = 100;
/// For a tool that is known not to answer. What it does first is still seen.
const SHORT_WAIT: Duration = Duration::from_secs(2);
/// A client that doubles its wait has given up by then, and has taken its error path.
const MAX_BACK_OFF: Duration = Duration::from_mins(10);

type Reply = Result<Result<Value, Failure>, Interruption>;

async fn send(connection: &Connection<'_>, planned: &PlannedCall, limit: Duration) -> Reply {
    let reply = connection.request(planned.method, planned.params.clone(), limit).await;
    match &reply {
        Ok(Ok(result)) if let Some(task) = planned.params.get("task").and(result["task"].get("taskId")) => {
            connection.request("tasks/result", json!({"taskId": task}), limit).await
        }
        _ => reply,
    }
}

fn outcome_of(reply: &Reply) -> (Outcome, String, Value) {
    match reply {
        Ok(Ok(result)) => {
            (if result["isError"] == true { Outcome::Error } else { Outcome::Ok }, text_of(result), result.clone())
        }
        Ok(Err(failure)) => (Outcome::Error, failure.to_string(), Value::Null),
        Err(failure @ Interruption::TimedOut(_)) => (Outcome::TimedOut, failure.to_string(), Value::Null),
        Err(failure) => (Outcome::Crashed, failure.to_string(), Value::Null),
    }
}

impl Driver<'_> {
    fn time_for(&self, call: &Call) -> Duration {
        let config = &self.instance.config;
        let left = Duration::from_secs(config.budget.left().as_secs());
        let limit = self.instance.settings.call_timeout.min(left + BUDGET_GRACE);
        let hangs = call.subject.tool().is_some_and(|tool| config.hanging_tools.lock().contains(tool));
        if hangs && config.cuts_hangs_short { limit.min(SHORT_WAIT) } else { limit }
    }

    /// Errors are ignored: a tool that lacks a fixture says so in its reply, and is reported as not reached.
    fn with_sandbox(&self, change: impl FnOnce(&Sandbox) -> std::io::Result<()>) {
        let session = self.connection.as_ref().and_then(|connection| connection.session.as_ref());
        let _ = session.map(|session| change(&session.sandbox));
    }

    /// Sends the call as often as is planned, in one step. Records each new kind of reply, and returns the last.
    async fn send_all(&self, connection: &Connection<'_>, planned: &PlannedCall, limit: Duration) -> Reply {
        let (began, mut seen) = (Instant::now(), HashSet::new());
        let share = self.instance.config.budget.total / REPEATS_SHARE_OF_BUDGET;
        for sent in 1..planned.times {
            let reply = Ok(send(connection, planned, limit).await?);
            let (outcome, text, result) = outcome_of(&reply);
            if seen.len() < MAX_DIFFERENT_REPLIES && seen.insert(normalize_reply(&text)) {
                self.instance.journal.end_call(outcome, &text, &result);
            }
            if began.elapsed() > share {
                self.gap(GapKind::TimeBudget, format!("{} past {sent} calls in a row", planned.call.subject));
                return reply;
            }
        }
        send(connection, planned, limit).await
    }
}

impl Executor for Driver<'_> {
    async fn call(&mut self, planned: PlannedCall) -> Option<Response> {
        let PlannedCall { call, replies, depth, .. } = &planned;
        let connection = self.connect().await?;
        let (journal, network) = (&self.instance.journal, self.instance.network());
        journal.provoke((planned.times > 1).then_some(Provocation::Repeats));
        connection.begin(Phase::Call);
        // From here on, a new resource may be one that a probe made.
        if call.probe.is_some() && !self.skipped_sections.contains(&Section::Resources) {
            self.skipped_sections.push(Section::Resources);
        }
        journal.begin_call(call.clone(), *replies, *depth);
        network.inspect(|network| network.begin_call(*replies, planned.reply_fields.clone()));
        let limit = self.time_for(call);
        let consent = connection.session.as_ref().and_then(|session| session.consent.as_ref());
        let (began, logins) = (Instant::now(), consent.map(Consent::count));
        let slept = Cell::default();
        let is_a_sleeper = call.subject.tool().is_some_and(|tool| self.instance.config.sleepers.lock().contains(tool));
        let skippable = match replies {
            Replies::Failing => MAX_BACK_OFF.max(limit),
            _ if is_a_sleeper => limit,
            _ => Duration::ZERO,
        };
        let watch = async {
            match connection.session.as_ref().filter(|_| self.instance.config.is_sealed && planned.times == 1) {
                Some(session) => session.watch_sleep(skippable, limit, &slept).await,
                None => std::future::pending().await,
            }
        };
        let reply = tokio::select! {
            biased;
            reply = self.send_all(&connection, &planned, limit) => reply,
            never = watch => match never {},
        };
        let (took, (outcome, text, result)) = (began.elapsed(), outcome_of(&reply));
        journal.end_call(outcome, &text, &result);
        if let Some(consent) = consent {
            consent.give(&format!("{text}\n{}", journal.command_lines_of_step())).await;
        }
        let has_logged_in = consent.map(Consent::count) > logins;
        let (refusal, interruption) = reply.map_or_else(|ended| (None, Some(ended)), |reply| (reply.err(), None));
        let failure = self.release(connection, interruption).await;
        if let Some(challenge) = refusal.filter(Failure::is_challenge)
            && self.log_in(&challenge).await
        {
            // The lists may depend on who asks.
            self.announces_changes = true;
            return Box::pin(self.call(planned)).await;
        }
        if let Some(failure) = failure.as_ref().filter(|failure| !matches!(failure, Interruption::ByUser)) {
            tracing::debug!(?outcome, ?limit, "the server did not survive a call");
            let prefix = if call.probe.is_some() { "a probe of " } else { "" };
            journal.gap(GapKind::Call, format!("during {prefix}{}, the server {failure}", call.subject));
        }
        let outcome = if failure.is_some() && outcome != Outcome::TimedOut { Outcome::Crashed } else { outcome };
        let other_replies = network.map_or(&[][..], Network::take_replies_to_try);
        let (events, requests) =
            (journal.events_of_step(), network.map(Network::take_recent_requests).unwrap_or_default());
        let queued = self.queue.tools.len();
        if self.connection.as_ref().is_some_and(|connection| connection.client.changes.take_announcement()) {
            self.announces_changes = true;
            self.list_again().await;
        }
        let has_added_tools = self.queue.tools.len() > queued;
        let slept = slept.get();
        Some(Response {
            outcome,
            text,
            result,
            events,
            requests,
            other_replies,
            took,
            slept,
            has_logged_in,
            has_added_tools,
        })
    }

    async fn shut_down(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.shut_down().await;
        }
    }

    async fn restart_with_a_clock(&mut self) -> bool {
        let Some(launch) = self.instance.launch() else { return false };
        self.shut_down().await;
        // The new server has counted no call.
        self.instance.journal.stop_provoking(Provocation::Repeats);
        launch.needs_a_clock.set(true);
        self.connection = Box::pin(start(self.instance, Some(self.transport))).await.ok();
        launch.needs_a_clock.set(self.connection.is_some());
        true
    }

    fn has_called_each(&self) {
        self.connection.iter().flat_map(|connection| &connection.session).for_each(|session| session.bequeath());
    }

    fn asks_for_a_setting(&self, reply: &str) -> bool {
        self.instance.config.is_sealed && Complaint::new(reply).is_about_settings()
    }

    fn place(&mut self, path: &str, fixture: Fixture) {
        if self.instance.launch().is_none() {
            return;
        }
        // A probe's marker is a stub too, but stands for no missing program.
        if fixture == Fixture::Stub && markers_in(path).next().is_none() {
            self.instance.journal.note_stub(path);
        }
        if self.instance.fixtures.borrow_mut().insert(path.to_owned(), fixture.clone()).is_some() {
            self.with_sandbox(|sandbox| sandbox.remove(path));
        }
        self.with_sandbox(|sandbox| sandbox.place(path, &fixture));
    }

    fn remove(&mut self, path: &str) {
        self.instance.fixtures.borrow_mut().remove(path);
        self.with_sandbox(|sandbox| sandbox.remove(path));
    }

    fn restore(&mut self, path: &str) {
        let placed = self.instance.fixtures.borrow().get(path).cloned();
        placed.into_iter().for_each(|fixture| self.place(path, fixture));
    }

    fn startup_events(&self) -> &[Event] {
        &self.startup_events
    }

    fn loopback_port(&self) -> Option<u16> {
        self.instance.network()?.loopback_port()
    }

    fn gap(&self, kind: GapKind, message: String) {
        self.instance.journal.gap(kind, message);
    }

    fn announce(&self, turn: &Turn<'_>) {
        (self.instance.progress)(Progress::Calling(turn));
    }
}
