//! Audits many servers side by side. One that fails gets a gap, and the others go on.

mod settings;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::ensure;

use super::audit_flags::Flags;
use super::progress::Display;
use super::{block_on, http};
use crate::audit::saved::AuditFolder;
use crate::audit::{self, AuditError, Order, Settings};
use crate::configs::Entry;
use crate::model::observation::{Gap, GapKind, NetworkMode, Observation};
use crate::model::text::shorten;
use crate::rules;

/// That of the main thread, which audits are sized for.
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

/// The ways to audit one server, to be tried in turn, and the entries that it stands for.
struct Job {
    attempts: Vec<Settings>,
    entries: Vec<usize>,
}

impl Args {
    /// One observation for each entry. The first `most` that can be audited are.
    pub fn observe(&self, entries: &[Entry], most: usize, verbosity: u8) -> anyhow::Result<Vec<Observation>> {
        let mut all: Vec<Observation> = entries.iter().map(Entry::observe).collect();
        let jobs = if most == 0 { Vec::new() } else { self.plan(entries, &mut all, most)? };
        if jobs.is_empty() {
            return Ok(all);
        }
        let folder = AuditFolder::create(self.flags.out_dir.as_deref())?;
        let display = Display::new(verbosity);
        let results = self.in_parallel(&jobs, folder.path(), &display);
        display.clear();
        for (job, result) in jobs.iter().zip(results) {
            let result = match result {
                Err(error) if error.downcast_ref().is_some_and(AuditError::is_about_the_machine) => return Err(error),
                other => other,
            };
            for found in job.entries.iter().copied() {
                match &result {
                    Ok(observation) => all[found] = observation.clone().found_as(&all[found]),
                    Err(error) => all[found].gaps = vec![failure(error)],
                }
            }
        }
        display.saved_in(folder.path());
        Ok(all)
    }

    fn plan(&self, entries: &[Entry], all: &mut [Observation], most: usize) -> anyhow::Result<Vec<Job>> {
        let common = self.flags.settings(&[String::new()], &http::Args::default())?;
        ensure!(
            common.request.network == NetworkMode::Sealed,
            "servers that were found are audited only in a sealed sandbox"
        );
        super::audit::warn(&common)?;
        let mut jobs: Vec<Job> = Vec::new();
        let mut known = std::collections::HashMap::new();
        for (at, entry) in entries.iter().enumerate() {
            if jobs.len() == most && most < entries.len() {
                break;
            }
            match settings::of(entry, self, &common.request.variables) {
                Ok((identity, mut attempts)) => {
                    attempts.iter_mut().for_each(|settings| settings.found = Some(all[at].clone()));
                    let number = *known.entry(identity).or_insert(jobs.len());
                    jobs.extend((number == jobs.len()).then_some(Job { attempts, entries: Vec::new() }));
                    jobs[number].entries.push(at);
                }
                Err(gap) => all[at].gaps = vec![gap],
            }
        }
        Ok(jobs)
    }

    fn in_parallel(&self, jobs: &[Job], folder: &Path, display: &Display) -> Vec<anyhow::Result<Observation>> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = || {
            while let Some((number, job)) =
                Some(next.fetch_add(1, Ordering::Relaxed)).and_then(|at| Some((at, jobs.get(at)?)))
            {
                let name = job.attempts[0].found.as_ref().map_or("", |found| &found.target.name);
                display.step(&format!("[{}/{}] auditing {name}", number + 1, jobs.len()));
                let plain: String = shorten(name, 40).replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
                let result = run(job, &folder.join(format!("{}-{plain}", number + 1)));
                results.lock().unwrap_or_else(|it| it.into_inner()).push((number, result));
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..self.jobs.map_or(cores, usize::from).min(jobs.len()) {
                // With fewer threads it only takes longer.
                let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            }
            work();
        });
        let mut results = results.into_inner().unwrap_or_else(|it| it.into_inner());
        results.sort_by_key(|(number, _)| *number);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// The first success, or else the first failure.
fn run(job: &Job, folder: &Path) -> anyhow::Result<Observation> {
    let folder = AuditFolder::create(Some(folder))?;
    let attempt = |settings| {
        Ok(block_on(audit::run(Order { settings, folder: &folder, behavior_of: rules::behavior, progress: &|_| () }))??)
    };
    attempt(&job.attempts[0]).or_else(|error| job.attempts[1..].iter().find_map(|it| attempt(it).ok()).ok_or(error))
}

/// Its cause and its advice, without what the server printed.
fn failure(error: &anyhow::Error) -> Gap {
    let text = format!("{error:#}");
    let help = text.lines().skip(1).last().and_then(|line| line.trim().strip_prefix("help: "));
    let parts: Vec<&str> = text.lines().take(1).chain(help).collect();
    Gap::new(GapKind::NotStarted, format!("what it says and does: {}", parts.join("; ")))
}
