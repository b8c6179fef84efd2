//! Attributes each event of one sandbox to a step. Sandboxes run side by side, so each has its own timeline.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;

use super::timers::Timer;
use crate::model::event::{Action, Event, Micros, now};
use crate::model::observation::Depth;
use crate::model::provocation::Provocations;

const MAX_NETWORK_CALLS: usize = 100_000;
/// How many of the latest are searched for the one behind a request.
const MAX_NETWORK_CALLS_SEARCHED: usize = 2_000;

#[derive(Default)]
pub struct Timeline {
    /// The start time and the index of each step.
    steps: Vec<(Micros, usize)>,
    /// Threads whose events belong to the step that started them, whenever they happen.
    owners: HashMap<u32, usize>,
    /// Every connect and DNS query, repeats included. A look-up without a name is a connect to the resolver.
    network_calls: Vec<Event>,
    /// The indices of the events first seen in the current step.
    pub new_events: Vec<usize>,
    /// The indices of the events whose files have not been searched yet.
    pub unsearched_events: Vec<usize>,
    /// The server's own pending timers. Their `step` is set once they are due.
    timers: Vec<Timer>,
    /// The least depth of audit that starts this sandbox.
    pub depth: Option<Depth>,
    pub provocations: Provocations,
    /// How many of the steps were of earlier starts.
    earlier_steps: usize,
    pub syscalls_in_step: u64,
    /// Those that the server could not bind.
    pub taken_ports: BTreeSet<u16>,
    pub listeners: Vec<SocketAddr>,
}

impl Timeline {
    pub fn begin(&mut self, at: Micros, step: usize) {
        self.steps.push((at, step));
        self.new_events.clear();
        self.syscalls_in_step = 0;
    }

    pub fn step(&self) -> usize {
        self.steps.last().map_or(0, |(_, step)| *step)
    }

    pub fn all_steps(&self) -> BTreeSet<usize> {
        self.steps.iter().map(|(_, step)| *step).collect()
    }

    /// The steps since the server was last started.
    pub fn steps_of_session(&self) -> BTreeSet<usize> {
        self.steps[self.earlier_steps..].iter().map(|(_, step)| *step).collect()
    }

    pub fn step_of(&self, at: Micros, thread: Option<u32>) -> usize {
        let by_time = || {
            let begun = self.steps.partition_point(|(started_at, _)| *started_at <= at);
            self.steps.get(begun.saturating_sub(1)).map_or(0, |(_, step)| *step)
        };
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

    /// Takes the due times of the timers pending at the end of a step, and returns the server's own that fired during
    /// it. A timer that appears after one of those is taken to be its next tick.
    pub fn note_timers(&mut self, pending: &[Micros], is_call: bool) -> Vec<Timer> {
        let (step, now) = (self.step(), now());
        let past: Vec<Timer> =
            self.timers.extract_if(.., |timer| timer.due <= now).map(|timer| Timer { step, ..timer }).collect();
        if let Some(owner) = if is_call { past.first().map(|timer| timer.owner) } else { Some(step) } {
            for due in pending {
                if !self.timers.iter().any(|timer| timer.is_due_at(*due)) {
                    self.timers.push(Timer { due: *due, owner, step });
                }
            }
        }
        if is_call { past } else { Vec::new() }
    }

    /// The server's clock is about to jump by this much.
    pub fn bring_timers_forward(&mut self, time: Micros) {
        let now = now();
        self.timers
            .iter_mut()
            .filter(|timer| timer.due > now)
            .for_each(|timer| timer.due = timer.due.saturating_sub(time).max(now));
    }

    pub fn is_assigned(&self, thread: u32) -> bool {
        self.owners.contains_key(&thread)
    }

    /// Notes who is about to send. This is not an event yet: programs also connect a socket to learn their own address.
    pub fn note_network_call(&mut self, event: Event) {
        if self.network_calls.len() < MAX_NETWORK_CALLS {
            self.network_calls.push(event);
        }
    }

    pub fn network_call_before(&self, time: Micros, fits: impl Fn(&Action) -> bool) -> Option<Event> {
        let earlier = &self.network_calls[..self.network_calls.partition_point(|network_call| network_call.at <= time)];
        earlier.iter().rev().take(MAX_NETWORK_CALLS_SEARCHED).find(|network_call| fits(&network_call.action)).cloned()
    }

    /// The tracer reports a system call when it ends, but with the time at which it began.
    pub fn sort_network_calls(&mut self) {
        self.network_calls.sort_by_key(|network_call| network_call.at);
    }

    /// Forgets what does not outlive a restart of the server.
    pub fn end_session(&mut self) {
        self.earlier_steps = self.steps.len();
        self.owners.clear();
        self.timers.clear();
        self.network_calls.clear();
        self.listeners.clear();
    }
}
