//! `mcp-behave report DIR`

use std::path::PathBuf;

use super::{Status, output};
use crate::audit::store::Saved;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that an audit was saved in, or that several were
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let (gate, saved) = (args.output.gate()?, Saved::load(&args.folder)?);
    match saved.is_single {
        true => gate.deliver(&saved.observations[0]),
        false => gate.deliver_all(&saved.observations, &|one, other| saved.are_together(one, other)),
    }
}
