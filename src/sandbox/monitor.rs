//! The reference monitor of a guarded sandbox: it decides, and the supervisor carries that out.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Whether it exists, and its size and times.
    Look,
    Read,
    List,
    Write,
    MakeFolder,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The kernel makes the call, within what the sandbox allows anyway.
    Native,
    /// This file in the server's private folders.
    Own(PathBuf),
    Real(RealFile),
    /// A file that cannot be changed, with this content.
    Decoy(Arc<str>),
    Refused(Errno),
}

#[derive(Debug, PartialEq)]
pub struct RealFile {
    /// On the host, with no link in it.
    pub path: PathBuf,
    /// The same file in the sandbox.
    pub seen_at: PathBuf,
    /// The allowed folder that holds it, which the server may then see.
    pub root: Option<PathBuf>,
}

pub trait Monitor: Send + Sync {
    /// `path` is absolute, and as the server gave it. `follows` is whether a link at its end is followed.
    fn file(&self, path: &Path, access: Access, follows: bool) -> Decision;
    /// For two real paths that may both be written: whether all that is at or below the one may move to the other.
    fn may_move(&self, from: &Path, to: &Path) -> bool;
    /// For a real path that may be written: whether it may become a link to `target`.
    fn may_link(&self, link: &Path, target: &Path) -> bool;
    /// `is_launching` says that a shell or the first process asks, as shims do on the way to the server.
    fn may_run(&self, program: &Path, is_launching: bool) -> bool;
    fn may_connect(&self, address: SocketAddr) -> bool;
    /// Told that a private file or folder cannot be run or entered by the name that the server gave.
    fn cannot_show(&self, named: &Path);
}
