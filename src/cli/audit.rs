//! `mcp-behave [FLAGS] CMD…`

use super::audit_flags::Flags;
use super::progress::Display;
use super::{Status, block_on, http, output, print_error};
use crate::audit::store::AuditFolder;
use crate::audit::{self, AuditJob, Progress, Settings};
use crate::model::observation::{Isolation, NetworkMode};
use crate::pins::PinStore;
use crate::rules;
use crate::sandbox::{Host, is_in_our_image};

#[derive(clap::Args)]
pub struct Args {
    /// The command that starts the server, or its URL. Flags end at its first word, or at `--`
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
    let mut settings = Settings { name: args.name, ..args.flags.settings(&args.server, &args.http)? };
    settings.pins = args.flags.lock()?.map_or(settings.pins, PinStore::Lock);
    let folder = AuditFolder::claim(args.flags.out_dir.as_deref())?;
    let display = Display::new(args.output.verbose);
    warn(&settings)?;
    let progress = &|progress: Progress<'_>| {
        if let Progress::Starting { .. } = progress {
            let _ = std::thread::Builder::new().spawn(rules::warm_up);
        }
        display.show(&progress);
    };
    let job = AuditJob { settings: &settings, folder: &folder, behavior_of: rules::behavior, progress };
    let observation = block_on(audit::run(job))?;
    display.clear();
    let status = gate.deliver(&observation?)?;
    if let Some(failure) = folder.failure() {
        return Ok(status.or(print_error(&anyhow::anyhow!("{failure}"))));
    }
    display.saved_in(folder.path());
    Ok(status)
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
