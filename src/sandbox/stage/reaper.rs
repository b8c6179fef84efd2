//! The parent of every process in the sandbox. It starts programs when the auditor says, reaps, and leaves none behind.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::confine;
use crate::sandbox::channel::{self, Message};
use crate::sandbox::plan::stage_config::{Program, StageConfig};
use crate::sandbox::{Exit, SandboxError, sys};

/// How long an orphan may stay a zombie.
const REAPING_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub fn run(config: &StageConfig, [dialer, stdio @ ..]: [OwnedFd; 4]) -> anyhow::Result<()> {
    // With no tracer above it (for a package manager) it already leads a group, and `setsid` would fail.
    if process::getpid().is_init() || process::getpgrp() != process::getpid() {
        process::setsid()?;
    }
    let (root, processes) = (File::open("/")?, File::open("/proc")?);
    let ready = Message::Ready { reaper: std::process::id() };
    channel::send(io::stdin(), &ready, &[root.as_fd(), processes.as_fd()])?;
    let result = serve(config, Some(dialer), Some(stdio));
    // For process 1 of a namespace, the kernel does this at its exit.
    if !process::getpid().is_init() {
        kill_descendants();
    }
    result
}

fn serve(config: &StageConfig, mut dialer: Option<OwnedFd>, mut stdio: Option<[OwnedFd; 3]>) -> anyhow::Result<()> {
    let control = io::stdin();
    let mut programs = config.programs.iter().peekable();
    let mut current: Option<(Pid, Option<OwnedFd>)> = None;
    loop {
        let exit = current.as_ref().and_then(|(_, exit)| exit.as_ref());
        let watched = [control.as_fd()].into_iter().chain(dialer.iter().chain(exit).map(AsFd::as_fd));
        let mut watched: Vec<PollFd<'_>> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&REAPING_PERIOD));
        let is_ready = |index: usize| watched.get(index).is_some_and(|fd| !fd.revents().is_empty());
        let (has_message, wants_socket) = (is_ready(0), is_ready(1));
        while let Ok(Some((child, status))) = process::wait(WaitOptions::NOHANG) {
            if current.take_if(|(pid, _)| *pid == child).is_some() {
                let exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                channel::send(&control, &Message::Exited(exit.unwrap_or(Exit::Vanished)), &[])?;
            }
        }
        dialer.take_if(|dialer| wants_socket && !hand_over_socket(dialer));
        let signal = |signal| current.as_ref().map(|(pid, _)| process::kill_process_group(*pid, signal));
        match if has_message { channel::receive(&control)? } else { continue } {
            Some((Message::Terminate, _)) => {
                signal(Signal::TERM);
                channel::send(&control, &Message::Terminate, &[])?;
            }
            Some((Message::SkipNext, _)) => {
                signal(Signal::KILL);
                programs.next();
            }
            Some((Message::RunNext, _)) => {
                signal(Signal::KILL);
                let program = programs.next().context("no program is left")?;
                let [stdin, stdout, stderr] = stdio.as_ref().context("no program is left")?;
                let null = OwnedFd::from(File::open("/dev/null")?);
                // Only the server speaks the protocol.
                let own = if programs.peek().is_none() { [stdin, stdout, stderr] } else { [&null, stderr, stderr] };
                let reply = spawn(config, program, own)?;
                if let Message::Started { pid } = reply {
                    current =
                        Pid::from_raw(pid as i32).map(|pid| (pid, process::pidfd_open(pid, PidfdFlags::empty()).ok()));
                }
                stdio.take_if(|_| programs.peek().is_none());
                channel::send(&control, &reply, &[])?;
            }
            _ => return Ok(()),
        }
    }
}

/// Returns whether the auditor may ask again.
fn hand_over_socket(dialer: &OwnedFd) -> bool {
    let Ok(Some((request @ Message::Socket { is_ipv6 }, _))) = channel::receive(dialer) else { return false };
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None);
    channel::send(dialer, &request, &socket.iter().map(AsFd::as_fd).collect::<Vec<_>>()).is_ok()
}

fn spawn(config: &StageConfig, program: &Program, stdio: [&OwnedFd; 3]) -> anyhow::Result<Message> {
    // The child's end closes when its exec succeeds.
    let (mut failure, mut report) = io::pipe()?;
    let Some(child) = sys::fork()? else {
        let error = match become_program(config, program, stdio) {
            Ok(error) => SandboxError::NotRunnable { program: program.path.clone(), reason: error.to_string() },
            Err(error) => SandboxError::Setup(format!("{error:#}")),
        };
        let _ = report.write_all(&serde_json::to_vec(&Message::Failed(error))?);
        std::process::exit(1);
    };
    drop(report);
    let mut message = Vec::new();
    failure.read_to_end(&mut message)?;
    Ok(serde_json::from_slice(&message).unwrap_or(Message::Started { pid: child.as_raw_pid() as u32 }))
}

/// Returns only if that fails: `Ok` with the error of the exec itself.
fn become_program(
    config: &StageConfig,
    program: &Program,
    [stdin, stdout, stderr]: [&OwnedFd; 3],
) -> anyhow::Result<io::Error> {
    let Program { path, script } = program;
    process::setpgid(None, None)?;
    let control = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(stdin).and(rustix::stdio::dup2_stdout(stdout)).and(rustix::stdio::dup2_stderr(stderr))?;
    std::env::set_current_dir(&script.folder).context("entering the working folder")?;
    sys::close_others_on_exec()?;
    confine::apply(config, &control)?;
    let mut command = Command::new(path);
    command.arg0(&script.command[0]).args(&script.command[1..]);
    Ok(command.env_clear().envs(&config.variables).envs(&script.variables).exec())
}

/// Orphans become the reaper's children, so killing those until none is left reaches all.
fn kill_descendants() {
    loop {
        let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        for child in children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
            // A whole group dies at once, however fast it forks.
            let _ = match process::getpgid(Some(child)) {
                Ok(group) if group != process::getpid() => process::kill_process_group(group, Signal::KILL),
                _ => process::kill_process(child, Signal::KILL),
            };
        }
        if process::wait(WaitOptions::empty()).is_err() {
            return;
        }
        // Thousands of zombies must not each cost a round.
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}
