//! Gives each event its step, and keeps one of each kind in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::model::event::{Action, Actor, Event, Micros};
use crate::model::observation::{Gap, GapKind, Step};
use crate::model::secret_files::store_of;

/// Past this, reads of ordinary files are no longer kept. A flood of them must not push out what matters.
const ORDINARY_BYTES: usize = 24 << 20;
const MOST_BYTES: usize = 48 << 20;
const BYTES_PER_EVENT: usize = 300;
const MOST_APPROACHES: usize = 100_000;
/// How many of the latest are searched for the one behind a request.
const APPROACHES_SEARCHED: usize = 2_000;

#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
    index: HashMap<u64, usize>,
    hasher: RandomState,
    bytes: usize,
    /// Threads whose events belong to the step that started them, whenever they happen.
    owners: HashMap<u32, usize>,
    /// Each turn toward the network, in order and with repeats. A look-up without a name is one of the resolver.
    approaches: Vec<Event>,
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
        let key = self.key(&event);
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

    /// Notes who is about to send. It is no event by itself: programs also aim a socket to learn their own address.
    pub fn approach(&mut self, event: Event) {
        if self.approaches.len() < MOST_APPROACHES {
            self.approaches.push(event);
        }
    }

    pub fn approach_before(&self, time: Micros, fits: impl Fn(&Action) -> bool) -> Option<Event> {
        let earlier = &self.approaches[..self.approaches.partition_point(|approach| approach.at <= time)];
        earlier.iter().rev().take(APPROACHES_SEARCHED).find(|approach| fits(&approach.action)).cloned()
    }

    pub fn add_if_missing(&mut self, at: Micros, step: usize, actor: Option<Actor>, action: Action) {
        let event = Event { at, step, actor, action, error: None, count: 1 };
        if !self.index.contains_key(&self.key(&event)) {
            self.add(event);
        }
    }

    fn key(&self, event: &Event) -> u64 {
        let program = event.actor.as_ref().map(|actor| &actor.program);
        self.hasher.hash_one((event.step, program, &event.action, &event.error))
    }

    /// A call is printed when it ends, and timed when it begins.
    pub fn sort_approaches(&mut self) {
        self.approaches.sort_by_key(|approach| approach.at);
    }

    /// Ends one start of the server.
    pub fn end_session(&mut self) {
        self.owners.clear();
        self.approaches.clear();
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let reads = format!("{} reads of ordinary files were too many to keep", self.dropped_reads);
        let others = format!("{} events were too many to keep", self.dropped_others);
        let reads = (self.dropped_reads > 0).then(|| Gap::new(GapKind::BlindSpot, reads));
        reads.into_iter().chain((self.dropped_others > 0).then(|| Gap::new(GapKind::TraceLost, others)))
    }
}
