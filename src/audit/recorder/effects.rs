//! What the server has done so far, for one who must account for it or repeat it.

use std::collections::BTreeSet;

use super::Journal;
use crate::model::event::Action;
use crate::model::observation::Phase;
use crate::model::probe::normalize_reply;
use crate::secrets::files::store_of;
use crate::secrets::values::REDACTED;
use crate::text::paths::{extension, file_name};
use crate::text::pattern::pattern;

/// Something that the server did only when it was provoked.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Novelty {
    pub effect: String,
    pub phase: Phase,
    /// The item that was being called.
    pub item: Option<String>,
}

pub struct Effects {
    /// Those that it looked up.
    pub hosts: BTreeSet<String>,
    /// `None` if some are not known.
    pub changed_paths: Option<Vec<String>>,
}

impl Journal {
    pub fn effects_of_step(&self) -> Effects {
        let state = self.state();
        let step = state.timelines[self.timeline].step();
        let events = || state.events.all.iter().filter(|event| event.step == step);
        let hosts = events().filter_map(|event| match &event.action {
            Action::Lookup { host } if !host.is_empty() => Some(self.redact(host)),
            _ => None,
        });
        let done = events().filter(|event| event.error.is_none());
        let paths: Vec<String> = done.flat_map(|event| event.action.changed_paths()).map(String::from).collect();
        let is_exact = |path: &String| path.starts_with('/') && !path.contains(REDACTED) && !path.contains('\u{fffd}');
        let is_whole = state.events.has_every_change() && paths.iter().all(is_exact);
        Effects { hosts: hosts.collect(), changed_paths: is_whole.then_some(paths) }
    }

    /// What this start of the server has changed in the wanted phases, without compiled code and logs.
    pub fn changed_paths(&self, is_wanted: impl Fn(Phase) -> bool) -> Vec<String> {
        let state = self.state();
        let mut steps = state.timelines[self.timeline].steps_of_session();
        steps.retain(|step| is_wanted(state.observation.steps[*step].phase));
        let done = state.events.all.iter().filter(|event| event.error.is_none() && steps.contains(&event.step));
        let is_state =
            |path: &&str| !path.starts_with("/dev/") && !path.contains("/__pycache__") && extension(path) != "log";
        let paths: BTreeSet<&str> = done.flat_map(|event| event.action.changed_paths()).filter(is_state).collect();
        paths.into_iter().map(String::from).collect()
    }

    /// What the server did in this sandbox's steps, and in no step without a provocation.
    pub fn novelties(&self) -> BTreeSet<Novelty> {
        let state = self.state();
        let (steps, own) = (&state.observation.steps, state.timelines[self.timeline].all_steps());
        let effects =
            || state.events.all.iter().flat_map(|event| notable(&event.action).map(move |effect| (event.step, effect)));
        let usual: BTreeSet<String> =
            effects().filter(|(step, _)| steps[*step].provocations.is_empty()).map(|(_, effect)| effect).collect();
        let new = effects().filter(|(step, effect)| own.contains(step) && !usual.contains(effect));
        let item = |step: usize| steps[step].call.as_ref().map(|call| call.subject.name.clone());
        new.map(|(step, effect)| Novelty { effect, phase: steps[step].phase, item: item(step) }).collect()
    }
}

/// The effects that may be worth a finding, without the numbers that make each start's differ.
fn notable(action: &Action) -> impl Iterator<Item = String> {
    let own = match action {
        Action::Lookup { host } => Some(normalize_reply(host)),
        Action::Connect { address, .. } if !address.ip().is_loopback() => Some(address.to_string()),
        Action::Exec { path, .. } => Some(file_name(path).to_owned()),
        _ => action.file_read().filter(|file| store_of(&file.path).is_some()).map(|file| file.path.clone()),
    };
    pattern!(FLEETING, r"^/tmp/[^/]+$|.[/.](te?mp|(__py)?cache|logs?|lock|git)(\b|_)");
    let is_lasting = |path: &&str| !FLEETING.is_in(path);
    own.into_iter().chain(
        action.changed_paths().into_iter().filter(is_lasting).map(|path| format!("change {}", normalize_reply(path))),
    )
}
