//! What one watched server has done, with each event put down to the call in hand.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::messages::{Change, Messages, listings_mut};
use super::names::Names;
use crate::audit::{Events, is_runtime_load};
use crate::model::event::{Action, Event, Micros, now};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::{Manifest, Section, Subject};
use crate::model::observation::{Call, Observation, Outcome, Phase, Step};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{redact_command, redact_url};
use crate::text::{counted, listed, shorten};
use crate::trace::{Seen, TraceEvent, TraceEventKind};

/// Past this, a call shares the step of its tool's last one.
const MAX_STEPS: usize = 100_000;
const MAX_OWNED_PROCESSES: usize = 100_000;
const MAX_EXPLAINED: usize = 100;
/// All that happens outside calls.
const IDLE: usize = 0;

struct CallInHand {
    id: String,
    step: usize,
    subject: Subject,
    arguments: Arguments,
}

pub struct Recording {
    observation: Observation,
    secrets: Redactor,
    events: Events,
    messages: Messages,
    names: Names,
    in_hand: Vec<CallInHand>,
    /// The last step of each call's subject, and of each set of calls that overlapped.
    steps: HashMap<BTreeSet<Subject>, usize>,
    /// The step that started each process, by its id in the server's namespace.
    owners: HashMap<u32, usize>,
    /// The server's own. A connection to one of these is a client's.
    ports: BTreeSet<u16>,
    /// How often each thing went unseen.
    unseen: BTreeMap<&'static str, usize>,
    writes_own_input: bool,
    has_changed: bool,
}

impl Recording {
    pub fn new(mut observation: Observation, secrets: Redactor, writes_own_input: bool) -> Self {
        observation.steps = vec![Step { phase: Phase::Idle, started_at: now(), ..Step::default() }];
        let ports = observation.origin.process.iter().flat_map(|it| &it.listens_on).map(|it| it.port()).collect();
        let (events, messages, names, in_hand, steps, owners, unseen, has_changed) = Default::default();
        Self {
            observation,
            secrets,
            events,
            messages,
            names,
            in_hand,
            steps,
            owners,
            ports,
            unseen,
            writes_own_input,
            has_changed,
        }
    }

    pub fn take(&mut self, seen: Seen<'_>, show: &mut dyn FnMut(&str)) {
        match seen {
            Seen::Sent { local_port, .. } if self.ports.contains(&local_port) => {}
            Seen::Sent { event, local_port } => self.add_traced(event, Some(local_port), show),
            Seen::Event(event) => self.add_traced(event, None, show),
            Seen::Input { .. } if self.writes_own_input => {}
            Seen::Input { at, missed, bytes } => {
                self.messages.client_sent(missed, bytes).into_iter().for_each(|it| self.follow(it, at))
            }
            Seen::Output { at, missed, bytes } => {
                self.messages.server_sent(missed, bytes).into_iter().for_each(|it| self.follow(it, at));
                self.has_changed = true;
            }
            Seen::Greeting(peer, bytes) => self.names.note_greeting(peer.ip(), bytes),
            Seen::Datagram(bytes) => self.names.note_reply(bytes),
            Seen::OwnInput => self.writes_own_input = true,
            Seen::Unseen(what) => *self.unseen.entry(what).or_default() += 1,
        }
    }

    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    fn follow(&mut self, change: Change, at: Micros) {
        let (position, outcome) = match change {
            Change::Began(id, subject, arguments) => return self.begin(id, subject, &arguments, at),
            Change::Ended(id, outcome) => (self.in_hand.iter().position(|call| call.id == id), outcome),
            Change::Unreadable => ((!self.in_hand.is_empty()).then_some(0), Outcome::Ok),
        };
        let Some(CallInHand { step, .. }) = position.map(|at| self.in_hand.remove(at)) else { return };
        self.observation.steps[step].call.iter_mut().for_each(|call| call.outcome = outcome);
    }

    fn begin(&mut self, id: String, mut subject: Subject, arguments: &Value, at: Micros) {
        // A resource's address is an argument, unless the server has listed it.
        let is_listed = || self.messages.manifest.ids(Section::Resources).any(|uri| uri == subject.name);
        if subject.kind == Section::Resources.subject("").kind && !is_listed() {
            subject.name = format!("{}:…", subject.name.split(':').next().unwrap_or_default());
        }
        subject.name = shorten(&self.secrets.text(&redact_url(&subject.name)), 200);
        let (steps, key) = (&mut self.observation.steps, BTreeSet::from([subject.clone()]));
        let step = if steps.len() < MAX_STEPS {
            let (arguments, outcome, (reply, probe, suggested)) = (json!({}), Outcome::TimedOut, Default::default());
            let call = Call { subject: subject.clone(), arguments, outcome, reply, probe, suggested, is_users: true };
            steps.push(Step { phase: Phase::Call, started_at: at, call: Some(call), ..Step::default() });
            self.steps.insert(key, steps.len() - 1);
            steps.len() - 1
        } else {
            self.steps.get(&key).copied().unwrap_or(IDLE)
        };
        self.in_hand.retain(|call| call.id != id);
        self.in_hand.push(CallInHand {
            id,
            step,
            subject,
            arguments: Arguments::of(arguments, &self.observation.surroundings),
        });
    }

    /// `local_port` is for data on an open connection, which is an event once in each step.
    fn add_traced(&mut self, traced: TraceEvent, local_port: Option<u16>, show: &mut dyn FnMut(&str)) {
        let (TraceEvent { at, actor, mut kind, .. }, is_counted) = (traced, local_port.is_none());
        if let TraceEventKind::Action { action: Action::Connect { address, .. }, .. } = &mut kind {
            address.set_ip(self.names.address_for(*address, local_port));
        }
        let event = |action, error| Event { at, step: IDLE, actor: Some(actor.clone()), action, error, count: 1 };
        match kind {
            TraceEventKind::DnsQuery { hosts, .. } => {
                let hosts = hosts.into_iter().filter(|host| host != "localhost" && !host.ends_with(".arpa"));
                hosts.for_each(|host| self.add(event(Action::Lookup { host }, None), is_counted, show));
            }
            TraceEventKind::Action { action: Action::Connect { address, .. }, .. }
                if address.port() == 53 && address.ip().is_loopback() => {}
            TraceEventKind::Action { action, error } => self.add(event(action, error), is_counted, show),
            TraceEventKind::Spawned { thread } if self.owners.len() < MAX_OWNED_PROCESSES => {
                let only_call =
                    Some(&self.in_hand[..]).and_then(|all| Some(all.first()?.step).filter(|_| all.len() == 1));
                match self.owner_of(actor.pid).or(only_call) {
                    Some(step) => self.owners.insert(thread, step),
                    None => self.owners.remove(&thread),
                };
            }
            TraceEventKind::BlindSpot(what) => *self.unseen.entry(what).or_default() += 1,
            TraceEventKind::Spawned { .. } => self.owners.clear(),
            TraceEventKind::UdpConnect(_) | TraceEventKind::PortTaken(_) => {}
        }
    }

    /// A process that outlives its call, such as a browser, serves the later ones.
    fn owner_of(&self, process: u32) -> Option<usize> {
        let is_running = |step: &usize| self.in_hand.is_empty() || self.in_hand.iter().any(|call| call.step == *step);
        self.owners.get(&process).copied().filter(is_running)
    }

    fn add(&mut self, mut event: Event, is_counted: bool, show: &mut dyn FnMut(&str)) {
        let host = match &event.action {
            Action::Connect { address, .. } => self.names.recorded.get(&address.ip()).map(String::as_str),
            Action::Listen { address } => self.ports.replace(address.port()).and(None),
            _ => None,
        };
        let explained =
            self.in_hand.iter().find_map(|call| Some((call.step, call.arguments.explaining(&event.action, host)?)));
        let owner = explained.as_ref().map(|(step, _)| *step).or_else(|| self.owner_of(event.actor.as_ref()?.pid));
        if let Some((step, (name, object))) = explained
            && let Some(call) = &mut self.observation.steps[step].call
        {
            keep(&mut call.arguments[name], self.secrets.text(&object).into_owned());
        }
        event.step = owner.unwrap_or_else(|| self.step_in_hand(event.at));
        if let Action::Exec { argv, .. } = &mut event.action {
            *argv = redact_command(argv);
            self.in_hand.iter().for_each(|call| call.arguments.hide_in(argv));
        }
        for text in event.action.texts_mut().into_iter().filter(|_| !self.secrets.is_empty()) {
            *text = self.secrets.text(text).into_owned();
        }
        let known = self.events.all.len();
        match is_counted {
            true => _ = self.events.add(event),
            false => self.events.add_if_missing(event.at, event.step, event.actor, event.action),
        }
        let Some(event) = self.events.all.get(known) else { return };
        self.has_changed = true;
        if !is_runtime_load(&event.action) {
            let Step { call, overlapping, .. } = &self.observation.steps[event.step];
            let during =
                call.iter().map(|call| &call.subject.name).chain(overlapping).cloned().collect::<Vec<_>>().join(" or ");
            let mut what = event.describe(&self.observation.surroundings.home);
            if let Action::Connect { address, .. } = &event.action
                && let Some(host) = self.names.recorded.get(&address.ip())
            {
                what = what.replace(&address.to_string(), &format!("{host}:{}", address.port()));
            }
            show(&format!(
                "{}, {}: {what}",
                self.observation.target.name,
                if during.is_empty() { "idle" } else { &during }
            ));
        }
    }

    /// Calls of several tools get a step together, since the kernel does not say which one a thread works for.
    fn step_in_hand(&mut self, at: Micros) -> usize {
        let Some(last) = self.in_hand.last() else { return IDLE };
        if self.in_hand.iter().all(|call| call.subject == last.subject) {
            return last.step;
        }
        let (subjects, steps): (BTreeSet<_>, _) =
            (self.in_hand.iter().map(|call| call.subject.clone()).collect(), &mut self.observation.steps);
        let overlapping = subjects.iter().map(|subject| subject.name.clone()).collect();
        *self.steps.entry(subjects).or_insert_with(|| {
            steps.push(Step { phase: Phase::Call, started_at: at, overlapping, ..Step::default() });
            steps.len() - 1
        })
    }

    pub fn observation(&self) -> Observation {
        let Messages { manifest, relistings, listed: seen, unread, .. } = &self.messages;
        let mut observation = Observation {
            finished_at: now(),
            manifest: manifest.clone(),
            relistings: relistings.clone(),
            partial_sections: Section::ALL.into_iter().filter(|section| !seen.contains(section)).collect(),
            events: self.events.all.clone(),
            host_names: self.names.recorded.clone(),
            gaps: self.events.gaps().collect(),
            ..self.observation.clone()
        };
        let listings = listings_mut(&mut observation.manifest, &mut observation.relistings);
        listings.flat_map(Manifest::values_mut).for_each(|value| self.secrets.json(value));
        let overlapping: BTreeSet<&String> = self.observation.steps.iter().flat_map(|step| &step.overlapping).collect();
        let unseen = self.unseen.iter().map(|(what, count)| format!("{what}: {count}"));
        let others = [
            (!overlapping.is_empty())
                .then(|| format!("which call caused what, where those of {} overlapped", listed(overlapping, 4))),
            (*unread > 0).then(|| format!("{} too long to read", counted(*unread, "message"))),
            self.writes_own_input
                .then(|| "which calls its client made: the server can write to its own input".to_owned()),
        ];
        observation
            .gaps
            .extend(unseen.chain(others.into_iter().flatten()).map(|what| Gap::new(GapKind::BlindSpot, what)));
        observation
    }
}

/// Adds to what an argument is known to name.
fn keep(known: &mut Value, object: String) {
    let mut all = match known.take() {
        Value::Array(all) => all,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    if all.len() < MAX_EXPLAINED && !all.iter().any(|known| *known == object) {
        all.push(object.into());
    }
    *known = if all.len() == 1 { all.remove(0) } else { all.into() };
}
