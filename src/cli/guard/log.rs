//! `mcp-behave guard log` and `guard allow ID`

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use super::{State, ask};
use crate::cli::{Status, output};
use crate::guard::allow::Allowing;
use crate::guard::report::{distinct, reports};
use crate::guard::{Log, Record};
use crate::report::{self, Format, Layout, columns};
use crate::text::{counted, escape_control, shorten};

#[derive(clap::Args)]
pub struct Args {
    /// Print a report for each server, as `push` takes them
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
pub struct AllowArgs {
    /// As the denial and `guard log` give it
    id: String,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
struct Source {
    /// Read this log [default: the guard's own]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    state: State,
}

impl Source {
    fn read(&self) -> anyhow::Result<Vec<(Record, usize)>> {
        let file = self.log.clone().map_or_else(|| self.state.store().map(|store| store.log()), Ok)?;
        ensure!(self.log.is_none() || file.exists(), "there is no log {}", file.display());
        let (records, unreadable) = Log::read(&file)?;
        if unreadable > 0 {
            output::warn(&format!("{} of {} could not be read", counted(unreadable, "line"), file.display()));
        }
        Ok(distinct(records))
    }
}

pub fn list(args: &Args) -> anyhow::Result<Status> {
    let records = args.source.read()?;
    if args.json {
        let layout = Layout { format: Format::Json, ..Layout::default() };
        let starts = if args.source.log.is_none() { args.source.state.store()?.starts() } else { Vec::new() };
        return output::print(&report::render_all(&reports(&records, &starts), &layout));
    } else if records.is_empty() {
        return output::print("The guard has refused nothing.\n");
    }
    let row = |(Record { denial, source, at, .. }, times): &(Record, usize)| {
        let what = if *times > 1 { format!("{} ({times} times or more)", denial.what()) } else { denial.what() };
        vec![
            denial.id.clone(),
            at.clone(),
            shorten(&source.server, 40),
            shorten(denial.tool.as_deref().unwrap_or("-"), 30),
            what,
        ]
    };
    let table = columns(&["id", "last", "server", "tool", "the guard"], records.iter().map(row).collect());
    output::print(&format!("{table}\n`mcp-behave guard allow ID` allows a host, a file or a program.\n"))
}

pub fn allow(args: &AllowArgs) -> anyhow::Result<Status> {
    let (records, id) = (args.source.read()?, args.id.trim().to_lowercase());
    let found = records.iter().find(|(record, _)| record.denial.id == id);
    let (record, _) =
        found.with_context(|| format!("the log has no denial `{id}`\nhelp: `mcp-behave guard log` lists them"))?;
    let allowing = Allowing::of(record)?;
    output::note(&format!("For {}, the guard {}.", escape_control(&record.source.server), record.denial.what()));
    output::note(&format!(
        "This would go into {}:\n\n{}\n",
        allowing.policy.display(),
        output::escape_lines(allowing.entry.trim(), "\n")
    ));
    match ask("Allow it?") {
        Some(true) => allowing.save()?,
        Some(false) => bail!("nothing was allowed"),
        None => bail!(
            "only the user can allow that, and there is no terminal to ask on\nhelp: run the same command in a terminal"
        ),
    }
    output::note("Allowed. It takes effect at the server's next call.");
    Ok(Status::Passed)
}
