//! Turns what the tracer reports into events.

use super::{Journal, State};
use crate::model::event::{Action, Event, File, Protocol};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::Phase;
use crate::model::traffic::Sink;
use crate::secrets::files::store_of;
use crate::text::paths::is_installed_library;
use crate::trace::{Listener, TraceEvent, TraceEventKind};

const MAX_LISTENERS: usize = 16;

impl Listener for Journal {
    fn line(&mut self, line: &str) {
        let mut state = self.state();
        state.timelines[self.timeline].syscalls_in_step += 1;
        state.logs.trace.write(&self.redactor.text(line));
    }

    fn upper_folder(&self) -> Option<String> {
        self.setup.upper_folder.clone()
    }

    fn trace_event(&mut self, TraceEvent { at, thread, mut actor, kind }: TraceEvent) {
        let mut state = self.state();
        let step = state.timelines[self.timeline].step_of(at, Some(thread));
        if let std::borrow::Cow::Owned(clean) = self.redactor.text(&actor.program) {
            actor.program = clean.into();
        }
        let event = |action, error| Event { at, step, actor: Some(actor.clone()), action, error, count: 1 };
        match kind {
            TraceEventKind::DnsQuery { resolver, hosts } => {
                let is_ours = |host: &String| host == "localhost" || host.ends_with(".arpa");
                let lookups = hosts.into_iter().filter(|host| !is_ours(host)).map(|host| Action::Lookup { host });
                // The sandbox's resolver is on loopback. Elsewhere, the system's may be anywhere.
                let chose_the_resolver = self.setup.is_network_imitated && !resolver.ip().is_loopback();
                let chosen =
                    chose_the_resolver.then_some(Action::Connect { protocol: Protocol::Udp, address: resolver });
                for action in lookups.chain(chosen) {
                    state.timelines[self.timeline].note_network_call(event(action.clone(), None));
                    state.add(self.timeline, event(action, None));
                }
            }
            TraceEventKind::UdpConnect(address) => {
                let connect = Action::Connect { protocol: Protocol::Udp, address };
                let action = if address.port() == 53 { Action::Lookup { host: String::new() } } else { connect };
                state.timelines[self.timeline].note_network_call(event(action, None));
            }
            TraceEventKind::Action { action: Action::Connect { address, .. }, .. }
                if address.ip().is_loopback() && address.port() == 53 => {}
            TraceEventKind::Action { action, error } => {
                let timeline = &mut state.timelines[self.timeline];
                match action {
                    Action::Listen { address } if address.port() != 0 && error.is_none() => {
                        timeline.listeners.extend((timeline.listeners.len() < MAX_LISTENERS).then_some(address));
                    }
                    Action::Connect { .. } => timeline.note_network_call(event(action.clone(), None)),
                    // The server's own command line holds the decoys that it was given, so startup is skipped.
                    Action::Exec { ref path, ref argv } if state.observation.steps[step].phase != Phase::Startup => {
                        state.flows.search(step, Sink::Command(self.redact(path)), argv.join(" ").as_bytes());
                    }
                    _ => {}
                }
                state.add(self.timeline, event(action, error));
            }
            TraceEventKind::PortTaken(port) => drop(state.timelines[self.timeline].taken_ports.insert(port)),
            TraceEventKind::Spawned { thread: child } => state.timelines[self.timeline].inherit(thread, child),
            TraceEventKind::BlindSpot(message) => state.gap(Gap::new(GapKind::BlindSpot, message)),
        }
    }
}

impl State {
    fn add(&mut self, timeline: usize, event: Event) {
        let is_probe = self.observation.steps[event.step].call.as_ref().is_some_and(|call| call.probe.is_some());
        // Probes are many, and each program that they start loads the same files.
        let is_noise = is_probe && is_runtime_load(&event.action);
        if !is_noise && let Some(index) = self.events.add(event) {
            self.timelines[timeline].new_events.push(index);
            self.timelines[timeline].unsearched_events.push(index);
        }
    }
}

pub fn is_runtime_load(action: &Action) -> bool {
    let (Action::Read(File { path, origin: None }) | Action::List { path }) = action else { return false };
    let is_system = ["/usr/", "/lib", "/etc/", "/proc/", "/sys/"].iter().any(|folder| path.starts_with(folder));
    (is_system || is_installed_library(path)) && store_of(path).is_none()
}
