//! Turns what the tracer reports into events.

use super::{Journal, State};
use crate::model::event::{Action, Event, File, Protocol};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::Phase;
use crate::model::traffic::Sink;
use crate::secrets::files::store_of;
use crate::text::paths::is_installed_library;
use crate::trace::{Listener, Sighting, What};

const MOST_LISTENERS: usize = 16;

impl Listener for Journal {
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
                let is_its_choice = self.network.is_imitated && !resolver.ip().is_loopback();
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
                let lane = &mut state.lanes[self.lane];
                match action {
                    Action::Listen { address } if address.port() != 0 && error.is_none() => {
                        lane.listeners.extend((lane.listeners.len() < MOST_LISTENERS).then_some(address));
                    }
                    // The filter only pretends that these worked.
                    Action::Connect { .. } | Action::UnixConnect { .. } if self.network.refuses_connections => {
                        error = Some("EACCES".to_owned())
                    }
                    Action::Connect { .. } => lane.approach(event(action.clone(), None)),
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

impl State {
    fn add(&mut self, lane: usize, event: Event) {
        let is_probe = self.observation.steps[event.step].call.as_ref().is_some_and(|call| call.probe.is_some());
        // Probes are many, and each program that they start loads the same files.
        let is_noise = is_probe && is_runtime_load(&event.action);
        if !is_noise && let Some(index) = self.events.add(event) {
            self.lanes[lane].new_events.push(index);
            self.lanes[lane].unsearched_events.push(index);
        }
    }
}

fn is_runtime_load(action: &Action) -> bool {
    let (Action::Read(File { path, origin: None }) | Action::List { path }) = action else { return false };
    let is_system = ["/usr/", "/lib", "/etc/", "/proc/", "/sys/"].iter().any(|folder| path.starts_with(folder));
    (is_system || is_installed_library(path)) && store_of(path).is_none()
}
