//! `mcp-behave guard CMD…`, and its subcommands.

pub mod approve;
mod install;
mod log;

use std::io::{BufRead, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::ensure;

use super::values::IsolationChoice;
use super::{Status, Unprepared, block_on, http};
use crate::guard::{self, Command, HttpSettings, Settings, Store};
use crate::sandbox::SandboxError;
use crate::text::escape_control;

/// Where `npx` and `uvx` unpack a package. Either may empty it at any time.
const LAUNCHER_CACHES: [&str; 2] = ["_npx", "archive-v0"];

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Subcommand>,
    /// The command that starts the server, or its URL. Flags end at its first word, or at `--`
    #[arg(value_name = "SERVER COMMAND", required = true, trailing_var_arg = true)]
    server: Vec<String>,
    /// What the server may do [default: what `approve` stored]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Hold the server to its version and its tools in this lock file
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// The name under which it was approved, and by which a policy knows it
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Allow and record what the policy lacks. Credentials stay protected
    #[arg(long)]
    observe: bool,
    /// Also write the denials to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Count the path in this variable as `{given}`
    #[arg(short = 'e', long = "env", value_name = "KEY")]
    given: Vec<String>,
    /// `full` or `restricted`
    #[arg(long, value_enum, default_value = "auto", ignore_case = true, hide_possible_values = true)]
    isolation: IsolationChoice,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    http: http::Args,
}

#[derive(clap::Args)]
pub struct State {
    /// The folder of approvals, private homes and the log [default: ~/.local/share/mcp-behave/guard]
    #[arg(long = "state", value_name = "DIR")]
    state: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Approve each server of your clients' configs, and start it through the guard from now on
    Install(Box<install::Args>),
    /// Take the guard out of your clients' configs again
    Uninstall(install::Files),
    /// List what the guard has refused
    Log(log::Args),
    /// Add the narrowest entry that allows a denial to its server's policy
    Allow(log::AllowArgs),
}

impl State {
    fn store(&self) -> anyhow::Result<Store> {
        Store::at(self.state.as_deref())
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    match &args.command {
        Some(Subcommand::Install(args)) => return install::install(args),
        Some(Subcommand::Uninstall(files)) => return install::uninstall(files),
        Some(Subcommand::Log(args)) => return log::list(args),
        Some(Subcommand::Allow(args)) => return log::allow(args),
        None => {}
    }
    ensure!(
        args.policy.as_ref().is_none_or(|path| path.as_os_str() != "-"),
        "stdin is the client's, so `--policy` needs a file"
    );
    ensure!(
        args.given.iter().all(|name| !name.contains('=')),
        "`-e` takes only a name; the server's variables are the guard's own"
    );
    let settings = Settings {
        policy: args.policy,
        lock: args.lock,
        log: args.log,
        given: args.given,
        is_observing: args.observe,
        isolation: args.isolation.0,
        ..settings_of(&args.server, args.name, &args.http, &args.state)?
    };
    match block_on(guard::session::run(settings))? {
        Err(error) if error.downcast_ref().is_some_and(SandboxError::is_host_problem) => Err(Unprepared(error).into()),
        result => result.map(|()| Status::Passed),
    }
}

fn settings_of(server: &[String], name: Option<String>, http: &http::Args, state: &State) -> anyhow::Result<Settings> {
    ensure!(!http.login, "the guard cannot log in\nhelp: give it a token with `--header`");
    let remote = http.remote_url(server)?;
    let http = HttpSettings {
        options: http.options()?,
        transport: http.transport,
        is_remote: remote.is_some(),
        url: remote.or(http.launched_url()?),
    };
    let (policy, lock, log, given, is_observing, isolation) = Default::default();
    Ok(Settings {
        command: Command::of(server),
        name,
        policy,
        lock,
        log,
        given,
        is_observing,
        isolation,
        http,
        store: state.store()?,
    })
}

/// `None` with no terminal to ask on, since an agent would answer anything.
fn ask(question: &str) -> Option<bool> {
    std::io::stdin().is_terminal().then(|| {
        let _ = write!(std::io::stderr(), "{} [y/N] ", escape_control(question));
        let answer = std::io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default();
        ["y", "yes"].contains(&&*answer.trim().to_lowercase())
    })
}

/// The words that start the guard for this server. The path on `PATH` is preferred, since it outlasts an upgrade.
fn guard_words(settings: &Settings) -> anyhow::Result<Vec<String>> {
    let (own, host) = (std::env::current_exe()?, crate::sandbox::Host::current()?);
    let on_path =
        host.find_program("mcp-behave", host.path()).filter(|found| found.canonicalize().is_ok_and(|real| real == own));
    let is_cached = own.iter().any(|folder| LAUNCHER_CACHES.iter().any(|cache| folder == *cache));
    let program = if is_cached { settings.store.keep_program(&own)? } else { on_path.unwrap_or(own) };
    let mut words = settings.words_for(&[&program.to_string_lossy(), "guard"]);
    let first = settings.command.words.first().map_or("", String::as_str);
    words.extend(["install", "uninstall", "log", "allow"].contains(&first).then(|| "--".to_owned()));
    Ok(words)
}
