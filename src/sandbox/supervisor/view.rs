//! What a guarded server sees of the host. With a root of its own, an allowed folder is mounted when it is first used.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::call::Result;
use crate::sandbox::channel::{self, Message};
use crate::sandbox::monitor::RealFile;

/// A mount is never removed, and each call may name another folder.
const MAX_MOUNTS: usize = 10_000;

pub struct View {
    root: OwnedFd,
    /// The socket of the stage that mounts. `None` where the root is the host's, or an image.
    mounter: Option<OwnedFd>,
    shown: Mutex<BTreeSet<PathBuf>>,
}

/// Follows no link, so that a path which was judged cannot lead elsewhere.
pub fn open_real(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    fs::openat2(fs::CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

impl View {
    pub fn new(root: OwnedFd, mounter: Option<OwnedFd>) -> Self {
        Self { root, mounter, shown: Mutex::default() }
    }

    pub fn open(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        fs::openat2(&self.root, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS)
    }

    /// Shows the file's allowed folder. Returns whether the kernel then finds the file at its own path.
    pub fn shows(&self, file: &RealFile) -> bool {
        let is_shown = |root: &PathBuf| self.shown.lock().contains(root);
        file.path == file.seen_at
            && (self.mounter.is_none() || file.root.as_ref().is_some_and(|root| is_shown(root) || self.show(root)))
    }

    /// Lets the kernel find a private file at the path that stands for it. That takes a root of the sandbox's own.
    pub fn link(&self, named: &Path, own: &Path) -> Result<()> {
        let open = |path: &Path| self.open(path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty());
        open(own).and_then(|_| self.mounter.as_ref().ok_or(Errno::NOTSUP))?;
        let pairs =
            named.ancestors().zip(own.ancestors()).take_while(|(named, own)| named.file_name() == own.file_name());
        let Some((link, target)) = pairs.take_while(|(named, _)| open(named).err() == Some(Errno::NOENT)).last() else {
            return Ok(());
        };
        let (above, name) = link.parent().zip(link.file_name()).ok_or(Errno::INVAL)?;
        let above = open(above)?;
        // Anything else is one of the host's folders.
        let is_throwaway = fs::fstat(&above)?.st_dev == fs::fstat(&self.root)?.st_dev;
        if is_throwaway { fs::symlinkat(target, above, name) } else { Err(Errno::XDEV) }
    }

    /// Makes sure that the folder at this path is the host's. The user may have replaced it since it was mounted.
    pub fn show(&self, folder: &Path) -> bool {
        let Some(mounter) = &self.mounter else { return true };
        let identity =
            |opened: Result<OwnedFd>| opened.and_then(fs::fstat).map(|status| (status.st_dev, status.st_ino));
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        let real = identity(open_real(folder, flags, Mode::empty()));
        let is_there = || real.is_ok() && real == identity(self.open(folder, flags, Mode::empty()));
        let mut shown = self.shown.lock();
        if real.is_ok() && !is_there() && shown.len() < MAX_MOUNTS {
            let _ = channel::send(mounter, &Message::Show(folder.into()), &[]).and_then(|()| channel::receive(mounter));
        }
        let is_shown = is_there();
        if is_shown && shown.len() < MAX_MOUNTS && !folder.ancestors().any(|above| shown.contains(above)) {
            shown.insert(folder.to_owned());
        }
        is_shown
    }
}
