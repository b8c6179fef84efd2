//! System calls that reach past namespaces, or past the tracer.
//!
//! The tracer never sees a call that this filter refuses. Those that are worth a finding are refused by the tracer.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::sandbox::sys;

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
/// Newer than some versions of strace, which could not show it. The number is the same on every architecture.
const FCHMODAT2: i64 = 452;
/// The families that a network namespace confines. `AF_VSOCK`, for one, reaches the hypervisor from any namespace.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub fn install() -> anyhow::Result<()> {
    let other_family = SOCKET_FAMILIES.map(|family| argument(0, SeccompCmpOp::Ne, family));
    let mut absent: Rules = KERNEL_WIDE.iter().chain(&[FCHMODAT2]).map(|call| (*call, Vec::new())).collect();
    absent.insert(libc::SYS_socket, vec![SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?]);
    fail_with(libc::ENOSYS, absent)?;

    // An undumpable process hides its descriptors' paths from the tracer. Key agents ask for it, so it seems to work.
    let undumpable = SeccompRule::new(vec![argument(0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)?])?;
    fail_with(0, Rules::from([(libc::SYS_prctl, vec![undumpable])]))?;
    #[cfg(target_arch = "x86_64")]
    sys::install_filter(&refuse_x32())?;
    Ok(())
}

fn argument(index: u8, comparison: SeccompCmpOp, value: i32) -> Result<SeccompCondition, seccompiler::BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
}

/// The compiled filter also kills a process that makes calls of another architecture.
fn fail_with(errno: i32, rules: Rules) -> anyhow::Result<()> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?;
    Ok(sys::install_filter(&BpfProgram::try_from(filter)?)?)
}

/// x32 calls pass for x86-64 ones, under numbers that no rule names.
#[cfg(target_arch = "x86_64")]
fn refuse_x32() -> BpfProgram {
    let instruction = |code: u32, jf, k| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0x4000_0000),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ]
}
