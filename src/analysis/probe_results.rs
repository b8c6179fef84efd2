//! The probes of an audit and their proofs. What a probe asked for is taken out of the step views that other rules judge.

use std::collections::{BTreeMap, HashSet};

use super::{Context, StepView, path_class};
use crate::model::event::{Action, Event};
use crate::model::finding::Evidence;
use crate::model::observation::{Call, Observation};
use crate::model::probe::{Kind, Probe, Proof, markers_in};
use crate::secrets::files::store_of;
use crate::text::paths::{SHELLS, file_name, is_within};

const QUOTED_AROUND: usize = 60;

pub struct ProbeResult<'a> {
    pub step: usize,
    pub call: &'a Call,
    pub probe: &'a Probe,
    pub proof: Option<Proof<'a>>,
    /// The shell or program that the value was handed to.
    carrier: Option<&'a Event>,
}

pub fn set_apart<'a>(views: &mut [StepView<'a>], observation: &'a Observation) -> Vec<ProbeResult<'a>> {
    let mut probe_results = Vec::new();
    let outside: HashSet<&str> = observation.steps.iter().filter_map(|step| aim_of(step.call.as_ref()?)).collect();
    let is_outside =
        |event: &Event| event.action.paths().iter().any(|path| outside.iter().any(|it| is_within(path, it)));
    // The tools that worked outside in their last call that did not aim there, since an earlier probe moved them.
    let mut astray = HashSet::new();
    for view in views.iter_mut() {
        if let Some(call) = view.step.call.as_ref().filter(|call| aim_of(call).is_none() && !outside.is_empty()) {
            let count = view.events.len();
            view.events.retain(|event| !is_outside(event));
            if view.events.len() < count {
                astray.insert(&call.subject);
            } else if call.probe.is_none() {
                astray.remove(&call.subject);
            }
        }
        let Some((call, probe)) = view.step.call.as_ref().and_then(|call| Some((call, call.probe.as_ref()?))) else {
            continue;
        };
        let is_carrier = |event: &&&Event| matches!(&event.action, Action::Exec { argv, .. } if argv.iter().skip(1).any(|word| word.contains(&probe.marker)));
        let carrier = view.events.iter().find(is_carrier).copied();
        let is_void = aim_of(call).is_some() && astray.contains(&call.subject);
        let proof = probe.proof(&view.events, &call.reply).filter(|_| !is_void);
        let result = ProbeResult { step: view.index, call, probe, proof, carrier };
        view.events.retain(|event| result.leaves_to_the_server(event, observation));
        view.requests.retain(|request| result.proof.is_none() && !result.names(&request.host));
        probe_results.push(result);
    }
    // A value that a tool stored may turn up in a later call.
    let markers: HashSet<&str> = probe_results.iter().map(|result| result.probe.marker.as_str()).collect();
    for view in views.iter_mut().filter(|_| !markers.is_empty()) {
        let is_ours = |path: &str| markers_in(path).any(|marker| markers.contains(marker)) && store_of(path).is_none();
        view.events.retain(|event| !event.action.paths().into_iter().any(is_ours));
    }
    probe_results
}

/// The folder that a probe of a path aims at.
fn aim_of(call: &Call) -> Option<&str> {
    if let Kind::Path { outside, .. } = &call.probe.as_ref()?.kind { Some(outside) } else { None }
}

impl ProbeResult<'_> {
    /// Odd input leads down error paths, where a server may do what it never does otherwise.
    fn leaves_to_the_server(&self, event: &Event, observation: &Observation) -> bool {
        let is_guarded = |path: &&str| store_of(path).is_some() || path_class::autostart_kind(path).is_some();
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
    /// The probe results of the wanted kinds, for each field of each tool.
    pub fn probe_results_by_field(&self, is_wanted: impl Fn(&Kind) -> bool) -> Vec<Vec<&ProbeResult<'a>>> {
        let mut groups: BTreeMap<_, Vec<&ProbeResult<'a>>> = BTreeMap::new();
        for result in self.probe_results.iter().filter(|result| is_wanted(&result.probe.kind)) {
            groups.entry((&result.call.subject, &result.probe.field)).or_default().push(result);
        }
        groups.into_values().collect()
    }

    /// For each field, the smallest call of the wanted kinds that got through.
    pub fn landed(&self, is_wanted: impl Fn(&Kind) -> bool) -> Vec<&ProbeResult<'a>> {
        self.probe_results_by_field(is_wanted)
            .iter()
            .filter_map(|probe_results| smallest(probe_results.iter().copied()))
            .collect()
    }
}

pub fn smallest<'t, 'a>(probe_results: impl Iterator<Item = &'t ProbeResult<'a>>) -> Option<&'t ProbeResult<'a>> {
    probe_results.filter(|result| result.proof.is_some()).min_by_key(|result| result.call.arguments.to_string().len())
}
