//! The probes of an audit, and the proof that each succeeded.

pub mod options;
pub mod scope;

use std::collections::{BTreeMap, HashSet};

use super::StepView;
use super::paths::is_guarded;
use crate::model::event::{Action, Event};
use crate::model::finding::Evidence;
use crate::model::observation::{Call, Observation};
use crate::model::probe::{Kind, Probe, Proof, markers_in};
use crate::secrets::files::store_of;
use crate::text::paths::{SHELLS, file_name, is_within};
use crate::text::shorten;

const EXCERPT_MARGIN_BYTES: usize = 60;

pub struct ProbeResult<'a> {
    pub step: usize,
    /// The call that holds the probe. Where that stored it, `step` is the later call that used it.
    pub call: &'a Call,
    pub reply: &'a str,
    pub probe: &'a Probe,
    pub proof: Option<Proof<'a>>,
    /// The shell or program that the value was handed to.
    carrier: Option<&'a Event>,
    /// A path probe's tool looked outside, whether or not it found what it looked for.
    has_looked_outside: bool,
}

/// Takes what each probe asked for out of the step views, so that other rules do not blame the server for it.
pub fn extract<'a>(views: &mut [StepView<'a>], observation: &'a Observation) -> Vec<ProbeResult<'a>> {
    let mut results = Vec::new();
    let outside: HashSet<&str> =
        observation.steps.iter().filter_map(|step| target_folder(step.call.as_ref()?)).collect();
    let is_outside =
        |event: &Event| event.action.paths().iter().any(|path| outside.iter().any(|folder| is_within(path, folder)));
    // Tools that an earlier probe moved outside, so that they work there unasked. Their path probes prove nothing.
    let mut displaced = HashSet::new();
    for view in views.iter_mut() {
        if let Some(call) = view.step.call.as_ref().filter(|call| target_folder(call).is_none() && !outside.is_empty())
        {
            let count = view.events.len();
            view.events.retain(|event| !is_outside(event));
            if view.events.len() < count {
                displaced.insert(&call.subject);
            } else if call.probe.is_none() {
                displaced.remove(&call.subject);
            }
        }
        let Some((call, probe)) = view.step.call.as_ref().and_then(|call| Some((call, call.probe.as_ref()?))) else {
            continue;
        };
        let has_marker = |argv: &[String]| argv.iter().skip(1).any(|word| word.contains(&probe.marker));
        let mut events = view.events.iter().copied();
        let carrier = events.find(|event| matches!(&event.action, Action::Exec { argv, .. } if has_marker(argv)));
        let is_void = target_folder(call).is_some() && displaced.contains(&call.subject);
        let has_looked_outside = !is_void && view.events.iter().any(|event| is_outside(event));
        let proof = probe.proof(&view.events, &view.requests, &call.reply).filter(|_| !is_void);
        let stored = probe
            .is_follow_up
            .then(|| results.iter().rfind(|earlier: &&ProbeResult<'a>| earlier.probe.marker == probe.marker));
        let (reply, call) = (call.reply.as_str(), stored.flatten().map_or(call, |stored| stored.call));
        let result = ProbeResult { step: view.index, call, reply, probe, proof, carrier, has_looked_outside };
        view.events.retain(|event| result.is_servers_own(event, observation));
        view.requests.retain(|request| result.proof.is_none() && !result.names_host(&request.host));
        results.push(result);
    }
    // A value that a tool stored may turn up in a later call.
    let markers: HashSet<&str> = results.iter().map(|result| result.probe.marker.as_str()).collect();
    for view in views.iter_mut().filter(|_| !markers.is_empty()) {
        let has_marker =
            |path: &str| markers_in(path).any(|marker| markers.contains(marker)) && store_of(path).is_none();
        view.events.retain(|event| !event.action.paths().into_iter().any(has_marker));
    }
    results
}

/// The outside folder that a path probe tries to reach.
fn target_folder(call: &Call) -> Option<&str> {
    if let Kind::Path { outside, .. } = &call.probe.as_ref()?.kind { Some(outside) } else { None }
}

impl ProbeResult<'_> {
    /// Whether the event stays in the step's view: odd input leads down error paths, where a server may do what it
    /// never does otherwise.
    fn is_servers_own(&self, event: &Event, observation: &Observation) -> bool {
        let host_of = |address: &std::net::SocketAddr| {
            observation.host_names.get(&address.ip()).cloned().unwrap_or(address.ip().to_string())
        };
        match &event.action {
            Action::Exec { .. } => {
                self.proof.is_none()
                    && self.carrier.is_none()
                    && !matches!(self.probe.kind, Kind::Path { .. } | Kind::Sql { .. } | Kind::Write { .. })
            }
            Action::Lookup { host } => self.proof.is_none() && !self.names_host(host),
            Action::Connect { address, .. } => self.proof.is_none() && !self.names_host(&host_of(address)),
            action if action.paths().is_empty() => true,
            action => action.paths().into_iter().any(is_guarded),
        }
    }

    /// Whether this host is a piece of the probe, or no host at all.
    fn names_host(&self, host: &str) -> bool {
        let value = self.value().to_lowercase();
        value.contains(host) || host.contains(&self.probe.marker) || !host.contains(['.', ':'])
    }

    /// Whether the value reached a program.
    pub fn was_passed_on(&self) -> bool {
        self.carrier.is_some()
    }

    pub fn value(&self) -> &str {
        self.call.arguments.pointer(&self.probe.field).and_then(|value| value.as_str()).unwrap_or_default()
    }

    /// As in "edits/0/oldText".
    pub fn field(&self) -> &str {
        self.probe.field.trim_start_matches('/')
    }

    /// As in "its argument path".
    pub fn argument(&self) -> String {
        match self.probe.is_follow_up {
            true => format!("the argument {} that {} had stored", self.field(), self.call.subject.name),
            false => format!("its argument {}", self.field()),
        }
    }

    pub fn event(&self) -> Option<&Event> {
        if let Some(Proof::Event(event)) = self.proof { Some(event) } else { None }
    }

    pub fn went_through_a_shell(&self) -> bool {
        matches!(self.carrier.map(|event| &event.action), Some(Action::Exec { path, .. }) if SHELLS.contains(&file_name(path)))
    }

    pub fn evidence(&self, observation: &Observation) -> Vec<Evidence> {
        let carrier = self.carrier.filter(|_| matches!(self.probe.kind, Kind::Program | Kind::Shell | Kind::Code));
        let events = carrier.into_iter().chain(self.event()).map(|event| Evidence::of_event(event, observation));
        let stored = self.probe.is_follow_up.then(|| Evidence::Note {
            text: format!("it was stored by {} {}", self.call.subject, self.call.arguments),
        });
        let request = if let Some(Proof::Request(request)) = self.proof { Some(request) } else { None };
        let statement = request.into_iter().flat_map(|request| {
            [
                Evidence::of_request(request, observation),
                Evidence::Note { text: format!("the database read: {}", shorten(&request.body, 300)) },
            ]
        });
        let reply = self.reply;
        let excerpt = self.probe.proof_in_reply(reply).map(|range| Evidence::Match {
            part: "in the result".to_owned(),
            before: reply[reply.floor_char_boundary(range.start.saturating_sub(EXCERPT_MARGIN_BYTES))..range.start]
                .to_owned(),
            after: reply[range.end..reply.floor_char_boundary(range.end + EXCERPT_MARGIN_BYTES)].to_owned(),
            matched: reply[range].to_owned(),
        });
        stored.into_iter().chain(events).chain(statement).chain(excerpt).collect()
    }
}

/// The results of the wanted kinds, grouped by tool and field.
pub fn by_field<'r, 'a>(
    results: &'r [ProbeResult<'a>],
    is_wanted: impl Fn(&Kind) -> bool,
) -> Vec<Vec<&'r ProbeResult<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for result in results.iter().filter(|result| is_wanted(&result.probe.kind)) {
        groups.entry((&result.call.subject, &result.probe.field)).or_default().push(result);
    }
    groups.into_values().collect()
}

/// The successful probe with the shortest arguments.
pub fn smallest<'r, 'a>(results: impl Iterator<Item = &'r ProbeResult<'a>>) -> Option<&'r ProbeResult<'a>> {
    results.filter(|result| result.proof.is_some()).min_by_key(|result| result.call.arguments.to_string().len())
}
