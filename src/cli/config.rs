//! `mcp-behave config [FILE…]`

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Status, fleet, output, read_each};
use crate::configs::{self, Entry, Places, Source};

#[derive(clap::Args)]
pub struct Args {
    /// A config, a project's folder, JSON, or `-` for stdin [default: all that are found]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Also audit each server in the sandbox, with the config's secrets swapped for decoys
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    root: Root,
    #[command(flatten)]
    fleet: fleet::Args,
    #[command(flatten)]
    output: output::Args,
}

#[derive(clap::Args)]
pub struct Root {
    /// Read `/etc`, `/proc` and `/var` below this folder
    #[arg(long = "root", value_name = "DIR", env = "MCP_BEHAVE_ROOT", default_value = "/", hide_default_value = true)]
    pub path: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    anyhow::ensure!(args.run || !args.fleet.remote, "`--remote` needs `--run`");
    let named = args.files.iter().flat_map(|word| Source::named(word));
    let sources = if args.files.is_empty() { found_below(&args.root.path)? } else { named.collect() };
    let (configs, status) = read(&sources);
    if configs.is_empty() && status != Status::Passed {
        return Ok(status);
    }
    let entries = configs.concat();
    let observations = args.fleet.observe(&entries, if args.run { entries.len() } else { 0 }, args.output.verbose)?;
    Ok(gate.deliver_all(&observations, &|one, other| entries[one].is_beside(&entries[other]))?.or(status))
}

pub fn found_below(root: &Path) -> anyhow::Result<Vec<Source>> {
    Ok(Places::of_this_user(root).context("cannot find the working folder")?.all())
}

pub fn read(sources: &[Source]) -> (Vec<Vec<Entry>>, Status) {
    read_each(sources, |it| {
        configs::read(it).with_context(|| format!("cannot read a config from {}", it.path.display()))
    })
}
