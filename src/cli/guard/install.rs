//! `mcp-behave guard install|uninstall [FILE…]`

use std::fs;
use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::approve::{consent, observe};
use super::{State, guard_words, settings_of};
use crate::audit::store::AuditFolder;
use crate::cli::audit_flags::Flags;
use crate::cli::config::{self, Root};
use crate::cli::fleet::{Planner, folder_name};
use crate::cli::{Status, http, output, print_error};
use crate::configs::rewrite::with_guard;
use crate::configs::{ConfigFile, Entry};
use crate::files;
use crate::model::finding::Severity;
use crate::model::report::Verdict;
use crate::rules::{self, Case};
use crate::text::paths::extension;
use crate::text::{command_line, decode_saved, encode_like, escape_control, sha256};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
pub struct Files {
    /// A config, or a project's folder [default: all that are found]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Say what would change, and run and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. What needs a question of its own is then left out
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    root: Root,
    #[command(flatten)]
    state: State,
}

impl Files {
    /// Does `work` on each config and its entries. One that fails spoils no other.
    fn each(&self, mut work: impl FnMut(&ConfigFile, &[Entry]) -> anyhow::Result<Status>) -> anyhow::Result<Status> {
        let named = self.files.iter().flat_map(|word| ConfigFile::named(word, &self.root.path));
        let all = if self.files.is_empty() { config::found_below(&self.root.path)? } else { named.collect() };
        let (mut worst, mut count) = (Status::Passed, 0);
        for file in all {
            ensure!(
                self.files.is_empty() || file.inline.is_none() && file.path != Path::new("-"),
                "only a file can be rewritten"
            );
            let (entries, status) = config::read(std::slice::from_ref(&file));
            count += entries.concat().len();
            worst = worst.or(status).or(work(&file, &entries.concat()).unwrap_or_else(|error| print_error(&error)));
        }
        if count == 0 && worst == Status::Passed {
            output::warn("no MCP server was found");
        }
        Ok(worst)
    }
}

fn say(file: &ConfigFile, entry: &Entry, what: &str) -> anyhow::Result<Status> {
    output::print(&format!("{}\n", escape_control(&format!("{} in {}: {what}", entry.name, file.path.display()))))
}

pub fn install(args: &Args) -> anyhow::Result<Status> {
    let can_ask = args.files.yes || args.files.dry_run || std::io::stdin().is_terminal();
    ensure!(can_ask, "there is no terminal to ask on\nhelp: add `--yes`, or see what would change with `--dry-run`");
    let parent = std::cell::OnceCell::new();
    let claim = |entry: &Entry| -> anyhow::Result<AuditFolder> {
        let parent = parent.get_or_init(|| AuditFolder::create(args.flags.out_dir.as_deref()));
        let name = format!("{}-{}", folder_name(&entry.name), &sha256(format!("{:?}", entry.origin))[..6]);
        Ok(AuditFolder::claim(Some(&parent.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?.path().join(name)))?)
    };
    args.files.each(|file, entries| {
        let (mut approved, mut status) = (Vec::new(), Status::Passed);
        for (position, entry) in entries.iter().enumerate() {
            let outcome = match obstacle(file, entry) {
                _ if !entry.guard.is_empty() => Ok("is already guarded".to_owned()),
                Some(why) => Ok(format!("is still unguarded: {why}")),
                None => approve(args, file, entry, position, &claim).map(|words| {
                    approved.push((position, words));
                    String::new()
                }),
            };
            match outcome {
                Ok(what) if what.is_empty() => {}
                Ok(what) => drop(say(file, entry, &what)?),
                Err(error) => {
                    say(
                        file,
                        entry,
                        &format!("is still unguarded: {}", format!("{error:#}").lines().next().unwrap_or_default()),
                    )?;
                    status = status.or(error.downcast_ref::<Skipped>().map_or(Status::Error, |skipped| skipped.1));
                }
            }
        }
        if !approved.is_empty() && !args.files.dry_run {
            rewrite(file, entries, &approved, &args.files.state)?;
        }
        for (position, words) in &approved {
            let what = if args.files.dry_run {
                format!("would be audited, and start with `{}`", command_line(words))
            } else {
                "is now guarded; restart its client".to_owned()
            };
            say(file, &entries[*position], &what)?;
        }
        Ok(status)
    })
}

/// Why a server that was audited stays unguarded, and how the command then exits.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Skipped(String, Status);

fn obstacle(file: &ConfigFile, entry: &Entry) -> Option<&'static str> {
    let is_a_bridge = || entry.launch().bridge.is_some_and(|bridge| bridge.is_known && bridge.remote.is_some());
    match () {
        () if entry.origin.extension.is_some() || file.inline.is_some() || !entry.is_written() => {
            Some("it is not an entry of your own")
        }
        () if entry.problem.is_some() => Some("its entry is malformed"),
        () if entry.origin.is_disabled => Some("it is disabled"),
        () if entry.command.is_empty() || is_a_bridge() => {
            Some("it is remote; `mcp-behave approve URL` gives an entry that guards its messages")
        }
        () => None,
    }
}

/// Returns the words that go before its command.
fn approve(
    args: &Args,
    file: &ConfigFile,
    entry: &Entry,
    position: usize,
    claim: &dyn Fn(&Entry) -> anyhow::Result<AuditFolder>,
) -> anyhow::Result<Vec<String>> {
    let (http, words) = (http::Args::default(), entry.command.iter().map(|word| word.text.clone()).collect::<Vec<_>>());
    let mut settings = settings_of(&words, Some(entry.name.clone()), &http, &args.files.state)?;
    let guard = guard_words(&settings)?;
    with_guard(
        &files::read_text(&file.path, files::MAX_FILE_BYTES)?,
        extension(&file.path.to_string_lossy()),
        position,
        &guard,
    )?;
    if args.files.dry_run {
        return Ok(guard);
    }
    output::info(&format!("auditing {}", entry.name));
    let planner = Planner { flags: &args.flags, http: &http, given: &args.flags.variables()?, may_connect: false };
    let plan = planner.plan(entry, &mut entry.observe()).map_err(|gap| Skipped(gap.message, Status::Incomplete))?;
    settings.command.folder = plan.attempts[0].working_folder.clone();
    let folder = claim(entry)?;
    let audited = observe(&plan.attempts, &folder, 0)?;
    let report = rules::judge(&Case::of(&audited.observation));
    if let Verdict::Block | Verdict::Inconclusive = report.verdict {
        let why =
            report.findings.first().filter(|it| it.severity >= Severity::High).map(|finding| finding.rule.clone());
        let why = why
            .or_else(|| Some(report.coverage.gaps.iter().max_by_key(|gap| gap.effect)?.kind.to_string()))
            .unwrap_or_default();
        let status = if report.verdict == Verdict::Block { Status::Findings } else { Status::Incomplete };
        bail!(Skipped(
            format!("its verdict is {} ({why}); see `mcp-behave report {}`", report.verdict, folder.path().display()),
            status
        ));
    }
    output::info(&format!("{} is {}: {}", entry.name, report.verdict, report.counts));
    let given = &plan.attempts[0].request.variables;
    ensure!(
        consent(&settings, audited, &report, given, args.files.yes)?,
        Skipped("you did not approve it".to_owned(), Status::Passed)
    );
    Ok(guard)
}

/// The file is read again, since its client may have written it during the audits.
fn rewrite(
    file: &ConfigFile,
    entries: &[Entry],
    approved: &[(usize, Vec<String>)],
    state: &State,
) -> anyhow::Result<()> {
    let write = || -> anyhow::Result<()> {
        let (original, now) = (fs::read(&file.path)?, crate::configs::read(file)?);
        ensure!(
            now.iter().map(Entry::identity).eq(entries.iter().map(Entry::identity)),
            "its servers changed meanwhile; run the command again"
        );
        let guarded = with_guards(&original, &file.path, approved)?;
        let backup = state.store()?.backup_of(&file.path)?;
        files::replace(&backup, &original, 0o600)?;
        files::replace(&backup.with_added_extension("sha256"), sha256(&guarded).as_bytes(), 0o600)?;
        files::replace(&file.path, &guarded, 0o600)?;
        output::info(&format!("the original of {} is {}", file.path.display(), backup.display()));
        Ok(())
    };
    write().with_context(|| format!("cannot rewrite {}", file.path.display()))
}

fn with_guards(original: &[u8], path: &Path, guards: &[(usize, Vec<String>)]) -> anyhow::Result<Vec<u8>> {
    let (text, name) = (decode_saved(original)?.into_owned(), path.to_string_lossy());
    let text = guards
        .iter()
        .try_fold(text, |text, (position, words)| with_guard(&text, extension(&name), *position, words))?;
    Ok(encode_like(original, &text))
}

pub fn uninstall(args: &Files) -> anyhow::Result<Status> {
    let guarded = |entries: &[Entry]| -> Vec<(usize, Vec<String>)> {
        let is_ours =
            |entry: &Entry| !entry.guard.is_empty() && !entry.command.is_empty() && entry.origin.extension.is_none();
        (0..entries.len()).filter(|at| is_ours(&entries[*at])).map(|at| (at, Vec::new())).collect()
    };
    args.each(|file, entries| {
        if guarded(entries).is_empty() {
            return Ok(Status::Passed);
        }
        let restore = || -> anyhow::Result<()> {
            let (current, backup) = (fs::read(&file.path)?, args.state.store()?.backup_of(&file.path)?);
            let is_untouched =
                fs::read(backup.with_added_extension("sha256")).is_ok_and(|hash| hash == sha256(&current).as_bytes());
            let start = fs::read(&backup).ok().filter(|_| is_untouched).unwrap_or(current);
            let inline = ConfigFile { inline: Some(decode_saved(&start)?.into_owned()), ..file.clone() };
            Ok(files::replace(
                &file.path,
                &with_guards(&start, &file.path, &guarded(&crate::configs::read(&inline)?))?,
                0o600,
            )?)
        };
        if !args.dry_run {
            restore().with_context(|| format!("cannot rewrite {}", file.path.display()))?;
        }
        let what = if args.dry_run { "would no longer be guarded" } else { "is no longer guarded" };
        guarded(entries).iter().try_fold(Status::Passed, |_, (position, _)| say(file, &entries[*position], what))
    })
}
