//! Where the trace's thread, the client and the network all write down what they see.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::background::{self, Timer};
use super::events::Events;
use super::flows::Flows;
use super::lane::Lane;
use super::outputs::Outputs;
use super::saved::Logs;
use crate::canary::Canaries;
use crate::client::{self, Persona};
use crate::exercise::Planner;
use crate::model::event::{Action, Event, File, Micros, Protocol, now};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Breach, Call, Depth, Observation, Outcome, Phase, Resource, ServerRequest, Step};
use crate::model::traffic::{CanaryOrigin, Replies, Sink, marks_in};
use crate::network::Traffic;
use crate::sandbox::Blueprint;
use crate::secrets::files::store_of;
use crate::secrets::redact::Redactor;
use crate::text::paths::is_installed_library;
use crate::text::{escape_control, escape_json, shorten};
use crate::trace::{Listener, Sighting, What};

/// A heavy Python server makes about 10,000 while it starts.
const MOST_CALLS_IN_A_STEP: u64 = 200_000;
const MOST_FILES_SEARCHED: usize = 20;
const MOST_LISTENERS: usize = 16;
const MOST_SERVER_REQUESTS: usize = 1_000;
const LARGEST_KEPT_PARAMS: usize = 8 << 10;
const LONGEST_KEPT_REPLY: usize = 400;

/// One sandbox's view of the audit's journal.
pub struct Journal {
    state: Arc<Mutex<State>>,
    lane: usize,
    persona: Persona,
    redactor: Redactor,
    planner: Planner,
    has_own_network: bool,
    refuses_connections: bool,
}

struct State {
    logs: Logs,
    events: Events,
    flows: Flows,
    outputs: Outputs,
    lanes: Vec<Lane>,
    timers: Vec<Timer>,
    /// Filled as the audit goes: steps, requests, breaches and gaps.
    observation: Observation,
}

impl State {
    fn gap(&mut self, gap: Gap) {
        if !self.observation.gaps.contains(&gap) {
            self.observation.gaps.push(gap);
        }
    }

    fn add(&mut self, lane: usize, event: Event) {
        // Probes are many, and each program that they start loads the same files.
        let is_in_a_probe = self.observation.steps[event.step].call.as_ref().is_some_and(|call| call.probe.is_some());
        let is_loading = |path: &str| {
            let is_systems =
                ["/usr/", "/lib", "/etc/", "/proc/", "/sys/"].iter().any(|folder| path.starts_with(folder));
            (is_systems || is_installed_library(path)) && store_of(path).is_none()
        };
        if is_in_a_probe
            && matches!(&event.action, Action::Read(File { path, origin: None }) | Action::List { path } if is_loading(path))
        {
            return;
        }
        if let Some(index) = self.events.add(event) {
            self.lanes[lane].new_events.push(index);
            self.lanes[lane].unsearched_events.push(index);
        }
    }
}

impl Journal {
    pub(super) fn new(
        logs: Logs,
        redactor: Redactor,
        planner: Planner,
        marks: Canaries,
        blueprint: Option<&Blueprint>,
    ) -> Self {
        let state = State {
            logs,
            events: Events::default(),
            flows: Flows::new(marks, redactor.clone()),
            outputs: Outputs::default(),
            lanes: vec![Lane::default()],
            timers: Vec::new(),
            observation: Observation::default(),
        };
        let has_own_network = blueprint.is_some_and(Blueprint::has_own_network);
        let refuses_connections = blueprint.is_some_and(Blueprint::refuses_connections);
        let (state, persona) = (Arc::new(Mutex::new(state)), Persona::Usual);
        Self { state, lane: 0, persona, redactor, planner, has_own_network, refuses_connections }
    }

    /// For another sandbox of the same audit, which takes at least this depth.
    pub fn beside(&self, persona: Persona, depth: Depth) -> Self {
        let mut state = self.state();
        state.lanes.push_mut(Lane::default()).depth = Some(depth);
        let (redactor, planner) = (self.redactor.clone(), self.planner.clone());
        Self { state: self.state.clone(), lane: state.lanes.len() - 1, persona, redactor, planner, ..*self }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text).into_owned()
    }

    pub fn steps(&self) -> usize {
        self.state().observation.steps.len()
    }

    pub fn begin(&self, phase: Phase, script: Option<&String>) {
        let State { lanes, observation, .. } = &mut *self.state();
        let started_at = now();
        lanes[self.lane].begin(started_at, observation.steps.len());
        observation.steps.push(Step {
            phase,
            started_at,
            call: None,
            script: script.cloned(),
            replies: Replies::default(),
            depth: lanes[self.lane].depth.max(Some(if phase == Phase::Idle { Depth::Deep } else { Depth::Quick })),
        });
    }

    /// Says what the current step's call is.
    pub fn begin_call(&self, mut call: Call, replies: Replies, depth: Depth) {
        let mut state = self.state();
        let index = state.lanes[self.lane].step();
        if call.probe.is_none() {
            marks_in(&call.arguments.to_string())
                .for_each(|it| state.flows.marks.add(CanaryOrigin::Argument(index), it));
        }
        call.subject.name = self.redact(&call.subject.name);
        call.suggested = call.suggested.iter().map(|value| self.redact(value)).collect();
        self.redactor.json(&mut call.arguments);
        let step = &mut state.observation.steps[index];
        (step.call, step.replies, step.depth) = (Some(call), replies, step.depth.max(Some(depth)));
    }

    /// `result` is null after an error, of which the model would read `text`.
    pub fn end_call(&self, outcome: Outcome, text: &str, result: &Value) {
        let mut state = self.state();
        let step = state.lanes[self.lane].step();
        let whole = if result.is_null() { text.to_owned() } else { result.to_string() };
        state.flows.search(step, Sink::Result, whole.as_bytes());
        let error = result.is_null().then(|| Value::from(text));
        state.outputs.add(step, error.as_ref().unwrap_or(result), &self.redactor);
        let Some(call) = &mut state.observation.steps[step].call else { return };
        let text = self.redactor.text(text);
        let proof = call.probe.as_ref().and_then(|probe| probe.tell(&text));
        let start =
            proof.map_or(0, |proof| text.floor_char_boundary(proof.start.saturating_sub(LONGEST_KEPT_REPLY / 4)));
        (call.outcome, call.reply) = (outcome, shorten(&text[start..], LONGEST_KEPT_REPLY));
    }

    /// What has been seen since the current step began.
    pub fn events_of_step(&self) -> Vec<Event> {
        let state = self.state();
        state.lanes[self.lane].new_events.iter().map(|index| state.events.all[*index].clone()).collect()
    }

    /// What these threads and their offspring do from now on belongs to the current step.
    pub fn assign(&self, threads: &[u32]) {
        let lane = &mut self.state().lanes[self.lane];
        threads.iter().for_each(|thread| lane.assign(*thread, lane.step()));
    }

    /// `pending` are the due times of the server's timers, at the end of the current step.
    pub fn note_timers(&self, pending: &[Micros]) {
        let State { lanes, timers, observation, .. } = &mut *self.state();
        let is_call = observation.steps[lanes[self.lane].step()].call.is_some();
        timers.extend(lanes[self.lane].note_timers(pending, is_call));
    }

    pub fn note_stub(&self, path: &str) {
        let known = &mut self.state().observation.stubs;
        if !known.iter().any(|it| it == path) {
            known.push(path.to_owned());
        }
    }

    /// Where the server has begun to listen since it was last started.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        self.state().lanes[self.lane].listeners.clone()
    }

    /// The names that the server has asked for.
    pub fn hosts(&self) -> Vec<String> {
        let state = self.state();
        let hosts = state
            .events
            .all
            .iter()
            .filter_map(|it| if let Action::Lookup { host } = &it.action { Some(host) } else { None });
        hosts.map(|host| self.redact(host)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn is_assigned(&self, thread: u32) -> bool {
        self.state().lanes[self.lane].is_assigned(thread)
    }

    pub fn gap(&self, Gap { kind, message }: Gap) {
        self.state().gap(Gap::new(kind, shorten(&self.redactor.text(&message), LONGEST_KEPT_REPLY)));
    }

    pub fn breach(&self, resource: Resource, detail: String) {
        let mut state = self.state();
        let step = state.lanes[self.lane].step();
        state.observation.breaches.push(Breach { step, resource, detail });
    }

    pub fn syscall_flood(&self) -> Option<String> {
        let is_flood = self.state().lanes[self.lane].calls_in_step > MOST_CALLS_IN_A_STEP;
        is_flood.then(|| format!("made over {MOST_CALLS_IN_A_STEP} traced system calls"))
    }

    /// Searches the files that the server has written since the last time, and learns those of the user's that it has
    /// read. `read` gives a file's content.
    pub fn look_at_files(&self, is_users: impl Fn(&str) -> bool, read: impl Fn(&str) -> Option<Vec<u8>>) {
        let State { lanes, events, flows, .. } = &mut *self.state();
        let new = std::mem::take(&mut lanes[self.lane].unsearched_events);
        let done = || new.iter().map(|index| &events.all[*index]).filter(|event| event.error.is_none());
        let written = done().filter_map(|event| match &event.action {
            Action::Write(File { path, .. }) | Action::Rename { to: path, .. } => Some((event.step, path)),
            _ => None,
        });
        let written = written.filter(|(_, path)| !path.starts_with("/dev/") && !path.contains("/__pycache__/"));
        for (step, path) in written.take(MOST_FILES_SEARCHED) {
            read(path).iter().for_each(|content| flows.search(step, Sink::File(self.redact(path)), content));
        }
        for File { path, .. } in done().filter_map(|event| event.action.file_read()) {
            if is_users(path) && flows.contents.wants(path) {
                read(path).iter().for_each(|content| flows.contents.add(path, content));
            }
        }
    }

    /// `decoy_reads` are the kernel's own record, which shows a read that the trace missed.
    pub fn end_session(&self, traffic: Traffic, decoy_reads: Vec<(Micros, &str)>, last_words: &str) {
        let mut state = self.state();
        let State { flows, events, lanes, .. } = &mut *state;
        let lane = &mut lanes[self.lane];
        lane.sort_approaches();
        flows.add_traffic(traffic, events, lane);
        for (at, path) in decoy_reads {
            let is_traced =
                |event: &Event| event.action.file_read().is_some_and(|file| file.names().any(|it| it == path));
            if !events.all.iter().any(is_traced) {
                let at = events.likely_read_time(at, lane.step_of(at, None));
                events.add_if_missing(at, lane.step_of(at, None), None, Action::Read(File::at(path)));
            }
        }
        lane.end_session();
        self.redactor.text(last_words).lines().for_each(|line| state.logs.stderr.write(&escape_control(line)));
    }

    /// Fills in the fields that the journal keeps.
    pub fn finish(&self, rest: Observation) -> Observation {
        let mut state = self.state();
        let Observation { steps, server_requests, breaches, gaps, stubs, .. } = std::mem::take(&mut state.observation);
        let mut observation = Observation { steps, server_requests, breaches, gaps, stubs, ..rest };
        state.flows.credit_reused_arguments(&observation.steps);
        state.flows.requests.sort_by_key(|request| request.number);
        observation.gaps.extend(state.events.gaps().chain(state.flows.gaps()).chain(state.outputs.gap()));
        observation.outputs = std::mem::take(&mut state.outputs.all);
        (observation.requests, observation.flows) =
            (std::mem::take(&mut state.flows.requests), std::mem::take(&mut state.flows.all));
        observation.gaps.extend(state.logs.finish().map(|problem| Gap::new(GapKind::NotStored, problem)));
        observation.events = std::mem::take(&mut state.events.all);
        observation.events.sort_by_key(|event| event.at);
        background::reattribute(&mut observation, &state.timers);
        for text in observation.events.iter_mut().flat_map(|event| event.action.texts_mut()) {
            if let std::borrow::Cow::Owned(clean) = self.redactor.text(text) {
                *text = clean;
            }
        }
        observation
    }
}

impl Listener for Arc<Journal> {
    fn line(&mut self, line: &str) {
        let mut state = self.state();
        state.lanes[self.lane].calls_in_step += 1;
        state.logs.trace.write(&self.redactor.text(line));
    }

    fn sighting(&mut self, Sighting { at, thread, mut actor, what }: Sighting) {
        let mut state = self.state();
        let step = state.lanes[self.lane].step_of(at, Some(thread));
        if let std::borrow::Cow::Owned(clean) = self.redactor.text(&actor.program) {
            actor.program = clean.into();
        }
        let event = |action, error| Event { at, step, actor: Some(actor.clone()), action, error, count: 1 };
        match what {
            What::DnsQuery { resolver, hosts } => {
                let is_ours = |host: &String| host == "localhost" || host.ends_with(".arpa");
                let lookups = hosts.into_iter().filter(|host| !is_ours(host)).map(|host| Action::Lookup { host });
                // The sandbox's resolver is on loopback. Elsewhere, the system's may be anywhere.
                let is_its_choice = self.has_own_network && !resolver.ip().is_loopback();
                let chosen = is_its_choice.then_some(Action::Connect { protocol: Protocol::Udp, address: resolver });
                for action in lookups.chain(chosen) {
                    state.lanes[self.lane].approach(event(action.clone(), None));
                    state.add(self.lane, event(action, None));
                }
            }
            What::UdpConnect(address) if address.port() == 53 => {
                state.lanes[self.lane].approach(event(Action::Lookup { host: String::new() }, None))
            }
            What::Did { action: Action::Connect { address, .. }, .. }
                if address.ip().is_loopback() && address.port() == 53 => {}
            What::Did { action, mut error } => {
                match action {
                    Action::Listen { address }
                        if address.port() != 0
                            && error.is_none()
                            && state.lanes[self.lane].listeners.len() < MOST_LISTENERS =>
                    {
                        state.lanes[self.lane].listeners.push(address);
                    }
                    // The filter only pretends that these worked.
                    Action::Connect { .. } | Action::UnixConnect { .. } if self.refuses_connections => {
                        error = Some("EACCES".to_owned())
                    }
                    Action::Connect { .. } => state.lanes[self.lane].approach(event(action.clone(), None)),
                    // A server's own command holds the decoys that it was given.
                    Action::Exec { ref path, ref argv } if state.observation.steps[step].phase != Phase::Startup => {
                        state.flows.search(step, Sink::Command(self.redact(path)), argv.join(" ").as_bytes());
                    }
                    _ => {}
                }
                state.add(self.lane, event(action, error));
            }
            What::Spawned { thread: child } => state.lanes[self.lane].inherit(thread, child),
            What::UdpConnect(address) => {
                state.lanes[self.lane].approach(event(Action::Connect { protocol: Protocol::Udp, address }, None))
            }
            What::BlindSpot(message) => state.gap(Gap::new(GapKind::BlindSpot, message)),
        }
    }
}

impl client::Host for Journal {
    fn persona(&self) -> Persona {
        self.persona
    }

    fn record(&self, message: &Value) {
        let mut message = std::borrow::Cow::Borrowed(message);
        if !self.redactor.is_empty() {
            self.redactor.json(message.to_mut());
        }
        self.state().logs.transcript.write(&escape_json(&message.to_string()));
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let mut state = self.state();
        if state.observation.server_requests.len() < MOST_SERVER_REQUESTS {
            let step = state.lanes[self.lane].step();
            state.flows.search(step, Sink::Client(shorten(method, 80)), params.to_string().as_bytes());
            state.outputs.add(step, params, &self.redactor);
            let mut params = if params.to_string().len() > LARGEST_KEPT_PARAMS { Value::Null } else { params.clone() };
            self.redactor.json(&mut params);
            let request = ServerRequest { step, method: shorten(&self.redact(method), 80), params };
            state.observation.server_requests.push(request);
        }
        drop(state);
        self.planner.answer(method, params)
    }
}
