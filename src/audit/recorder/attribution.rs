//! Gives each event of one sandbox its step. Several sandboxes may be at work at once, each in a step of its own.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::timers::Timer;
use crate::model::event::{Action, Event, Micros, now};
use crate::model::observation::Depth;

const MOST_APPROACHES: usize = 100_000;
/// How many of the latest are searched for the one behind a request.
const APPROACHES_SEARCHED: usize = 2_000;

#[derive(Default)]
pub struct Lane {
    /// When each began, and its number in the audit.
    steps: Vec<(Micros, usize)>,
    /// Threads whose events belong to the step that started them, whenever they happen.
    owners: HashMap<u32, usize>,
    /// Each turn toward the network, in order and with repeats. A look-up without a name is one of the resolver.
    approaches: Vec<Event>,
    /// The events that are new since the step began, by their place among all.
    pub new_events: Vec<usize>,
    /// Those that have not yet been looked at for written files.
    pub unsearched_events: Vec<usize>,
    /// The timers of the server's own that are still to come. Their step is not known yet.
    timers: Vec<Timer>,
    /// No audit that is less deep has this sandbox.
    pub depth: Option<Depth>,
    pub calls_in_step: u64,
    pub listeners: Vec<SocketAddr>,
}

impl Lane {
    pub fn begin(&mut self, at: Micros, step: usize) {
        self.steps.push((at, step));
        self.new_events.clear();
        self.calls_in_step = 0;
    }

    pub fn step(&self) -> usize {
        self.steps.last().map_or(0, |(_, step)| *step)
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

    /// Takes the due times of the timers that are set at the end of a step, and returns those of the server's own that
    /// were due in it. One that is new after such a timer is taken to be its next tick.
    pub fn note_timers(&mut self, pending: &[Micros], is_call: bool) -> Vec<Timer> {
        let (step, now) = (self.step(), now());
        let past: Vec<Timer> = self.timers.extract_if(.., |it| it.due <= now).map(|it| Timer { step, ..it }).collect();
        if let Some(owner) = if is_call { past.first().map(|timer| timer.owner) } else { Some(step) } {
            for due in pending {
                if !self.timers.iter().any(|timer| timer.is_due_at(*due)) {
                    self.timers.push(Timer { due: *due, owner, step });
                }
            }
        }
        if is_call { past } else { Vec::new() }
    }

    pub fn is_assigned(&self, thread: u32) -> bool {
        self.owners.contains_key(&thread)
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

    /// A call is printed when it ends, and timed when it begins.
    pub fn sort_approaches(&mut self) {
        self.approaches.sort_by_key(|approach| approach.at);
    }

    /// Ends one start of the server.
    pub fn end_session(&mut self) {
        self.owners.clear();
        self.timers.clear();
        self.approaches.clear();
        self.listeners.clear();
    }
}
