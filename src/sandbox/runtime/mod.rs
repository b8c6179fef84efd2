//! The auditor's side of a running sandbox.

mod dialer;
mod fixtures;
mod launch;
mod processes;
mod quiescence;
mod sleepers;
mod snapshot;
mod timers;

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use dialer::Dialer;
pub use launch::{Pipes, Stages};
pub use quiescence::Quiescence;
use rustix::fs::{Mode, OFlags, ResolveFlags};
pub use snapshot::Snapshot;
use tokio::process::Child;
use tokio::time::timeout;

use self::processes::Processes;
use self::timers::wait_of;
use super::channel::{AsyncEnd, Message};
use super::plan::stage_config::in_upper;
use super::supervisor::Supervisor;
use super::{Limits, SandboxError, children};
use crate::model::event::Micros;
use crate::model::observation::Resource;

const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const BUILD_MEMORY_FACTOR: u64 = 4;
const MAX_READ_BYTES: u64 = 256 << 10;
const MAX_SCRATCH_FILES: usize = 20_000;

/// Dropping it kills everything inside.
pub struct Sandbox {
    /// The outer stage, or the tracer that it became.
    tracer: Child,
    is_ptraced: bool,
    control: AsyncEnd,
    root: OwnedFd,
    /// Where the server can write, if it has no root of its own.
    scratch: Option<PathBuf>,
    has_overlay: bool,
    supervisor: Arc<Supervisor>,
    processes: Processes,
    limits: Limits,
    exit: Cell<Option<Exit>>,
    /// Compilers get more memory than a server.
    pub is_building: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    #[error("exited with code {0}")]
    Code(i32),
    #[error("was killed by signal {0}")]
    Signal(i32),
    /// The sandbox ended with no message, as it does when its tracer is killed.
    #[error("vanished with its sandbox")]
    Vanished,
}

impl Sandbox {
    /// Starts the next of the request's scripts, or after them its command. The one before is killed if it still runs.
    pub async fn run_next(&mut self) -> Result<(), SandboxError> {
        self.control.send(&Message::RunNext)?;
        loop {
            match self.control.receive().await? {
                Some((Message::Started { pid }, _)) => break self.processes.program = pid,
                Some((Message::Listener, mut listener)) => self.supervisor.serve(listener.pop())?,
                Some((Message::Exited(_), _)) => {}
                Some((other, _)) => return Err(other.into_error()),
                None => return Err(SandboxError::Setup("it ended early".to_owned())),
            }
        }
        self.exit.set(None);
        Ok(())
    }

    pub fn first_stage(&self) -> Option<u32> {
        self.tracer.id()
    }

    /// Passes over the next of the request's scripts.
    pub fn skip_next(&self) -> Result<(), SandboxError> {
        Ok(self.control.send(&Message::SkipNext)?)
    }

    /// Resolves once the current program's first process has ended. Its children may live on.
    pub async fn exited(&self) -> Exit {
        if let Some(exit) = self.exit.get() {
            return exit;
        }
        let exit = match self.control.receive().await {
            Ok(Some((Message::Exited(exit), _))) => exit,
            _ => Exit::Vanished,
        };
        tracing::debug!(?exit, "the program ended");
        self.exit.set(Some(exit));
        exit
    }

    /// Returns once the server has been sent SIGTERM, since until then it looks as if it had nothing left to do.
    pub async fn terminate(&self) {
        // If the reaper is gone, so is the server.
        let _ = self.control.send(&Message::Terminate);
        while let Ok(Ok(Some((Message::Exited(exit), _)))) = timeout(STOP_TIMEOUT, self.control.receive()).await {
            self.exit.set(Some(exit));
        }
    }

    /// Whether a thread waits for a timer.
    pub fn is_sleeping(&self, thread: u32) -> bool {
        wait_of(&self.processes, thread, thread).timer().is_some()
    }

    /// What the supervisor could not give the server, as the message of a gap.
    pub fn shortfall(&self) -> Option<&'static str> {
        self.supervisor.shortfall()
    }

    /// Where a change to `path` is kept. `None` where one would outlive the sandbox.
    fn stored_at(&self, path: &Path) -> Option<PathBuf> {
        match &self.scratch {
            Some(scratch) if !path.starts_with(scratch) => self.has_overlay.then(|| in_upper(scratch, path)),
            _ => Some(path.to_owned()),
        }
    }

    /// The limit that the server has exceeded, if any.
    pub fn breach(&self) -> Option<(Resource, String)> {
        let Limits { memory_mib, disk_mib, processes } = self.limits;
        let memory_mib = memory_mib.saturating_mul(if self.is_building { BUILD_MEMORY_FACTOR } else { 1 });
        let usage = self.processes.usage();
        if usage.processes > processes {
            Some((Resource::Processes, format!("ran more than {processes} processes at once")))
        } else if usage.threads > self.limits.threads() {
            Some((Resource::Processes, format!("ran more than {} threads at once", self.limits.threads())))
        } else if usage.memory_bytes >> 20 > memory_mib
            && (usage.processes == 1 || self.processes.proportional_memory() >> 20 > memory_mib)
        {
            Some((Resource::Memory, format!("used more than {memory_mib} MiB of memory")))
        } else {
            self.is_disk_full().then(|| (Resource::Disk, format!("filled the sandbox's disk of {disk_mib} MiB")))
        }
    }

    fn is_disk_full(&self) -> bool {
        match &self.scratch {
            Some(scratch) => holds_more_than(scratch, self.limits.disk_mib << 20),
            None => rustix::fs::fstatvfs(&self.root).is_ok_and(|disk| disk.f_bavail == 0 || disk.f_favail == 0),
        }
    }

    /// The start of a regular file, as the server sees it.
    pub fn read_file(&self, path: &str) -> Option<Vec<u8>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOATIME | OFlags::NOCTTY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let open = |path: &Path| rustix::fs::openat2(&self.root, path, flags, Mode::empty(), resolve).ok();
        let file =
            File::from(self.stored_at(path.as_ref()).and_then(|stored| open(&stored)).or_else(|| open(path.as_ref()))?);
        file.metadata().ok().filter(Metadata::is_file)?;
        let mut content = Vec::new();
        file.take(MAX_READ_BYTES).read_to_end(&mut content).ok()?;
        Some(content)
    }

    /// When a file that the plan wrote was first read, from its access time.
    pub fn read_time(&self, path: &str) -> Option<Micros> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let path = self.stored_at(path.as_ref())?;
        let file =
            rustix::fs::openat2(&self.root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve).ok()?;
        let times = File::from(file).metadata().ok()?;
        let read = times.accessed().ok()?;
        let since_epoch = read.duration_since(std::time::UNIX_EPOCH).ok()?;
        (read > times.modified().ok()?).then_some(since_epoch.as_micros() as Micros)
    }

    /// Kills what is left. Returns whether the tracer exited cleanly, so that its trace is complete.
    pub async fn stop(&mut self) -> bool {
        self.control.hang_up();
        let ended = async {
            while let Ok(Some(_)) = self.control.receive().await {}
            self.tracer.wait().await
        };
        let Ok(status) = timeout(STOP_TIMEOUT, ended).await else {
            tracing::debug!("the sandbox did not stop in time, so its tracer is killed");
            let _ = self.tracer.kill().await;
            return false;
        };
        status.is_ok_and(|status| status.success())
    }
}

fn holds_more_than(folder: &Path, max_bytes: u64) -> bool {
    let (mut pending, mut files, mut bytes) = (vec![folder.to_owned()], 0, 0);
    while let Some(folder) = pending.pop() {
        for (entry, path) in children(&folder).filter_map(|path| path.symlink_metadata().ok().zip(Some(path))) {
            (files, bytes) = (files + 1, bytes + entry.blocks() * 512);
            if files > MAX_SCRATCH_FILES || bytes >= max_bytes {
                return true;
            }
            pending.extend(entry.is_dir().then_some(path));
        }
    }
    false
}
