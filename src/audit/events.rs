//! Gives each event its step, and keeps one of each kind in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

use crate::model::event::{Action, Actor, Event, Micros, Protocol};
use crate::model::observation::{Gap, GapKind, Step};
use crate::model::secret_files::store_of;

/// Past this, reads of ordinary files are no longer kept. A flood of them must not push out what matters.
const ORDINARY_BYTES: usize = 24 << 20;
const MOST_BYTES: usize = 48 << 20;
const BYTES_PER_EVENT: usize = 300;
const MOST_AIMED_SOCKETS: usize = 10_000;
const MOST_QUERIES: usize = 50_000;
/// The longest that the resolver may take to see a query.
const QUERY_TIME: Micros = 500_000;
/// How long after a datagram socket gets its peer a datagram is taken to be its.
const AIMING_TIME: Micros = 2_000_000;

#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
    index: HashMap<u64, usize>,
    hasher: RandomState,
    bytes: usize,
    /// Threads whose events belong to the step that started them, whenever they happen.
    owners: HashMap<u32, usize>,
    aimed: Vec<Event>,
    /// When, in which step and by whom the resolver was asked something.
    queries: Vec<(Micros, usize, Actor)>,
    dropped_reads: u64,
    dropped_others: u64,
}

impl Events {
    pub fn step_of(&self, steps: &[Step], at: Micros, thread: Option<u32>) -> usize {
        let by_time = || steps.partition_point(|step| step.started_at <= at).saturating_sub(1);
        thread.and_then(|thread| self.owners.get(&thread).copied()).unwrap_or_else(by_time)
    }

    pub fn assign(&mut self, thread: u32, step: usize) {
        self.owners.entry(thread).or_insert(step);
    }

    pub fn inherit(&mut self, parent: u32, child: u32) {
        if let Some(step) = self.owners.get(&parent).copied() {
            self.assign(child, step);
        }
    }

    pub fn is_assigned(&self, thread: u32) -> bool {
        self.owners.contains_key(&thread)
    }

    pub fn add(&mut self, mut event: Event) {
        let program = event.actor.as_ref().map(|actor| &actor.program);
        let key = self.hasher.hash_one((event.step, program, &event.action, &event.error));
        if let Some(known) = self.index.get(&key) {
            self.all[*known].count += 1;
            return;
        }
        let is_ordinary = || match &event.action {
            Action::Read(file) => file.names().all(|name| store_of(name).is_none()),
            action => matches!(action, Action::List { .. }),
        };
        if self.bytes > ORDINARY_BYTES && is_ordinary() {
            self.dropped_reads += 1;
        } else if self.bytes > MOST_BYTES {
            self.dropped_others += 1;
        } else {
            self.bytes += BYTES_PER_EVENT + event.action.texts_mut().iter().map(|text| text.len() + 24).sum::<usize>();
            self.index.insert(key, self.all.len());
            self.all.push(event);
        }
    }

    pub fn aim(&mut self, at: Micros, step: usize, actor: Actor, address: SocketAddr) {
        if self.aimed.len() < MOST_AIMED_SOCKETS && !address.ip().is_loopback() {
            let action = Action::Connect { protocol: Protocol::Udp, address };
            self.aimed.push(Event { at, step, actor: Some(actor), action, error: None, count: 1 });
        }
    }

    pub fn note_query(&mut self, at: Micros, step: usize, actor: Actor) {
        if self.queries.len() < MOST_QUERIES {
            self.queries.push((at, step, actor));
        }
    }

    /// For a query that went by a plain `write`, which is not traced. The resolver knows the name and the time, and
    /// the trace who had turned to it last.
    pub fn add_lookup(&mut self, steps: &[Step], at: Micros, host: String) {
        let asker = self.queries[..self.queries.partition_point(|(asked, ..)| *asked <= at)].last();
        let asker = asker.filter(|(asked, ..)| at - asked < QUERY_TIME);
        let step = asker.map_or_else(|| self.step_of(steps, at, None), |(_, step, _)| *step);
        let actor = asker.map(|(.., actor)| actor.clone());
        self.add(Event { at, step, actor, action: Action::Lookup { host }, error: None, count: 1 });
    }

    /// Ends one start of the server. `datagrams` are the times at which the network received one.
    pub fn end_session(&mut self, datagrams: &[Micros]) {
        let aimed = std::mem::take(&mut self.aimed);
        // Programs also aim a socket just to learn their own address, so only an arrival shows that one was used.
        let is_datagram = |event: &&Event| matches!(event.action, Action::Connect { protocol: Protocol::Udp, .. });
        let traced: u64 = self.all.iter().filter(is_datagram).map(|event| event.count).sum();
        for arrival in datagrams.iter().filter(|_| datagrams.len() as u64 > traced) {
            let sender = aimed.iter().rfind(|event| (event.at..event.at + AIMING_TIME).contains(arrival));
            sender.into_iter().for_each(|event| self.add(event.clone()));
        }
        self.owners.clear();
        self.queries.clear();
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let reads = format!("{} reads of ordinary files were too many to keep", self.dropped_reads);
        let others = format!("{} events were too many to keep", self.dropped_others);
        let reads = (self.dropped_reads > 0).then(|| Gap::new(GapKind::BlindSpot, reads));
        reads.into_iter().chain((self.dropped_others > 0).then(|| Gap::new(GapKind::TraceLost, others)))
    }
}
