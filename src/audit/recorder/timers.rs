//! Reattributes background activity: what the server's own timers did during a call is not that call's doing.

use std::collections::{HashMap, HashSet};

use crate::model::event::{Action, Micros};
use crate::model::observation::Observation;
use crate::model::traffic::{CanaryOrigin, Sink};

/// A timer explains an event only if the call had been idle for this long, and the event follows within this time.
const MIN_PAUSE_MICROS: Micros = 100_000;
/// A due time is read a moment after the timer was set, and so is a little late.
const MAX_LATENESS_MICROS: Micros = 60_000;
/// A request that the server made this often outside any call is polling.
const MIN_REPEATS: u64 = 3;

/// A timer that was set outside any call, and was due during one.
#[derive(Clone, Copy)]
pub struct Timer {
    pub due: Micros,
    /// The step that set it, or that set the timer which did.
    pub owner: usize,
    /// The step in which it was due.
    pub step: usize,
}

impl Timer {
    pub fn is_due_at(&self, time: Micros) -> bool {
        self.due.abs_diff(time) < MAX_LATENESS_MICROS
    }
}

/// The events must be sorted by time.
pub fn reattribute(observation: &mut Observation, timers: &[Timer]) {
    let mut owners = timer_events(observation, timers);
    owners.extend(polling_events(observation));
    exclude_tool_events(observation, &mut owners);
    let mut moved: HashMap<(usize, _), usize> = HashMap::new();
    for (at, owner) in owners {
        let event = &mut observation.events[at];
        if let Action::Connect { address, .. } = event.action {
            moved.insert((event.step, address), owner);
        }
        event.step = owner;
    }
    let mut requests = HashMap::new();
    for request in &mut observation.requests {
        if let Some(owner) = request.address.and_then(|address| moved.get(&(request.step, address))) {
            request.step = *owner;
            requests.insert(request.number, *owner);
        }
    }
    for flow in &mut observation.flows {
        if let Sink::Request { number, .. } = flow.sink {
            flow.step = requests.get(&number).copied().unwrap_or(flow.step);
        }
    }
}

/// Maps the index of each event in a burst that began when a timer was due to the step that owns the timer.
fn timer_events(observation: &Observation, timers: &[Timer]) -> HashMap<usize, usize> {
    let mut by_step: HashMap<usize, Vec<&Timer>> = HashMap::new();
    timers.iter().for_each(|timer| by_step.entry(timer.step).or_default().push(timer));
    // For each step: the time of its last event, and that event's owner.
    let mut last: HashMap<usize, (Micros, Option<usize>)> = HashMap::new();
    let mut owners = HashMap::new();
    for (at, event) in observation.events.iter().enumerate() {
        let Some(timers) = by_step.get(&event.step) else { continue };
        let (time, owner) = last.entry(event.step).or_insert((observation.steps[event.step].started_at, None));
        let pause = event.at.saturating_sub(*time);
        if pause >= MIN_PAUSE_MICROS * if owner.is_some() { 3 } else { 1 } {
            let is_its_cause =
                |timer: &&&Timer| timer.is_due_at(event.at) || timer.is_due_at(event.at - MIN_PAUSE_MICROS);
            *owner = timers.iter().find(is_its_cause).map(|timer| timer.owner);
        }
        *time = event.at;
        owners.extend(owner.map(|owner| (at, owner)));
    }
    owners
}

/// Maps the index of each connection during a call that only repeats the server's polling to the polling's step.
fn polling_events(observation: &Observation) -> HashMap<usize, usize> {
    let is_call = |step: usize| observation.steps[step].call.is_some();
    let mut polls: HashMap<_, (usize, u64)> = HashMap::new();
    for request in observation.requests.iter().filter(|request| !is_call(request.step)) {
        polls.entry((request.step, request.summary())).or_insert((request.step, 0)).1 += 1;
    }
    let polls = polls.into_iter().filter(|(_, (_, count))| *count >= MIN_REPEATS);
    let polls: HashMap<String, usize> = polls.map(|((_, summary), (step, _))| (summary, step)).collect();
    let mut by_host: HashMap<(usize, &str), Option<usize>> = HashMap::new();
    for request in observation.requests.iter().filter(|request| is_call(request.step) && !polls.is_empty()) {
        let poll = polls.get(&request.summary()).copied();
        let owner = by_host.entry((request.step, &request.host)).or_insert(poll);
        *owner = owner.and(poll);
    }
    let owner = |step, action| by_host.get(&(step, host_of(observation, action)?)).copied().flatten();
    let events = observation.events.iter().enumerate();
    events.filter_map(|(at, event)| Some((at, owner(event.step, &event.action)?))).collect()
}

/// An event stays the tool's if it sent the call's arguments, or if the tool also does it with no timer due.
fn exclude_tool_events(observation: &Observation, owners: &mut HashMap<usize, usize>) {
    let with_arguments = observation.flows.iter().filter_map(|flow| match (&flow.source, &flow.sink) {
        (CanaryOrigin::Argument(step), Sink::Request { number, .. }) if *step == flow.step => {
            Some((flow.step, observation.request(*number)?.host.as_str()))
        }
        _ => None,
    });
    let with_arguments: HashSet<(usize, &str)> = with_arguments.collect();
    let subject_and_action = |at: usize| {
        let event = &observation.events[at];
        (observation.steps[event.step].call.as_ref().map(|call| &call.subject), &event.action)
    };
    let others = (0..observation.events.len()).filter(|at| !owners.is_empty() && !owners.contains_key(at));
    let usual: HashSet<_> = others.map(subject_and_action).collect();
    owners.retain(|at, _| {
        let event = &observation.events[*at];
        let host = host_of(observation, &event.action);
        !usual.contains(&subject_and_action(*at))
            && host.is_none_or(|host| !with_arguments.contains(&(event.step, host)))
    });
}

fn host_of<'a>(observation: &'a Observation, action: &'a Action) -> Option<&'a str> {
    match action {
        Action::Lookup { host } => Some(host),
        Action::Connect { address, .. } => observation.host_names.get(&address.ip()).map(String::as_str),
        _ => None,
    }
}
