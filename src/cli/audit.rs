//! `mcp-behave [FLAGS] CMD…`

use anyhow::{Context, anyhow, bail, ensure};

use super::audit_flags::Flags;
use super::fleet::{Plan, Planner};
use super::gate::Gate;
use super::progress::{Display, catch_interrupt};
use super::{Status, block_on, bridge, config, fleet, http, output, print_error};
use crate::audit::store::AuditFolder;
use crate::audit::{self, AuditJob, Progress, Settings};
use crate::configs::{Bridge, ConfigFile, Entry, Launch, expand, is_a_bundle};
use crate::model::observation::{Isolation, NetworkMode};
use crate::model::origin::ExtensionKind;
use crate::pins::PinStore;
use crate::rules;
use crate::sandbox::{Host, Variables, is_in_our_image};
use crate::secrets::values::redact_url;
use crate::text::{command_line, listed, shorten};

#[derive(clap::Args)]
pub struct Args {
    /// The command that starts the server, its URL, its bundle or its plugin. Flags end at its first word, or at `--`
    #[arg(value_name = "SERVER COMMAND", required = true, trailing_var_arg = true)]
    server: Vec<String>,
    /// What to call the server in reports, pins and policies, whatever its version or command
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = "Audit")]
    name: Option<String>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    http: http::Args,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    args.output.discard_old_report()?;
    let (first, given) = (&args.server[0], args.flags.variables()?);
    let url_path = first.split(['?', '#']).next().filter(|_| first.contains("://"));
    ensure!(!url_path.is_some_and(is_a_bundle), "that URL is a bundle's\nhelp: download it, and audit the file");
    let Some(extension) = ConfigFile::extension_named(first) else {
        let launch = Entry::of_command(&args.server, &given).launch();
        let result = audit(&args, &gate, of_command(&args, &launch, &given)?);
        return result.inspect_err(|_| launch.bridge.iter().for_each(note_unknown_bridge));
    };
    ensure!(
        args.server.len() == 1,
        "nothing may follow {first}\nhelp: flags go before it, and `-e NAME=VALUE` gives a setting"
    );
    let (configs, status) = config::read(&[extension]);
    match &configs.concat()[..] {
        [] | [_] if status != Status::Passed => Ok(status),
        [] => bail!("no MCP server was found in {first}"),
        [only] => {
            let plan = of_extension(&args, only, &given)?;
            let result = audit(&args, &gate, plan.attempts);
            result.inspect_err(|_| note_settings(only))
        }
        all => {
            ensure!(args.name.is_none(), "`--name` is for one server, and {first} has {}", all.len());
            let observations =
                fleet::Args::of(args.flags).observe(all, all.len(), &|_, _| true, args.output.verbose)?;
            Ok(gate.deliver_all(&observations, &|_, _| true)?.or(status))
        }
    }
}

/// The command as it is, or the server behind its bridge.
fn of_command(args: &Args, launch: &Launch, given: &Variables) -> anyhow::Result<Vec<Settings>> {
    let Some(bridge) = launch.bridge.as_ref().filter(|bridge| bridge.is_known) else {
        return Ok(vec![args.flags.settings(&args.server, &args.http)?]);
    };
    let variables: Variables = launch.variables.iter().cloned().chain(given.clone()).collect();
    let mut attempts = match &bridge.remote {
        Some(remote) => {
            let url = expand(&remote.url, |name, _| variables.get(name).cloned());
            bridge::attempts(remote, url, bridge::typed_headers(remote, &variables)?, &args.flags, &args.http)?
        }
        None => {
            let mut settings = args.flags.settings(&launch.command, &args.http)?;
            let folder = launch.folder.as_ref().map(std::fs::canonicalize).transpose();
            settings.working_folder = folder.context("the server's folder cannot be used")?;
            let typed = launch.variables.iter().map(|(name, value)| (name.clone(), fleet::with_canaries(name, value)));
            settings.request.variables = typed.chain(given.clone()).collect();
            vec![settings]
        }
    };
    attempts.iter_mut().for_each(|settings| settings.bridge = Some(bridge.name));
    Ok(attempts)
}

fn of_extension(args: &Args, entry: &Entry, given: &Variables) -> anyhow::Result<Plan> {
    let (mut found, first) = (entry.observe(), &args.server[0]);
    // What a bundle calls itself must not choose its policy.
    let typed = entry.origin.extension.as_ref().filter(|it| it.kind == ExtensionKind::Bundle).map(|it| it.path.clone());
    found.target.name = args.name.clone().or(typed).unwrap_or(found.target.name);
    let planner = Planner { flags: &args.flags, http: &args.http, given, may_connect: false };
    planner.plan(entry, &mut found).map_err(|gap| {
        let why = gap.message.split_once(": ").map_or(gap.message.as_str(), |(_, why)| why);
        let command = command_line(&["mcp-behave", "config", "--run", "--remote", first]);
        let help = if why.contains("`--remote`") { format!("\nhelp: run `{command}`") } else { String::new() };
        anyhow!("cannot audit {first}: {why}{help}")
    })
}

fn audit(args: &Args, gate: &Gate<'_>, mut attempts: Vec<Settings>) -> anyhow::Result<Status> {
    let lock = args.flags.lock()?;
    for settings in &mut attempts {
        settings.name.clone_from(&args.name);
        settings.pins = lock.clone().map_or(settings.pins.clone(), PinStore::Lock);
    }
    let folder = AuditFolder::claim(args.flags.out_dir.as_deref())?;
    let display = Display::new(args.output.verbose);
    warn(&attempts[0])?;
    let progress = &|progress: Progress<'_>| {
        match progress {
            Progress::Starting { .. } => drop(std::thread::Builder::new().spawn(rules::warm_up)),
            Progress::Calling(_) => catch_interrupt(),
            _ => {}
        }
        display.show(&progress);
    };
    let observation = fleet::first_success(&attempts, |settings| {
        Ok(block_on(audit::run(AuditJob { settings, folder: &folder, behavior_of: rules::behavior, progress }))??)
    });
    display.clear();
    let status = gate.deliver(&observation?)?;
    if let Some(failure) = folder.failure() {
        return Ok(status.or(print_error(&anyhow!("{failure}"))));
    }
    display.saved_in(folder.path());
    Ok(status)
}

fn note_unknown_bridge(bridge: &Bridge) {
    if let Some(remote) = bridge.remote.as_ref().filter(|_| !bridge.is_known) {
        let (name, url) = (bridge.name, redact_url(&remote.url));
        output::warn(&format!(
            "this is not known to be the published `{name}`, so it was started like any server; if it is only a bridge, audit {url} itself"
        ));
    }
}

fn note_settings(entry: &Entry) {
    if !entry.inputs.is_empty() {
        let names = listed(entry.inputs.iter().map(|input| shorten(&input.name, 60)), 10);
        output::warn(&format!("its settings are {names}; `-e NAME=VALUE` gives one a value of your own"));
    }
    entry.launch().bridge.iter().for_each(note_unknown_bridge);
}

/// Warns if the settings give up part of the sandbox.
pub fn warn(settings: &Settings) -> anyhow::Result<()> {
    let risk = match (settings.isolation, settings.request.network) {
        _ if settings.remote.is_some() => return Ok(()),
        (Some(Isolation::None), _) => "the server runs unconfined, with your real files, secrets and network",
        (Some(Isolation::Container), _) if !is_in_our_image(&Host::current()?) => {
            "container isolation lets the server read and change any file that you can"
        }
        (_, NetworkMode::Live) => "the server can reach real hosts and local services, with whatever `-e` gives it",
        _ => return Ok(()),
    };
    output::warn(risk);
    Ok(())
}
