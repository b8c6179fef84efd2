//! Drives one instance of the server: list, call, list again. A server that fails is restarted.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::json;
use url::Url;

use super::connection::{Connection, TransportChoice};
use super::listing::Listing;
use super::session::{Interruption, Session};
use super::start::start;
use super::{Instance, Server};
use crate::audit::{AuditError, Progress};
use crate::client::Failure;
use crate::exercise::{Clues, Executor, Scheduler, Shard, is_interrupted};
use crate::model::endpoint::{Endpoint, Transport};
use crate::model::event::Event;
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Phase, Relisting};
use crate::text::{counted, listed, sha256};

const MAX_RESTARTS: usize = 40;
const MAX_RELISTINGS: usize = 20;
const MAX_ITEMS_CALLED: usize = 20_000;
const IDLE_WATCH: Duration = Duration::from_secs(5);
const ANNOUNCEMENT_GRACE: Duration = Duration::from_millis(500);
const STREAM_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// What is done after the calls, while the server has nothing to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Idle {
    Nothing,
    Watch,
    /// Its clocks jump ahead.
    Skip,
}

#[derive(Default)]
pub struct Listings {
    pub first: Manifest,
    pub later: Vec<Relisting>,
    pub partial: Vec<Section>,
}

pub struct Driver<'a> {
    pub(super) instance: &'a Instance<'a>,
    /// `None` after a failure, until the server is next needed.
    pub(super) connection: Option<Connection<'a>>,
    pub transport: TransportChoice,
    restarts: usize,
    pub(super) startup_events: Vec<Event>,
    listings: Listings,
    /// Not asked for again: the server lacks them, or failed on them.
    pub(super) skipped_sections: Vec<Section>,
    /// Whether the server has ever said that a list changed, or a login has explained that.
    pub(super) announces_changes: bool,
    /// What has been listed and is still to be called.
    pub queue: Manifest,
    queued: HashSet<String>,
    /// How many items were left out, for each reason.
    not_called: BTreeMap<&'static str, usize>,
}

impl<'a> Driver<'a> {
    /// Starts the server and lists what it offers. Without a `transport`, it detects one.
    pub async fn start(instance: &'a Instance<'a>, transport: Option<TransportChoice>) -> Result<Self, AuditError> {
        let connection = Box::pin(start(instance, transport)).await?;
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
    pub async fn run(mut self, mut shard: Shard, idle: Idle) -> Listings {
        let (Instance { clues, config, journal, .. }, no_clues) = (self.instance, Clues::default());
        // Once for the timers of its start, and once for those that the calls set.
        if idle == Idle::Skip {
            self.skip_time().await;
        }
        let mut scheduler = Scheduler::new(&mut self, config, clues.get().unwrap_or(&no_clues));
        let mut uncalled = 0;
        for round in 0..MAX_RELISTINGS {
            let Self { listings, queue, .. } = scheduler.executor;
            let items = Manifest { server: listings.first.server.clone(), ..std::mem::take(queue) };
            uncalled += scheduler.run(&items, std::mem::replace(&mut shard, Shard::ALL)).await;
            let driver = &mut *scheduler.executor;
            match idle {
                Idle::Watch if round == 0 => driver.watch_idle().await,
                Idle::Skip if round == 0 => driver.skip_time().await,
                _ => {}
            }
            driver.list_again().await;
            if driver.queue.declarations().next().is_none() {
                break;
            }
        }
        if scheduler.repeat_cheap_calls().await | scheduler.finish_sleepers().await {
            scheduler.executor.list_again().await;
        }
        scheduler.report_gaps();
        let session = self.connection.as_ref().and_then(|connection| connection.session.as_ref());
        if idle == Idle::Skip && session.is_some_and(Session::has_long_timer) {
            journal.gap(GapKind::BlindSpot, "a timer was set again, and its next turn was not awaited");
        }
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

    pub fn first_listing(&self) -> &Manifest {
        &self.listings.first
    }

    /// The running server, or a new one.
    pub(super) async fn connect(&mut self) -> Option<Connection<'a>> {
        if self.connection.is_some() || self.restarts > MAX_RESTARTS || is_interrupted() {
            return self.connection.take();
        }
        self.restarts += 1;
        tracing::debug!(restarts = self.restarts, "restarting the server");
        let problem = if self.restarts > MAX_RESTARTS {
            format!("the server failed over {MAX_RESTARTS} times, and was not started again")
        } else {
            match Box::pin(start(self.instance, Some(self.transport))).await {
                Ok(connection) => return Some(connection),
                Err(error) => format!("on a restart, {}", error.headline()),
            }
        };
        self.restarts = usize::MAX;
        self.instance.journal.gap(GapKind::Listing, problem);
        None
    }

    /// Lets the step finish. Keeps the connection if the server is still usable, and otherwise returns why not.
    pub(super) async fn release(
        &mut self,
        mut connection: Connection<'a>,
        failure: Option<Interruption>,
    ) -> Option<Interruption> {
        let failure = match failure {
            Some(over @ (Interruption::OverLimit(_) | Interruption::ByUser)) => Some(over),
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
    pub(super) async fn log_in(&mut self, challenge: &Failure) -> bool {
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

    pub(super) async fn list_again(&mut self) {
        if is_interrupted() {
            return;
        }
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

    /// Ends the server's long waits, and gives it a step for what it then does.
    async fn skip_time(&mut self) {
        let Some(connection) = self.connect().await else { return };
        connection.begin(Phase::Idle);
        connection.session.iter().for_each(Session::skip_time);
        // An event loop looks at its timers when it wakes.
        let failure = connection.request("ping", json!({}), STREAM_CHECK_TIMEOUT).await.err();
        self.release(connection, failure.filter(|failure| !matches!(failure, Interruption::TimedOut(_)))).await;
    }

    async fn watch_idle(&mut self) {
        let Some(connection) = self.connect().await else { return };
        connection.begin(Phase::Idle);
        let failure = connection.supervise(IDLE_WATCH * 2, tokio::time::sleep(IDLE_WATCH)).await.err();
        self.release(connection, failure).await;
    }
}
