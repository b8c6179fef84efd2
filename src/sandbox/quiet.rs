//! Waits until a server has finished what it was doing: no thread runs, and none is about to be woken by a timer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Sandbox;
use super::processes::{Processes, Thread};
use super::timers::{Wait, wait_of};
use crate::model::event::{Micros, now};

const LEAST_PATIENCE: Duration = Duration::from_millis(20);
/// A server is mostly done a moment after its reply, and the runtime's timers are far coarser than that.
const SHORT_PAUSE: Duration = Duration::from_micros(150);
const TIME_OF_SHORT_PAUSES: Duration = Duration::from_millis(4);

pub struct Quiet {
    at_first: Duration,
    patience: BTreeMap<u32, Duration>,
    /// Those that only waited for input, as they were then. Until one has run again, it still does.
    idle: BTreeMap<u32, Thread>,
    /// When each thread's timeout ends, and how the thread was when that was read.
    timers: BTreeMap<u32, (Thread, Micros)>,
    /// Whether some thread was still running when the last wait gave up.
    pub is_busy: bool,
}

impl Quiet {
    /// `patience` is how long a thread is waited for. One that uses most of it gets half as long the next time, so
    /// that a ticking timer does not slow every call.
    pub fn new(patience: Duration) -> Self {
        Self {
            at_first: patience,
            patience: BTreeMap::new(),
            idle: BTreeMap::new(),
            timers: BTreeMap::new(),
            is_busy: false,
        }
    }

    /// The threads that were there at the end of the last wait.
    pub fn live_threads(&self) -> impl Iterator<Item = u32> {
        self.patience.keys().copied()
    }

    /// When the timers that were set at the end of the last wait are due. An event loop shows only its earliest.
    pub fn timers(&self) -> Vec<Micros> {
        self.timers.values().map(|(_, due)| *due).collect()
    }

    fn patience_with(&self, thread: u32) -> Duration {
        self.patience.get(&thread).copied().unwrap_or(self.at_first)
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

    /// Returns the threads that began since the last wait and still have work put off: the sleeping, those that
    /// wait for a child, and detached processes. What they do later follows from what was just asked of the server.
    pub async fn wait(&mut self, sandbox: &Sandbox, is_owed_an_answer: impl Fn() -> bool) -> Vec<u32> {
        let began = Instant::now();
        let mut previous = BTreeMap::new();
        let mut waited_for = BTreeMap::new();
        let threads = loop {
            let threads = sandbox.processes.threads();
            let mut is_quiet = !is_owed_an_answer();
            let mut is_confirmed = true;
            for (id, thread) in &threads {
                let patience = self.patience_with(*id);
                if began.elapsed() > patience {
                    continue;
                }
                // One look is not a snapshot: a thread may wake another that was already looked at.
                if thread.is_asleep && previous.get(id) != Some(thread) {
                    is_confirmed = false;
                } else if !thread.is_asleep || self.wakes_within(&sandbox.processes, *id, thread, patience) {
                    is_quiet = false;
                    waited_for.insert(*id, began.elapsed());
                }
            }
            if is_quiet && is_confirmed && threads.keys().eq(previous.keys()) || began.elapsed() > self.at_first {
                break threads;
            }
            previous = threads;
            if is_quiet || began.elapsed() < TIME_OF_SHORT_PAUSES {
                std::thread::sleep(if is_quiet { Duration::ZERO } else { SHORT_PAUSE });
                // The auditor's own network may be some turns from answering.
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
        let is_restless = |id: &u32| waited_for.get(id).is_some_and(|waited| *waited > self.patience_with(*id) / 2);
        let new = threads.iter().filter(|(id, _)| !self.patience.contains_key(id));
        let put_off = new.filter(|(id, thread)| has_put_off_work(sandbox, **id, thread, is_restless(id)));
        let put_off = put_off.map(|(id, _)| *id).collect();
        let halved = |id: u32| (self.patience_with(id) / 2).max(LEAST_PATIENCE);
        self.patience = threads
            .keys()
            .map(|id| (*id, if is_restless(id) { halved(*id) } else { self.patience_with(*id) }))
            .collect();
        put_off
    }
}

impl Sandbox {
    /// Resolves once no thread has run for `still_for`, and `is_hopeless` agrees. It is told the earliest timer.
    pub async fn stalled(&self, still_for: Duration, is_hopeless: impl Fn(Option<Duration>) -> bool) {
        let mut previous = BTreeMap::new();
        loop {
            tokio::time::sleep(still_for).await;
            let threads = self.processes.threads();
            let due = |(id, thread): (&u32, &Thread)| match wait_of(&self.processes, thread.process, *id) {
                Wait::Sleep(due) | Wait::Timeout(due) => Some(due),
                Wait::Child | Wait::Input => None,
            };
            let is_still = threads == previous && threads.values().all(|thread| thread.is_asleep);
            if is_still && is_hopeless(threads.iter().filter_map(due).min()) {
                return;
            }
            previous = threads;
        }
    }
}

/// A worker that polls, or waits for input with a timeout, will serve later calls too.
fn has_put_off_work(sandbox: &Sandbox, id: u32, thread: &Thread, is_restless: bool) -> bool {
    match wait_of(&sandbox.processes, thread.process, id) {
        Wait::Child => true,
        Wait::Sleep(_) => thread.is_detached || !is_restless,
        Wait::Timeout(_) => thread.is_detached,
        Wait::Input => false,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const ID: u32 = 7;

    /// Whether a thread that was seen asleep is waited for, if `/proc` says this of it a moment later.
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
        Quiet::new(LEAST_PATIENCE).wakes_within(&processes, ID, &asleep, LEAST_PATIENCE)
    }

    #[test]
    fn a_thread_that_wakes_between_two_reads_is_not_idle() {
        let reading = format!("{} 0x0 0x0 0x0 0x0 0x0 0x0", libc::SYS_read);
        assert!(is_waited_for("R", 1, "running"));
        assert!(is_waited_for("S", 2, &reading));
        assert!(!is_waited_for("S", 1, &reading));
    }
}
