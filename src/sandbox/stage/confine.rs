//! What a process gives up just before it becomes the server.

use std::io;
use std::os::fd::OwnedFd;

use anyhow::{Context, ensure};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{listener, seccomp};
use crate::model::observation::Isolation;
use crate::sandbox::plan::landlock_rules::Grant;
use crate::sandbox::plan::stage_config::{FileSystem, StageConfig};

/// The first version that confines signals. Newer rights are about sockets, which the seccomp filter refuses anyway.
pub const LANDLOCK: ABI = ABI::V6;

pub fn apply(config: &StageConfig, control: &OwnedFd) -> anyhow::Result<()> {
    set_limits(config).context("setting limits")?;
    if config.isolation == Isolation::None {
        return seccomp::protect_the_trace().context("installing the seccomp filter");
    }
    drop_capabilities(CapabilitySet::empty()).context("dropping capabilities")?;
    match (&config.files, &config.guard) {
        (FileSystem::Shared { scratch, grants, .. }, _) if config.isolation == Isolation::Restricted => {
            apply_landlock(grants.iter().chain([&Grant::Write(scratch.clone())])).context("applying Landlock")?;
        }
        (_, Some(grants)) if config.image.is_none() => apply_landlock(grants.iter()).context("applying Landlock")?,
        _ => {}
    }
    let is_supervised = listener::install(config, control)?;
    seccomp::install(config, is_supervised).context("installing the seccomp filter")
}

/// Backstops for the time between two checks of the auditor's watchdog.
fn set_limits(config: &StageConfig) -> io::Result<()> {
    let limits = &config.limits;
    // Runtimes reserve far more than they touch, hence the headroom. A limit on address space would break Node.
    let data = limits.memory_mib.saturating_add(8192).saturating_mul(1 << 20);
    let file = limits.disk_mib.saturating_add(1).saturating_mul(1 << 20);
    // Outside a user namespace, this would count all of the user's processes.
    let tasks = (config.isolation == Isolation::Full).then_some((Resource::Nproc, limits.threads().saturating_mul(2)));
    // A guarded server does real work, of any size.
    let sizes = [(Resource::Data, data), (Resource::Fsize, file)].into_iter().filter(|_| config.guard.is_none());
    for (resource, limit) in sizes.chain([(Resource::Core, 0)]).chain(tasks) {
        let limit = Some(process::getrlimit(resource).maximum.map_or(limit, |ceiling| ceiling.min(limit)));
        process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

/// `kept` stays permitted but not effective, until the next exec.
pub fn drop_capabilities(kept: CapabilitySet) -> io::Result<()> {
    // This ends at the last capability, or at once without the right to do it. No exec can gain one either way.
    let _ = (0..64)
        .try_for_each(|bit| thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)));
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: kept, inheritable: none })?;
    Ok(thread::set_no_new_privs(true)?)
}

fn apply_landlock<'g>(grants: impl Iterator<Item = &'g Grant>) -> anyhow::Result<()> {
    let all = AccessFs::from_all(LANDLOCK);
    let mut rules = Ruleset::default().handle_access(all)?.scope(Scope::from_all(LANDLOCK))?.create()?;
    for grant in grants {
        let (path, access) = match grant {
            Grant::Read(path) => (path, AccessFs::from_read(LANDLOCK)),
            Grant::List(path) => (path, AccessFs::ReadDir.into()),
            Grant::Write(path) => (path, all),
        };
        rules = rules.add_rules(path_beneath_rules([&**path], access))?;
    }
    ensure!(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "this kernel does not have it");
    Ok(())
}
