//! The only `unsafe` code: system calls for which Rust has no safe wrapper.
#![allow(unsafe_code)]

use std::io;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn enter_new_namespaces(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the descriptor table can break Rust's assumptions, and that flag is taken out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Returns the child's id in the parent and `None` in the child. Refuses in a process that has threads.
pub fn fork() -> io::Result<Option<Pid>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: with a single thread, no lock can be held by a thread that the child lacks.
    let child = checked(unsafe { libc::fork() }.into())?;
    Ok(Pid::from_raw(child as i32))
}

/// Keeps every descriptor above stderr from the next program, among them any that the user's shell left open.
pub fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: the call takes no pointer, and closes nothing until an exec.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }).map(drop)
}

/// Uses `prctl`, since the tracer makes the `seccomp` call fail.
pub fn install_filter(program: &[seccompiler::sock_filter]) -> io::Result<()> {
    let length = u16::try_from(program.len()).map_err(io::Error::other)?;
    let filter = libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut().cast() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: both instruction types are the kernel's `repr(C)` struct, and the kernel only reads `length` of them.
    checked(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) }.into()).map(drop)
}

/// 0 where the kernel has no Landlock, or refuses it.
pub fn landlock_version() -> i32 {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the kernel wants a null pointer, and makes no ruleset.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_FOR_VERSION) };
    version.max(0) as i32
}
