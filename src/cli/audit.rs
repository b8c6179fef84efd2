//! `mcp-behave [FLAGS] CMD…`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::progress::Display;
use super::{Status, block_on, output};
use crate::audit::saved::AuditFolder;
use crate::audit::{self, Settings};
use crate::exercise::Depth;
use crate::pins::PinStore;
use crate::sandbox::{Limits, Request, Variables};

const LONGEST_TIMEOUT: f64 = 86_400.0;

#[derive(clap::Args)]
pub struct Args {
    /// The command that starts the server. Flags end at its first word, or at `--`
    #[arg(value_name = "SERVER COMMAND", required = true, trailing_var_arg = true)]
    server: Vec<String>,

    /// Give the server this variable as it is. Others are inherited, with secrets swapped for decoys
    #[arg(short = 'e', long = "env", value_name = "KEY[=VALUE]", help_heading = "Sandbox")]
    variables: Vec<String>,
    /// Also show the server this file or folder, with credentials in it masked
    #[arg(long, value_name = "PATH", help_heading = "Sandbox")]
    expose: Vec<PathBuf>,
    /// How the server is confined
    #[arg(long, default_value = "auto", value_parser = ["auto", "full"], help_heading = "Sandbox")]
    isolation: String,
    /// What the server can reach
    #[arg(long, default_value = "sealed", value_parser = ["sealed"], help_heading = "Sandbox")]
    network: String,
    /// Stop a server that uses more memory
    #[arg(long, value_name = "MIB", default_value_t = Limits::default().memory_mib, value_parser = at_least(16), help_heading = "Sandbox")]
    max_memory: u64,
    /// Stop a server that writes more
    #[arg(long, value_name = "MIB", default_value_t = Limits::default().disk_mib, value_parser = at_least(8), help_heading = "Sandbox")]
    max_disk: u64,
    /// Stop a server that has more processes, or 16 times as many threads
    #[arg(long, value_name = "N", default_value_t = Limits::default().processes, value_parser = at_least(4), help_heading = "Sandbox")]
    max_processes: u64,

    /// How many calls to make
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Audit")]
    depth: Depth,
    /// Seeds the choice of arguments
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Audit")]
    seed: u64,
    /// The longest wait for each call
    #[arg(long, value_name = "SECONDS", env = "MCP_BEHAVE_CALL_TIMEOUT", default_value = "15", value_parser = seconds, help_heading = "Audit")]
    timeout: Duration,
    /// The longest wait for the server to start
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds, help_heading = "Audit")]
    startup_timeout: Duration,
    /// How to talk to the server
    #[arg(long, value_parser = ["stdio"], help_heading = "Audit")]
    transport: Option<String>,
    /// Look up the names of bare addresses. These are real queries, which the server steers
    #[arg(long, overrides_with = "no_dns", help_heading = "Audit")]
    dns: bool,
    /// Make no reverse look-ups; the default with a sealed network
    #[arg(long, help_heading = "Audit")]
    no_dns: bool,
    /// Accept a changed manifest as the new pin
    #[arg(long, help_heading = "Audit")]
    accept: bool,
    /// Where to save the audit [default: a new private folder]
    #[arg(long, value_name = "PATH", env = "OUT_DIR", help_heading = "Audit")]
    out_dir: Option<PathBuf>,

    #[command(flatten)]
    output: output::Args,
}

fn at_least(least: u64) -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(least..=1 << 24)
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= LONGEST_TIMEOUT);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or(format!("it must be a number of seconds, above 0 and up to {LONGEST_TIMEOUT}"))
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let settings = args.settings()?;
    let folder = AuditFolder::create(args.out_dir.as_deref())?;
    let display = Display::new();
    let observation = block_on(audit::run(&settings, &folder, &PinStore::from_environment(), &|it| display.show(&it)))?;
    display.clear();
    let status = args.output.deliver(&observation?)?;
    display.saved_in(folder.path());
    Ok(status)
}

impl Args {
    fn settings(&self) -> anyhow::Result<Settings> {
        let limits = Limits { memory_mib: self.max_memory, disk_mib: self.max_disk, processes: self.max_processes };
        let variables = self.variables.iter().map(|word| variable(word)).collect::<anyhow::Result<Variables>>()?;
        Ok(Settings {
            request: Request { command: self.server.clone(), variables, expose: self.expose.clone(), limits },
            depth: self.depth,
            seed: self.seed,
            call_timeout: self.timeout,
            startup_timeout: self.startup_timeout,
            reverse_dns: self.dns,
            accept: self.accept,
        })
    }
}

fn variable(word: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    ensure!(!name.is_empty(), "`-e` needs a name, as in `-e KEY=VALUE`");
    let value = value.map(String::from).or_else(|| std::env::var(name).ok());
    Ok((
        name.to_owned(),
        value.with_context(|| format!("`-e {name}` passes on a variable, but {name} is not set here"))?,
    ))
}
