//! The system calls that the auditor's supervisor answers, and the listener through which it gets them.

use std::os::fd::{AsFd, OwnedFd};

use libc::*;
use seccompiler::SeccompAction;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};

use super::filter::Calls;
use crate::sandbox::channel::{self, Message};
use crate::sandbox::plan::stage_config::StageConfig;
use crate::sandbox::sys;

const ADDRESSES: &[i64] =
    &[SYS_connect, SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_getsockname, SYS_getpeername, SYS_recvmsg];
const FILES: &[i64] = &[
    SYS_openat,
    SYS_faccessat,
    SYS_faccessat2,
    SYS_readlinkat,
    SYS_mkdirat,
    SYS_unlinkat,
    SYS_renameat,
    SYS_renameat2,
    SYS_symlinkat,
    SYS_chdir,
    SYS_execve,
];
#[cfg(target_arch = "x86_64")]
const OLDER_FILES: &[i64] = &[
    SYS_open,
    SYS_creat,
    SYS_stat,
    SYS_lstat,
    SYS_access,
    SYS_readlink,
    SYS_mkdir,
    SYS_unlink,
    SYS_rmdir,
    SYS_rename,
    SYS_symlink,
];
/// Each with the position of its flags.
const STATUSES: [(i64, u8); 2] = [(SYS_newfstatat, 3), (SYS_statx, 2)];
/// An overlay does without these. A broker makes them too, since its files are real.
pub const OTHER_CHANGES: &[i64] = &[
    SYS_linkat,
    SYS_fchmod,
    SYS_utimensat,
    SYS_truncate,
    #[cfg(target_arch = "x86_64")]
    SYS_link,
];
pub const MODE_CHANGES: &[i64] = &[
    SYS_fchmodat,
    #[cfg(target_arch = "x86_64")]
    SYS_chmod,
];
/// The first two are among the first calls of any C library, and of Go.
const TIME: &[i64] = &[
    SYS_set_tid_address,
    SYS_sched_getaffinity,
    SYS_gettimeofday,
    SYS_clock_nanosleep,
    SYS_restart_syscall,
    #[cfg(target_arch = "x86_64")]
    SYS_time,
];
/// Each with the position of its timeout.
const TIMED_WAITS: &[(i64, u8)] = &[
    (SYS_futex, 3),
    (SYS_ppoll, 2),
    (SYS_pselect6, 4),
    #[cfg(target_arch = "x86_64")]
    (SYS_select, 4),
];
const CLOCKS: [i32; 7] = [
    CLOCK_REALTIME,
    CLOCK_REALTIME_COARSE,
    CLOCK_TAI,
    CLOCK_MONOTONIC,
    CLOCK_MONOTONIC_RAW,
    CLOCK_MONOTONIC_COARSE,
    CLOCK_BOOTTIME,
];

/// Returns whether the auditor has got a listener. A kernel may lack them, and allows only one above a process.
pub fn install(config: &StageConfig, control: &OwnedFd) -> anyhow::Result<bool> {
    if !config.is_supervised() {
        return Ok(false);
    }
    // The crate has no such action, so another is compiled and replaced.
    let mut program = supervised_calls(config).compile(SeccompAction::Trace(0))?;
    let returns = program.iter_mut().filter(|it| u32::from(it.code) == BPF_RET | BPF_K && it.k == SECCOMP_RET_TRACE);
    returns.for_each(|instruction| instruction.k = SECCOMP_RET_USER_NOTIF);
    // A signal must not make the broker change a real file twice. Linux can prevent that since 5.19.
    let flags = if config.guard.is_some() { SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { 0 };
    let install = |flags| sys::install_filter_with_listener(&program, flags);
    let listener = install(flags).or_else(|error| if flags == 0 { Err(error) } else { install(0) });
    let is_needed = config.clock.is_some() || config.guard.is_some();
    anyhow::ensure!(listener.is_ok() || !is_needed, "this system allows no seccomp listener");
    channel::send(control, &Message::Listener, &listener.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    Ok(listener.is_ok())
}

fn supervised_calls(config: &StageConfig) -> Calls {
    let mut calls = Calls::default();
    if config.has_relayed_sockets() {
        calls.always(ADDRESSES);
        calls.when(SYS_socket, &[(0, Ne, AF_UNIX)]);
        calls.when(SYS_sendto, &[(5, Ne, 0)]);
        calls.when(SYS_recvfrom, &[(4, Ne, 0)]);
    }
    if config.guard.is_some() {
        calls.always(&[OTHER_CHANGES, &[SYS_execveat]].concat());
    }
    if config.has_overlay() || config.guard.is_some() {
        calls.always(&[FILES, MODE_CHANGES].concat());
        // With this flag it is an `fstat`.
        STATUSES.iter().for_each(|(call, flags)| calls.when(*call, &[(*flags, MaskedEq(AT_EMPTY_PATH as u64), 0)]));
        #[cfg(target_arch = "x86_64")]
        calls.always(OLDER_FILES);
    }
    if config.clock.is_some() {
        calls.always(TIME);
        CLOCKS.iter().for_each(|clock| calls.when(SYS_clock_gettime, &[(0, Eq, *clock)]));
        TIMED_WAITS.iter().for_each(|(call, timeout)| calls.when(*call, &[(*timeout, Ne, 0)]));
    }
    calls
}
