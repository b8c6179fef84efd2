//! The auditor's side of a running sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Seek, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{MemfdFlags, Mode, OFlags, ResolveFlags};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::channel::{self, Message};
use super::processes::Processes;
use super::timers::{Wait, wait_of};
use super::{Blueprint, Limits, SandboxError, stage};
use crate::model::event::Micros;
use crate::model::observation::Resource;

const SETUP_TIME: Duration = Duration::from_secs(30);
const TIME_TO_DIE: Duration = Duration::from_secs(5);

/// Dropping it kills everything inside.
pub struct Sandbox {
    tracer: Child,
    control: UnixStream,
    root: OwnedFd,
    pub(super) processes: Processes,
    limits: Limits,
    exit: std::cell::Cell<Option<Exit>>,
}

/// The ways in and out of a sandbox.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub tcp: Vec<TcpListener>,
    pub udp: Vec<UdpSocket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The sandbox ended without a word, as it does when its tracer is killed.
    Vanished,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(signal) => write!(formatter, "was killed by signal {signal}"),
            Self::Vanished => write!(formatter, "vanished with its sandbox"),
        }
    }
}

impl Blueprint {
    /// `tracer` is a command that takes another as its last arguments and writes to its stdout. `read_trace` gets
    /// that output at once, and must keep reading it. The sandbox dies with the thread that calls this.
    pub async fn launch(
        &self,
        tracer: &[OsString],
        read_trace: impl FnOnce(PipeReader),
    ) -> Result<(Sandbox, Pipes), SandboxError> {
        let (control, stage_end) = channel::pair()?;
        let (stdin, stdout, stderr, trace) = (io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?);
        let mut spec = File::from(rustix::fs::memfd_create("spec", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
        spec.write_all(&serde_json::to_vec(&self.spec).map_err(io::Error::from)?)?;
        spec.rewind()?;
        channel::send(&control, &Message::Start, &[spec.as_fd(), stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd()])?;
        rustix::io::ioctl_fionbio(&control, true).map_err(io::Error::from)?;
        let control = UnixStream::from_std(control.into())?;

        let this_program = std::env::current_exe()?;
        let mut tracer = Command::new(&this_program)
            .arg(stage::OUTER)
            .args(tracer)
            .args([this_program.as_os_str(), stage::INNER.as_ref()])
            .env_clear()
            .stdin(stage_end)
            .stdout(trace.1)
            .stderr(std::process::Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        read_trace(trace.0);

        let started = timeout(SETUP_TIME, self.await_start(&control, &mut tracer)).await;
        let started = started.map_err(|_| SandboxError::Setup("it did not come up in time".to_owned()))??;
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin.1.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.0.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.0.into())?,
            tcp: started.tcp,
            udp: started.udp,
        };
        let processes = Processes::new(started.processes);
        let limits = self.spec.limits;
        Ok((Sandbox { tracer, control, root: started.root, processes, limits, exit: None.into() }, pipes))
    }

    async fn await_start(&self, control: &UnixStream, tracer: &mut Child) -> Result<Started, SandboxError> {
        let (mut tcp, mut udp) = (Vec::new(), Vec::new());
        while let Some((message, mut descriptors)) = receive(control).await? {
            match message {
                Message::Network { tcp_listeners } => {
                    udp.extend(descriptors.drain(tcp_listeners..).map(UdpSocket::from));
                    tcp.extend(descriptors.into_iter().map(TcpListener::from));
                }
                Message::Started if let (Some(processes), Some(root)) = (descriptors.pop(), descriptors.pop()) => {
                    return Ok(Started { tcp, udp, root, processes });
                }
                Message::NamespacesRefused(reason) => return Err(SandboxError::NamespacesRefused(reason)),
                Message::SetupFailed(reason) => return Err(SandboxError::Setup(reason)),
                Message::ExecFailed(reason) => {
                    return Err(SandboxError::NotRunnable { program: self.spec.program.clone(), reason });
                }
                other => return Err(SandboxError::Setup(format!("unexpected message {other:?}"))),
            }
        }
        let mut complaint = String::new();
        if let Some(stderr) = tracer.stderr.take() {
            stderr.take(4096).read_to_string(&mut complaint).await?;
        }
        Err(SandboxError::TracingRefused(complaint.trim().lines().last().unwrap_or("it said nothing").to_owned()))
    }
}

struct Started {
    tcp: Vec<TcpListener>,
    udp: Vec<UdpSocket>,
    root: OwnedFd,
    processes: OwnedFd,
}

async fn receive(control: &UnixStream) -> io::Result<Option<(Message, Vec<OwnedFd>)>> {
    control.async_io(Interest::READABLE, || channel::receive(control)).await
}

impl Sandbox {
    /// Resolves once the server's first process has ended. Its children may live on.
    pub async fn exited(&self) -> Exit {
        if let Some(exit) = self.exit.get() {
            return exit;
        }
        let exit = match receive(&self.control).await {
            Ok(Some((Message::Exited { code: Some(code), .. }, _))) => Exit::Code(code),
            Ok(Some((Message::Exited { signal: Some(signal), .. }, _))) => Exit::Signal(signal),
            _ => Exit::Vanished,
        };
        self.exit.set(Some(exit));
        exit
    }

    /// Sends the server SIGTERM.
    pub fn terminate(&self) {
        // If the reaper is gone, so is the server.
        let _ = channel::send(&self.control, &Message::Terminate, &[]);
    }

    /// Whether a thread waits for a timer.
    pub fn is_sleeping(&self, thread: u32) -> bool {
        matches!(wait_of(&self.processes, thread, thread), Wait::Sleep(_) | Wait::Timeout(_))
    }

    /// The limit that the server is past, if any.
    pub fn breach(&self) -> Option<(Resource, String)> {
        let Limits { memory_mib, disk_mib, processes } = self.limits;
        let usage = self.processes.usage();
        let disk_is_full = rustix::fs::fstatvfs(&self.root).is_ok_and(|disk| disk.f_bavail == 0 || disk.f_favail == 0);
        if usage.processes > processes {
            Some((Resource::Processes, format!("ran more than {processes} processes at once")))
        } else if usage.threads > self.limits.threads() {
            Some((Resource::Processes, format!("ran more than {} threads at once", self.limits.threads())))
        } else if usage.memory_bytes >> 20 > memory_mib {
            Some((Resource::Memory, format!("used more than {memory_mib} MiB of memory")))
        } else {
            disk_is_full.then(|| (Resource::Disk, format!("filled the sandbox's disk of {disk_mib} MiB")))
        }
    }

    /// When a file that the plan wrote was first read, by the kernel's own record.
    pub fn read_time(&self, path: &str) -> Option<Micros> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let file =
            rustix::fs::openat2(&self.root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve).ok()?;
        let times = File::from(file).metadata().ok()?;
        let read = times.accessed().ok()?;
        let since_epoch = read.duration_since(std::time::UNIX_EPOCH).ok()?;
        (read > times.modified().ok()?).then_some(since_epoch.as_micros() as Micros)
    }

    /// Kills what is left. Returns whether the tracer lived to see the end.
    pub async fn stop(&mut self) -> bool {
        let _ = rustix::net::shutdown(&self.control, rustix::net::Shutdown::Write);
        match timeout(TIME_TO_DIE, self.tracer.wait()).await {
            Ok(status) => status.is_ok_and(|status| status.success()),
            Err(_) => {
                let _ = self.tracer.kill().await;
                false
            }
        }
    }
}
