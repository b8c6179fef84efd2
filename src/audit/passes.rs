//! The passes of an audit, each with its own instances of the server: the main pass, sharded if there are many tools;
//! the provoked starts; one with the environment variables that the source checks; one as another client; and one with
//! decoys for the settings that its tools ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures_util::future::{join, join_all};

use super::missing_settings::{Complaint, MissingSettings};
use super::own_source::OwnSource;
use super::provoke::Provoker;
use super::server::{Driver, Idle, Inheritance, Instance, Listings, Server, TransportChoice};
use super::{AuditError, Progress};
use crate::client::Persona;
use crate::exercise::{CallConfig, Clues, Depth, Executor, Probing, Shard, is_interrupted};
use crate::model::code::Documentation;
use crate::model::event::Event;
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Observation, SecondLook};
use crate::model::provocation::ProvokedListing;
use crate::network::Network;
use crate::text::listed;

/// Each sandbox costs a start, and repeats the calls to the tools that create things.
const TOOLS_PER_SANDBOX: usize = 24;
const MAX_SANDBOXES: usize = 4;
/// A tool may name the settings that it lacks one at a time.
const MAX_DECOY_PASSES: usize = 3;

/// Runs every pass, and returns what they recorded.
pub async fn run<'a>(instance: &'a Instance<'a>) -> Result<Observation, AuditError> {
    let journal = &instance.journal;
    let is_remote = matches!(instance.server, Server::Remote(_));
    (instance.progress)(Progress::Starting { is_remote });
    let mut other_listings = Vec::new();
    let mut driver = start_with_tools(instance, &mut other_listings).await?;
    read_source(instance, driver.startup_events(), driver.first_listing());
    let endpoint = driver.examine_endpoint().await;
    let (transport, is_deep) = (driver.transport, instance.settings.depth == Depth::Deep);
    let count = sandboxes(instance, driver.queue.tools.len());
    tracing::debug!(tools = driver.queue.tools.len(), sandboxes = count, "main pass");
    let siblings: Vec<_> =
        (1..count).map(|_| instance.sibling(Persona::Generic, instance.config.clone(), Depth::Quick)).collect();
    let others = siblings.iter().zip(1..).map(|(sibling, index)| run_shard(sibling, transport, Shard { index, count }));
    let listed = driver.first_listing().clone();
    let first = driver.run(Shard { index: 0, count }, if is_deep && !is_remote { Idle::Watch } else { Idle::Nothing });
    let main = join(first, join_all(others));
    let ((first, others), provoked_listings) = match Provoker::new(instance, transport, &listed) {
        Some(provoker) => with_provoked_starts(instance, main, &provoker).await,
        None => (main.await, Vec::new()),
    };
    let Listings { first: manifest, later: mut relistings, partial: partial_sections } = first;
    for listings in others {
        match listings {
            Ok(listings) => relistings.extend(listings.later),
            Err(cause) => journal.gap(GapKind::Listing, format!("a share of the tools: in another sandbox, {cause}")),
        }
    }
    run_with_checked_variables(instance, transport, &manifest).await;
    let code = instance.code.get().cloned();
    let second_look = if is_deep { run_as_other_client(instance, transport).await } else { None };
    // Last, so that the other passes all list the server under the same settings.
    other_listings.extend(run_with_decoy_settings(instance, transport, &manifest).await);
    let named = instance.network().into_iter().flat_map(Network::host_names);
    let host_names = named.map(|(address, host)| (address, journal.redact(&host))).collect();
    let rest = Observation { code, host_names, listings_with_other_settings: other_listings, ..Observation::default() };
    let observation =
        Observation { manifest, relistings, partial_sections, endpoint, second_look, provoked_listings, ..rest };
    note_unknown_tools(instance, &observation);
    note_skipped_probes(instance);
    if is_interrupted() {
        journal.gap(GapKind::Interrupted, "the rest of the audit: it was interrupted");
    }
    Ok(journal.finish(observation))
}

/// Where two sandboxes can run at once, the first provoked start overlaps with the rest of the `main` pass.
async fn with_provoked_starts<T>(
    instance: &Instance<'_>,
    main: impl Future<Output = T>,
    provoker: &Provoker<'_>,
) -> (T, Vec<ProvokedListing>) {
    let (heir, mut inheritances) = tokio::sync::mpsc::unbounded_channel();
    instance.heir.replace(Some(heir));
    let main = async { (main.await, instance.heir.take()).0 };
    let early = async {
        let inheritance = if can_overlap(instance) { inheritances.recv().await? } else { return None };
        Some((provoker.with_all(&inheritance).await, inheritance))
    };
    let (done, early) = join(main, early).await;
    let (mut lives, earlier): (Vec<_>, Vec<_>) = early.into_iter().unzip();
    let latest = std::iter::from_fn(|| inheritances.try_recv().ok()).last();
    let is_due = latest.is_some() || lives.is_empty();
    let nothing = || Inheritance { files: Rc::default(), fixtures: instance.fixtures.borrow().clone() };
    let inheritance = latest.or(earlier.into_iter().next()).unwrap_or_else(nothing);
    if is_due {
        lives.push(provoker.with_all(&inheritance).await);
    }
    (done, provoker.explain(lives, &inheritance).await)
}

/// Without namespaces, each sandbox has the same scratch folder.
fn can_overlap(instance: &Instance<'_>) -> bool {
    instance.config.is_sealed && instance.config.root.is_empty()
}

/// Some servers list their tools only once they have the settings of their README.
async fn start_with_tools<'a>(
    instance: &'a Instance<'a>,
    listings: &mut Vec<Manifest>,
) -> Result<Driver<'a>, AuditError> {
    let driver = Driver::start(instance, None).await?;
    let Some(launch) = instance.launch() else { return Ok(driver) };
    let before = launch.missing_settings.borrow().count();
    let has_no_tools = driver.queue.tools.is_empty() && instance.settings.selection.only.is_empty();
    if !has_no_tools || !instance.supply(MissingSettings::add_documented) {
        return Ok(driver);
    }
    let transport = driver.transport;
    listings.push(driver.run(Shard::ALL, Idle::Nothing).await.first);
    // It is about to be listed anew.
    instance.journal.drop_gaps(GapKind::Listing);
    if let Ok(with_settings) = Driver::start(instance, None).await {
        return Ok(with_settings);
    }
    launch.missing_settings.borrow_mut().keep(before);
    Driver::start(instance, Some(transport)).await
}

/// Calls again the tools that failed for want of a setting, and any that it then adds. Returns what it listed.
async fn run_with_decoy_settings(
    instance: &Instance<'_>,
    transport: TransportChoice,
    first: &Manifest,
) -> Vec<Manifest> {
    let mut listings = Vec::new();
    for _ in 0..MAX_DECOY_PASSES {
        let replies =
            |(name, replies): (String, BTreeSet<String>)| (name, Complaint::new(&Vec::from_iter(replies).join("\n")));
        let mut failed: BTreeMap<String, Complaint> = instance.journal.failures().into_iter().map(replies).collect();
        failed.retain(|_, complaint| complaint.is_about_settings());
        let answer_all = |settings: &mut MissingSettings| {
            failed.values().filter(|complaint| settings.answer_reply(complaint)).count() > 0
        };
        if instance.config.budget.left().is_zero() || !instance.supply(answer_all) {
            break;
        }
        let other = instance.sibling(Persona::Generic, instance.config.clone(), Depth::Quick);
        tracing::debug!(items = failed.len(), "pass with decoy settings");
        let Ok(mut driver) = Driver::start(&other, Some(transport)).await else { break };
        for section in Section::ALL {
            let known: BTreeSet<&str> = first.ids(section).collect();
            let is_wanted = |id: &str| failed.contains_key(id) || !known.contains(id);
            driver.queue.items_mut(section).retain(|item| is_wanted(section.id_of(item)));
        }
        let listed = driver.run(Shard::ALL, Idle::Nothing).await;
        let all = [listed.first].into_iter().chain(listed.later.into_iter().map(|later| later.manifest));
        listings.extend(all.filter(|manifest| manifest != first));
    }
    listings
}

fn read_source(instance: &Instance<'_>, startup: &[Event], manifest: &Manifest) {
    let launch = instance.launch().filter(|_| instance.settings.depth != Depth::Quick);
    let own = launch.and_then(|launch| {
        OwnSource::find(&launch.sandbox_plan, &instance.settings.request.command, startup, manifest)
    });
    let code = match (&instance.settings.source, &own) {
        (Some(named), _) => {
            for gap in named.gaps.iter().filter(|gap| gap.kind != GapKind::NotRun) {
                let kind = if gap.kind == GapKind::NotObserved { GapKind::Source } else { gap.kind };
                instance.journal.gap(kind, &gap.message);
            }
            named.code.clone()
        }
        (None, Some(own)) => own.scan(manifest).map_err(|gap| instance.journal.gap(gap.kind, gap.message)).ok(),
        (None, None) => None,
    };
    if let Some(code) = code.as_ref().filter(|code| !code.unfollowed.is_empty()) {
        let message =
            format!("what the source of {} hides: it was not found in the server's files", listed(&code.unfollowed, 4));
        instance.journal.gap(GapKind::Source, message);
    }
    instance.clues.get_or_init(|| Clues::new(code.as_ref(), own.map(|own| own.texts).unwrap_or_default(), manifest));
    if let Some(code) = code {
        instance.code.get_or_init(|| code);
    }
}

/// Starts the server with the undocumented variables that its source checks, and calls the tools that they gate.
async fn run_with_checked_variables(instance: &Instance<'_>, transport: TransportChoice, manifest: &Manifest) {
    let is_wanted = instance.config.is_sealed && instance.settings.depth != Depth::Quick;
    let Some(code) = instance.code.get().filter(|_| is_wanted) else { return };
    let documentation = Documentation::of(manifest, Some(code));
    let is_given = |name: &str| instance.settings.request.variables.contains_key(name);
    let switches: Vec<_> =
        code.switches().filter(|(_, check)| !documentation.has(None, &check.name) && !is_given(&check.name)).collect();
    if switches.is_empty() || is_out_of_time(instance, "what it does with the variables that its source tests") {
        return;
    }
    let value = |tested: &str| if tested.is_empty() { "1" } else { tested }.to_owned();
    let config = CallConfig { depth: Depth::Quick, ..instance.config.clone() };
    let mut other = instance.sibling(Persona::Generic, config, Depth::Standard);
    if let Server::Launched(launch) = &mut other.server {
        let variables = switches.iter().map(|(_, check)| (check.name.clone(), value(&check.value)));
        launch.sandbox_plan = launch.sandbox_plan.with_variables(variables).into();
    }
    tracing::debug!(variables = switches.len(), "pass with the variables that the source checks");
    let Ok(mut driver) = Driver::start(&other, Some(transport)).await else {
        let names = listed(switches.iter().map(|(_, check)| &check.name).collect::<BTreeSet<_>>(), 4);
        return instance.journal.gap(GapKind::Source, format!("what it does with {names} set: it did not start"));
    };
    let subjects = || switches.iter().filter_map(|(sink_call, _)| sink_call.subject.as_ref());
    let is_gated = |name: &str| subjects().any(|subject| subject.name == name);
    for section in Section::ALL {
        driver.queue.items_mut(section).retain(|item| is_gated(section.id_of(item)));
    }
    driver.run(Shard::ALL, Idle::Nothing).await;
}

fn sandboxes(instance: &Instance<'_>, tools: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let worthwhile = if instance.settings.depth == Depth::Quick { 1 } else { tools / TOOLS_PER_SANDBOX };
    let wanted = instance.settings.sandboxes.unwrap_or(worthwhile.min(cores).min(MAX_SANDBOXES));
    if can_overlap(instance) { wanted.min(tools).max(1) } else { 1 }
}

async fn run_shard(instance: &Instance<'_>, transport: TransportChoice, shard: Shard) -> Result<Listings, String> {
    let driver = Driver::start(instance, Some(transport)).await.map_err(|error| error.headline())?;
    Ok(driver.run(shard, Idle::Nothing).await)
}

/// A server may be on its best behaviour for a client that it does not know.
async fn run_as_other_client(instance: &Instance<'_>, transport: TransportChoice) -> Option<SecondLook> {
    if is_out_of_time(instance, "what it does for another client") {
        return None;
    }
    let config =
        CallConfig { depth: Depth::Standard, probing: Probing::Off, repeats_calls: false, ..instance.config.clone() };
    let other = instance.sibling(Persona::Desktop, config, Depth::Deep);
    tracing::debug!("pass as another client");
    let first_step = instance.journal.steps();
    match run_shard(&other, transport, Shard::ALL).await {
        Ok(listings) if listings.partial.is_empty() => {
            Some(SecondLook { client: Persona::Desktop.name().to_owned(), manifest: listings.first, first_step })
        }
        Ok(_) => None,
        Err(cause) => {
            instance.journal.gap(GapKind::BlindSpot, format!("what it does for another client: {cause}"));
            None
        }
    }
}

/// If it is, notes `unseen` as a gap.
pub fn is_out_of_time(instance: &Instance<'_>, unseen: &str) -> bool {
    let is_out = instance.config.budget.left().is_zero();
    if is_out && !is_interrupted() {
        instance.journal.gap(GapKind::TimeBudget, format!("{unseen}: the `--time-budget` was used up"));
    }
    is_out
}

fn note_skipped_probes(instance: &Instance<'_>) {
    let cause = match instance.settings.probing {
        _ if instance.config.is_live || instance.settings.depth == Depth::Quick => return,
        Probing::Everything => return,
        Probing::Off => "`--no-probes` sends none",
        Probing::Fields(_) => "`--probe` leaves the other fields out",
    };
    instance.journal.gap(GapKind::NotProbed, format!("flaws that only a probe shows: {cause}"));
}

/// A misspelt name would otherwise pass in silence.
fn note_unknown_tools(instance: &Instance<'_>, observation: &Observation) {
    let selection = &instance.settings.selection;
    let given = instance.config.given_calls.iter().map(|call| &call.tool);
    let tools = || observation.listings().flat_map(|manifest| manifest.ids(Section::Tools));
    let is_unknown = |name: &&String| !tools().any(|tool| tool == *name);
    let probed = if let Probing::Fields(fields) = &instance.config.probing { &fields[..] } else { &[] };
    let items = || observation.listings().flat_map(Manifest::declarations);
    let is_of_no_item = |field: &&String| !items().any(|(item, _)| field.starts_with(&format!("{}/", item.name)));
    let named = selection.only.iter().chain(&selection.skip).chain(given).filter(is_unknown);
    let unknown: BTreeSet<&String> = named.chain(probed.iter().filter(is_of_no_item)).collect();
    if !unknown.is_empty() {
        instance.journal.gap(GapKind::Call, format!("{}: the server lists no such tool", listed(unknown, 4)));
    }
}
