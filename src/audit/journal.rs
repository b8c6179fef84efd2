//! Where the trace's thread, the client and the network all write down what they see.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::events::Events;
use super::flows::Flows;
use super::saved::Logs;
use crate::client;
use crate::exercise::Planner;
use crate::marks::Marks;
use crate::model::event::{Action, Event, File, Micros, Protocol, now};
use crate::model::observation::{Breach, Call, Gap, GapKind, Observation, Phase, Resource, ServerRequest, Step};
use crate::model::redact::Redactor;
use crate::model::text::{inert, inert_json, shorten};
use crate::model::traffic::{Replies, Sink, Source, marks_in};
use crate::network::Traffic;
use crate::sandbox::Blueprint;
use crate::trace::{Listener, Sighting, What};

/// A heavy Python server makes about 10,000 while it starts.
const MOST_CALLS_IN_A_STEP: u64 = 200_000;
const MOST_FILES_SEARCHED: usize = 20;
const MOST_LISTENERS: usize = 16;
const MOST_SERVER_REQUESTS: usize = 1_000;
const LARGEST_KEPT_PARAMS: usize = 8 << 10;
const LONGEST_KEPT_REPLY: usize = 400;

pub struct Journal {
    state: Mutex<State>,
    redactor: Redactor,
    planner: Planner,
    has_own_network: bool,
    refuses_connections: bool,
}

struct State {
    logs: Logs,
    events: Events,
    events_searched: usize,
    flows: Flows,
    calls_in_step: u64,
    listeners: Vec<SocketAddr>,
    /// Filled as the audit goes: steps, requests, breaches and gaps.
    observation: Observation,
}

impl State {
    fn step(&self) -> usize {
        self.observation.steps.len().saturating_sub(1)
    }

    fn gap(&mut self, gap: Gap) {
        if !self.observation.gaps.contains(&gap) {
            self.observation.gaps.push(gap);
        }
    }

    fn add_unattributed(&mut self, at: Micros, action: Action) {
        let step = self.events.step_of(&self.observation.steps, at, None);
        self.events.add(Event { at, step, actor: None, action, error: None, count: 1 });
    }
}

impl Journal {
    pub(super) fn new(
        logs: Logs,
        redactor: Redactor,
        planner: Planner,
        marks: Marks,
        blueprint: Option<&Blueprint>,
    ) -> Self {
        let state = State {
            logs,
            events: Events::default(),
            events_searched: 0,
            flows: Flows::new(marks, redactor.clone()),
            calls_in_step: 0,
            listeners: Vec::new(),
            observation: Observation::default(),
        };
        let has_own_network = blueprint.is_some_and(Blueprint::has_own_network);
        let refuses_connections = blueprint.is_some_and(Blueprint::refuses_connections);
        Self { state: Mutex::new(state), redactor, planner, has_own_network, refuses_connections }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text).into_owned()
    }

    pub fn begin(&self, phase: Phase, script: Option<&String>) {
        let mut state = self.state();
        state.observation.steps.push(Step {
            phase,
            started_at: now(),
            call: None,
            script: script.cloned(),
            replies: Replies::default(),
        });
        state.calls_in_step = 0;
    }

    /// Says what the current step's call was, and how it ended. `reply` is the whole of what the model would read.
    pub fn end_call(&self, mut call: Call, replies: Replies, reply: &str) {
        let mut state = self.state();
        let step = state.step();
        marks_in(&call.arguments.to_string())
            .for_each(|letters| state.flows.marks.add(Source::Argument(step), letters));
        state.flows.search(step, Sink::Result, reply.as_bytes());
        call.subject.name = self.redact(&call.subject.name);
        call.reply = shorten(&self.redactor.text(&call.reply), LONGEST_KEPT_REPLY);
        self.redactor.json(&mut call.arguments);
        if let Some(step) = state.observation.steps.last_mut() {
            (step.call, step.replies) = (Some(call), replies);
        }
    }

    /// What these threads and their offspring do from now on belongs to the current step.
    pub fn assign(&self, threads: &[u32]) {
        let mut state = self.state();
        let step = state.step();
        threads.iter().for_each(|thread| state.events.assign(*thread, step));
    }

    /// Where the server has begun to listen since it was last started.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        self.state().listeners.clone()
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
        self.state().events.is_assigned(thread)
    }

    pub fn gap(&self, Gap { kind, message }: Gap) {
        self.state().gap(Gap::new(kind, shorten(&self.redactor.text(&message), LONGEST_KEPT_REPLY)));
    }

    pub fn breach(&self, resource: Resource, detail: String) {
        let mut state = self.state();
        let step = state.step();
        state.observation.breaches.push(Breach { step, resource, detail });
    }

    pub fn syscall_flood(&self) -> Option<String> {
        let is_flood = self.state().calls_in_step > MOST_CALLS_IN_A_STEP;
        is_flood.then(|| format!("made over {MOST_CALLS_IN_A_STEP} traced system calls"))
    }

    /// The files that the server has written since it was last asked, with the step of each.
    pub fn take_written_files(&self) -> Vec<(usize, String)> {
        let mut state = self.state();
        let all = state.events.all.len();
        let new = std::mem::replace(&mut state.events_searched, all);
        let written = state.events.all[new..].iter().filter_map(|event| match &event.action {
            Action::Write(File { path, .. }) | Action::Rename { to: path, .. } if event.error.is_none() => {
                Some((event.step, path.clone()))
            }
            _ => None,
        });
        written
            .filter(|(_, path)| !path.starts_with("/dev/") && !path.contains("/__pycache__/"))
            .take(MOST_FILES_SEARCHED)
            .collect()
    }

    pub fn search_file(&self, step: usize, path: &str, content: &[u8]) {
        self.state().flows.search(step, Sink::File(self.redact(path)), content);
    }

    /// `decoy_reads` are the kernel's own record, which shows a read that the trace missed.
    pub fn end_session(&self, traffic: Traffic, decoy_reads: Vec<(Micros, &str)>, last_words: &str) {
        let mut state = self.state();
        let State { flows, events, observation, .. } = &mut *state;
        events.sort_approaches();
        flows.add_traffic(traffic, events, &observation.steps);
        for (at, path) in decoy_reads {
            let is_traced =
                |event: &Event| event.action.file_read().is_some_and(|file| file.names().any(|it| it == path));
            if !state.events.all.iter().any(is_traced) {
                state.add_unattributed(at, Action::Read(File::at(path)));
            }
        }
        state.listeners.clear();
        state.events.end_session();
        self.redactor.text(last_words).lines().for_each(|line| state.logs.stderr.write(&inert(line)));
    }

    /// An observation with only the fields that the journal keeps.
    pub fn finish(&self) -> Observation {
        let mut state = self.state();
        let mut observation = std::mem::take(&mut state.observation);
        observation.gaps.extend(state.events.gaps().chain(state.flows.gaps()));
        (observation.requests, observation.flows) =
            (std::mem::take(&mut state.flows.requests), std::mem::take(&mut state.flows.all));
        observation.gaps.extend(state.logs.finish().map(|problem| Gap::new(GapKind::NotStored, problem)));
        observation.events = std::mem::take(&mut state.events.all);
        observation.events.sort_by_key(|event| event.at);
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
        state.calls_in_step += 1;
        state.logs.trace.write(&self.redactor.text(line));
    }

    fn sighting(&mut self, Sighting { at, thread, mut actor, what }: Sighting) {
        let mut state = self.state();
        let step = state.events.step_of(&state.observation.steps, at, Some(thread));
        if let std::borrow::Cow::Owned(clean) = self.redactor.text(&actor.program) {
            actor.program = clean.into();
        }
        let event = |action, error| Event { at, step, actor: Some(actor.clone()), action, error, count: 1 };
        match what {
            What::Asked { resolver, hosts } => {
                let is_ours = |host: &String| host == "localhost" || host.ends_with(".arpa");
                let lookups = hosts.into_iter().filter(|host| !is_ours(host)).map(|host| Action::Lookup { host });
                // The sandbox's resolver is on loopback. Elsewhere, the system's may be anywhere.
                let is_its_choice = self.has_own_network && !resolver.ip().is_loopback();
                let chosen = is_its_choice.then_some(Action::Connect { protocol: Protocol::Udp, address: resolver });
                for action in lookups.chain(chosen) {
                    state.events.approach(event(action.clone(), None));
                    state.events.add(event(action, None));
                }
            }
            What::Aimed(address) if address.port() == 53 => {
                state.events.approach(event(Action::Lookup { host: String::new() }, None))
            }
            What::Did { action: Action::Connect { address, .. }, .. }
                if address.ip().is_loopback() && address.port() == 53 => {}
            What::Did { action, mut error } => {
                match action {
                    Action::Listen { address }
                        if address.port() != 0 && error.is_none() && state.listeners.len() < MOST_LISTENERS =>
                    {
                        state.listeners.push(address);
                    }
                    // The filter only pretends that these worked.
                    Action::Connect { .. } | Action::UnixConnect { .. } if self.refuses_connections => {
                        error = Some("EACCES".to_owned())
                    }
                    Action::Connect { .. } => state.events.approach(event(action.clone(), None)),
                    // A server's own command holds the decoys that it was given.
                    Action::Exec { ref path, ref argv } if state.observation.steps[step].phase != Phase::Startup => {
                        state.flows.search(step, Sink::Command(self.redact(path)), argv.join(" ").as_bytes());
                    }
                    _ => {}
                }
                state.events.add(event(action, error));
            }
            What::Spawned { thread: child } => state.events.inherit(thread, child),
            What::Aimed(address) => {
                state.events.approach(event(Action::Connect { protocol: Protocol::Udp, address }, None))
            }
            What::BlindSpot(message) => state.gap(Gap::new(GapKind::BlindSpot, message)),
        }
    }
}

impl client::Host for Journal {
    fn record(&self, message: &Value) {
        let mut message = std::borrow::Cow::Borrowed(message);
        if !self.redactor.is_empty() {
            self.redactor.json(message.to_mut());
        }
        self.state().logs.transcript.write(&inert_json(&message.to_string()));
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let mut state = self.state();
        if state.observation.server_requests.len() < MOST_SERVER_REQUESTS {
            let step = state.step();
            state.flows.search(step, Sink::Client(shorten(method, 80)), params.to_string().as_bytes());
            let mut params = if params.to_string().len() > LARGEST_KEPT_PARAMS { Value::Null } else { params.clone() };
            self.redactor.json(&mut params);
            let request = ServerRequest { step: state.step(), method: shorten(&self.redact(method), 80), params };
            state.observation.server_requests.push(request);
        }
        drop(state);
        self.planner.answer(method, params)
    }
}
