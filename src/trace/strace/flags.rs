//! Checks the installed strace, and builds its command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::model::observation::Isolation;
use crate::trace::Tracer;

/// Everything that the decoder understands.
const TRACED_CALLS: &str = "open openat openat2 creat truncate mknod mknodat mkdir mkdirat unlink unlinkat rmdir \
    rename renameat renameat2 link linkat symlink symlinkat chmod fchmod fchmodat chown fchown lchown fchownat \
    chdir fchdir execve execveat clone clone3 fork vfork socket connect bind listen getsockname dup dup2 dup3 \
    sendto sendmsg sendmmsg \
    kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo ptrace process_vm_writev \
    unshare setns mount chroot seccomp io_uring_setup";
/// strace stops a new thread at every call until it makes a traced one. glibc makes this one as each thread starts.
pub(super) const THREAD_START_CALL: &str = "set_robust_list";
const MAX_STRING_BYTES: &str = "2048";
/// The first that prints the working folder beside `AT_FDCWD`, by which relative paths are resolved.
const MIN_VERSION: [u32; 2] = [5, 15];
/// It came with that version, so it also tells a build that gives no number.
const PID_TRANSLATION: &str = "--decode-pids=pidns";

#[derive(Debug, thiserror::Error)]
pub enum StraceError {
    #[error("strace is not installed, and a server is never run untraced\nhelp: {}", install_command())]
    Missing,
    #[error(
        "{} cannot be used: {reason}\nhelp: strace {}.{} or later is needed, as in Debian 12 and Ubuntu 22.04; on an \
         older system, put a newer build first on PATH, or use the Docker image",
        path.display(), MIN_VERSION[0], MIN_VERSION[1]
    )]
    Unusable { path: PathBuf, reason: String },
}

fn install_command() -> String {
    let managers = ["apt-get install", "dnf install", "pacman -S", "zypper install", "apk add"];
    let is_installed = |name: &str| ["/usr/bin", "/sbin"].iter().any(|folder| Path::new(folder).join(name).exists());
    match managers.iter().find(|command| command.split(' ').next().is_some_and(is_installed)) {
        Some(command) => {
            let sudo = if rustix::process::geteuid().is_root() { "" } else { "sudo " };
            // A new container has no list of packages.
            let update = if command.starts_with("apt") { format!("{sudo}apt-get update && ") } else { String::new() };
            format!("install it with `{update}{sudo}{command} strace`")
        }
        None => "install it with your system's package manager".to_owned(),
    }
}

pub struct Strace {
    path: PathBuf,
}

impl Strace {
    /// Asks the strace at `path` whether it is new enough.
    pub fn probe(path: Option<PathBuf>) -> Result<Self, StraceError> {
        let path = path.ok_or(StraceError::Missing)?;
        let unusable = |reason: String| StraceError::Unusable { path: path.clone(), reason };
        let ask = |flag| match Command::new(&path).arg(flag).output() {
            Ok(output) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Err(error) => Err(unusable(error.to_string())),
        };
        if let Some([major, minor]) = version_in(&ask("-V")?).filter(|version| *version < MIN_VERSION) {
            return Err(unusable(format!("it is version {major}.{minor}")));
        }
        if !ask("-h")?.contains(PID_TRANSLATION) {
            return Err(unusable(format!("it lacks `{PID_TRANSLATION}`")));
        }
        Ok(Self { path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// From `strace -- version 6.1`.
fn version_in(banner: &str) -> Option<[u32; 2]> {
    let mut numbers = banner.split_once("version ")?.1.split(|sign: char| !sign.is_ascii_digit());
    Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
}

impl Tracer for Strace {
    /// With `--seccomp-bpf` it stops only at the calls that it prints, but misses any that another filter refuses.
    fn command(&self, isolation: Isolation) -> Vec<OsString> {
        // `?` lets an architecture lack a call.
        let calls: Vec<String> =
            TRACED_CALLS.split_whitespace().chain([THREAD_START_CALL]).map(|call| format!("?{call}")).collect();
        let trace = format!("--trace={}", calls.join(","));
        let flags = ["-f", "-q", "-y", "-ttt", "-s", MAX_STRING_BYTES, PID_TRANSLATION, &trace];
        let flags = flags.into_iter().chain((isolation == Isolation::Full).then_some("--seccomp-bpf"));
        let flags = flags.chain(["--signal=!SIGCHLD,SIGURG", "-o", "/proc/self/fd/1", "--"]);
        [self.path.clone().into()].into_iter().chain(flags.map(OsString::from)).collect()
    }
}
