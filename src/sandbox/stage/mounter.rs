//! Shows a running sandbox more of the host's folders. It stays outside, in a mount namespace that still has them.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::sandbox::channel::{self, Message};
use crate::sandbox::plan::guarded::SCRATCH;
use crate::sandbox::sys;

pub struct Mounter {
    host: File,
    sandbox: File,
    requests: OwnedFd,
}

impl Mounter {
    /// Moves this process on to the mount namespace that will be the sandbox's.
    pub fn new() -> io::Result<Self> {
        let current = || File::open("/proc/self/ns/mnt");
        let host = current()?;
        sys::enter_new_namespaces(UnshareFlags::NEWNS)?;
        let (requests, supervisors) = channel::pair()?;
        channel::send(io::stdin(), &Message::Mounter, &[supervisors.as_fd()])?;
        Ok(Self { host, sandbox: current()?, requests })
    }

    /// Until the reaper has ended.
    pub fn serve(&self, reaper: Pid) -> io::Result<()> {
        let ended = pidfd_open(reaper, PidfdFlags::empty())?;
        loop {
            enter(&self.host)?;
            let mut watched = [&ended, &self.requests].map(|it| PollFd::new(it, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
            let request = if watched[0].revents().is_empty() { channel::receive(&self.requests)? } else { None };
            let Some((Message::Show(folder), _)) = request else { return Ok(()) };
            // The supervisor sees for itself whether it worked.
            let _ = self.show(&folder);
            channel::send(&self.requests, &Message::Mounter, &[])?;
        }
    }

    fn show(&self, folder: &Path) -> io::Result<()> {
        if Path::new(SCRATCH).starts_with(folder) {
            return Ok(());
        }
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        let tree = open_tree(CWD, folder, flags)?;
        enter(&self.sandbox)?;
        // The host has no link on this path, so one here leads to a private folder that stood for it until now.
        if let Some(link) = folder.ancestors().filter(|above| above.is_symlink()).last() {
            fs::remove_file(link)?;
        }
        fs::create_dir_all(folder)?;
        Ok(move_mount(&tree, "", CWD, folder, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }
}

fn enter(namespace: &File) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))?)
}
