//! `mcp-behave manifest FILE…`

use std::path::PathBuf;

use anyhow::Context;

use super::{Status, output, read_each};
use crate::configs::manifests;

#[derive(clap::Args)]
pub struct Args {
    /// `{"tools": […]}`, the list alone, or a JSON-RPC reply; `-` is stdin. Several are judged as one agent's servers
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    let read = |path: &PathBuf| {
        manifests::read(path).with_context(|| format!("cannot read a manifest from {}", path.display()))
    };
    let (all, status) = read_each(&args.files, read);
    Ok(match &all[..] {
        [] => status,
        [only] if args.files.len() == 1 => gate.deliver(only)?,
        _ => gate.deliver_all(&all, &|_, _| true)?.or(status),
    })
}
