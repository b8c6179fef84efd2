//! `mcp-behave report DIR`

use std::path::PathBuf;

use super::{Status, output};
use crate::audit::store;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that an audit was saved in
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    args.output.gate()?.deliver(&store::load(&args.folder)?)
}
