//! `mcp-behave config [FILE…]`

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Status, fleet, output, read_each};
use crate::configs::{self, ConfigFile, ConfigLocations, Entry};

#[derive(clap::Args)]
pub struct Args {
    /// A config, a project's folder, JSON, or `-` for stdin [default: all that are found]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Also audit each server in the sandbox, with the config's secrets swapped for canaries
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
    let (configs, status) =
        if args.files.is_empty() { read(&found_below(&args.root.path)?) } else { read_named(&args.files) };
    args.output.discard_old_report()?;
    if configs.is_empty() && status != Status::Passed {
        return Ok(status);
    }
    let entries = configs.concat();
    let observations = args.fleet.observe(&entries, if args.run { entries.len() } else { 0 }, args.output.verbose)?;
    Ok(gate.deliver_all(&observations, &|one, other| entries[one].shares_agent_with(&entries[other]))?.or(status))
}

fn read_named(words: &[String]) -> (Vec<Vec<Entry>>, Status) {
    let (mut all, mut worst) = (Vec::new(), Status::Passed);
    for word in words {
        let sources = ConfigFile::named(word);
        let (configs, status) = read(&sources);
        if status == Status::Passed && configs.iter().all(Vec::is_empty) {
            // Inline JSON may hold a secret.
            let inline = sources.iter().find(|source| source.inline.is_some());
            let name = inline.map_or(word.clone(), |source| source.path.display().to_string());
            output::warn(&format!("no MCP server was found in {name}"));
        }
        all.extend(configs);
        worst = worst.or(status);
    }
    (all, worst)
}

pub fn found_below(root: &Path) -> anyhow::Result<Vec<ConfigFile>> {
    Ok(ConfigLocations::of_this_user(root).context("cannot find the working folder")?.all())
}

pub fn read(sources: &[ConfigFile]) -> (Vec<Vec<Entry>>, Status) {
    read_each(sources, |source| {
        configs::read(source).with_context(|| format!("cannot read a config from {}", source.path.display()))
    })
}
