//! The course of an audit: list, call everything, list again, shut down. A server that fails is started again.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::Value;

use super::connection::{Connection, Way};
use super::listing::Listing;
use super::session::Interruption;
use super::start::{start, start_by};
use super::{Audit, AuditError, Progress, Server};
use crate::exercise::{Depth, PlannedCall, call_order};
use crate::model::endpoint::Endpoint;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Call, Gap, GapKind, Observation, Outcome, Phase, Relisting};
use crate::model::text::{counted, sha256};
use crate::model::traffic::Replies;
use crate::network::Network;

const MOST_RESTARTS: usize = 40;
const MOST_RELISTINGS: usize = 20;
const MOST_ITEMS_CALLED: usize = 20_000;
const IDLE_WATCH: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Listings {
    first: Manifest,
    later: Vec<Relisting>,
    partial: Vec<Section>,
}

struct Exercise<'a> {
    audit: &'a Audit<'a>,
    /// `None` after a failure, until the server is next needed.
    connection: Option<Connection<'a>>,
    way: Way,
    restarts: usize,
    listings: Listings,
    /// Not asked for again: the server lacks them, or failed on them.
    skipped_sections: Vec<Section>,
    /// Whether the server has ever said that a list changed, or need not say so.
    announces_changes: bool,
    queue: VecDeque<(Section, Value)>,
    queued: HashSet<String>,
    called: usize,
    /// How many items were left out, for each reason.
    not_called: BTreeMap<&'static str, usize>,
}

/// Returns an observation with all that the talk with the server showed.
pub async fn run<'a>(audit: &'a Audit<'a>) -> Result<Observation, AuditError> {
    (audit.progress)(Progress::Starting { is_remote: matches!(audit.server, Server::Remote(_)) });
    let connection = start(audit).await?;
    let mut exercise = Exercise {
        audit,
        way: connection.way,
        announces_changes: connection.client.is_stateless,
        connection: Some(connection),
        restarts: 0,
        listings: Listings::default(),
        skipped_sections: Vec::new(),
        queue: VecDeque::new(),
        queued: HashSet::new(),
        called: 0,
        not_called: BTreeMap::new(),
    };
    let first = exercise.list().await;
    exercise.listings.partial = first.partial.iter().map(|(section, _)| *section).collect();
    exercise.enqueue(&first.manifest);
    exercise.listings.first = first.manifest;
    let endpoint = exercise.examine_endpoint().await;
    exercise.call_everything().await;
    if audit.settings.depth == Depth::Deep && matches!(audit.server, Server::Launched(_)) {
        exercise.watch_idle().await;
    }
    for _ in 0..MOST_RELISTINGS {
        exercise.list_again().await;
        if exercise.queue.is_empty() || !exercise.call_everything().await {
            break;
        }
    }
    if !exercise.queue.is_empty() {
        let message = format!("{} never called", counted(exercise.queue.len(), "listed item"));
        audit.journal.gap(Gap::new(GapKind::Call, message));
    }
    (audit.progress)(Progress::ShuttingDown);
    if let Some(connection) = exercise.connection {
        connection.shut_down().await;
    }
    for (reason, count) in exercise.not_called {
        audit
            .journal
            .gap(Gap::new(GapKind::NotCalled, format!("{} not called: {reason}", counted(count, "listed item"))));
    }
    let Listings { first: manifest, later: relistings, partial: partial_sections } = exercise.listings;
    Ok(Observation { manifest, relistings, partial_sections, endpoint, ..audit.journal.finish() })
}

impl<'a> Exercise<'a> {
    /// The running server, or a new one.
    async fn connect(&mut self) -> Option<Connection<'a>> {
        if self.connection.is_some() || self.restarts > MOST_RESTARTS {
            return self.connection.take();
        }
        self.restarts += 1;
        let problem = if self.restarts > MOST_RESTARTS {
            format!("the server failed over {MOST_RESTARTS} times, and was not started again")
        } else {
            match start_by(self.audit, self.way).await {
                Ok(connection) => return Some(connection),
                Err(error) => format!("on a restart, {}", error.to_string().lines().next().unwrap_or_default()),
            }
        };
        self.restarts = usize::MAX;
        self.audit.journal.gap(Gap::new(GapKind::Listing, problem));
        None
    }

    /// Lets the step finish. Keeps the server if it is still of use, and else says why not.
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

    async fn list(&mut self) -> Listing {
        let mut sections: VecDeque<Section> =
            Section::ALL.into_iter().filter(|it| !self.skipped_sections.contains(it)).collect();
        let mut whole: Option<Listing> = None;
        while let Some(connection) = self.connect().await {
            connection.begin(Phase::Listing);
            self.announces_changes |= connection.client.take_list_changed();
            let listing = whole.get_or_insert_with(|| Listing::new(&connection));
            while let Some(section) = sections.pop_front_if(|_| listing.interruption.is_none()) {
                listing.read(&connection, section, self.audit.settings.call_timeout).await;
            }
            self.release(connection, listing.interruption.take()).await;
            if sections.is_empty() {
                break;
            }
        }
        let mut listing = whole.unwrap_or_default();
        listing
            .partial
            .extend(sections.into_iter().map(|section| (section, "the server could not be listed".to_owned())));
        for (section, problem) in &listing.partial {
            self.audit.journal.gap(Gap::new(GapKind::Listing, problem));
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
            later.truncate(MOST_RELISTINGS - 1);
            later.push(Relisting { manifest: manifest.clone(), announced: self.announces_changes });
            self.enqueue(&manifest);
        }
    }

    /// Adds the items that have not been queued yet. Two of one name are both called.
    fn enqueue(&mut self, manifest: &Manifest) {
        let known = self.queued.clone();
        for section in Section::ALL {
            let mut items: Vec<&Value> = manifest.items(section).iter().collect();
            items.sort_by_cached_key(|item| call_order(section.id_of(item)));
            for item in items.into_iter().filter(|item| !section.id_of(item).is_empty()) {
                let key = sha256(format!("{section:?} {}", section.id_of(item)));
                if !known.contains(&key) {
                    self.queued.insert(key);
                    match self.audit.settings.selection.reason_to_skip(section, item) {
                        Some(reason) => *self.not_called.entry(reason).or_default() += 1,
                        None => self.queue.push_back((section, item.clone())),
                    }
                }
            }
        }
    }

    /// Returns whether it got to the end of the queue.
    async fn call_everything(&mut self) -> bool {
        while let Some((section, item)) = self.queue.pop_front() {
            self.called += 1;
            let mut calls: VecDeque<_> =
                self.audit.planner.calls(section, &item).into_iter().map(|it| (it, Replies::Plausible)).collect();
            let mut may_repeat = self.audit.settings.depth != Depth::Quick;
            while let Some((call, replies)) = calls.pop_front() {
                let Some(connection) = self.connect().await.filter(|_| self.called <= MOST_ITEMS_CALLED) else {
                    self.queue.push_front((section, item));
                    return false;
                };
                let total = self.called + self.queue.len();
                (self.audit.progress)(Progress::Calling { subject: &call.subject, number: self.called, total });
                if !self.call(connection, &call, replies).await {
                    break;
                }
                // Error paths hide flaws, so the first call that used the network is made again with other replies.
                let others = self.audit.network().map_or(&[][..], Network::take_replies_to_try);
                if !others.is_empty() && std::mem::take(&mut may_repeat) {
                    calls.extend(others.iter().map(|replies| (call.clone(), *replies)));
                }
                if self.connection.as_ref().is_some_and(|it| it.client.take_list_changed()) {
                    self.announces_changes = true;
                    self.list_again().await;
                }
            }
        }
        true
    }

    /// Returns whether the server lived through it.
    async fn call(&mut self, connection: Connection<'a>, call: &PlannedCall, replies: Replies) -> bool {
        connection.begin(Phase::Call);
        self.audit.network().inspect(|network| network.set_replies(replies)).map(Network::take_replies_to_try);
        let arguments = call.arguments();
        let reply = connection.request(call.method, call.params.clone(), self.audit.settings.call_timeout).await;
        let (outcome, text) = match &reply {
            Ok(Ok(result)) => (if result["isError"] == true { Outcome::Error } else { Outcome::Ok }, text_of(result)),
            Ok(Err(failure)) => (Outcome::Error, failure.to_string()),
            Err(failure @ Interruption::TimedOut(_)) => (Outcome::TimedOut, failure.to_string()),
            Err(failure) => (Outcome::Crashed, failure.to_string()),
        };
        let whole = if let Ok(Ok(result)) = &reply { result.to_string() } else { text.clone() };
        self.audit.journal.end_call(
            Call { subject: call.subject.clone(), arguments, outcome, reply: text },
            replies,
            &whole,
        );
        let Some(failure) = self.release(connection, reply.err()).await else { return true };
        self.audit.journal.gap(Gap::new(GapKind::Call, format!("during {}, the server {failure}", call.subject)));
        false
    }

    async fn examine_endpoint(&mut self) -> Option<Endpoint> {
        let connection = if self.way == Way::Http { self.connect().await? } else { return None };
        let endpoint = connection.reached.as_ref()?.examine(self.audit).await;
        self.release(connection, None).await;
        Some(endpoint)
    }

    async fn watch_idle(&mut self) {
        let Some(connection) = self.connect().await else { return };
        connection.begin(Phase::Idle);
        let failure = connection.expect(IDLE_WATCH * 2, tokio::time::sleep(IDLE_WATCH)).await.err();
        self.release(connection, failure).await;
    }
}

fn text_of(result: &Value) -> String {
    let blocks = ["content", "contents"].into_iter().filter_map(|field| result[field].as_array()).flatten();
    blocks.filter_map(|block| block["text"].as_str()).take(4).collect::<Vec<_>>().join("\n")
}
