//! `mcp-behave config [FILE…]`

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Status, fleet, output, print_error, read_each};
use crate::configs::{self, ConfigFile, Entry};
use crate::model::origin::this_machine;
use crate::text::shorten;

#[derive(clap::Args)]
pub struct Args {
    /// A config, a project's folder, a bundle, a plugin, JSON, or `-` for stdin [default: all that are found]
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
    /// Read `/etc`, `/proc`, `/var` and the homes of Linux, macOS and Windows below this folder
    #[arg(long = "root", value_name = "DIR", env = "MCP_BEHAVE_ROOT", default_value = "/", hide_default_value = true)]
    pub path: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    anyhow::ensure!(args.run || !args.fleet.remote, "`--remote` needs `--run`");
    let (configs, status) = if args.files.is_empty() {
        read(&found_below(&args.root.path)?)
    } else {
        read_named(&args.files, &args.root.path)
    };
    args.output.discard_old_report()?;
    if configs.is_empty() && status != Status::Passed {
        return Ok(status);
    }
    let mut entries = configs.concat();
    if args.files.is_empty() {
        args.root.name_machine(&mut entries);
    }
    let are_together = |one: usize, other: usize| entries[one].shares_agent_with(&entries[other]);
    let max_audits = if args.run { entries.len() } else { 0 };
    let observations = args.fleet.observe(&entries, max_audits, &are_together, args.output.verbose)?;
    Ok(gate.deliver_all(&observations, &are_together)?.or(status))
}

impl Root {
    /// Another disk says its machine's name in `/etc/hostname`, if at all.
    pub fn name_machine(&self, entries: &mut [Entry]) {
        let on_disk = || Some(crate::files::read_start(&self.path.join("etc/hostname"), 256)?.trim().to_owned());
        let machine = if self.path == Path::new("/") { this_machine() } else { on_disk() };
        entries.iter_mut().for_each(|entry| entry.origin.machine.clone_from(&machine));
    }
}

fn read_named(words: &[String], root: &Path) -> (Vec<Vec<Entry>>, Status) {
    let (mut all, mut worst) = (Vec::new(), Status::Passed);
    for word in words {
        let sources = ConfigFile::named(word, root);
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
    Ok(ConfigFile::all(root, &std::env::current_dir().context("cannot find the working folder")?))
}

/// A malformed entry is an error too, though what can be read of it is judged.
pub fn read(sources: &[ConfigFile]) -> (Vec<Vec<Entry>>, Status) {
    let (configs, mut status) = read_each(sources, |source| {
        let name = source.path.to_string_lossy();
        let what = if configs::is_a_bundle(&name) { "bundle" } else { "config" };
        configs::read(source).with_context(|| format!("cannot read a {what} from {name}"))
    });
    for (entry, problem) in configs.iter().flatten().filter_map(|entry| Some((entry, entry.problem.as_ref()?))) {
        let (path, name) = (entry.origin.path.as_deref().unwrap_or_default(), shorten(&entry.name, 60));
        status = print_error(&anyhow::anyhow!("the entry `{name}` of {path} is malformed: {problem}"));
    }
    (configs, status)
}
