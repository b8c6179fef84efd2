//! Stores events in bounded memory, counting the repeats within a step.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::model::event::{Action, Actor, Event, Micros};
use crate::model::gap::{Gap, GapKind};
use crate::secrets::files::store_of;

/// Past this, reads of ordinary files are no longer kept. A flood of them must not push out what matters.
const SOFT_LIMIT_BYTES: usize = 24 << 20;
const MAX_BYTES: usize = 48 << 20;
const BYTES_PER_EVENT: usize = 300;

#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
    index: HashMap<u64, usize>,
    hasher: RandomState,
    bytes: usize,
    dropped_reads: u64,
    dropped_others: u64,
}

impl Events {
    /// A file's access time lags by up to a clock tick, so a read may be dated in the step before its own. If that step
    /// opened nothing, the next open is the read.
    pub fn likely_read_time(&self, stamped: Micros, step: usize) -> Micros {
        const MAX_LAG_MICROS: Micros = 50_000;
        let opens = || self.all.iter().filter(|event| event.error.is_none() && event.action.file_read().is_some());
        let next = opens().map(|event| event.at).filter(|at| (stamped..stamped + MAX_LAG_MICROS).contains(at)).min();
        next.filter(|_| opens().all(|event| event.step != step)).unwrap_or(stamped)
    }

    /// Returns its index, if it is new and was kept.
    pub fn add(&mut self, mut event: Event) -> Option<usize> {
        let key = self.key(&event);
        if let Some(known) = self.index.get(&key) {
            self.all[*known].count += 1;
            return None;
        }
        let is_ordinary = || match &event.action {
            Action::Read(file) => file.names().all(|name| store_of(name).is_none()),
            action => matches!(action, Action::List { .. }),
        };
        if self.bytes > SOFT_LIMIT_BYTES && is_ordinary() {
            self.dropped_reads += 1;
        } else if self.bytes > MAX_BYTES {
            self.dropped_others += 1;
        } else {
            self.bytes += BYTES_PER_EVENT + event.action.texts_mut().iter().map(|text| text.len() + 24).sum::<usize>();
            self.index.insert(key, self.all.len());
            self.all.push(event);
            return Some(self.all.len() - 1);
        }
        None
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

    pub fn has_every_change(&self) -> bool {
        self.dropped_others == 0
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let reads = format!("{} reads of ordinary files were too many to keep", self.dropped_reads);
        let others = format!("{} events were too many to keep", self.dropped_others);
        let reads = (self.dropped_reads > 0).then(|| Gap::new(GapKind::BlindSpot, reads));
        reads.into_iter().chain((self.dropped_others > 0).then(|| Gap::new(GapKind::TraceLost, others)))
    }
}
