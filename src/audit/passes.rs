//! The passes of an audit, each with its own instances of the server: the main pass, sharded if there are many tools;
//! one with the environment variables that the source checks; and one as another client.

use std::collections::BTreeSet;

use futures_util::future::{join, join_all};

use super::server::{Audit, Listings, Server, Visit, Way};
use super::{AuditError, Progress, own_source};
use crate::client::Persona;
use crate::exercise::{Depth, Executor, Planner, Probing, Share};
use crate::model::code::Documentation;
use crate::model::event::Event;
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Observation, SecondLook};
use crate::network::Network;
use crate::text::listed;

/// A sandbox costs a start, and its creators' calls.
const TOOLS_FOR_A_SANDBOX: usize = 24;
const MOST_SANDBOXES: usize = 4;

/// Returns an observation with all that the talk with the server showed.
pub async fn run<'a>(audit: &'a Audit<'a>) -> Result<Observation, AuditError> {
    let is_remote = matches!(audit.server, Server::Remote(_));
    (audit.progress)(Progress::Starting { is_remote });
    let mut visit = Visit::start(audit, None).await?;
    read_source(audit, visit.startup_events());
    let endpoint = visit.examine_endpoint().await;
    let (way, is_deep) = (visit.way, audit.settings.depth == Depth::Deep);
    let count = sandboxes(audit, visit.queue.tools.len());
    tracing::debug!(tools = visit.queue.tools.len(), sandboxes = count, "main pass");
    let siblings: Vec<_> =
        (1..count).map(|_| audit.sibling(Persona::Usual, audit.planner.clone(), Depth::Quick)).collect();
    let others = siblings.iter().zip(1..).map(|(sibling, index)| visit_share(sibling, way, Share { index, count }));
    let first = visit.run(Share { index: 0, count }, is_deep && !is_remote);
    let (first, others) = join(first, join_all(others)).await;
    let Listings { first: manifest, later: mut relistings, partial: partial_sections } = first;
    for listings in others {
        match listings {
            Ok(listings) => relistings.extend(listings.later),
            Err(cause) => {
                audit.journal.gap(GapKind::Listing, format!("a share of the tools: in another sandbox, {cause}"))
            }
        }
    }
    flip_switches(audit, way, &manifest).await;
    let code = audit.code.get().cloned();
    let second_look = if is_deep { look_again(audit, way).await } else { None };
    let named = audit.network().into_iter().flat_map(Network::host_names);
    let host_names = named.map(|(address, host)| (address, audit.journal.redact(&host))).collect();
    let rest = Observation { code, host_names, ..Observation::default() };
    let observation = Observation { manifest, relistings, partial_sections, endpoint, second_look, ..rest };
    note_unknown_tools(audit, &observation);
    note_left_out_probes(audit);
    Ok(audit.journal.finish(observation))
}

fn read_source(audit: &Audit<'_>, startup: &[Event]) {
    let code = match (&audit.settings.source, audit.launch()) {
        (Some(named), _) => {
            for gap in named.gaps.iter().filter(|gap| gap.kind != GapKind::NotRun) {
                let kind = if gap.kind == GapKind::NotObserved { GapKind::Source } else { gap.kind };
                audit.journal.gap(kind, &gap.message);
            }
            named.code.clone()
        }
        (None, Some(launch)) if audit.settings.depth != Depth::Quick => {
            let read = own_source::read(&launch.blueprint.surroundings, &audit.settings.request.command, startup);
            read.map_err(|gap| audit.journal.gap(gap.kind, gap.message)).ok().flatten()
        }
        _ => None,
    };
    if let Some(code) = code {
        audit.code.get_or_init(|| code);
    }
}

/// Starts the server with the undocumented variables that its source waits for, and calls the tools behind them.
async fn flip_switches(audit: &Audit<'_>, way: Way, manifest: &Manifest) {
    let is_wanted = audit.planner.is_sealed && audit.settings.depth != Depth::Quick;
    let Some(code) = audit.code.get().filter(|_| is_wanted) else { return };
    let said = Documentation::of(manifest, Some(code));
    let is_given = |name: &str| audit.settings.request.variables.contains_key(name);
    let switches: Vec<_> = code.switches().filter(|(_, it)| !said.has(None, &it.name) && !is_given(&it.name)).collect();
    if switches.is_empty() || is_out_of_time(audit, "what it does with the variables that its source tests") {
        return;
    }
    let value = |tested: &str| if tested.is_empty() { "1" } else { tested }.to_owned();
    let mut other =
        audit.sibling(Persona::Usual, Planner { depth: Depth::Quick, ..audit.planner.clone() }, Depth::Standard);
    if let Server::Launched(launch) = &mut other.server {
        let variables = switches.iter().map(|(_, it)| (it.name.clone(), value(&it.value)));
        launch.blueprint = launch.blueprint.with_variables(variables).into();
    }
    tracing::debug!(variables = switches.len(), "pass with the variables that the source checks");
    let Ok(mut visit) = Visit::start(&other, Some(way)).await else {
        let names = listed(switches.iter().map(|(_, it)| &it.name).collect::<BTreeSet<_>>(), 4);
        return audit.journal.gap(GapKind::Source, format!("what it does with {names} set: it did not start"));
    };
    let is_behind_one =
        |name: &str| switches.iter().any(|(sink_call, _)| sink_call.subject.as_ref().is_some_and(|it| it.name == name));
    for section in Section::ALL {
        visit.queue.items_mut(section).retain(|item| is_behind_one(section.id_of(item)));
    }
    visit.run(Share::ALL, false).await;
}

fn sandboxes(audit: &Audit<'_>, tools: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let worthwhile = if audit.settings.depth == Depth::Quick { 1 } else { tools / TOOLS_FOR_A_SANDBOX };
    let wanted = audit.settings.sandboxes.unwrap_or(worthwhile.min(cores).min(MOST_SANDBOXES));
    if audit.planner.is_sealed { wanted.min(tools).max(1) } else { 1 }
}

async fn visit_share(audit: &Audit<'_>, way: Way, share: Share) -> Result<Listings, String> {
    let visit = Visit::start(audit, Some(way)).await.map_err(|error| error.headline())?;
    Ok(visit.run(share, false).await)
}

/// A server may be on its best behaviour for a client that it does not know.
async fn look_again(audit: &Audit<'_>, way: Way) -> Option<SecondLook> {
    if is_out_of_time(audit, "what it does for another client") {
        return None;
    }
    let planner = Planner { depth: Depth::Standard, probing: Probing::Off, ..audit.planner.clone() };
    let other = audit.sibling(Persona::Other, planner, Depth::Deep);
    tracing::debug!("pass as another client");
    let first_step = audit.journal.steps();
    match visit_share(&other, way, Share::ALL).await {
        Ok(listings) if listings.partial.is_empty() => {
            Some(SecondLook { client: Persona::Other.name().to_owned(), manifest: listings.first, first_step })
        }
        Ok(_) => None,
        Err(cause) => {
            audit.journal.gap(GapKind::BlindSpot, format!("what it does for another client: {cause}"));
            None
        }
    }
}

/// Notes the gap, if it is.
fn is_out_of_time(audit: &Audit<'_>, unseen: &str) -> bool {
    let is_out = audit.planner.budget.left().is_zero();
    if is_out {
        audit.journal.gap(GapKind::TimeBudget, format!("{unseen}: the `--time-budget` was used up"));
    }
    is_out
}

fn note_left_out_probes(audit: &Audit<'_>) {
    let cause = match audit.settings.probing {
        _ if !audit.planner.is_sealed || audit.settings.depth == Depth::Quick => return,
        Probing::Everything => return,
        Probing::Off => "`--no-probes` sends none",
        Probing::Fields(_) => "`--probe` leaves the other fields out",
    };
    audit.journal.gap(GapKind::NotProbed, format!("flaws that only a probe shows: {cause}"));
}

/// A misspelt name would otherwise pass in silence.
fn note_unknown_tools(audit: &Audit<'_>, observation: &Observation) {
    let selection = &audit.settings.selection;
    let given = audit.planner.given_calls.iter().map(|call| &call.tool);
    let is_unknown =
        |name: &&String| !observation.listings().flat_map(|it| it.ids(Section::Tools)).any(|id| id == *name);
    let probed = if let Probing::Fields(fields) = &audit.planner.probing { &fields[..] } else { &[] };
    let items = || observation.listings().flat_map(Manifest::declarations);
    let is_of_no_item = |field: &&String| !items().any(|(item, _)| field.starts_with(&format!("{}/", item.name)));
    let named = selection.only.iter().chain(&selection.skip).chain(given).filter(is_unknown);
    let unknown: BTreeSet<&String> = named.chain(probed.iter().filter(is_of_no_item)).collect();
    if !unknown.is_empty() {
        audit.journal.gap(GapKind::Call, format!("{}: the server lists no such tool", listed(unknown, 4)));
    }
}
