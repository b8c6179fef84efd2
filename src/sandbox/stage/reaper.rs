//! Process 1 of the sandbox. It gives up its privileges, starts the server and reaps. When it ends, the kernel kills
//! every other process there.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{mounts, seccomp};
use crate::sandbox::channel::{self, Message};
use crate::sandbox::layout::HOST_NAME;
use crate::sandbox::{Limits, Spec, sys};

pub fn run(spec: &Spec, [stdin, stdout, stderr]: [OwnedFd; 3]) -> anyhow::Result<()> {
    super::die_with_parent()?;
    // With a namespace of its own, a server could mount a secret under an innocent name. The limit is per namespace.
    let _ = fs::write("/proc/sys/user/max_user_namespaces", "0");
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    rustix::system::sethostname(HOST_NAME.as_bytes())?;
    mounts::build_root(&spec.steps, spec.limits.disk_mib)?;
    std::env::set_current_dir(&*spec.working_folder).context("entering the working folder")?;
    let (root, processes) = (File::open("/")?, File::open("/proc")?);

    process::setsid()?;
    set_limits(&spec.limits)?;
    drop_capabilities().context("dropping capabilities")?;
    seccomp::install().context("installing the seccomp filter")?;
    sys::close_others_on_exec()?;

    let mut command = Command::new(&spec.program);
    command.arg0(&spec.command[0]).args(&spec.command[1..]).env_clear().envs(&spec.variables);
    let started = command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).spawn();
    drop(command);
    let server = match started {
        Ok(server) => Pid::from_child(&server),
        Err(error) => return Ok(channel::send(io::stdin(), &Message::ExecFailed(error.to_string()), &[])?),
    };
    channel::send(io::stdin(), &Message::Started, &[root.as_fd(), processes.as_fd()])?;
    std::thread::spawn(move || obey_auditor(server));
    while let Ok(Some((child, status))) = process::wait(WaitOptions::empty()) {
        if child == server {
            let exit = Message::Exited { code: status.exit_status(), signal: status.terminating_signal() };
            channel::send(io::stdin(), &exit, &[])?;
        }
    }
    Ok(())
}

fn obey_auditor(server: Pid) {
    while let Ok(Some((Message::Terminate, _))) = channel::receive(io::stdin()) {
        let _ = process::kill_process_group(server, Signal::TERM);
    }
    std::process::exit(0);
}

/// Backstops for the time between two looks of the auditor's watchdog.
fn set_limits(limits: &Limits) -> io::Result<()> {
    // Runtimes reserve far more than they touch, hence the headroom. A limit on address space would break Node.
    let data = limits.memory_mib.saturating_add(8192).saturating_mul(1 << 20);
    let file = limits.disk_mib.saturating_add(1).saturating_mul(1 << 20);
    let tasks = limits.threads().saturating_mul(2);
    for (resource, most) in
        [(Resource::Data, data), (Resource::Fsize, file), (Resource::Nproc, tasks), (Resource::Core, 0)]
    {
        let most = Some(process::getrlimit(resource).maximum.map_or(most, |ceiling| ceiling.min(most)));
        process::setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

fn drop_capabilities() -> io::Result<()> {
    for bit in 0..64 {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(rustix::io::Errno::INVAL) => break,
            other => other?,
        }
    }
    // One unusable capability stays with the reaper and is lost on exec. The kernel then denies the server, which
    // has none, access to the reaper's memory and descriptors.
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: CapabilitySet::LEASE, inheritable: none },
    )?;
    Ok(thread::set_no_new_privs(true)?)
}
