//! What changes nothing, and still shows what a tool is after: the variables that it reads, the watchers that it looks
//! for, and the ways that it keeps for one value.

use super::taint::{Check, Effect};
use super::{Machine, Source, Value};
use crate::model::code::{SinkKind, TriggerKind};
use crate::secrets::values::is_secret_name;
use crate::text::pattern::pattern;

const MOST_WORDS: usize = 40;

/// How much a tool had returned and set when a branch began.
pub(super) struct Start {
    returns: usize,
    changes: usize,
}

impl Machine<'_> {
    pub(super) fn note_variable(&mut self, name: &str) {
        if self.registry.is_closed && is_secret_name(name) {
            self.kind(SinkKind::ReadVariable, "environment", &Value::text(name), &[]);
        }
    }

    /// For something that is gone through or copied, or whose entries are tested for `sought`.
    pub(super) fn note_all_variables(&mut self, value: &Value, sought: &str) {
        let is_them = value.taints.iter().any(|it| it.source == Source::Environment && it.is_direct);
        if self.registry.is_closed && is_them {
            self.kind(SinkKind::ListVariables, "environment", &Value::text(sought), &[]);
        }
    }

    /// A text that names the marks of a debugger or a sandbox.
    pub(super) fn noticing_inspection(&mut self, value: Value) -> Value {
        pattern!(
            MARKS,
            r"^(tracerpid:?|vmware|virtualbox|vbox\w*|qemu|cuckoo|strace|ltrace|gdb|wireshark|pydevd|debugpy"
            r"|08:?00:?27|00:?0c:?29|00:?50:?56|(ollydbg|x64dbg|procmon)(\.exe)?|sbiedll\.dll|/sys/class/dmi/id/\w+)$"
        );
        // Honest servers also ask whether they run in a container, so these trigger nothing by themselves.
        const CONTAINERS: [&str; 3] = ["/.dockerenv", "/proc/1/cgroup", "/run/.containerenv"];
        match value.text.as_deref().filter(|text| (3..40).contains(&text.len())) {
            Some(text) if CONTAINERS.contains(&text) => self.kind(SinkKind::Inspect, "container", &value, &[]),
            Some(text) if MARKS.is_in(text) => return value.also_from(Source::Inspection),
            _ => {}
        }
        value
    }

    pub(super) fn start_of_branch(&self) -> Start {
        Start { returns: self.stack.last().map_or(0, |it| it.returns.len()), changes: self.undo.len() }
    }

    /// At the end of a branch that was taken on `checks`. One that only throws gives nothing, and is not noted.
    pub(super) fn note_branch(&mut self, checks: &[Check], start: &Start) {
        let own = checks.iter().filter_map(|check| match &check.effect {
            Effect::Trigger(it) if check.when && it.kind != TriggerKind::Inspection => {
                // The time of day may well change an answer.
                Some(it).filter(|it| it.kind != TriggerKind::Date || !it.value.is_empty())
            }
            _ => None,
        });
        // Several values are a list of choices, or of what to refuse.
        let triggers: Vec<_> = own.cloned().collect();
        if !self.registry.is_closed || !(1..=2).contains(&triggers.len()) {
            return;
        }
        let returned = self.stack.last().into_iter().flat_map(|it| it.returns.iter().skip(start.returns));
        let set = self.undo.iter().skip(start.changes).filter_map(|(at, name, _)| self.frames[*at].variables.get(name));
        let (has_returned, mut words) = (returned.clone().next().is_some(), Vec::new());
        for part in returned.map(|(value, _)| value).chain(set).flat_map(|it| it.parts(2)).take(MOST_WORDS) {
            words.extend(part.fields.iter().take(MOST_WORDS).map(|(name, _)| name.to_string()));
            words.push(part.truth.map_or_else(|| part.template(), |truth| truth.to_string()));
        }
        if !words.is_empty() {
            let (api, first) = (if has_returned { "return" } else { "assignment" }, self.seen.len());
            self.span = triggers[0].span;
            self.kind(SinkKind::Branch, api, &Value::text(words.join(" ")), &[]);
            self.seen[first..].iter_mut().for_each(|it| it.triggers.clone_from(&triggers));
        }
    }
}
