//! `mcp-behave push [FILE|-]`

use std::path::{Path, PathBuf};

use super::{Status, Unprepared, output, print_error, uploader};
use crate::report::push::{MAX_FILE_BYTES, ServerDetails, payloads};
use crate::text::escape_control;

#[derive(clap::Args)]
pub struct Args {
    /// One report or several, from `--json` or `--format jsonl`; or `-` for stdin
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    dashboard: uploader::Args,
    #[command(flatten)]
    details: ServerDetails,
    /// Print what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let name = if args.file == Path::new("-") { "stdin".to_owned() } else { args.file.display().to_string() };
    let unreadable = |cause: anyhow::Error| Unprepared(cause.context(format!("cannot read a report from {name}")));
    let text = crate::files::read_text(&args.file, MAX_FILE_BYTES).map_err(|error| unreadable(error.into()))?;
    let mut status = Status::Passed;
    let mut complain = |error: anyhow::Error| status = print_error(&error);
    let read = payloads(&text, &args.details).into_iter();
    let read: Vec<_> =
        read.filter_map(|payload| payload.map_err(|error| complain(unreadable(error.into()).into())).ok()).collect();
    let uploader = (!args.dry_run && !read.is_empty()).then(|| args.dashboard.uploader()).transpose()?;
    for payload in &read {
        match uploader.as_ref().map(|uploader| uploader.send(payload)) {
            None => _ = output::print(&crate::report::json(payload))?,
            Some(Ok(reply)) => {
                _ = output::print(&reply.lines().map(|line| format!("{}\n", escape_control(line))).collect::<String>())?
            }
            Some(Err(error)) if uploader::is_payload_rejected(&error) => complain(error),
            Some(Err(error)) => return Err(error),
        }
    }
    Ok(status)
}
