//! Enters the server's namespaces and forks their first process.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;

use anyhow::Context;
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::reaper;
use crate::sandbox::channel::{self, Message};
use crate::sandbox::{Spec, sys};

pub fn run() -> anyhow::Result<()> {
    // Stdout is the trace's pipe, and stderr the tracer's. Nothing from here on may hold either.
    let nowhere = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    rustix::stdio::dup2_stderr(&nowhere)?;

    let Some((Message::Start, descriptors)) = channel::receive(io::stdin())? else { return Ok(()) };
    let [spec, stdio @ ..]: [OwnedFd; 4] = descriptors.try_into().ok().context("the start message is incomplete")?;
    let spec: Spec = serde_json::from_reader(BufReader::new(File::from(spec)))?;

    super::enter_namespaces(
        UnshareFlags::NEWNS
            | UnshareFlags::NEWPID
            | UnshareFlags::NEWIPC
            | UnshareFlags::NEWUTS
            | UnshareFlags::NEWCGROUP,
    )?;
    let Some(first_process) = sys::fork()? else { return reaper::run(&spec, stdio) };
    drop(stdio);
    waitpid(Some(first_process), WaitOptions::empty())?;
    Ok(())
}
