//! Follows the timers of a server in which every thread sleeps, so that time can jump to the next one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Sandbox;
use super::processes::{Processes, Thread};
use super::timers::{SystemCall, call_of, wait_of};
use crate::sandbox::sys;

pub struct Sleepers<'a> {
    sandbox: &'a Sandbox,
    /// The supervisor knows threads by their ids on the host.
    processes: Processes,
    last_look: BTreeMap<u32, Thread>,
    /// Each waiting thread's call, and when that times out. A call says only how long it was at first.
    timers: BTreeMap<u32, (SystemCall, Instant)>,
}

impl Sandbox {
    pub fn has_clock(&self) -> bool {
        self.supervisor.clock.is_some()
    }

    pub fn sleepers(&self) -> Option<Sleepers<'_>> {
        let processes = Processes::new(std::fs::File::open("/proc").ok()?.into(), self.tracer.id()?).below_stages();
        Some(Sleepers { sandbox: self, processes, last_look: BTreeMap::new(), timers: BTreeMap::new() })
    }
}

impl Sleepers<'_> {
    /// How long it is until the first timer, if no thread has run since the last look.
    pub fn next_timer(&mut self) -> Option<Duration> {
        let (threads, now) = (self.processes.threads(), Instant::now());
        let is_still = threads == self.last_look && threads.values().all(|thread| thread.is_asleep);
        self.last_look = threads;
        if !is_still || self.sandbox.supervisor.is_answering() {
            return None;
        }
        let timer = |(id, thread): (&u32, &Thread)| {
            let call = call_of(&self.processes, thread.process, *id)?;
            let is_the_same = |(known, due): &&(SystemCall, Instant)| {
                (*known == call || call.0 == libc::SYS_restart_syscall) && *due > now
            };
            let anew = || Some((call, now.checked_add(wait_of(&self.processes, thread.process, *id).timer()?)?));
            Some((*id, self.timers.get(id).filter(is_the_same).copied().or_else(anew)?))
        };
        self.timers = self.last_look.iter().filter_map(timer).collect();
        self.timers.values().map(|(_, due)| due.saturating_duration_since(now)).min()
    }

    /// Moves the server's clocks forward, and ends the waits that are then over.
    pub fn skip(&mut self, time: Duration) {
        let Some(clock) = &self.sandbox.supervisor.clock else { return };
        clock.advance(time);
        let then = Instant::now() + time;
        let over: Vec<_> = self.timers.extract_if(.., |_, (_, due)| *due <= then).collect();
        self.timers.values_mut().for_each(|(_, due)| *due -= time);
        over.iter().for_each(|(id, (call, _))| clock.expire(*id, *call));
        for (id, thread) in over.iter().filter_map(|(id, _)| self.last_look.get_key_value(id)) {
            let _ = sys::interrupt(thread.process, *id, self.sandbox.is_ptraced);
        }
    }
}
