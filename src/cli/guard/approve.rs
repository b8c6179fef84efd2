//! `mcp-behave approve CMD…`

use std::cell::RefCell;

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::{State, ask, guard_words, settings_of};
use crate::audit::store::AuditFolder;
use crate::audit::{self, AuditJob, Progress};
use crate::cli::audit_flags::Flags;
use crate::cli::progress::Display;
use crate::cli::{Status, block_on, fleet, http, output};
use crate::configs::{ConfigFile, Entry};
use crate::guard::approve::{Draft, Proposal};
use crate::guard::{Settings, without_secrets};
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::model::report::Report;
use crate::packages::Installation;
use crate::pins::PinStore;
use crate::rules;
use crate::sandbox::Variables;
use crate::secrets::values::REDACTED;
use crate::text::escape_control;

#[derive(clap::Args)]
pub struct Args {
    /// The command that starts the server, or its URL. Flags end at its first word, or at `--`
    #[arg(value_name = "SERVER COMMAND", required = true, trailing_var_arg = true)]
    server: Vec<String>,
    /// Do not ask. What needs a question of its own is then left out
    #[arg(long, short)]
    yes: bool,
    /// What to call the server in the log and in policies
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    http: http::Args,
    #[command(flatten)]
    output: output::Args,
}

/// An audit, and the code that it ran.
pub struct Audited {
    pub observation: Observation,
    installation: Option<Installation>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (gate, first) = (args.output.gate()?, &args.server[0]);
    ensure!(
        ConfigFile::extension_named(first).is_none(),
        "a bundle or a plugin is started by its client, so it cannot be guarded"
    );
    let bridge = Entry::of_command(&args.server, &args.flags.variables()?).launch().bridge;
    ensure!(
        !bridge.is_some_and(|it| it.is_known && it.remote.is_some()),
        "that is a bridge to a remote server\nhelp: approve its URL"
    );
    let mut settings = settings_of(&args.server, args.name.clone(), &args.http, &args.state)?;
    let mut given = settings.recall_approval()?;
    let mut asked = args.flags.settings(&settings.command.words, &args.http)?;
    asked.name.clone_from(&args.name);
    asked.pins = args.flags.lock()?.map_or(asked.pins, PinStore::Lock);
    asked.working_folder = settings
        .command
        .folder
        .as_ref()
        .map(std::fs::canonicalize)
        .transpose()
        .context("the server's folder cannot be used")?;
    given.append(&mut asked.request.variables);
    asked.request.variables.clone_from(&given);
    asked.request.variables.extend(settings.command.variables.clone());

    args.output.discard_old_report()?;
    let audited = observe(&[asked], &AuditFolder::claim(args.flags.out_dir.as_deref())?, args.output.verbose)?;
    let report = gate.judge_one(&audited.observation)?;
    let status = gate.deliver_report(report.clone())?;
    if status != Status::Passed {
        output::warn("the server did not pass, and so was not approved");
        return Ok(status);
    }
    ensure!(consent(&settings, audited, &report, &given, args.yes)?, "the server was not approved");

    let mut words = guard_words(&settings)?;
    words.extend(
        args.http
            .header
            .iter()
            .filter_map(|header| header.split_once(':'))
            .flat_map(|(name, _)| ["--header".to_owned(), format!("{name}: {REDACTED}")]),
    );
    for file in &args.http.ca_cert {
        words.extend(["--ca-cert".to_owned(), std::path::absolute(file)?.display().to_string()]);
    }
    words.extend(settings.command.with_whole_paths(&args.server));
    let mut entry = json!({"command": words[0], "args": words[1..]});
    if !given.is_empty() {
        entry["env"] = json!(without_secrets(&given));
    }
    let entry = crate::report::json(&entry);
    let secrets =
        if entry.contains(REDACTED) { format!(", with your secrets in place of {REDACTED}") } else { String::new() };
    output::note(&format!("\nPut this entry in your client's config{secrets}:"));
    if args.output.is_for_a_program() {
        output::note(&entry)
    } else {
        output::print(&entry)?;
    }
    Ok(Status::Passed)
}

pub fn observe(attempts: &[audit::Settings], folder: &AuditFolder, verbosity: u8) -> anyhow::Result<Audited> {
    let is_sealed =
        |it: &audit::Settings| it.request.network == NetworkMode::Sealed && it.isolation != Some(Isolation::Container);
    ensure!(
        attempts.iter().all(|it| it.remote.is_some() || is_sealed(it)),
        "a server is approved only from an audit in a sealed sandbox"
    );
    let (display, installation) = (Display::new(verbosity), RefCell::new(None));
    let progress = &|progress: Progress<'_>| match progress {
        Progress::Installed(installed) => *installation.borrow_mut() = Some(*installed),
        other => display.show(&other),
    };
    let observation = fleet::first_success(attempts, |settings| {
        Ok(block_on(audit::run(AuditJob { settings, folder, behavior_of: rules::behavior, progress }))??)
    });
    display.clear();
    Ok(Audited { observation: observation?, installation: installation.take() })
}

/// Shows what the server may then do, asks, and stores the approval. Returns whether it did.
pub fn consent(
    settings: &Settings,
    audited: Audited,
    report: &Report,
    given: &Variables,
    yes: bool,
) -> anyhow::Result<bool> {
    let mut draft = Draft::of(&audited.observation, given);
    for doubt in std::mem::take(&mut draft.doubts) {
        match ask(&doubt.question()) {
            Some(true) => draft.accept(doubt),
            Some(false) => {}
            None => {
                output::warn(&format!("{} That takes an answer on a terminal, so it is left out.", doubt.question()))
            }
        }
    }
    let proposal = Proposal::new(settings, &audited.observation, report, &draft, given)?;
    output::note(&format!("\nUnder the guard, {} may:", escape_control(&report.target.name)));
    let mut last = "";
    for (topic, text) in proposal.summary() {
        let topic = if std::mem::replace(&mut last, topic) == topic { "" } else { topic };
        output::note(&format!("  {topic:<8}{}", escape_control(&text)));
    }
    match if yes { Some(true) } else { ask("Approve it?") } {
        Some(true) => {}
        Some(false) => return Ok(false),
        None => bail!("there is no terminal to ask on\nhelp: review the above, and add `--yes`"),
    }
    let path = block_on(proposal.store(audited.installation))??;
    output::note(&format!("Approved. Its policy is {}", escape_control(&path.to_string_lossy())));
    Ok(true)
}
