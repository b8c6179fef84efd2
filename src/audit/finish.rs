//! The last steps of any audit: naming the target, removing secrets, reverse look-ups and the pin.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{AuditJob, Settings};
use crate::model::code::Code;
use crate::model::event::{Action, now};
use crate::model::gap::{Gap, GapKind};
use crate::model::lock::Launch;
use crate::model::manifest::Manifest;
use crate::model::observation::{DecoySource, FORMAT_VERSION, NetworkMode, Observation, Target, TargetKind};
use crate::network;
use crate::pins::Candidate;
use crate::secrets::redact::Redactor;
use crate::secrets::values::{
    Suspicion, is_secret_name, redact_command, redact_variable, replace_command_secrets, secret_ranges,
};

/// The real secrets that the server is given: `-e`, headers, and with a live network its command. A secret that is also
/// a part of one of the `places` is left out, since every report shows those paths.
pub fn real_secrets(settings: &Settings, places: &[&str], others: &[&str]) -> Redactor {
    let request = &settings.request;
    let headers = settings.http.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let headers = headers.map(|(name, value)| (name, value.rsplit(' ').next().unwrap_or(value)));
    let variables = request.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let url = settings.url.iter().map(|url| ("", url.as_str()));
    let arguments = settings.given_calls.iter().flat_map(|call| call.arguments.iter().flatten());
    let arguments = arguments
        .filter(|(name, _)| is_secret_name(name))
        .filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    let given = variables.chain(headers).chain(url).chain(arguments);
    let given = given
        .flat_map(|(name, value)| secret_ranges(name, value, Suspicion::High).into_iter().map(|range| &value[range]));
    let mut secrets: Vec<String> = given.chain(others.iter().copied()).map(String::from).collect();
    if request.network == NetworkMode::Live {
        replace_command_secrets(&request.command, |_, secret| {
            secrets.push(secret.to_owned());
            String::new()
        });
    }
    // A password such as "ubuntu" may also be part of every path.
    let is_in_a_path = |secret: &str| places.iter().flat_map(|path| path.split('/')).any(|part| part == secret);
    Redactor::new(secrets.iter().map(String::as_str).filter(|secret| !is_in_a_path(secret)))
}

pub async fn finish(job: AuditJob<'_>, mut observation: Observation, secrets: &Redactor) -> Observation {
    let settings = job.settings;
    let command: Vec<String> =
        redact_command(&settings.request.command).iter().map(|word| secrets.text(word).into_owned()).collect();
    let kind = if settings.remote.is_some() { TargetKind::Url } else { TargetKind::Command };
    observation.format_version = FORMAT_VERSION;
    observation.target = Target { kind, name: settings.name.clone().unwrap_or_else(|| command.join(" ")), command };
    (observation.is_named, observation.depth) = (settings.name.is_some(), settings.depth);
    observation.flags_to_repeat.clone_from(&settings.flags_to_repeat);
    let variables = settings.request.variables.iter().map(|(name, value)| (name.clone(), redact_variable(name, value)));
    observation.launch = Launch { command: observation.target.command.clone(), variables: variables.collect() };
    // The auditor read the source from the real disk, where no secret is masked.
    for text in observation.code.iter_mut().flat_map(Code::texts_mut) {
        *text = secrets.text(text).into_owned();
    }
    let as_sent = observation.manifest.clone();
    clean_manifests(&mut observation, secrets);
    if settings.reverse_dns {
        observation.reverse_names = network::reverse::look_up(bare_addresses(&observation)).await;
    }
    observation.origin.bridge = settings.bridge.map(String::from);
    observation = with_origin(observation, settings.found.as_ref());
    check_pin(job, &mut observation, &as_sent);
    observation.finished_at = now();
    observation
}

fn with_origin(mut observation: Observation, found: Option<&Observation>) -> Observation {
    let program = &observation.surroundings.entry_point;
    if let Some(found) = found {
        return observation.found_as(found);
    } else if !program.is_empty() && observation.package.is_none() {
        observation.origin.git_commit = crate::files::commit_of(program.as_ref());
        observation.origin.path = Some(program.clone());
    }
    observation
}

/// Decoys are redacted too: they are new on every run, and a server that quotes one has not changed.
fn clean_manifests(observation: &mut Observation, secrets: &Redactor) {
    let quoted = observation.surroundings.decoys.iter().filter(|decoy| !matches!(decoy.source, DecoySource::File(_)));
    let decoys = Redactor::new(quoted.flat_map(|decoy| &decoy.values).map(String::as_str));
    let later = observation.relistings.iter_mut().map(|relisting| &mut relisting.manifest);
    let second = observation.second_look.iter_mut().map(|look| &mut look.manifest);
    let provoked = observation.provoked_listings.iter_mut().map(|listing| &mut listing.manifest);
    let second = second.chain(provoked).chain(&mut observation.listings_with_other_settings);
    for value in later.chain(second).chain([&mut observation.manifest]).flat_map(Manifest::values_mut) {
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

fn check_pin(job: AuditJob<'_>, observation: &mut Observation, as_sent: &Manifest) {
    let has = |kind| observation.gaps.iter().any(|gap| gap.kind == kind);
    let is_whole = !has(GapKind::TraceLost) && !has(GapKind::Interrupted);
    let sight = Candidate {
        observation,
        behavior: (job.behavior_of)(observation).filter(|_| is_whole),
        as_typed: (&job.settings.request.command, as_sent),
        accept: job.settings.accept && !has(GapKind::Interrupted),
        name_in_lock: job.settings.name_in_lock.as_deref(),
    };
    match job.settings.pins.check(&sight) {
        Ok(pinned) => {
            (observation.pin, observation.lock) = (pinned.check, pinned.lock);
            (observation.pinned_package, observation.pinned_behavior) = (pinned.package, pinned.behavior);
        }
        Err(error) => {
            let kind = if error.is_damage() { GapKind::DamagedPin } else { GapKind::NotStored };
            observation.gaps.push(Gap::new(kind, format!("the manifest was not compared with its pin: {error}")));
        }
    }
}
