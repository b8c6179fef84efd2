//! One system call that waits for its answer, and the memory and descriptors of its thread.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::io::Errno;

use crate::sandbox::sys;

pub type Result<T = Answer> = std::result::Result<T, Errno>;

pub enum Answer {
    /// The kernel makes the call.
    Continue,
    Value(i64),
    /// The call is answered at another time.
    Later,
}

pub const CONTINUE: Result = Ok(Answer::Continue);
pub const DONE: Result = Ok(Answer::Value(0));

#[derive(Clone)]
pub struct Call {
    listener: Arc<OwnedFd>,
    id: u64,
    /// As the auditor's `/proc` numbers it.
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Call {
    pub fn receive(listener: &Arc<OwnedFd>) -> std::io::Result<Self> {
        let libc::seccomp_notif { id, pid, data, .. } = sys::receive_notification(listener)?;
        Ok(Self { listener: listener.clone(), id, thread: pid, number: data.nr.into(), arguments: data.args })
    }

    pub fn answer(&self, answer: Result) {
        let (val, error, flags) = match answer {
            Ok(Answer::Later) => return,
            Ok(Answer::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Value(value)) => (value, 0, 0),
            Err(error) => (0, -error.raw_os_error(), 0),
        };
        // If this fails, a signal or its end has taken the thread out of the call.
        let _ = sys::send_response(&self.listener, &libc::seccomp_notif_resp { id: self.id, val, error, flags });
    }

    /// An argument of C's type `int`.
    pub fn int(&self, position: usize) -> i32 {
        self.arguments[position] as i32
    }

    /// Checked after it is opened, since the thread may have ended and left its id to a stranger.
    pub fn memory(&self) -> Result<File> {
        let memory =
            File::options().read(true).write(true).open(format!("/proc/{}/mem", self.thread)).map_err(errno)?;
        if sys::is_awaited(&self.listener, self.id) { Ok(memory) } else { Err(Errno::SRCH) }
    }

    pub fn read<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.memory()?.read_exact_at(&mut bytes, address).map(|()| bytes).or(Err(Errno::FAULT))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        self.memory()?.write_all_at(bytes, address).map_or(Err(Errno::FAULT), |()| DONE)
    }

    /// Answers a `stat` of any kind with the status of `file`.
    pub fn write_status(&self, file: &OwnedFd, buffer: u64) -> Result {
        self.write(buffer, &sys::raw_status(file, self.number == libc::SYS_statx).map_err(errno)?)
    }

    /// Answers a `readlink` with the target of `link`.
    pub fn write_link(&self, link: &OwnedFd, buffer: u64, room: u64) -> Result {
        let mut target = rustix::fs::readlinkat(link, "", Vec::new()).or(Err(Errno::INVAL))?.into_bytes();
        target.truncate(room as usize);
        self.write(buffer, &target).map(|_| Answer::Value(target.len() as i64))
    }

    /// The text that an argument points to.
    pub fn path(&self, position: usize) -> Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let address = self.arguments[position];
        let length = match sys::read_memory(self.thread, address, &mut bytes) {
            Ok(length) if sys::is_awaited(&self.listener, self.id) => length,
            // A container's filter may refuse the faster way.
            _ => self.memory()?.read_at(&mut bytes, address).or(Err(Errno::FAULT))?,
        };
        let end = memchr::memchr(0, &bytes[..length]).ok_or(Errno::NAMETOOLONG)?;
        Ok(OsString::from_vec(bytes[..end].to_vec()).into())
    }

    /// What a descriptor is open on, as in `/tmp/a` or `socket:[12]`.
    pub fn name_of(&self, descriptor: i32) -> Result<PathBuf> {
        let link = if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") };
        std::fs::read_link(format!("/proc/{}/{link}", self.thread)).or(Err(Errno::BADF))
    }

    /// Answers with a new descriptor for `file`. `flags` may have `O_CLOEXEC`.
    pub fn give(&self, file: &OwnedFd, flags: i32) -> Result {
        sys::add_descriptor(&self.listener, self.id, file, flags, 0).map(Answer::Value).map_err(errno)
    }

    /// As `give`, in one step, which Linux has since 5.14.
    pub fn return_with(&self, file: &OwnedFd, flags: i32) -> Result {
        let at_once = libc::SECCOMP_ADDFD_FLAG_SEND as u32;
        sys::add_descriptor(&self.listener, self.id, file, flags, at_once).map(|_| Answer::Later).map_err(errno)
    }
}
