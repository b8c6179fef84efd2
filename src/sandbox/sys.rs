//! The only `unsafe` code: system calls for which Rust has no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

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

/// Uses `prctl`, since an earlier filter may refuse the `seccomp` call.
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

/// Returns the listener that is told of each call which the filter passes to a supervisor.
pub fn install_filter_with_listener(program: &[seccompiler::sock_filter], flags: libc::c_ulong) -> io::Result<OwnedFd> {
    let length = u16::try_from(program.len()).map_err(io::Error::other)?;
    let filter = libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut().cast() };
    let (operation, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags);
    // SAFETY: as in `install_filter`.
    let listener = checked(unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &raw const filter) })?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

/// The server and its supervisor take turns, so each wakes the other on its own core. Older kernels refuse this.
pub fn wake_on_same_core(listener: &OwnedFd) {
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1_u64) };
}

pub fn receive_notification(listener: &OwnedFd) -> io::Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request writes one struct of this type.
    let result = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification) };
    checked(result.into()).map(|_| notification)
}

pub fn send_response(listener: &OwnedFd, response: &libc::seccomp_notif_resp) -> io::Result<()> {
    // SAFETY: the request reads one struct of this type.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, response) }.into()).map(drop)
}

/// Whether the thread still waits for the answer, and so still has its id.
pub fn is_awaited(listener: &OwnedFd, id: u64) -> bool {
    // SAFETY: the request reads one number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
}

/// Gives the waiting thread a copy of `file`, and returns its number there. `open_flags` may have `O_CLOEXEC`.
pub fn add_descriptor(listener: &OwnedFd, id: u64, file: &OwnedFd, open_flags: i32, flags: u32) -> io::Result<i64> {
    let newfd_flags = (open_flags & libc::O_CLOEXEC) as u32;
    let request = libc::seccomp_notif_addfd { id, flags, srcfd: file.as_raw_fd() as u32, newfd: 0, newfd_flags };
    // SAFETY: the request reads one struct of this type.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) }.into())
}

/// Reads another process's memory, up to the first page that it has not mapped.
pub fn read_memory(thread: u32, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: bytes.len() };
    // SAFETY: the kernel writes only to `bytes`, and the other address is never used in this process.
    let length = unsafe { libc::process_vm_readv(thread as i32, &raw const local, 1, &raw const remote, 1, 0) };
    checked(length as libc::c_long).map(|length| length as usize)
}

/// The bytes that `fstat`, or else `statx`, writes for this file.
pub fn raw_status(file: &OwnedFd, is_extended: bool) -> io::Result<Vec<u8>> {
    const STATX_BYTES: usize = 256;
    let mut bytes = vec![0; if is_extended { STATX_BYTES } else { size_of::<libc::stat>() }];
    let (file, buffer, basic_and_birth) = (file.as_raw_fd(), bytes.as_mut_ptr(), 0xfff);
    // SAFETY: the buffer has the size of the struct that each call writes.
    checked(unsafe {
        match is_extended {
            true => libc::syscall(libc::SYS_statx, file, c"".as_ptr(), libc::AT_EMPTY_PATH, basic_and_birth, buffer),
            false => libc::syscall(libc::SYS_fstat, file, buffer),
        }
    })?;
    Ok(bytes)
}

/// Interrupts a thread's wait, and runs none of its handlers. Programs ignore SIGURG, and so only ptrace lets it
/// through. Any other thread gets a stop that is taken back at once.
pub fn interrupt(process: u32, thread: u32, is_ptraced: bool) -> io::Result<()> {
    let signals: &[i32] = if is_ptraced { &[libc::SIGURG] } else { &[libc::SIGSTOP, libc::SIGCONT] };
    // SAFETY: the call takes no pointer.
    signals
        .iter()
        .try_for_each(|it| checked(unsafe { libc::syscall(libc::SYS_tgkill, process, thread, *it) }).map(drop))
}
