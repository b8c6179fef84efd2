//! What the current step has done so far, for one who must account for it or repeat it.

use std::collections::BTreeSet;

use super::Journal;
use crate::model::event::Action;
use crate::secrets::values::REDACTED;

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
}
