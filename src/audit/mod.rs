//! Runs one audit: joins the sandbox, the trace, the network, the client and the calls into an Observation.

pub mod checkup;
mod events;
mod exercise;
mod journal;
mod listing;
pub mod saved;
mod session;
mod start;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use start::StartError;

use self::journal::Journal;
use self::saved::AuditFolder;
use crate::exercise::{Depth, Planner, SAMPLES};
use crate::model::event::{Action, now};
use crate::model::manifest::{Manifest, Subject};
use crate::model::observation::{FORMAT_VERSION, Gap, GapKind, Observation, Surroundings, Target, TargetKind};
use crate::model::redact::Redactor;
use crate::model::secret_values::{Suspicion, redact_command, secret_ranges};
use crate::network::{self, Network};
use crate::pins::{Identity, PinStore};
use crate::sandbox::{Blueprint, Host, Request, SandboxError};
use crate::trace::{Strace, StraceError};

#[derive(Clone)]
pub struct Settings {
    pub request: Request,
    pub depth: Depth,
    pub seed: u64,
    pub call_timeout: Duration,
    pub startup_timeout: Duration,
    pub reverse_dns: bool,
    pub accept: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Strace(#[from] StraceError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Save(#[from] saved::SaveError),
}

impl AuditError {
    /// Whether tracing or the sandbox could not be set up.
    pub fn is_about_the_machine(&self) -> bool {
        matches!(self, Self::Strace(_)) || matches!(self, Self::Sandbox(error) if error.is_about_the_machine())
    }
}

pub enum Progress<'a> {
    Starting,
    Calling { subject: &'a Subject, number: usize, total: usize },
    ShuttingDown,
}

/// What stays the same while a server is started, and perhaps started again.
struct Audit<'a> {
    settings: &'a Settings,
    strace: Strace,
    blueprint: Blueprint,
    planner: Planner,
    network: Network,
    journal: Arc<Journal>,
    progress: &'a dyn Fn(Progress<'_>),
}

pub async fn run(
    settings: &Settings,
    folder: &AuditFolder,
    pins: &PinStore,
    progress: &dyn Fn(Progress<'_>),
) -> Result<Observation, AuditError> {
    let started_at = now();
    let host = Host::current().map_err(SandboxError::from)?;
    let blueprint = Blueprint::new(&host, &settings.request, SAMPLES)?;
    let surroundings = blueprint.surroundings.clone();
    let planner = planner(settings, &surroundings);
    let redactor = given_secrets(&settings.request, &surroundings);
    let journal = Arc::new(Journal::new(folder.logs()?, redactor.clone(), planner.clone()));
    blueprint.gaps.iter().for_each(|gap| journal.gap(gap.clone()));
    let audit = Audit {
        settings,
        strace: find_strace(&host)?,
        blueprint,
        planner,
        network: Network::default(),
        journal,
        progress,
    };
    let listings = exercise::run(&audit).await?;

    let command = redact_command(&settings.request.command);
    let command: Vec<String> = command.iter().map(|word| redactor.text(word).into_owned()).collect();
    let named = audit.network.host_names().into_iter();
    let mut observation = Observation {
        format_version: FORMAT_VERSION,
        target: Target { kind: TargetKind::Command, name: command.join(" "), command },
        started_at,
        manifest: listings.first,
        relistings: listings.later,
        partial_sections: listings.partial,
        host_names: named.map(|(address, host)| (address, redactor.text(&host).into_owned())).collect(),
        surroundings,
        ..audit.journal.finish()
    };
    let as_sent = observation.manifest.clone();
    clean_manifests(&mut observation, &redactor);
    if settings.reverse_dns {
        observation.reverse_names = network::reverse::look_up(bare_addresses(&observation)).await;
    }
    check_pin(&mut observation, &as_sent, settings, pins);
    observation.finished_at = now();
    folder.save(&observation)?;
    Ok(observation)
}

pub fn find_strace(host: &Host) -> Result<Strace, StraceError> {
    Strace::probe(host.find_program("strace", host.path()))
}

fn planner(settings: &Settings, surroundings: &Surroundings) -> Planner {
    let workspace = surroundings.workspace.clone();
    let others = surroundings.given_paths.iter().filter(|path| **path != workspace && Path::new(path).is_dir());
    let roots = [&workspace].into_iter().chain(others).cloned().collect();
    Planner { depth: settings.depth, seed: settings.seed, workspace, roots }
}

/// The only real secrets that a server gets are those of `-e`.
fn given_secrets(request: &Request, surroundings: &Surroundings) -> Redactor {
    let secrets = request
        .variables
        .iter()
        .flat_map(|(name, value)| secret_ranges(name, value, Suspicion::High).into_iter().map(|range| &value[range]));
    // A password such as "ubuntu" may also be part of every path.
    let places = [&surroundings.home, &surroundings.working_folder];
    Redactor::new(secrets.filter(|secret| !places.iter().any(|place| place.split('/').any(|part| part == *secret))))
}

/// Decoys go too: they are new on every run, and a server that quotes one has not changed.
fn clean_manifests(observation: &mut Observation, secrets: &Redactor) {
    use crate::model::observation::DecoySource::File;
    let quoted = observation.surroundings.decoys.iter().filter(|decoy| !matches!(decoy.source, File(_)));
    let decoys = Redactor::new(quoted.flat_map(|decoy| &decoy.values).map(String::as_str));
    let later = observation.relistings.iter_mut().map(|relisting| &mut relisting.manifest);
    for value in later.chain([&mut observation.manifest]).flat_map(Manifest::values_mut) {
        secrets.json(value);
        decoys.json(value);
    }
}

fn bare_addresses(observation: &Observation) -> BTreeSet<IpAddr> {
    let addresses = observation.events.iter().filter_map(|event| match event.action {
        Action::Connect { address, .. } => Some(address.ip()),
        _ => None,
    });
    addresses.filter(|address| !address.is_loopback() && !observation.host_names.contains_key(address)).collect()
}

fn check_pin(observation: &mut Observation, as_sent: &Manifest, settings: &Settings, pins: &PinStore) {
    // Half a manifest would be remembered as the whole, or reported as a change.
    if !observation.partial_sections.is_empty() {
        return;
    }
    let identity = Identity {
        command: observation.target.command.clone(),
        entry_point: observation.surroundings.entry_point.clone(),
    };
    let python_tools_view = (settings.request.command.as_slice(), as_sent);
    match pins.check(&identity, &observation.manifest, python_tools_view, settings.accept) {
        Ok(check) => observation.pin = check,
        Err(error) => {
            let kind = if error.is_damage() { GapKind::DamagedPin } else { GapKind::NotStored };
            observation.gaps.push(Gap::new(kind, format!("the manifest was not compared with its pin: {error}")));
        }
    }
}
