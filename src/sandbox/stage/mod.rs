//! The processes between the auditor and the server. Each is this binary again, because a process that has threads
//! cannot enter a user namespace.
//!
//! ```text
//! auditor ─► outer (the tracer's namespaces) ─► strace ─► inner (the server's namespaces) ─► reaper ─► server
//! ```
//! Without full isolation there are no namespaces: the outer stage becomes strace, and the inner stage is the reaper.
//! A stage's stdin is the control socket.

mod confine;
mod filter;
mod image_root;
mod inner;
mod listener;
mod mounter;
mod mounts;
mod netlink;
mod outer;
mod reaper;
mod scratch;
mod seccomp;

use std::ffi::OsString;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;
use rustix::process::{self, Signal};
use rustix::thread::UnshareFlags;

use super::channel::{self, Message};
use super::{SandboxError, sys};

pub(super) const OUTER: &str = "__sandbox-outer";
pub(super) const OUTER_LIVE: &str = "__sandbox-outer-live";
pub(super) const OUTER_SEALED: &str = "__sandbox-outer-sealed";
pub(super) const INNER: &str = "__sandbox-inner";

/// Marks a step that fails where the system forbids namespaces.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(&'static str);

/// Runs the stage that the arguments name, if they name one.
pub fn run_if_asked(arguments: &[OsString]) -> Option<ExitCode> {
    let result = match arguments.get(1)?.to_str()? {
        OUTER => outer::become_tracer(&arguments[2..]),
        OUTER_LIVE => {
            enter_namespaces(UnshareFlags::empty(), None).and_then(|()| outer::trace_in_pid_namespace(&arguments[2..]))
        }
        OUTER_SEALED => outer::seal_network().and_then(|()| outer::trace_in_pid_namespace(&arguments[2..])),
        INNER => inner::run(),
        _ => return None,
    };
    let Err(error) = result else { return Some(ExitCode::SUCCESS) };
    let report = if error.is::<Refused>() { SandboxError::NamespacesRefused } else { SandboxError::Setup };
    // If this fails the auditor is gone, and nobody is left to tell.
    let _ = channel::send(io::stdin(), &Message::Failed(report(format!("{error:#}"))), &[]);
    Some(ExitCode::FAILURE)
}

/// Enters a new user namespace, together with `others`. The user stays the same, and inside has `ids` if given.
fn enter_namespaces(others: UnshareFlags, ids: Option<(u32, u32)>) -> anyhow::Result<()> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    let (inner_user, inner_group) = ids.unwrap_or((user, group));
    sys::enter_new_namespaces(UnshareFlags::NEWUSER | others).context(Refused("unshare"))?;
    fs::write("/proc/self/setgroups", "deny").context(Refused("setgroups"))?;
    fs::write("/proc/self/uid_map", format!("{inner_user} {user} 1")).context(Refused("uid_map"))?;
    fs::write("/proc/self/gid_map", format!("{inner_group} {group} 1")).context(Refused("gid_map"))
}

/// A change of credentials undoes this. If the parent is already dead, the closed control socket ends the stage.
fn die_with_parent() -> anyhow::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL)).context("asking to die with the parent")
}
