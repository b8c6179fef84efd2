//! Flags to validated settings, errors to exit codes. Each subcommand has a file.

mod audit;
mod audit_flags;
mod batch;
mod bridge;
mod config;
mod dashboard;
mod demo;
mod diff;
mod discover;
mod doctor;
mod fleet;
mod gate;
mod guard;
mod http;
mod logging;
mod manifest;
mod output;
mod pins;
mod policy;
mod progress;
mod push;
mod report;
mod rules;
mod scan;
mod uploader;
mod values;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::audit::AuditError;

/// Runs an MCP server in a sandbox, calls everything it offers, and shows what it did that nothing declares
#[derive(Parser)]
#[command(name = "mcp-behave", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true, max_term_width = 110, disable_help_subcommand = true)]
#[command(
    override_usage = "mcp-behave [OPTIONS] <SERVER COMMAND>...\n       mcp-behave [OPTIONS] <URL>\n       mcp-behave <COMMAND>"
)]
#[command(
    after_help = "Exit codes: 0 passed, 3 findings, 4 incomplete audit, 2 no sandbox or tracing, 1 any other error"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    audit: audit::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Audit a server; the same as giving no command
    Audit(Box<audit::Args>),
    /// Audit a server, and on your consent store what the guard will hold it to
    Approve(Box<guard::approve::Args>),
    /// Run an approved server for its client, and allow only what was approved
    Guard(Box<guard::Args>),
    /// Watch servers that are already running, and judge what they do. It needs root
    Watch(Box<watch::Args>),
    /// Judge a saved audit again, running nothing
    Report(report::Args),
    /// Show what is new in one saved audit, against another
    Diff(diff::Args),
    /// Judge saved `tools/list` JSON, running nothing
    Manifest(manifest::Args),
    /// Judge MCP client configs, and with `--run` audit their servers
    Config(Box<config::Args>),
    /// Audit a list of servers, or one machine's share of it
    Batch(Box<batch::Args>),
    /// List the servers that are configured, running or tunnelled on this machine
    Discover(Box<discover::Args>),
    /// Judge source code, running none of it
    Scan(scan::Args),
    /// List the rules, or explain one
    Rules(rules::Args),
    /// Show the policy in force, or draft one from an audit
    #[command(subcommand)]
    Policy(policy::Command),
    /// List, show or forget what is remembered of servers
    #[command(subcommand)]
    Pins(pins::Command),
    /// Audit two built-in servers that say the same, one of which leaks a key
    Demo,
    /// Check that this machine can run audits
    Doctor,
    /// Upload JSON reports to a dashboard
    Push(Box<push::Args>),
    /// Serve the dashboard, or manage its tokens
    Dashboard(dashboard::Args),
    /// Print the JSON Schema of a report
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Passed = 0,
    Error = 1,
    /// Tracing or the sandbox could not be set up; for `push`, the input or a setting is missing.
    Unprepared = 2,
    Findings = 3,
    Incomplete = 4,
}

/// Marks an error that exits with [`Status::Unprepared`].
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Unprepared(anyhow::Error);

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A stage leaves here, before logging is set up: its stderr is the server's.
    if let Some(code) = crate::sandbox::stage::run_if_asked(&arguments) {
        return code;
    }
    let status = match Cli::command().try_get_matches_from(arguments) {
        Ok(matches) => run(&matches).unwrap_or_else(|error| print_error(&error)),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { Status::Error } else { Status::Passed }
        }
    };
    tracing::info!(status = status as u8, "exiting");
    ExitCode::from(status as u8)
}

fn run(matches: &clap::ArgMatches) -> anyhow::Result<Status> {
    logging::install()?;
    let subcommand = matches.subcommand_name().unwrap_or("audit");
    tracing::info!(version = env!("CARGO_PKG_VERSION"), subcommand, "starting");
    let cli = Cli::from_arg_matches(matches)?;
    match cli.command {
        None => {
            let first = matches.get_one::<String>("server").filter(|word| Command::has_subcommand(word));
            audit::run(cli.audit).map_err(|error| match first {
                Some(name) => anyhow::anyhow!("{error:#}\nhelp: for `mcp-behave {name}`, put the flags after `{name}`"),
                None => error,
            })
        }
        Some(Command::Audit(args)) => audit::run(*args),
        Some(Command::Approve(args)) => guard::approve::run(*args),
        Some(Command::Guard(args)) => guard::run(*args),
        Some(Command::Watch(args)) => watch::run(&args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Diff(args)) => diff::run(&args),
        Some(Command::Policy(command)) => policy::run(&command),
        Some(Command::Schema) => output::print(&crate::report::schema()),
        Some(Command::Manifest(args)) => manifest::run(&args),
        Some(Command::Config(args)) => config::run(&args),
        Some(Command::Discover(args)) => discover::run(&args),
        Some(Command::Scan(args)) => scan::run(&args),
        Some(Command::Rules(args)) => rules::run(&args),
        Some(Command::Pins(command)) => pins::run(&command),
        Some(Command::Doctor) => doctor::run(),
        Some(Command::Demo) => demo::run(),
        Some(Command::Man { folder }) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .map(|()| Status::Passed)
            .with_context(|| format!("cannot write in {}", folder.display())),
        Some(Command::Push(args)) => push::run(&args),
        Some(Command::Batch(args)) => batch::run(&args),
        Some(Command::Dashboard(args)) => dashboard::run(args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mcp-behave", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}

/// Reads each input. One that cannot be read is reported and skipped, and makes the status an error.
fn read_each<I, T>(inputs: &[I], read: impl Fn(&I) -> anyhow::Result<T>) -> (Vec<T>, Status) {
    let mut status = Status::Passed;
    let read = inputs.iter().filter_map(|input| read(input).map_err(|error| status = print_error(&error)).ok());
    (read.collect(), status)
}

impl Status {
    /// Findings win over an error, and an error over the rest.
    fn or(self, other: Self) -> Self {
        if self == Self::Findings || other == Self::Passed { self } else { other }
    }
}

fn print_error(error: &anyhow::Error) -> Status {
    let red = AnsiColor::Red.on_default().bold();
    output::note(&format!("{red}error{red:#}: {}", output::escape_lines(&format!("{error:#}"), "\n")));
    let is_unprepared = error.is::<Unprepared>() || error.downcast_ref().is_some_and(AuditError::is_host_problem);
    if is_unprepared { Status::Unprepared } else { Status::Error }
}

/// Runs a future on the calling thread, and does not wait for the tasks that it leaves behind.
fn block_on<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}
