//! What `/proc` says of each process. One that ends meanwhile, or is another user's, gives what it can.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use crate::text::paths::file_name;

pub struct RunningProcess {
    pub pid: i32,
    pub parent: i32,
    pub command: Vec<String>,
    /// As in `/proc/7`.
    pub proc_folder: PathBuf,
}

pub fn all(proc: &Path) -> std::io::Result<Vec<RunningProcess>> {
    let running = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let process = Process::new_with_root(entry.path()).ok()?;
        let mut command = process.cmdline().ok().filter(|words| !words.is_empty())?;
        // npm writes its whole title over its arguments.
        if let [title] = &command[..] {
            command = title.split_whitespace().map(String::from).collect();
        }
        let parent = process.stat().map_or(0, |stat| stat.ppid);
        (!command.is_empty()).then(|| RunningProcess { pid, parent, command, proc_folder: entry.path() })
    };
    let mut all: Vec<RunningProcess> = proc.read_dir()?.flatten().filter_map(running).collect();
    all.sort_by_key(|process| process.pid);
    Ok(all)
}

impl RunningProcess {
    pub fn program(&self) -> &str {
        file_name(&self.command[0])
    }

    pub fn folder(&self) -> Option<PathBuf> {
        self.proc_folder.join("cwd").read_link().ok()
    }

    pub fn listeners(&self) -> Vec<SocketAddr> {
        let Ok(process) = Process::new_with_root(self.proc_folder.clone()) else { return Vec::new() };
        let socket = |target| if let FDTarget::Socket(inode) = target { Some(inode) } else { None };
        let sockets: Vec<u64> =
            process.fd().into_iter().flatten().flatten().filter_map(|descriptor| socket(descriptor.target)).collect();
        if sockets.is_empty() {
            return Vec::new();
        }
        let table = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
        let listening = table.filter(|entry| entry.state == TcpState::Listen && sockets.contains(&entry.inode));
        listening.map(|entry| entry.local_address).collect()
    }
}

impl RunningProcess {
    /// For reading a path that this process chose. Root does that with the rights of the process's owner, on a thread
    /// of its own, so that no process can have it open what that process could not.
    pub fn as_owner<T: Send>(&self, read: impl FnOnce() -> Option<T> + Send) -> Option<T> {
        use rustix::process::{Gid, Uid, geteuid};
        use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
        let owner = Process::new_with_root(self.proc_folder.clone()).and_then(|process| process.status());
        let Some(owner) = owner.ok().filter(|owner| geteuid().is_root() && owner.ruid != 0) else { return read() };
        let (user, group) = (Uid::from_raw(owner.ruid), Gid::from_raw(owner.rgid));
        let groups: Vec<Gid> = owner.groups.iter().map(|group| Gid::from_raw(*group)).collect();
        let become_owner = || {
            set_thread_groups(&groups)
                .and(set_thread_res_gid(group, group, group))
                .and(set_thread_res_uid(user, user, user))
        };
        std::thread::scope(|scope| scope.spawn(|| become_owner().ok().and_then(|()| read())).join().ok()?)
    }
}
