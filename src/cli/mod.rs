//! Flags to validated settings, errors to exit codes. Each subcommand has a file.

mod audit;
mod doctor;
mod http;
mod output;
mod pins;
mod progress;
mod push;
mod report;
mod rules;

use std::ffi::OsString;
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{CommandFactory, Parser, Subcommand};

use crate::audit::AuditError;
use crate::model::text::inert;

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
    /// Judge a saved audit again, running nothing
    Report(report::Args),
    /// List the rules, or explain one
    Rules(rules::Args),
    /// List, show or forget remembered manifests
    #[command(subcommand)]
    Pins(pins::Command),
    /// Check that this machine can run audits
    Doctor,
    /// Upload a JSON report to a dashboard
    Push(push::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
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
    if let Some(code) = crate::sandbox::stage::run_if_asked(&arguments) {
        return code;
    }
    let status = match Cli::try_parse_from(arguments) {
        Ok(cli) => run(cli).unwrap_or_else(|error| print_error(&error)),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { Status::Error } else { Status::Passed }
        }
    };
    ExitCode::from(status as u8)
}

fn run(cli: Cli) -> anyhow::Result<Status> {
    match cli.command {
        None => audit::run(cli.audit),
        Some(Command::Audit(args)) => audit::run(*args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Rules(args)) => rules::run(&args),
        Some(Command::Pins(command)) => pins::run(&command),
        Some(Command::Doctor) => doctor::run(),
        Some(Command::Push(args)) => push::run(&args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mcp-behave", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}

fn print_error(error: &anyhow::Error) -> Status {
    let red = AnsiColor::Red.on_default().bold();
    let lines: Vec<String> = format!("{error:#}").lines().map(|line| inert(line).into_owned()).collect();
    output::note(&format!("{red}error{red:#}: {}", lines.join("\n")));
    let is_unprepared = error.is::<Unprepared>() || error.downcast_ref().is_some_and(AuditError::is_about_the_machine);
    if is_unprepared { Status::Unprepared } else { Status::Error }
}

/// One thread, which is also the one whose death ends every sandbox.
fn block_on<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}
