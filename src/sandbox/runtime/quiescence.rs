//! Waits until a server is quiescent: no thread runs, and none is about to be woken by a timer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Sandbox;
use super::processes::{Processes, Thread};
use super::timers::{Wait, wait_of};
use crate::model::event::{Micros, now};

const MIN_WAIT: Duration = Duration::from_millis(20);
/// A server is usually done just after its reply, and tokio's timers are too coarse to wait so briefly.
const SHORT_PAUSE: Duration = Duration::from_micros(150);
const SHORT_PAUSE_PERIOD: Duration = Duration::from_millis(4);
/// A wait this long is worth learning from.
const LONG_WAIT: Duration = Duration::from_millis(250);
const RESTING_LOOKS: usize = 5;
const RESTING_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Quiescence {
    max_wait: Duration,
    wait_limits: BTreeMap<u32, Duration>,
    /// Threads last seen waiting only for input. One need not be read again until it has run.
    idle: BTreeMap<u32, Thread>,
    /// Each thread's state when its timeout was read, and when that timeout ends.
    timers: BTreeMap<u32, (Thread, Micros)>,
    /// The threads that the last wait spent long on, and how long.
    slow: BTreeMap<u32, Duration>,
    /// Those of the wait before, if that brought nothing.
    slow_in_vain: BTreeMap<u32, Duration>,
    /// Whether some thread was still running when the last wait gave up.
    pub is_busy: bool,
}

impl Quiescence {
    /// `wait_limit` is how long a thread is waited for. One that uses most of it gets half as long the next time, so
    /// that a ticking timer does not slow every call.
    pub fn new(wait_limit: Duration) -> Self {
        Self { max_wait: wait_limit, ..Self::default() }
    }

    /// The threads that were alive at the end of the last wait.
    pub fn live_threads(&self) -> impl Iterator<Item = u32> {
        self.wait_limits.keys().copied()
    }

    /// When the timers that were set at the end of the last wait are due. An event loop shows only its earliest.
    pub fn timers(&self) -> Vec<Micros> {
        self.timers.values().map(|(_, due)| *due).collect()
    }

    /// Whether a thread waits for a time that is further off than this.
    pub fn has_timer_beyond(&self, sandbox: &Sandbox, time: Duration) -> bool {
        let threads = sandbox.processes.threads();
        let mut waits = threads.iter().filter(|(id, thread)| self.idle.get(id) != Some(thread));
        waits.any(|(id, thread)| wait_of(&sandbox.processes, thread.process, *id).timer().is_some_and(|due| due > time))
    }

    /// Told after each wait. A timer that is awaited twice in a row for nothing is a runtime's own, such as that of
    /// Node's `fetch`, and is not awaited again.
    pub fn learn(&mut self, has_acted: impl FnOnce() -> bool) {
        let mut slow = std::mem::take(&mut self.slow);
        if !slow.is_empty() && has_acted() {
            slow.clear();
        }
        for (id, waited) in slow.iter().filter(|(id, _)| self.slow_in_vain.contains_key(id)) {
            self.wait_limits.entry(*id).and_modify(|limit| *limit = (*waited / 2).min(*limit));
        }
        self.slow_in_vain = slow;
    }

    fn wait_limit_of(&self, thread: u32) -> Duration {
        self.wait_limits.get(&thread).copied().unwrap_or(self.max_wait)
    }

    fn wakes_within(&mut self, processes: &Processes, id: u32, thread: &Thread, time: Duration) -> bool {
        if self.idle.get(&id) == Some(thread) {
            return false;
        }
        let wait = wait_of(processes, thread.process, id);
        if let Wait::Timeout(due) = wait
            && self.timers.get(&id).is_none_or(|(known, _)| known != thread)
        {
            self.timers.insert(id, (*thread, now().saturating_add(due.as_micros() as Micros)));
        }
        match wait {
            Wait::Sleep(due) | Wait::Timeout(due) if due <= time => true,
            // It woke after it was seen asleep, so this was not the call that it slept in.
            _ if processes.thread(thread.process, id) != Some(*thread) => true,
            Wait::Sleep(_) | Wait::Timeout(_) => false,
            Wait::Child | Wait::Input => {
                self.idle.insert(id, *thread);
                false
            }
        }
    }

    /// Returns the threads that began since the last wait and have deferred work: those that sleep or wait for a
    /// child, and detached processes. What they do later was caused by the request that just ended.
    pub async fn wait(&mut self, sandbox: &Sandbox, is_reply_pending: impl Fn() -> bool) -> Vec<u32> {
        let began = Instant::now();
        let mut previous = BTreeMap::new();
        let mut waited_for = BTreeMap::new();
        let threads = loop {
            let threads = sandbox.processes.threads();
            let mut is_quiet = !is_reply_pending() && !sandbox.supervisor.is_answering();
            let mut is_confirmed = true;
            for (id, thread) in &threads {
                let wait_limit = self.wait_limit_of(*id);
                if began.elapsed() > wait_limit {
                    continue;
                }
                // One scan is not atomic: a thread may wake another that was already scanned.
                if thread.is_asleep && previous.get(id) != Some(thread) {
                    is_confirmed = false;
                } else if !thread.is_asleep || self.wakes_within(&sandbox.processes, *id, thread, wait_limit) {
                    is_quiet = false;
                    waited_for.insert(*id, began.elapsed());
                }
            }
            if is_quiet && is_confirmed && threads.keys().eq(previous.keys()) || began.elapsed() > self.max_wait {
                break threads;
            }
            previous = threads;
            if is_quiet || began.elapsed() < SHORT_PAUSE_PERIOD {
                std::thread::sleep(if is_quiet { Duration::ZERO } else { SHORT_PAUSE });
                // The imitation network runs on this thread, and may need a few polls to answer.
                for _ in 0..4 {
                    tokio::task::yield_now().await;
                }
            } else {
                tokio::time::sleep(began.elapsed() / 40).await;
            }
        };
        self.idle.retain(|id, _| threads.contains_key(id));
        self.timers.retain(|id, (known, _)| threads.get(id) == Some(known));
        self.is_busy = threads.values().any(|thread| !thread.is_asleep);
        let is_ticking = |id: &u32| waited_for.get(id).is_some_and(|waited| *waited > self.wait_limit_of(*id) / 2);
        let new = threads.iter().filter(|(id, _)| !self.wait_limits.contains_key(id));
        let deferred = new.filter(|(id, thread)| has_deferred_work(sandbox, **id, thread, is_ticking(id)));
        let deferred = deferred.map(|(id, _)| *id).collect();
        let next = |id, limit: Duration| if is_ticking(id) { (limit / 2).max(MIN_WAIT) } else { limit };
        self.wait_limits = threads.keys().map(|id| (*id, next(id, self.wait_limit_of(*id)))).collect();
        waited_for.retain(|id, waited| *waited > LONG_WAIT && threads.get(id).is_some_and(|thread| thread.is_asleep));
        self.slow = waited_for;
        deferred
    }
}

impl Sandbox {
    /// Resolves once every thread was asleep at several looks in a row. A timer that ticks does not put that off.
    pub async fn resting(&self) {
        let mut looks = 0;
        while looks < RESTING_LOOKS {
            looks = if self.processes.threads().values().all(|thread| thread.is_asleep) { looks + 1 } else { 0 };
            tokio::time::sleep(RESTING_PAUSE).await;
        }
    }

    /// Resolves once no thread has run for `still_for`, and `is_stuck` agrees. It is given the earliest timer.
    pub async fn stalled(&self, still_for: Duration, is_stuck: impl Fn(Option<Duration>) -> bool) {
        let mut previous = BTreeMap::new();
        loop {
            tokio::time::sleep(still_for).await;
            let threads = self.processes.threads();
            let due = |(id, thread): (&u32, &Thread)| wait_of(&self.processes, thread.process, *id).timer();
            let is_still = threads == previous && threads.values().all(|thread| thread.is_asleep);
            if is_still && is_stuck(threads.iter().filter_map(due).min()) {
                return;
            }
            previous = threads;
        }
    }
}

/// A worker that polls, or waits for input with a timeout, will serve later calls too.
fn has_deferred_work(sandbox: &Sandbox, id: u32, thread: &Thread, is_ticking: bool) -> bool {
    match wait_of(&sandbox.processes, thread.process, id) {
        Wait::Child => true,
        Wait::Sleep(_) => thread.is_detached || !is_ticking,
        Wait::Timeout(_) => thread.is_detached,
        Wait::Input => false,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const ID: u32 = 7;

    /// Whether a thread that was seen asleep is waited for, if `/proc` shows this a moment later.
    fn is_waited_for(state: &str, switches: u64, call: &str) -> bool {
        let proc = tempfile::tempdir().unwrap();
        let task = proc.path().join(format!("{ID}/task/{ID}"));
        fs::create_dir_all(&task).unwrap();
        let set_status = |state: &str, switches: u64| {
            fs::write(task.join("status"), format!("\nState:\t{state}\nvoluntary_ctxt_switches:\t{switches}")).unwrap();
        };
        let processes = Processes::new(fs::File::open(proc.path()).unwrap().into(), 1);
        set_status("S", 1);
        let asleep = processes.thread(ID, ID).unwrap();
        set_status(state, switches);
        fs::write(task.join("syscall"), call).unwrap();
        Quiescence::new(MIN_WAIT).wakes_within(&processes, ID, &asleep, MIN_WAIT)
    }

    #[test]
    fn a_thread_that_wakes_between_two_reads_is_not_idle() {
        let reading = format!("{} 0x0 0x0 0x0 0x0 0x0 0x0", libc::SYS_read);
        assert!(is_waited_for("R", 1, "running"));
        assert!(is_waited_for("S", 2, &reading));
        assert!(!is_waited_for("S", 1, &reading));
    }
}
