//! Finds out what a sleeping thread is waiting for, from the system call that it sleeps in, and ends long waits.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Sandbox;
use super::processes::Processes;
use crate::sandbox::sys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Only for time to pass: at most this long.
    Sleep(Duration),
    /// For input or a lock, but at most this long.
    Timeout(Duration),
    Child,
    Input,
}

impl Wait {
    pub fn timer(self) -> Option<Duration> {
        if let Self::Sleep(due) | Self::Timeout(due) = self { Some(due) } else { None }
    }
}

impl Sandbox {
    /// Moves the server's clocks far ahead, and ends each wait that is longer than `near`.
    pub fn skip_time(&self, near: Duration) -> std::io::Result<()> {
        let (Some(clock), Some(tracer)) = (&self.supervisor.clock, self.tracer.id()) else { return Ok(()) };
        // The supervisor knows threads by their ids on the host.
        let processes = Processes::new(std::fs::File::open("/proc")?.into(), tracer);
        let is_long = |id: u32, process| wait_of(&processes, process, id).timer().is_some_and(|due| due > near);
        let waiting: Vec<_> =
            processes.threads().into_iter().filter(|(id, thread)| is_long(*id, thread.process)).collect();
        clock.jump();
        // A stop interrupts every thread, so each call is read before any is ended.
        let calls: Vec<_> = waiting
            .iter()
            .filter_map(|(id, thread)| Some((thread.process, *id, call_of(&processes, thread.process, *id)?)))
            .collect();
        calls.iter().for_each(|(_, thread, call)| clock.expire(*thread, *call));
        calls.iter().for_each(|(process, thread, _)| drop(sys::interrupt(*process, *thread, self.is_ptraced)));
        Ok(())
    }
}

/// Its number and its arguments.
pub type SystemCall = (i64, [u64; 6]);

/// The one that a thread sleeps in.
pub fn call_of(processes: &Processes, process: u32, thread: u32) -> Option<SystemCall> {
    let call = processes.read_keeping_open(format!("{process}/task/{thread}/syscall"))?;
    let mut words = call.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let arguments: Vec<u64> = words.flat_map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16)).collect();
    Some((number, *arguments.first_chunk()?))
}

pub fn wait_of(processes: &Processes, process: u32, thread: u32) -> Wait {
    let Some((number, [first, second, third, fourth, fifth, _])) = call_of(processes, process, thread) else {
        return Wait::Input;
    };

    let time_at = |address: u64, nanos_per_unit: u64| {
        let mut bytes = [[0; 8]; 2];
        let memory = processes.open(&format!("{process}/task/{thread}/mem")).filter(|_| address != 0)?;
        memory.read_exact_at(bytes.as_flattened_mut(), address).ok()?;
        let [seconds, fraction] = bytes.map(u64::from_ne_bytes);
        Duration::from_secs(seconds).checked_add(Duration::from_nanos(fraction.checked_mul(nanos_per_unit)?))
    };
    let until = |address: u64, is_wall_clock: bool| {
        let now = clock_gettime(if is_wall_clock { ClockId::Realtime } else { ClockId::Monotonic });
        Some(time_at(address, 1)?.saturating_sub(Duration::try_from(now).ok()?))
    };
    let milliseconds = |value: u64| u64::try_from(value as i32).ok().map(Duration::from_millis);
    let has_flag = |flag: i32| second & flag as u64 != 0;

    let (only_sleeps, time) = match number {
        libc::SYS_wait4 | libc::SYS_waitid => return Wait::Child,
        libc::SYS_nanosleep => (true, time_at(first, 1)),
        libc::SYS_clock_nanosleep if has_flag(libc::TIMER_ABSTIME) => (true, until(third, first == 0)),
        libc::SYS_clock_nanosleep => (true, time_at(third, 1)),
        libc::SYS_futex if second & 0x7f == libc::FUTEX_WAIT as u64 => (false, time_at(fourth, 1)),
        libc::SYS_futex => (false, until(fourth, has_flag(libc::FUTEX_CLOCK_REALTIME))),
        libc::SYS_epoll_pwait => (false, milliseconds(fourth)),
        libc::SYS_epoll_pwait2 => (false, time_at(fourth, 1)),
        libc::SYS_ppoll => (second == 0, time_at(third, 1)),
        libc::SYS_pselect6 => (first == 0, time_at(fifth, 1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => (false, milliseconds(fourth)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => (second == 0, milliseconds(third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => (first == 0, time_at(fifth, 1000)),
        _ => (false, None),
    };
    time.map_or(Wait::Input, if only_sleeps { Wait::Sleep } else { Wait::Timeout })
}
