//! Builds the server's namespaces and file system, and becomes or forks its reaper.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;

use anyhow::Context;
use rustix::process::{self, WaitOptions, waitpid};
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::mounter::Mounter;
use super::{confine, mounts, reaper, scratch};
use crate::sandbox::channel::{self, Message};
use crate::sandbox::plan::file_tree::HOST_NAME;
use crate::sandbox::plan::mount_steps::MountStep;
use crate::sandbox::plan::stage_config::{FileSystem, StageConfig};
use crate::sandbox::sys;

pub fn run() -> anyhow::Result<()> {
    // Stdout is the trace's pipe, and stderr the tracer's. Nothing from here on may hold either.
    let null = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;

    let Some((Message::Start, descriptors)) = channel::receive(io::stdin())? else { return Ok(()) };
    let [config, others @ ..]: [OwnedFd; 5] = descriptors.try_into().ok().context("the start message is incomplete")?;
    let config: StageConfig = serde_json::from_str(&io::read_to_string(File::from(config))?)?;
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    match &config.files {
        FileSystem::Mounted(steps) => in_namespaces(&config, steps, others),
        FileSystem::Shared { scratch, contents, .. } => {
            // With no pid namespace to end, the reaper must outlive its parents in order to clear up.
            process::set_parent_process_death_signal(None)?;
            process::set_child_subreaper(Some(process::getpid()))?;
            let _folder = scratch::Folder::create(scratch, contents).context("making a scratch folder")?;
            reaper::run(&config, others)
        }
    }
}

fn in_namespaces(config: &StageConfig, steps: &[MountStep], descriptors: [OwnedFd; 4]) -> anyhow::Result<()> {
    use UnshareFlags as New;
    let ids = config.image.as_ref().map(|image| image.ids);
    // A guarded server has no outer stage to take the network away.
    let network = if config.guard.is_some() { New::NEWNET } else { New::empty() };
    super::enter_namespaces(New::NEWNS | New::NEWPID | New::NEWIPC | New::NEWUTS | New::NEWCGROUP | network, ids)?;
    super::die_with_parent()?;
    let mounter = (config.guard.is_some() && config.image.is_none()).then(Mounter::new).transpose()?;
    if let Some(first_process) = sys::fork()? {
        drop(descriptors);
        mounter.map(|mounter| mounter.serve(first_process)).transpose()?;
        return Ok(waitpid(Some(first_process), WaitOptions::empty()).map(drop)?);
    }
    drop(mounter);
    super::die_with_parent()?;
    // With a namespace of its own, a server could mount a secret under an innocent name. The limit is per namespace.
    let _ = fs::write("/proc/sys/user/max_user_namespaces", "0");
    rustix::system::sethostname(HOST_NAME.as_bytes()).context(super::Refused("sethostname"))?;
    mounts::build_root(steps, config.image.as_ref(), config.limits.disk_mib)?;
    // One unusable capability stays with the reaper. The kernel then denies the server, which has none, access to
    // the reaper's memory and descriptors.
    confine::drop_capabilities(CapabilitySet::LEASE).context("dropping capabilities")?;
    reaper::run(config, descriptors)
}
