//! Keeps a server's time: its date may start ahead, and all its clocks can jump forward, which ends its long waits.
//! A time namespace could do neither, since it leaves the date alone and is fixed once a process is in it.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::call::{Answer, Call, DONE, Result};
use super::{Supervisor, vdso};

const CONTINUE: Result = Ok(Answer::Continue);
/// Longer than a yearly timer.
const JUMP: Duration = Duration::from_secs(400 * 24 * 60 * 60);
const UNMOVED: &str = "what it does at a later time: this kernel does not let its clock be moved";

pub struct Clock {
    date_ahead: Duration,
    skipped: Mutex<Duration>,
    /// The call that each interrupted thread was waiting in. It times out when the thread goes back to it.
    expired: Mutex<BTreeMap<u32, (i64, [u64; 6])>>,
    /// Each thread's last deadline that was put back, with its address. A call that is repeated still has it.
    put_back: Mutex<BTreeMap<u32, (u64, Duration)>>,
}

fn is_date(clock: i32) -> bool {
    [libc::CLOCK_REALTIME, libc::CLOCK_REALTIME_COARSE, libc::CLOCK_TAI].contains(&clock)
}

fn real_time(clock: i32) -> Duration {
    let id = match clock {
        _ if is_date(clock) => ClockId::Realtime,
        libc::CLOCK_MONOTONIC_RAW => ClockId::MonotonicRaw,
        libc::CLOCK_BOOTTIME => ClockId::Boottime,
        _ => ClockId::Monotonic,
    };
    clock_gettime(id).try_into().unwrap_or_default()
}

fn two_words(seconds: u64, fraction: u32) -> Vec<u8> {
    [seconds, fraction.into()].map(u64::to_ne_bytes).concat()
}

impl Clock {
    pub fn new(date_ahead: Duration) -> Self {
        Self { date_ahead, skipped: Mutex::default(), expired: Mutex::default(), put_back: Mutex::default() }
    }

    /// Moves every clock past any timer.
    pub fn jump(&self) {
        self.advance(JUMP);
    }

    pub fn advance(&self, time: Duration) {
        *self.skipped.lock() += time;
    }

    /// The call that a thread sleeps in will time out once it is interrupted.
    pub fn expire(&self, thread: u32, call: (i64, [u64; 6])) {
        self.expired.lock().insert(thread, call);
    }

    fn lead(&self, clock: i32) -> Duration {
        *self.skipped.lock() + if is_date(clock) { self.date_ahead } else { Duration::ZERO }
    }

    fn now(&self, clock: i32) -> Duration {
        real_time(clock) + self.lead(clock)
    }

    /// `None` for a call that is not about time.
    pub(super) fn answer(&self, call: &Call, supervisor: &Supervisor) -> Option<Result> {
        let ([first, second, third, fourth, fifth, _], date) = (call.arguments, || self.now(libc::CLOCK_REALTIME));
        Some(match call.number {
            libc::SYS_set_tid_address | libc::SYS_sched_getaffinity => match vdso::bypass(call) {
                None if call.memory().is_ok() => Ok(supervisor.fall_short(UNMOVED)),
                _ => CONTINUE,
            },
            libc::SYS_clock_gettime if self.lead(call.int(0)).is_zero() => CONTINUE,
            libc::SYS_clock_gettime => {
                let now = self.now(call.int(0));
                call.write(second, &two_words(now.as_secs(), now.subsec_nanos()))
            }
            libc::SYS_gettimeofday if first == 0 => CONTINUE,
            libc::SYS_gettimeofday => {
                let now = date();
                call.write(first, &two_words(now.as_secs(), now.subsec_micros()))
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_time => {
                let seconds = date().as_secs();
                let stored = if first == 0 { DONE } else { call.write(first, &seconds.to_ne_bytes()) };
                stored.map(|_| Answer::Value(seconds as i64))
            }
            libc::SYS_restart_syscall => match self.expired.lock().remove(&call.thread) {
                Some((libc::SYS_futex, _)) => Err(Errno::TIMEDOUT),
                Some(_) => DONE,
                None => CONTINUE,
            },
            libc::SYS_clock_nanosleep if self.has_expired(call) => DONE,
            libc::SYS_clock_nanosleep if call.int(1) & libc::TIMER_ABSTIME != 0 => {
                self.wait_until(call, third, call.int(0))
            }
            libc::SYS_futex if call.int(1) & 0x7f == libc::FUTEX_WAIT_BITSET => {
                let is_by_date = call.int(1) & libc::FUTEX_CLOCK_REALTIME != 0;
                self.wait_until(call, fourth, if is_by_date { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC })
            }
            libc::SYS_clock_nanosleep | libc::SYS_futex => CONTINUE,
            libc::SYS_ppoll => self.wait_for(call, third),
            libc::SYS_pselect6 => self.wait_for(call, fifth),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => self.wait_for(call, fifth),
            _ => return None,
        })
    }

    fn has_expired(&self, call: &Call) -> bool {
        self.expired.lock().remove(&call.thread) == Some((call.number, call.arguments))
    }

    /// The kernel keeps the time that is left at `timeout`.
    fn wait_for(&self, call: &Call, timeout: u64) -> Result {
        if self.has_expired(call) {
            call.write(timeout, &two_words(0, 0))?;
        }
        CONTINUE
    }

    /// Puts a deadline back on the kernel's clock, unless that has been done.
    fn wait_until(&self, call: &Call, address: u64, clock: i32) -> Result {
        let lead = self.lead(clock);
        let read =
            || call.read::<16>(address).ok().map(|bytes| [0, 1].map(|at| u64::from_ne_bytes(bytes.as_chunks().0[at])));
        let Some([seconds, nanos]) = (!lead.is_zero()).then(read).flatten() else { return CONTINUE };
        let deadline = Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos));
        let mut put_back = self.put_back.lock();
        // Behind a long lead, a deadline near the kernel's clock can only be one that was put back.
        let is_done = lead > JUMP / 2 && deadline < real_time(clock) + JUMP / 2
            || put_back.get(&call.thread) == Some(&(address, deadline));
        if !is_done {
            let real = deadline.saturating_sub(lead);
            call.write(address, &two_words(real.as_secs(), real.subsec_nanos()))?;
            put_back.insert(call.thread, (address, real));
        }
        CONTINUE
    }
}
