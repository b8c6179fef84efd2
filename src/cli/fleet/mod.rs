//! Audits many servers side by side. One that fails gets a gap, and the others go on.

mod extension;
mod settings;
mod values;

use std::collections::{HashMap, HashSet};
use std::iter::repeat_with;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{OnceLock, mpsc};

use anyhow::ensure;
pub use settings::{Plan, Planner};
pub use values::with_canaries;

use super::audit_flags::Flags;
use super::progress::{Display, catch_interrupt};
use super::{block_on, http};
use crate::audit::store::{AuditFolder, Listed};
use crate::audit::{self, AuditError, AuditJob, Settings};
use crate::configs::Entry;
use crate::model::gap::{Gap, GapKind};
use crate::model::lock::Launch;
use crate::model::observation::{NetworkMode, Observation};
use crate::packages::UnpackedBundle;
use crate::pins::PinStore;
use crate::rules;
use crate::text::shorten;

/// As much as the main thread has, since audits are sized for that.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
#[group(id = "fleet-args")]
pub struct Args {
    /// Also connect to the servers that are given by a URL, with their own headers
    #[arg(long)]
    pub remote: bool,
    /// How many servers are audited at once [default: the number of cores]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: Option<u8>,
    #[command(flatten)]
    flags: Flags,
}

/// One server's audit: the settings to try in turn, and the indexes of the entries that start this server.
struct Job {
    attempts: Vec<Settings>,
    entries: Vec<usize>,
    _bundle: Option<UnpackedBundle>,
}

/// Makes the folder for the audit of the entry with this index.
type ClaimFolder<'a> = dyn Fn(usize) -> anyhow::Result<AuditFolder> + Sync + 'a;

impl Args {
    pub fn of(flags: Flags) -> Self {
        Self { remote: false, jobs: None, flags }
    }

    pub fn out_dir(&self) -> Option<&Path> {
        self.flags.out_dir.as_deref()
    }

    /// Equal for two sets of flags that make the same audits.
    pub fn settings_key(&self) -> anyhow::Result<String> {
        let Settings { flags_to_repeat, depth, isolation, probing, provocations, request, .. } =
            self.common_settings()?;
        let lock = (self.flags.lock()?.is_some(), self.flags.accept);
        Ok(format!(
            "{:?}",
            (flags_to_repeat, depth, isolation, probing, provocations, request.variables, self.remote, lock)
        ))
    }

    fn common_settings(&self) -> anyhow::Result<Settings> {
        self.flags.settings(&[String::new()], &http::Args::default())
    }

    /// One observation for each entry. Up to `max_audits` servers are run, and the rest only read. `are_together` says
    /// whether one agent has the entries with these two indexes at once.
    pub fn observe(
        &self,
        entries: &[Entry],
        max_audits: usize,
        are_together: &dyn Fn(usize, usize) -> bool,
        verbosity: u8,
    ) -> anyhow::Result<Vec<Observation>> {
        let (display, parent, mut all) = (Display::new(verbosity), OnceLock::new(), Vec::new());
        let name_of = |at: usize| format!("{}-{}", at + 1, folder_name(&entries[at].name));
        let claim_folder = |at: usize| {
            catch_interrupt();
            let parent = parent.get_or_init(|| AuditFolder::create(self.out_dir()));
            let parent = parent.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?.path();
            Ok(AuditFolder::claim(Some(&parent.join(name_of(at))))?)
        };
        self.audit_each(entries, max_audits, &claim_folder, &display, &mut |at, observation| {
            all.push((at, observation));
            Ok(())
        })?;
        all.sort_by_key(|(at, _)| *at);
        if let Some(Ok(parent)) = parent.get() {
            // Those that were not run are saved too, so that `report` on the folder does not call the rest all there is.
            let save = |(at, observation): &(usize, Observation)| {
                AuditFolder::create(Some(&parent.path().join(name_of(*at))))?.save(observation)?;
                let together_with =
                    (0..entries.len()).filter(|other| other != at && are_together(*at, *other)).collect();
                Ok(Listed { folder: name_of(*at), together_with })
            };
            match all.iter().map(save).collect::<Result<_, _>>().and_then(|servers| parent.save_list(servers)) {
                Ok(()) => display.saved_in(parent.path()),
                Err(error) => super::output::warn(&error.to_string()),
            }
        }
        Ok(all.into_iter().map(|(_, observation)| observation).collect())
    }

    /// Delivers each entry's index and observation as soon as it is ready.
    pub fn audit_each(
        &self,
        entries: &[Entry],
        max_audits: usize,
        claim_folder: &ClaimFolder<'_>,
        display: &Display,
        deliver: &mut dyn FnMut(usize, Observation) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let lock = self.flags.lock()?;
        let mut found: Vec<Observation> = entries.iter().map(Entry::observe).collect();
        let names = names_in_lock(&found);
        let mut jobs = if max_audits == 0 { Vec::new() } else { self.plan(entries, &mut found, max_audits)? };
        tracing::debug!(entries = entries.len(), audits = jobs.len(), "planned the audits");
        let planned: HashSet<usize> = jobs.iter().flat_map(|job| job.entries.clone()).collect();
        if let Some(lock) = &lock {
            for Job { attempts, entries, .. } in &mut jobs {
                for settings in attempts {
                    settings.pins = PinStore::Lock(lock.clone());
                    settings.name_in_lock = Some(names[entries[0]].clone());
                }
            }
            // A server that is run is accepted by its own audit, so that one which fails to start is not.
            let all = found.iter_mut().zip(names.iter().map(String::as_str)).enumerate();
            let (run, not_run): (Vec<_>, Vec<_>) = all.partition(|(at, _)| planned.contains(at));
            for (group, accept) in [(run, false), (not_run, self.flags.accept)] {
                lock.check_entries(group.into_iter().map(|(_, entry)| entry).collect(), accept)?;
            }
        }
        (0..entries.len()).filter(|at| !planned.contains(at)).try_for_each(|at| deliver(at, found[at].clone()))?;
        let outcome = self.in_parallel(&jobs, claim_folder, display, |job, result| {
            job.entries.iter().try_for_each(|&at| match &result {
                Ok(observation) => deliver(at, observation.clone().found_as(&found[at])),
                Err(gap) => deliver(at, Observation { gaps: vec![gap.clone()], ..found[at].clone() }),
            })
        });
        display.clear();
        outcome
    }

    fn plan(&self, entries: &[Entry], all: &mut [Observation], max_audits: usize) -> anyhow::Result<Vec<Job>> {
        let common = self.common_settings()?;
        ensure!(
            common.request.network == NetworkMode::Sealed,
            "servers that were found are audited only in a sealed sandbox"
        );
        super::audit::warn(&common)?;
        let (http, given) = (&http::Args::default(), &common.request.variables);
        let planner = Planner { flags: &self.flags, http, given, may_connect: self.remote };
        let mut jobs: Vec<Job> = Vec::new();
        let mut known = HashMap::new();
        for (at, entry) in entries.iter().enumerate() {
            if jobs.len() == max_audits && max_audits < entries.len() {
                break;
            }
            match planner.plan(entry, &mut all[at]) {
                Ok(Plan { identity, mut attempts, bundle }) => {
                    // The servers already share the cores.
                    attempts.iter_mut().for_each(|settings| settings.sandboxes = settings.sandboxes.or(Some(1)));
                    let number = *known.entry((identity, all[at].launch.command.clone())).or_insert(jobs.len());
                    jobs.extend((number == jobs.len()).then_some(Job {
                        attempts,
                        entries: Vec::new(),
                        _bundle: bundle,
                    }));
                    jobs[number].entries.push(at);
                }
                Err(gap) => all[at].gaps = vec![gap],
            }
        }
        Ok(jobs)
    }

    /// After an error, the audits under way end and no other starts.
    fn in_parallel(
        &self,
        jobs: &[Job],
        claim_folder: &ClaimFolder<'_>,
        display: &Display,
        mut deliver: impl FnMut(&Job, Result<Observation, Gap>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (next, (sender, results)) = (AtomicUsize::new(0), mpsc::channel());
        let work = |sender: mpsc::Sender<_>| {
            let unclaimed = repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for (number, job) in unclaimed.map_while(|number| Some((number, jobs.get(number)?))) {
                let name = job.attempts[0].found.as_ref().map_or("", |found| &found.target.name);
                display.step(&format!("[{}/{}] auditing {name}", number + 1, jobs.len()));
                if sender.send((job, claim_folder(job.entries[0]).and_then(|folder| run(job, &folder)))).is_err() {
                    break;
                }
            }
        };
        std::thread::scope(|scope| {
            for sender in std::iter::repeat_n(sender, self.jobs.map_or(cores, usize::from).min(jobs.len())) {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || work(sender))?;
            }
            results.into_iter().try_for_each(|(job, result)| deliver(job, result?))
        })
    }
}

/// Two clients may start different servers under one name, and a lock must tell them apart.
fn names_in_lock(all: &[Observation]) -> Vec<String> {
    let mut namesakes: HashMap<&str, Vec<&Launch>> = HashMap::new();
    let mut names = Vec::new();
    for Observation { target, launch, .. } in all {
        let launches = namesakes.entry(&target.name).or_default();
        launches.extend((!launches.contains(&launch)).then_some(launch));
        names.push(match launches.iter().position(|known| *known == launch) {
            Some(at @ 1..) => format!("{} ({})", target.name, at + 1),
            _ => target.name.clone(),
        });
    }
    names
}

pub fn folder_name(server: &str) -> String {
    shorten(server, 40).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

/// Or else the first failure.
pub fn first_success<'s>(
    attempts: &'s [Settings],
    attempt: impl Fn(&'s Settings) -> anyhow::Result<Observation>,
) -> anyhow::Result<Observation> {
    attempt(&attempts[0]).or_else(|error| attempts[1..].iter().find_map(|settings| attempt(settings).ok()).ok_or(error))
}

/// Only what would fail every audit is an error.
fn run(job: &Job, folder: &AuditFolder) -> anyhow::Result<Result<Observation, Gap>> {
    if crate::exercise::is_interrupted() {
        return Ok(Err(not_audited(GapKind::Interrupted, "the command was interrupted")));
    }
    let attempt = |settings| -> anyhow::Result<_> {
        let observation =
            block_on(audit::run(AuditJob { settings, folder, behavior_of: rules::behavior, progress: &|_| () }))??;
        folder.failure().into_iter().for_each(super::output::warn);
        Ok(observation)
    };
    match first_success(&job.attempts, attempt) {
        Err(error) if error.downcast_ref().is_some_and(AuditError::is_host_problem) => Err(error),
        other => Ok(other.map_err(|error| failure_gap(&error))),
    }
}

/// Keeps the error's cause and its help line, and drops what the server printed.
fn failure_gap(error: &anyhow::Error) -> Gap {
    let text = format!("{error:#}");
    let help = text.lines().skip(1).last().and_then(|line| line.trim().strip_prefix("help: "));
    let parts: Vec<&str> = text.lines().take(1).chain(help).collect();
    not_audited(GapKind::NotStarted, &parts.join("; "))
}

fn not_audited(kind: GapKind, reason: &str) -> Gap {
    Gap::new(kind, format!("what it says and does: {reason}"))
}
