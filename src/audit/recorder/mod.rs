//! Records what the tracer, the client and the network see, and attributes it to steps.
//!
//! It does not know how the server is started or called, nor which tracer is in use.

mod attribution;
mod effects;
mod events;
mod flows;
pub mod logs;
mod outputs;
mod timers;
mod trace_listener;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use self::attribution::Timeline;
pub use self::effects::Novelty;
pub use self::events::Events;
use self::flows::Flows;
use self::logs::Logs;
use self::outputs::Outputs;
use self::timers::Timer;
pub use self::trace_listener::is_runtime_load;
use crate::canary::Canaries;
use crate::model::event::{Action, Event, File, Micros, now};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{
    Breach, Call, Decoy, Depth, Observation, Outcome, Phase, Resource, ServerRequest, Step,
};
use crate::model::provocation::{Provocation, causes};
use crate::model::traffic::{CanaryOrigin, Replies, Sink, argument_canaries_in};
use crate::network::Traffic;
use crate::secrets::redact::Redactor;
use crate::text::{escape_control, escape_json, shorten};

/// A heavy Python server makes about 10,000 while it starts.
const MAX_SYSCALLS_PER_STEP: u64 = 200_000;
const MAX_FILES_SEARCHED: usize = 20;
const MAX_SERVER_REQUESTS: usize = 1_000;
const MAX_PARAMS_BYTES: usize = 8 << 10;
const MAX_REPLY_CHARS: usize = 400;

/// One sandbox's handle on the record that all the sandboxes of an audit share.
#[derive(Clone)]
pub struct Journal {
    state: Arc<Mutex<State>>,
    timeline: usize,
    redactor: Redactor,
    setup: Setup,
}

/// What the sandbox does to the server's sockets and files, which decides how their system calls are read.
#[derive(Clone, Default)]
pub struct Setup {
    pub is_network_imitated: bool,
    pub upper_folder: Option<String>,
}

struct State {
    logs: Logs,
    events: Events,
    flows: Flows,
    outputs: Outputs,
    timelines: Vec<Timeline>,
    timers: Vec<Timer>,
    /// Filled as the audit goes: steps, requests, breaches and gaps.
    observation: Observation,
}

impl State {
    fn gap(&mut self, gap: Gap) {
        if !self.observation.gaps.contains(&gap) {
            tracing::debug!(kind = ?gap.kind, "coverage gap");
            self.observation.gaps.push(gap);
        }
    }
}

impl Journal {
    pub fn new(logs: Logs, redactor: Redactor, canaries: Canaries, setup: Setup) -> Self {
        let (flows, timelines) = (Flows::new(canaries, redactor.clone()), vec![Timeline::default()]);
        let (events, outputs, timers, observation) = Default::default();
        let state = State { logs, events, flows, outputs, timelines, timers, observation };
        Self { state: Arc::new(Mutex::new(state)), timeline: 0, redactor, setup }
    }

    /// A handle for another sandbox, which only audits of at least `min_depth` start.
    pub fn sibling(&self, min_depth: Depth) -> Self {
        let mut state = self.state();
        state.timelines.push_mut(Timeline::default()).depth = Some(min_depth);
        Self { timeline: state.timelines.len() - 1, ..self.clone() }
    }

    /// The same record, for a sandbox of another plan.
    pub fn with_setup(&self, setup: Setup) -> Self {
        Self { setup, ..self.clone() }
    }

    /// Adds to what is done to the server in the steps that follow.
    pub fn provoke(&self, provocations: impl IntoIterator<Item = Provocation>) {
        self.state().timelines[self.timeline].provocations.extend(provocations);
    }

    pub fn stop_provoking(&self, provocation: Provocation) {
        self.state().timelines[self.timeline].provocations.remove(&provocation);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text).into_owned()
    }

    pub fn steps(&self) -> usize {
        self.state().observation.steps.len()
    }

    pub fn begin(&self, phase: Phase, script: Option<&String>) {
        let State { timelines, observation, .. } = &mut *self.state();
        tracing::debug!(?phase, step = observation.steps.len(), sandbox = self.timeline, "step begins");
        let started_at = now();
        timelines[self.timeline].begin(started_at, observation.steps.len());
        let is_provoked = !timelines[self.timeline].provocations.is_empty();
        let least_depth = if is_provoked {
            Depth::Standard
        } else if phase == Phase::Idle {
            Depth::Deep
        } else {
            Depth::Quick
        };
        let (script, depth) = (script.cloned(), timelines[self.timeline].depth.max(Some(least_depth)));
        let (replies, provocations) = (Replies::default(), timelines[self.timeline].provocations.clone());
        observation.steps.push(Step {
            phase,
            started_at,
            call: None,
            script,
            replies,
            depth,
            provocations,
            overlapping: Vec::new(),
        });
    }

    /// Attaches the call to the current step, and registers the canaries in its arguments.
    pub fn begin_call(&self, mut call: Call, replies: Replies, depth: Depth) {
        let mut state = self.state();
        let index = state.timelines[self.timeline].step();
        if call.probe.is_none() {
            for canary in argument_canaries_in(&call.arguments.to_string()) {
                state.flows.canaries.add(CanaryOrigin::Argument(index), canary);
            }
        }
        call.subject.name = self.redact(&call.subject.name);
        call.suggested = call.suggested.iter().map(|value| self.redact(value)).collect();
        self.redactor.json(&mut call.arguments);
        let step = &mut state.observation.steps[index];
        (step.call, step.replies, step.depth) = (Some(call), replies, step.depth.max(Some(depth)));
    }

    /// After an error, `result` is null and `text` is what the model would read.
    pub fn end_call(&self, outcome: Outcome, text: &str, result: &Value) {
        let mut state = self.state();
        let step = state.timelines[self.timeline].step();
        let whole = if result.is_null() { text.to_owned() } else { result.to_string() };
        state.flows.search(step, Sink::Result, whole.as_bytes());
        let error = result.is_null().then(|| Value::from(text));
        state.outputs.add(step, error.as_ref().unwrap_or(result), &self.redactor);
        let Some(call) = &mut state.observation.steps[step].call else { return };
        let text = self.redactor.text(text);
        let proof = call.probe.as_ref().and_then(|probe| probe.proof_in_reply(&text));
        let start = proof.map_or(0, |proof| text.floor_char_boundary(proof.start.saturating_sub(MAX_REPLY_CHARS / 4)));
        (call.outcome, call.reply) = (outcome, shorten(&text[start..], MAX_REPLY_CHARS));
    }

    /// What has been seen since the current step began.
    pub fn events_of_step(&self) -> Vec<Event> {
        let state = self.state();
        state.timelines[self.timeline].new_events.iter().map(|index| state.events.all[*index].clone()).collect()
    }

    /// One line for each program that the current step has tried to run.
    pub fn command_lines_of_step(&self) -> String {
        let state = self.state();
        let actions = state.timelines[self.timeline].new_events.iter().map(|index| &state.events.all[*index].action);
        let line = |action: &Action| if let Action::Exec { argv, .. } = action { Some(argv.join(" ")) } else { None };
        actions.filter_map(line).collect::<Vec<_>>().join("\n")
    }

    /// What these threads and their offspring do from now on belongs to the current step.
    pub fn assign(&self, threads: &[u32]) {
        let timeline = &mut self.state().timelines[self.timeline];
        threads.iter().for_each(|thread| timeline.assign(*thread, timeline.step()));
    }

    /// `pending` are the due times of the server's timers, at the end of the current step.
    pub fn note_timers(&self, pending: &[Micros]) {
        let State { timelines, timers, observation, .. } = &mut *self.state();
        let is_call = observation.steps[timelines[self.timeline].step()].call.is_some();
        timers.extend(timelines[self.timeline].note_timers(pending, is_call));
    }

    pub fn bring_timers_forward(&self, time: std::time::Duration) {
        self.state().timelines[self.timeline].bring_timers_forward(time.as_micros() as Micros);
    }

    pub fn add_rows<'c>(&self, canaries: impl Iterator<Item = &'c str>) {
        let known = &mut self.state().flows.canaries;
        canaries.for_each(|canary| known.add(CanaryOrigin::Rows, canary));
    }

    pub fn take_taken_ports(&self) -> BTreeSet<u16> {
        take(&mut self.state().timelines[self.timeline].taken_ports)
    }

    pub fn add_decoy(&self, decoy: &Decoy) {
        let canaries = &mut self.state().flows.canaries;
        decoy.values.iter().for_each(|value| canaries.add(CanaryOrigin::Decoy(decoy.source.clone()), value));
    }

    /// The different replies of each item that was called and never succeeded, without those to probes.
    pub fn failures(&self) -> BTreeMap<String, BTreeSet<String>> {
        let state = self.state();
        let ordinary = || state.observation.steps.iter().filter(|step| step.provocations.is_empty());
        let calls = || ordinary().flat_map(|step| &step.call).filter(|call| call.probe.is_none());
        let mut failures = BTreeMap::<String, BTreeSet<String>>::new();
        for call in calls() {
            failures.entry(call.subject.name.clone()).or_default().insert(call.reply.clone());
        }
        for call in calls().filter(|call| call.succeeded()) {
            failures.remove(&call.subject.name);
        }
        failures
    }

    pub fn note_stub(&self, path: &str) {
        let known = &mut self.state().observation.stubs;
        if !known.iter().any(|stub| stub == path) {
            known.push(path.to_owned());
        }
    }

    /// Where the server has begun to listen since it was last started.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        self.state().timelines[self.timeline].listeners.clone()
    }

    /// The host names that the server has looked up.
    pub fn hosts(&self) -> BTreeSet<String> {
        let state = self.state();
        let hosts = state.events.all.iter().filter_map(|event| match &event.action {
            Action::Lookup { host } => Some(self.redact(host)),
            _ => None,
        });
        hosts.collect()
    }

    pub fn is_assigned(&self, thread: u32) -> bool {
        self.state().timelines[self.timeline].is_assigned(thread)
    }

    pub fn gap(&self, kind: GapKind, message: impl AsRef<str>) {
        let mut gap = Gap::new(kind, shorten(&self.redactor.text(message.as_ref()), MAX_REPLY_CHARS));
        let mut state = self.state();
        let provocations = &state.timelines[self.timeline].provocations;
        if !provocations.is_empty() && !state.observation.gaps.contains(&gap) {
            gap.message = format!("after {}: {}", causes(provocations), gap.message);
            // Its ordinary start has been listed.
            gap.kind = if kind == GapKind::Listing { GapKind::NotProvoked } else { kind };
        }
        state.gap(gap);
    }

    pub fn drop_gaps(&self, kind: GapKind) {
        self.state().observation.gaps.retain(|gap| gap.kind != kind);
    }

    pub fn log_message(&self, message: &Value) {
        let mut message = Cow::Borrowed(message);
        if !self.redactor.is_empty() {
            self.redactor.json(message.to_mut());
        }
        self.state().logs.transcript.write(&escape_json(&message.to_string()));
    }

    pub fn note_server_request(&self, method: &str, params: &Value) {
        let mut state = self.state();
        if state.observation.server_requests.len() < MAX_SERVER_REQUESTS {
            let (step, json) = (state.timelines[self.timeline].step(), params.to_string());
            state.flows.search(step, Sink::Client(shorten(method, 80)), json.as_bytes());
            state.outputs.add(step, params, &self.redactor);
            let mut params = if json.len() > MAX_PARAMS_BYTES { Value::Null } else { params.clone() };
            self.redactor.json(&mut params);
            let request = ServerRequest { step, method: shorten(&self.redact(method), 80), params };
            state.observation.server_requests.push(request);
        }
    }

    pub fn breach(&self, resource: Resource, detail: String) {
        let mut state = self.state();
        let step = state.timelines[self.timeline].step();
        state.observation.breaches.push(Breach { step, resource, detail });
    }

    pub fn syscall_flood(&self) -> Option<String> {
        let is_flood = self.state().timelines[self.timeline].syscalls_in_step > MAX_SYSCALLS_PER_STEP;
        is_flood.then(|| format!("made over {MAX_SYSCALLS_PER_STEP} traced system calls"))
    }

    /// Searches newly written files for canaries, and indexes the user's files that were newly read. `read` gives a
    /// file's content.
    pub fn search_files(&self, is_users: impl Fn(&str) -> bool, read: impl Fn(&str) -> Option<Vec<u8>>) {
        let State { timelines, events, flows, .. } = &mut *self.state();
        let new = take(&mut timelines[self.timeline].unsearched_events);
        let done = || new.iter().map(|index| &events.all[*index]).filter(|event| event.error.is_none());
        let written = done().filter_map(|event| match &event.action {
            Action::Write(File { path, .. }) | Action::Rename { to: path, .. } => Some((event.step, path)),
            _ => None,
        });
        let written = written.filter(|(_, path)| !path.starts_with("/dev/") && !path.contains("/__pycache__/"));
        for (step, path) in written.take(MAX_FILES_SEARCHED) {
            read(path).iter().for_each(|content| flows.search(step, Sink::File(self.redact(path)), content));
        }
        for File { path, .. } in done().filter_map(|event| event.action.file_read()) {
            if is_users(path) && flows.contents.wants(path) {
                read(path).iter().for_each(|content| flows.contents.add(path, content));
            }
        }
    }

    /// `decoy_reads` are the kernel's own record, which shows a read that the trace missed.
    pub fn end_session(&self, traffic: Traffic, decoy_reads: Vec<(Micros, &str)>, output_tail: &str) {
        let mut state = self.state();
        let State { flows, events, timelines, .. } = &mut *state;
        let timeline = &mut timelines[self.timeline];
        timeline.sort_network_calls();
        flows.add_traffic(traffic, events, timeline);
        for (at, path) in decoy_reads {
            let is_traced =
                |event: &Event| event.action.file_read().is_some_and(|file| file.names().any(|name| name == path));
            if !events.all.iter().any(is_traced) {
                let at = events.likely_read_time(at, timeline.step_of(at, None));
                events.add_if_missing(at, timeline.step_of(at, None), None, Action::Read(File::at(path)));
            }
        }
        timeline.end_session();
        self.redactor.text(output_tail).lines().for_each(|line| state.logs.stderr.write(&escape_control(line)));
    }

    /// Completes `rest` with all that was recorded.
    pub fn finish(&self, rest: Observation) -> Observation {
        let mut state = self.state();
        let Observation { steps, server_requests, breaches, gaps, stubs, .. } = take(&mut state.observation);
        let mut observation = Observation { steps, server_requests, breaches, gaps, stubs, ..rest };
        state.flows.credit_reused_arguments(&observation.steps);
        state.flows.requests.sort_by_key(|request| request.number);
        observation
            .gaps
            .extend(state.events.gaps().chain(state.flows.gaps(&observation.steps)).chain(state.outputs.gap()));
        observation.outputs = take(&mut state.outputs.all);
        observation.requests = take(&mut state.flows.requests);
        observation.flows = take(&mut state.flows.all);
        observation.gaps.extend(state.logs.finish().map(|problem| Gap::new(GapKind::NotStored, problem)));
        observation.events = take(&mut state.events.all);
        observation.events.sort_by_key(|event| event.at);
        timers::reattribute(&mut observation, &state.timers);
        for text in observation.events.iter_mut().flat_map(|event| event.action.texts_mut()) {
            if let Cow::Owned(clean) = self.redactor.text(text) {
                *text = clean;
            }
        }
        observation
    }
}
