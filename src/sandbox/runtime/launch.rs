//! Starts the stages of a planned sandbox, and waits until it is ready to run a program.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Seek, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::MemfdFlags;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::processes::Processes;
use super::{Dialer, Sandbox};
use crate::model::observation::{Isolation, NetworkMode};
use crate::network::Sockets;
use crate::sandbox::channel::{self, AsyncEnd, Message};
use crate::sandbox::plan::stage_config::FileSystem;
use crate::sandbox::supervisor::{Supervisor, View};
use crate::sandbox::{SandboxError, SandboxPlan, stage};

const SETUP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_UNANSWERED_SOCKETS: usize = 256;

/// The server's stdio, and the sockets of its network.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub sockets: Sockets,
    pub dialer: Dialer,
}

/// A sandbox's first processes. They need no plan yet, so they can start while it is made. They end when dropped.
pub struct Stages {
    control: OwnedFd,
    tracer: Child,
    is_ptraced: bool,
    trace: PipeReader,
}

impl Stages {
    /// `tracer` is a command that takes another as its last arguments and writes to its stdout, or nothing.
    pub fn start(isolation: Isolation, network: NetworkMode, tracer: &[OsString]) -> io::Result<Self> {
        let outer = match (isolation, network) {
            (Isolation::Full, NetworkMode::Sealed) => stage::OUTER_SEALED,
            (Isolation::Full, NetworkMode::Live) if !tracer.is_empty() => stage::OUTER_LIVE,
            _ => stage::OUTER,
        };
        let ((control, stage_end), (trace, trace_end)) = (channel::pair()?, io::pipe()?);
        let (this_program, is_ptraced) = (std::env::current_exe()?, !tracer.is_empty());
        let tracer = Command::new(&this_program)
            .arg(outer)
            .args(tracer)
            .args([this_program.as_os_str(), stage::INNER.as_ref()])
            .env_clear()
            // Without it, strace looks at /etc/localtime for each line.
            .env("TZ", "UTC0")
            .stdin(stage_end)
            .stdout(trace_end)
            .stderr(std::process::Stdio::piped())
            .process_group(0)
            .spawn()?;
        Ok(Self { control, tracer, is_ptraced, trace })
    }
}

impl SandboxPlan {
    pub fn stages(&self, tracer: &[OsString]) -> io::Result<Stages> {
        // A guarded server's sockets are relayed, so no stage sets a network up.
        let network = if self.config.guard.is_some() { NetworkMode::Live } else { self.config.network };
        Stages::start(self.config.isolation, network, tracer)
    }

    /// `read_trace` gets the tracer's output at once, and must keep reading it. The sandbox ends when it is dropped.
    pub async fn launch(
        &self,
        Stages { control, mut tracer, is_ptraced, trace }: Stages,
        read_trace: impl FnOnce(PipeReader),
    ) -> Result<(Sandbox, Pipes), SandboxError> {
        read_trace(trace);
        let (dialer, dialer_end) = channel::pair()?;
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut config = File::from(rustix::fs::memfd_create("spec", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
        config.write_all(&serde_json::to_vec(&self.config).map_err(io::Error::from)?)?;
        config.rewind()?;
        let descriptors = [config.as_fd(), dialer_end.as_fd(), stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd()];
        match channel::send(&control, &Message::Start, &descriptors) {
            // A stage that has already failed left its reason.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            sent => sent?,
        }
        let control = AsyncEnd::new(control)?;
        let (to_network, relayed) = tokio::sync::mpsc::channel(MAX_UNANSWERED_SOCKETS);
        let relayed = self.config.has_relayed_sockets().then_some(relayed);
        let mut sockets = Sockets { tcp: Vec::new(), udp: Vec::new(), relayed };
        let [stdin, stdout, stderr]: [OwnedFd; 3] = [stdin.1.into(), stdout.0.into(), stderr.0.into()];
        let ready = timeout(SETUP_TIMEOUT, await_ready(&control, &mut tracer, &mut sockets)).await;
        let ready = ready.unwrap_or_else(|_| Err(SandboxError::Setup("it did not come up in time".to_owned())));
        let Ready { root, processes, mounter } =
            ready.inspect_err(|error| tracing::debug!(%error, "the sandbox did not start"))?;
        let guard =
            self.monitor.clone().map(|monitor| root.try_clone().map(|root| (monitor, View::new(root, mounter))));
        let supervisor = Supervisor::new(&self.config, to_network, guard.transpose()?)?;
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin)?,
            stdout: pipe::Receiver::from_owned_fd(stdout)?,
            stderr: pipe::Receiver::from_owned_fd(stderr)?,
            sockets,
            dialer: Dialer { reaper: Arc::new(AsyncEnd::new(dialer)?.into()), supervisor: supervisor.clone() },
        };
        let scratch = match &self.config.files {
            FileSystem::Mounted(_) => None,
            FileSystem::Shared { scratch, .. } => Some(scratch.to_path_buf()),
        };
        let (limits, has_overlay, (exit, is_building)) =
            (self.config.limits, self.config.has_overlay(), Default::default());
        Ok((
            Sandbox {
                tracer,
                is_ptraced,
                control,
                processes,
                root,
                scratch,
                has_overlay,
                supervisor,
                limits,
                exit,
                is_building,
            },
            pipes,
        ))
    }
}

struct Ready {
    root: OwnedFd,
    processes: Processes,
    mounter: Option<OwnedFd>,
}

/// Also fills `sockets`.
async fn await_ready(control: &AsyncEnd, tracer: &mut Child, sockets: &mut Sockets) -> Result<Ready, SandboxError> {
    let mut mounter = None;
    while let Some((message, mut descriptors)) = control.receive().await? {
        match message {
            Message::Network { tcp_listeners } => {
                sockets.udp.extend(descriptors.drain(tcp_listeners..).map(UdpSocket::from));
                sockets.tcp.extend(descriptors.into_iter().map(TcpListener::from));
            }
            Message::Ready { reaper } if let (Some(processes), Some(root)) = (descriptors.pop(), descriptors.pop()) => {
                return Ok(Ready { root, processes: Processes::new(processes, reaper), mounter });
            }
            Message::Mounter => mounter = descriptors.pop(),
            other => return Err(other.into_error()),
        }
    }
    let mut message = String::new();
    if let Some(stderr) = tracer.stderr.take() {
        stderr.take(4096).read_to_string(&mut message).await?;
    }
    Err(SandboxError::TracingRefused(message.trim().lines().last().unwrap_or("it printed no error").to_owned()))
}
