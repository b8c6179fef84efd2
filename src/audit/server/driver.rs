//! Drives one instance of the server: list, call, list again. A server that fails is restarted.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use super::connection::{Connection, TransportChoice};
use super::listing::Listing;
use super::session::Interruption;
use super::start::start;
use super::{Instance, Server};
use crate::audit::{AuditError, Progress};
use crate::client::Failure;
use crate::exercise::{Executor, PlannedCall, Response, Scheduler, Shard};
use crate::model::endpoint::{Endpoint, Transport};
use crate::model::event::Event;
use crate::model::fixture::Fixture;
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section, Subject};
use crate::model::observation::{Outcome, Phase, Relisting};
use crate::model::probe::markers_in;
use crate::network::Network;
use crate::sandbox::Sandbox;
use crate::text::{counted, listed, sha256};

const MAX_RESTARTS: usize = 40;
const MAX_RELISTINGS: usize = 20;
const MAX_ITEMS_CALLED: usize = 20_000;
/// How long a call may run past the time budget.
const BUDGET_GRACE: Duration = Duration::from_secs(2);
const IDLE_WATCH: Duration = Duration::from_secs(5);
const ANNOUNCEMENT_GRACE: Duration = Duration::from_millis(500);
const STREAM_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Listings {
    pub first: Manifest,
    pub later: Vec<Relisting>,
    pub partial: Vec<Section>,
}

pub struct Driver<'a> {
    instance: &'a Instance<'a>,
    /// `None` after a failure, until the server is next needed.
    connection: Option<Connection<'a>>,
    pub transport: TransportChoice,
    restarts: usize,
    startup_events: Vec<Event>,
    listings: Listings,
    /// Not asked for again: the server lacks them, or failed on them.
    skipped_sections: Vec<Section>,
    /// Whether the server has ever said that a list changed, or a login has explained that.
    announces_changes: bool,
    /// What has been listed and is still to be called.
    pub queue: Manifest,
    queued: HashSet<String>,
    /// How many items were left out, for each reason.
    not_called: BTreeMap<&'static str, usize>,
}

impl<'a> Driver<'a> {
    /// Starts the server and lists what it offers. Without a `transport`, it detects one.
    pub async fn start(instance: &'a Instance<'a>, transport: Option<TransportChoice>) -> Result<Self, AuditError> {
        let connection = start(instance, transport).await?;
        tracing::debug!(transport = ?connection.transport, "connected");
        let mut driver = Self {
            instance,
            transport: connection.transport,
            announces_changes: false,
            startup_events: instance.journal.events_of_step(),
            connection: Some(connection),
            restarts: 0,
            listings: Listings::default(),
            skipped_sections: Vec::new(),
            queue: Manifest::default(),
            queued: HashSet::new(),
            not_called: BTreeMap::new(),
        };
        let first = driver.list().await;
        driver.listings.partial = first.partial.iter().map(|(section, _)| *section).collect();
        driver.enqueue(&first.manifest);
        driver.listings.first = first.manifest;
        Ok(driver)
    }

    /// Calls its shard of the first listing, and all that is listed later. Then shuts the server down.
    pub async fn run(mut self, mut shard: Shard, watches_idle: bool) -> Listings {
        // A trigger value from the source may set off anything, so it is sent only in a sealed sandbox.
        let Instance { code, config, journal, .. } = self.instance;
        let constants = code.get().filter(|_| config.is_sealed).map_or(&[][..], |code| &code.constants);
        let mut scheduler = Scheduler::new(&mut self, config, constants);
        let mut uncalled = 0;
        for round in 0..MAX_RELISTINGS {
            let Self { listings, queue, .. } = scheduler.executor;
            let items = Manifest { server: listings.first.server.clone(), ..std::mem::take(queue) };
            uncalled += scheduler.run(&items, std::mem::replace(&mut shard, Shard::ALL)).await;
            let driver = &mut *scheduler.executor;
            if watches_idle && round == 0 {
                driver.watch_idle().await;
            }
            driver.list_again().await;
            if driver.queue.declarations().next().is_none() {
                break;
            }
        }
        scheduler.report_gaps();
        uncalled += self.queue.declarations().count();
        if uncalled > 0 {
            journal.gap(GapKind::Call, format!("{} never called", counted(uncalled, "listed item")));
        }
        for (reason, count) in &self.not_called {
            journal.gap(GapKind::NotCalled, format!("{} not called: {reason}", counted(*count, "listed item")));
        }
        (self.instance.progress)(Progress::ShuttingDown);
        self.shut_down().await;
        self.listings
    }

    /// The running server, or a new one.
    async fn connect(&mut self) -> Option<Connection<'a>> {
        if self.connection.is_some() || self.restarts > MAX_RESTARTS {
            return self.connection.take();
        }
        self.restarts += 1;
        tracing::debug!(restarts = self.restarts, "restarting the server");
        let problem = if self.restarts > MAX_RESTARTS {
            format!("the server failed over {MAX_RESTARTS} times, and was not started again")
        } else {
            match start(self.instance, Some(self.transport)).await {
                Ok(connection) => return Some(connection),
                Err(error) => format!("on a restart, {}", error.headline()),
            }
        };
        self.restarts = usize::MAX;
        self.instance.journal.gap(GapKind::Listing, problem);
        None
    }

    /// Lets the step finish. Keeps the connection if the server is still usable, and otherwise returns why not.
    async fn release(&mut self, mut connection: Connection<'a>, failure: Option<Interruption>) -> Option<Interruption> {
        let failure = match failure {
            Some(over @ Interruption::OverLimit(_)) => Some(over),
            Some(failure) => connection.settle().await.err().or(Some(failure)),
            None => connection.settle().await.err(),
        };
        match failure {
            Some(_) => connection.kill().await,
            None => self.connection = Some(connection),
        }
        failure
    }

    /// With `--login`, answers a challenge. Returns whether there is a new token. The connection is then closed, since
    /// a session may belong to the token that began it.
    async fn log_in(&mut self, challenge: &Failure) -> bool {
        let Instance { server, journal, progress, .. } = self.instance;
        let login = if let Server::Remote(endpoint) = server { endpoint.login.as_ref() } else { None };
        let Some(login) = login else {
            let or_login = if matches!(server, Server::Remote(_)) { ", or use `--login`" } else { "" };
            journal.gap(GapKind::Call, format!("what needs authorization: pass a token with `--header`{or_login}"));
            return false;
        };
        let is_renewed = login.answer(challenge, &|page: &Url| progress(Progress::LogIn(page))).await;
        let is_renewed = is_renewed.unwrap_or_else(|error| {
            journal.gap(GapKind::NotCalled, format!("what needs authorization: cannot log in: {error}"));
            false
        });
        if let Some(connection) = self.connection.take_if(|_| is_renewed) {
            connection.client.close().await;
        }
        is_renewed
    }

    async fn read_lists(&mut self) -> Listing {
        let mut sections: VecDeque<Section> =
            Section::ALL.into_iter().filter(|section| !self.skipped_sections.contains(section)).collect();
        let mut whole: Option<Listing> = None;
        while let Some(connection) = self.connect().await {
            connection.begin(Phase::Listing);
            self.announces_changes |= connection.client.changes.take_announcement();
            let manifest = Manifest { server: connection.client.handshake_reply.clone(), ..Manifest::default() };
            let listing = whole.get_or_insert(Listing { manifest, ..Listing::default() });
            while let Some(section) = sections.pop_front_if(|_| listing.interruption.is_none()) {
                listing.read(&connection, section, self.instance.settings.call_timeout).await;
            }
            if let Some(problem) = connection.client.changes.problem() {
                self.instance.journal.gap(GapKind::BlindSpot, format!("a list that changed for a while: {problem}"));
            }
            self.release(connection, listing.interruption.take()).await;
            if sections.is_empty() {
                break;
            }
        }
        let mut listing = whole.unwrap_or_default();
        let unread = sections.into_iter().map(|section| (section, "the server could not be listed".to_owned()));
        listing.partial.extend(unread);
        listing
    }

    async fn list(&mut self) -> Listing {
        let mut listing = self.read_lists().await;
        while let Some(challenge) = listing.challenge.take()
            && self.log_in(&challenge).await
        {
            listing = self.read_lists().await;
        }
        for (section, problem) in &listing.partial {
            let hosts = self.instance.journal.hosts();
            let mut message = problem.clone();
            if self.instance.config.is_sealed && !hosts.is_empty() {
                message += &format!("; it asked {}, which the sealed network only imitates", listed(&hosts, 3));
                message += ": try `--mock FILE` or `--network live`";
            }
            self.instance.journal.gap(GapKind::Listing, message);
            self.skipped_sections.push(*section);
        }
        self.skipped_sections.extend(&listing.absent);
        listing
    }

    async fn list_again(&mut self) {
        let mut manifest = self.list().await.manifest;
        let Listings { first, later, .. } = &mut self.listings;
        let previous = later.last().map_or(&*first, |relisting| &relisting.manifest);
        manifest.server.clone_from(&previous.server);
        for section in &self.skipped_sections {
            *manifest.items_mut(*section) = previous.items(*section).to_vec();
        }
        if manifest != *previous {
            if let Some(connection) = self.connection.as_ref().filter(|_| !self.announces_changes) {
                self.announces_changes = connection.client.changes.wait_for_announcement(ANNOUNCEMENT_GRACE).await;
            }
            later.truncate(MAX_RELISTINGS - 1);
            later.push(Relisting { manifest: manifest.clone(), announced: self.announces_changes });
            self.enqueue(&manifest);
        }
    }

    /// Adds the items that have not been queued yet. Two of one name are both called.
    fn enqueue(&mut self, manifest: &Manifest) {
        let known = self.queued.clone();
        for section in Section::ALL {
            for item in manifest.items(section).iter().filter(|item| !section.id_of(item).is_empty()) {
                let key = sha256(format!("{section:?} {}", section.id_of(item)));
                if !known.contains(&key) {
                    self.queued.insert(key);
                    match self.instance.settings.selection.reason_to_skip(section, item) {
                        None if self.queued.len() > MAX_ITEMS_CALLED => {
                            let message = format!("the listed items past the first {MAX_ITEMS_CALLED}");
                            self.instance.journal.gap(GapKind::Listing, message);
                        }
                        Some(reason) => *self.not_called.entry(reason).or_default() += 1,
                        None => self.queue.items_mut(section).push(item.clone()),
                    }
                }
            }
        }
    }

    pub async fn examine_endpoint(&mut self) -> Option<Endpoint> {
        let connection = if self.transport == TransportChoice::Http { self.connect().await? } else { return None };
        let (handshake, has_tools) = (connection.client.handshake, !self.listings.first.tools.is_empty());
        let endpoint = connection.found_endpoint.as_ref()?.examine(self.instance, handshake, has_tools).await;
        // Many a legacy server keeps one stream, which a probe has now taken over.
        let is_lost = endpoint.transport == Transport::Sse && {
            let reply = connection.request("tools/list", json!({}), STREAM_CHECK_TIMEOUT).await;
            !matches!(reply, Ok(Ok(_) | Err(Failure::Refused { .. })))
        };
        self.release(connection, is_lost.then_some(Interruption::HungUp)).await;
        Some(endpoint)
    }

    /// Errors are ignored: a tool that lacks a fixture says so in its reply, and is reported as not reached.
    fn with_sandbox(&self, change: impl FnOnce(&Sandbox) -> std::io::Result<()>) {
        let session = self.connection.as_ref().and_then(|connection| connection.session.as_ref());
        let _ = session.map(|session| change(&session.sandbox));
    }

    async fn watch_idle(&mut self) {
        let Some(connection) = self.connect().await else { return };
        connection.begin(Phase::Idle);
        let failure = connection.supervise(IDLE_WATCH * 2, tokio::time::sleep(IDLE_WATCH)).await.err();
        self.release(connection, failure).await;
    }
}

impl Executor for Driver<'_> {
    async fn call(&mut self, planned: PlannedCall) -> Option<Response> {
        let PlannedCall { call, method, params, replies, depth } = planned;
        let connection = self.connect().await?;
        let (journal, network) = (&self.instance.journal, self.instance.network());
        connection.begin(Phase::Call);
        // From here on, a new resource may be one that a probe made.
        if call.probe.is_some() && !self.skipped_sections.contains(&Section::Resources) {
            self.skipped_sections.push(Section::Resources);
        }
        journal.begin_call(call.clone(), replies, depth);
        network.inspect(|network| network.set_replies(replies)).map(Network::take_replies_to_try);
        let left = Duration::from_secs(self.instance.config.budget.left().as_secs());
        let limit = self.instance.settings.call_timeout.min(left + BUDGET_GRACE);
        let mut reply = connection.request(method, params.clone(), limit).await;
        if let Ok(Ok(result)) = &reply
            && let Some(task) = params.get("task").and(result["task"].get("taskId"))
        {
            reply = connection.request("tasks/result", json!({"taskId": task}), limit).await;
        }
        let (outcome, text) = match &reply {
            Ok(Ok(result)) => (if result["isError"] == true { Outcome::Error } else { Outcome::Ok }, text_of(result)),
            Ok(Err(failure)) => (Outcome::Error, failure.to_string()),
            Err(failure @ Interruption::TimedOut(_)) => (Outcome::TimedOut, failure.to_string()),
            Err(failure) => (Outcome::Crashed, failure.to_string()),
        };
        let result = if let Ok(Ok(result)) = &mut reply { result.take() } else { Value::Null };
        journal.end_call(outcome, &text, &result);
        let (refusal, interruption) = reply.map_or_else(|ended| (None, Some(ended)), |reply| (reply.err(), None));
        let failure = self.release(connection, interruption).await;
        if let Some(challenge) = refusal.filter(Failure::is_challenge)
            && self.log_in(&challenge).await
        {
            // The lists may depend on who asks.
            self.announces_changes = true;
            return Box::pin(self.call(PlannedCall { call, method, params, replies, depth })).await;
        }
        if let Some(failure) = &failure {
            tracing::debug!(?outcome, ?limit, "the server did not survive a call");
            let prefix = if call.probe.is_some() { "a probe of " } else { "" };
            journal.gap(GapKind::Call, format!("during {prefix}{}, the server {failure}", call.subject));
        }
        let outcome = if failure.is_some() && outcome != Outcome::TimedOut { Outcome::Crashed } else { outcome };
        let other_replies = network.map_or(&[][..], Network::take_replies_to_try);
        let response = Response { outcome, text, result, events: journal.events_of_step(), other_replies };
        if self.connection.as_ref().is_some_and(|connection| connection.client.changes.take_announcement()) {
            self.announces_changes = true;
            self.list_again().await;
        }
        Some(response)
    }

    async fn shut_down(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.shut_down().await;
        }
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

    fn announce(&self, verb: &'static str, subject: &Subject, number: usize, total: usize) {
        (self.instance.progress)(Progress::Calling { verb, subject, number, total });
    }
}

/// What a model would read of a result, in any of its shapes. Structured content should repeat the text, and the
/// text is what later calls learn from, so it is added only where the text is not JSON.
fn text_of(result: &Value) -> String {
    let listed = |field: &str| result[field].as_array().into_iter().flatten();
    let blocks =
        listed("content").chain(listed("contents")).chain(listed("messages").map(|message| &message["content"]));
    let texts = blocks.filter_map(|block| block["text"].as_str().or(block["resource"]["text"].as_str()));
    let mut texts: Vec<String> = texts.map(String::from).collect();
    let is_repeated = |structured: &Value| {
        let holds = |text| structured.as_object().into_iter().flatten().any(|(_, field)| field == text);
        texts.first().is_some_and(|text| text.starts_with(['{', '[']) || holds(text))
    };
    let structured = result.get("structuredContent").filter(|value| !value.is_null() && !is_repeated(value));
    texts.extend(structured.map(Value::to_string));
    texts.join("\n")
}
