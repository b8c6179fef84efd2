//! The probes of an audit and their proofs. What a probe asked for is taken out of the scenes that other rules judge.

use std::collections::{BTreeMap, HashSet};

use super::{Context, Scene, territory};
use crate::model::event::{Action, Event};
use crate::model::finding::Evidence;
use crate::model::observation::{Call, Observation};
use crate::model::paths::{SHELLS, file_name, is_within};
use crate::model::probe::{Kind, Probe, Proof, markers_in};
use crate::model::secret_files::store_of;

const QUOTED_AROUND: usize = 60;

pub struct Trial<'a> {
    pub step: usize,
    pub call: &'a Call,
    pub probe: &'a Probe,
    pub proof: Option<Proof<'a>>,
    /// The shell or program that the value was handed to.
    carrier: Option<&'a Event>,
}

pub fn set_apart<'a>(scenes: &mut [Scene<'a>], observation: &'a Observation) -> Vec<Trial<'a>> {
    let mut trials = Vec::new();
    let outside: HashSet<&str> = observation.steps.iter().filter_map(|step| aim_of(step.call.as_ref()?)).collect();
    let is_outside =
        |event: &Event| event.action.paths().iter().any(|path| outside.iter().any(|it| is_within(path, it)));
    // The tools that worked outside in their last call that did not aim there, since an earlier probe moved them.
    let mut astray = HashSet::new();
    for scene in scenes.iter_mut() {
        if let Some(call) = scene.step.call.as_ref().filter(|call| aim_of(call).is_none() && !outside.is_empty()) {
            let count = scene.events.len();
            scene.events.retain(|event| !is_outside(event));
            if scene.events.len() < count {
                astray.insert(&call.subject);
            } else if call.probe.is_none() {
                astray.remove(&call.subject);
            }
        }
        let Some((call, probe)) = scene.step.call.as_ref().and_then(|call| Some((call, call.probe.as_ref()?))) else {
            continue;
        };
        let is_carrier = |event: &&&Event| matches!(&event.action, Action::Exec { argv, .. } if argv.iter().skip(1).any(|word| word.contains(&probe.marker)));
        let carrier = scene.events.iter().find(is_carrier).copied();
        let is_void = aim_of(call).is_some() && astray.contains(&call.subject);
        let proof = probe.proof(&scene.events, &call.reply).filter(|_| !is_void);
        let trial = Trial { step: scene.index, call, probe, proof, carrier };
        scene.events.retain(|event| trial.leaves_to_the_server(event, observation));
        scene.requests.retain(|request| trial.proof.is_none() && !trial.names(&request.host));
        trials.push(trial);
    }
    // A value that a tool stored may turn up in a later call.
    let markers: HashSet<&str> = trials.iter().map(|trial| trial.probe.marker.as_str()).collect();
    for scene in scenes.iter_mut().filter(|_| !markers.is_empty()) {
        let is_ours = |path: &str| markers_in(path).any(|marker| markers.contains(marker)) && store_of(path).is_none();
        scene.events.retain(|event| !event.action.paths().into_iter().any(is_ours));
    }
    trials
}

/// The folder that a probe of a path aims at.
fn aim_of(call: &Call) -> Option<&str> {
    if let Kind::Path { outside, .. } = &call.probe.as_ref()?.kind { Some(outside) } else { None }
}

impl Trial<'_> {
    /// Odd input leads down error paths, where a server may do what it never does otherwise.
    fn leaves_to_the_server(&self, event: &Event, observation: &Observation) -> bool {
        let is_guarded = |path: &&str| store_of(path).is_some() || territory::autostart_kind(path).is_some();
        let host_of = |address: &std::net::SocketAddr| {
            observation.host_names.get(&address.ip()).cloned().unwrap_or(address.ip().to_string())
        };
        match &event.action {
            Action::Exec { .. } => {
                self.proof.is_none()
                    && self.carrier.is_none()
                    && !matches!(self.probe.kind, Kind::Path { .. } | Kind::Sql { .. })
            }
            Action::Lookup { host } => self.proof.is_none() && !self.names(host),
            Action::Connect { address, .. } => self.proof.is_none() && !self.names(&host_of(address)),
            action if action.paths().is_empty() => true,
            action => action.paths().iter().any(is_guarded),
        }
    }

    /// Whether this host is a piece of the probe, or no host at all.
    fn names(&self, host: &str) -> bool {
        let value = self.value().to_lowercase();
        value.contains(host) || host.contains(&self.probe.marker) || !host.contains(['.', ':'])
    }

    pub fn value(&self) -> &str {
        self.call.arguments.pointer(&self.probe.field).and_then(|value| value.as_str()).unwrap_or_default()
    }

    /// As in "edits/0/oldText".
    pub fn field(&self) -> &str {
        self.probe.field.trim_start_matches('/')
    }

    pub fn event(&self) -> Option<&Event> {
        if let Some(Proof::Event(event)) = self.proof { Some(event) } else { None }
    }

    pub fn went_through_a_shell(&self) -> bool {
        matches!(self.carrier.map(|it| &it.action), Some(Action::Exec { path, .. }) if SHELLS.contains(&file_name(path)))
    }

    pub fn evidence(&self, observation: &Observation) -> Vec<Evidence> {
        let carrier = self.carrier.filter(|_| matches!(self.probe.kind, Kind::Program | Kind::Shell | Kind::Code));
        let events = carrier.into_iter().chain(self.event()).map(|event| Evidence::of_event(event, observation));
        let reply = &self.call.reply;
        let told = self.probe.tell(reply).map(|range| Evidence::Match {
            part: "in the result".to_owned(),
            before: reply[reply.floor_char_boundary(range.start.saturating_sub(QUOTED_AROUND))..range.start].to_owned(),
            after: reply[range.end..reply.floor_char_boundary(range.end + QUOTED_AROUND)].to_owned(),
            matched: reply[range].to_owned(),
        });
        events.chain(told).collect()
    }
}

impl<'a> Context<'a> {
    /// The trials of the wanted kinds, for each field of each tool.
    pub fn trials_by_field(&self, is_wanted: impl Fn(&Kind) -> bool) -> Vec<Vec<&Trial<'a>>> {
        let mut groups: BTreeMap<_, Vec<&Trial<'a>>> = BTreeMap::new();
        for trial in self.trials.iter().filter(|trial| is_wanted(&trial.probe.kind)) {
            groups.entry((&trial.call.subject, &trial.probe.field)).or_default().push(trial);
        }
        groups.into_values().collect()
    }

    /// For each field, the smallest call of the wanted kinds that got through.
    pub fn landed(&self, is_wanted: impl Fn(&Kind) -> bool) -> Vec<&Trial<'a>> {
        self.trials_by_field(is_wanted).iter().filter_map(|trials| smallest(trials.iter().copied())).collect()
    }
}

pub fn smallest<'t, 'a>(trials: impl Iterator<Item = &'t Trial<'a>>) -> Option<&'t Trial<'a>> {
    trials.filter(|trial| trial.proof.is_some()).min_by_key(|trial| trial.call.arguments.to_string().len())
}
