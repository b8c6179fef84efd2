//! The system calls that a server may not make.
//!
//! Under full isolation strace never sees a call that this filter refuses. So those that are worth a finding are
//! refused otherwise: a namespace by a limit, and a seccomp listener by the supervisor's own.

use std::collections::BTreeMap;

use libc::{EACCES, ENOSYS, EPERM};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction};

use super::filter::{Calls, Condition};
use super::listener::{MODE_CHANGES, OTHER_CHANGES};
use crate::model::observation::{Isolation, NetworkMode};
use crate::sandbox::plan::stage_config::StageConfig;
use crate::sandbox::sys;

/// The call does nothing and seems to have worked, so that the server goes on.
const FAKE_SUCCESS: i32 = 0;

const KERNEL_WIDE: &[i64] = &[
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_open_by_handle_at,
    libc::SYS_fanotify_init,
    libc::SYS_syslog,
    libc::SYS_kexec_load,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
];
/// `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr` are newer than some versions of strace, which could
/// not show them. Their numbers are the same on every architecture.
const TOO_NEW: &[i64] = &[452, 463, 466, 469];
/// `clone3` and `openat2` keep their flags where a filter cannot read them.
const UNFILTERABLE: &[i64] = &[libc::SYS_clone3, libc::SYS_openat2, libc::SYS_seccomp];
/// Without namespaces, these reach other processes.
const SHARED_WITH_THE_HOST: &[i64] = &[
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_process_madvise,
    libc::SYS_pidfd_getfd,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_setpriority,
    libc::SYS_ioprio_set,
];
/// Their first argument is a process, and 0 the caller.
const TAKES_A_PID: &[i64] = &[
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setattr,
];
/// Landlock lets these through for any file.
const ATTRIBUTES: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];
#[cfg(target_arch = "x86_64")]
const OLDER_ATTRIBUTES: &[i64] =
    &[libc::SYS_chown, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
/// An image's entry point often leaves root for a user of its own, and the sandbox has only one.
const CHANGES_OF_USER: &[i64] = &[
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
    libc::SYS_setgroups,
];
/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR`, `FIOSETOWN` and `SIOCSPGRP`.
const FORBIDDEN_IOCTLS: [i32; 4] = [0x4008_6602, 0x401c_5820, 0x8901, 0x8902];
const F_SETOWN_EX: i32 = 15;

/// The refused calls, by errno.
#[derive(Default)]
struct Refusals(BTreeMap<i32, Calls>);

/// `is_supervised` says whether the listener that the config asks for is in place.
pub fn install(config: &StageConfig, is_supervised: bool) -> anyhow::Result<()> {
    let mut refusals = Refusals::default();
    refusals.always(ENOSYS, KERNEL_WIDE).always(ENOSYS, TOO_NEW);
    // It opens files where no tracer sees.
    refusals.always(ENOSYS, &[libc::SYS_io_uring_setup]);
    // The tracer cannot say whom this signals. Programs fall back to `kill`.
    refusals.always(ENOSYS, &[libc::SYS_pidfd_send_signal]);
    // Namespaces confine only these families. `AF_VSOCK`, for one, reaches the hypervisor from any of them.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    refusals.when(ENOSYS, libc::SYS_socket, &families.map(|family| (0, Ne, family)));
    // An undumpable process hides its descriptors' paths from the tracer. Key agents ask for it.
    refusals.when(FAKE_SUCCESS, libc::SYS_prctl, &[(0, Eq, libc::PR_SET_DUMPABLE)]);
    if config.image.is_some() {
        refusals.always(FAKE_SUCCESS, CHANGES_OF_USER);
    }
    if config.isolation != Isolation::Full {
        let landlock = if config.isolation == Isolation::Restricted { sys::landlock_version() } else { 0 };
        refusals.protect_other_processes(landlock >= super::confine::LANDLOCK as i32);
    } else if config.guard.is_some() {
        refusals.always(ENOSYS, UNFILTERABLE);
    }
    if config.isolation != Isolation::Full || config.guard.is_some() {
        refusals.protect_the_network(config.network, is_supervised);
    }
    if config.guard.is_some() {
        refusals.protect_files(&[OTHER_CHANGES, MODE_CHANGES].concat());
        FORBIDDEN_IOCTLS.iter().for_each(|request| refusals.when(EPERM, libc::SYS_ioctl, &[(1, Eq, *request)]));
    } else if config.has_overlay() {
        refusals.protect_files(if is_supervised { MODE_CHANGES } else { &[] });
    }
    refusals.install()
}

/// With no sandbox, only what would hide the server from its tracer is refused.
pub fn protect_the_trace() -> anyhow::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    let mut refusals = Refusals::default();
    refusals.always(ENOSYS, &[libc::SYS_io_uring_setup, libc::SYS_seccomp]);
    refusals.install()
}

impl Refusals {
    fn always(&mut self, error: i32, calls: &[i64]) -> &mut Self {
        self.0.entry(error).or_default().always(calls);
        self
    }

    fn when(&mut self, error: i32, call: i64, arguments: &[Condition]) {
        self.0.entry(error).or_default().when(call, arguments);
    }

    fn protect_other_processes(&mut self, landlock_confines_signals: bool) {
        self.always(ENOSYS, UNFILTERABLE).always(EPERM, SHARED_WITH_THE_HOST);
        // All stay in one process group, which the reaper can kill at once.
        self.always(FAKE_SUCCESS, &[libc::SYS_setsid, libc::SYS_setpgid]);
        for flag in [libc::CLONE_UNTRACED, libc::CLONE_NEWUSER, libc::CLONE_PARENT] {
            self.when(EPERM, libc::SYS_clone, &[(0, MaskedEq(flag as u64), flag)]);
        }
        TAKES_A_PID.iter().for_each(|call| self.when(EPERM, *call, &[(0, Ne, 0)]));
        FORBIDDEN_IOCTLS.iter().for_each(|request| self.when(EPERM, libc::SYS_ioctl, &[(1, Eq, *request)]));
        if landlock_confines_signals {
            return;
        }
        let own = std::process::id() as i32;
        self.always(EPERM, &[libc::SYS_tkill]);
        self.when(EPERM, libc::SYS_kill, &[(0, Ne, 0), (0, Ne, own), (0, Ne, -own), (1, Ne, 0)]);
        for call in [libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo] {
            self.when(EPERM, call, &[(0, Ne, own)]);
        }
        for command in [libc::F_SETOWN, F_SETOWN_EX] {
            self.when(EPERM, libc::SYS_fcntl, &[(1, Eq, command)]);
        }
    }

    fn protect_the_network(&mut self, network: NetworkMode, is_supervised: bool) {
        // A pair of datagram sockets could still be aimed at a service.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            self.when(EACCES, libc::SYS_socketpair, &[(1, MaskedEq(0xf), kind)]);
        }
        if network == NetworkMode::Live {
            return self.when(EACCES, libc::SYS_socket, &[(0, Eq, libc::AF_UNIX)]);
        }
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            self.when(EACCES, libc::SYS_socket, &[(0, Eq, libc::AF_UNIX), (1, MaskedEq(0xf), kind)]);
        }
        if !is_supervised {
            self.always(EACCES, &[libc::SYS_connect]).when(EACCES, libc::SYS_socket, &[(0, Ne, libc::AF_UNIX)]);
        }
        // The supervisor's sockets are unix ones, which lack the options of IP.
        self.when(FAKE_SUCCESS, libc::SYS_setsockopt, &[(2, Eq, libc::SO_REUSEPORT)]);
        for call in [libc::SYS_setsockopt, libc::SYS_getsockopt] {
            self.when(FAKE_SUCCESS, call, &[(1, Ne, libc::SOL_SOCKET)]);
        }
    }

    /// The supervisor makes the `supervised` calls.
    fn protect_files(&mut self, supervised: &[i64]) {
        let others = |calls: &[i64]| calls.iter().copied().filter(|it| !supervised.contains(it)).collect::<Vec<_>>();
        self.always(FAKE_SUCCESS, &others(&[ATTRIBUTES, MODE_CHANGES].concat()));
        self.always(EACCES, &others(&[libc::SYS_truncate]));
        #[cfg(target_arch = "x86_64")]
        self.always(FAKE_SUCCESS, OLDER_ATTRIBUTES);
        // Older versions of Landlock let a file that may be read be truncated.
        let truncating_read = MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            self.when(EACCES, libc::SYS_openat, &[(2, truncating_read.clone(), mode | libc::O_TRUNC)]);
            #[cfg(target_arch = "x86_64")]
            self.when(EACCES, libc::SYS_open, &[(1, truncating_read.clone(), mode | libc::O_TRUNC)]);
        }
    }

    fn install(self) -> anyhow::Result<()> {
        for (error, calls) in self.0 {
            sys::install_filter(&calls.compile(SeccompAction::Errno(error as u32))?)?;
        }
        #[cfg(target_arch = "x86_64")]
        sys::install_filter(&refuse_x32())?;
        Ok(())
    }
}

/// x32 calls pass for x86-64 ones, under numbers that no rule names.
#[cfg(target_arch = "x86_64")]
fn refuse_x32() -> BpfProgram {
    let instruction = |code: u32, jf, k| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0x4000_0000),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | ENOSYS as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ]
}
