//! `mcp-behave discover`

use anyhow::Context;

use super::{Status, config, fleet, output};
use crate::configs::Entry;
use crate::discovery;

#[derive(clap::Args)]
pub struct Args {
    /// Also audit the likeliest server
    #[arg(long, conflicts_with = "audit_all")]
    audit: bool,
    /// Also audit each server
    #[arg(long)]
    audit_all: bool,
    #[command(flatten)]
    root: config::Root,
    #[command(flatten)]
    fleet: fleet::Args,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    anyhow::ensure!(args.audit || args.audit_all || !args.fleet.remote, "`--remote` needs `--audit` or `--audit-all`");
    args.output.discard_old_report()?;
    let root = &args.root.path;
    let running =
        discovery::running(root, &[]).with_context(|| format!("cannot read {}", root.join("proc").display()))?;
    let (configs, status) = config::read(&config::found_below(root)?);
    let mut entries = merged(running, configs.concat());
    args.root.name_machine(&mut entries);
    let max_audits = if args.audit_all { entries.len() } else { args.audit.into() };
    let are_together = |one: usize, other: usize| {
        entries[one].origin.client.is_some() && entries[one].shares_agent_with(&entries[other])
    };
    let observations = args.fleet.observe(&entries, max_audits, &are_together, args.output.verbose)?;
    Ok(gate.deliver_all(&observations, &are_together)?.or(status))
}

/// Merges each process into the config entry that started it. Running servers come first.
fn merged(running: Vec<Entry>, mut configured: Vec<Entry>) -> Vec<Entry> {
    let mut all = Vec::new();
    for process in running {
        match configured.iter().position(|entry| entry.has_started(&process)) {
            Some(at) => {
                let mut entry = configured.remove(at);
                let (own, origin) = (&mut entry.origin, process.origin);
                (own.process, own.container, own.tunnels) = (origin.process, origin.container, origin.tunnels);
                all.push(entry);
            }
            None => all.push(process),
        }
    }
    all.extend(configured);
    all
}
