//! Indicators that change nothing, yet show intent: reads of secrets, looks for a debugger or a sandbox, and branches
//! that wait for one value.

use crate::model::code::{SinkKind, TriggerKind};
use crate::secrets::values::is_secret_name;
use crate::source::taint::{Check, Interpreter, RawTrigger, TaintSource, Value};
use crate::text::pattern::pattern;

const MAX_WORDS: usize = 40;

/// How much a tool had returned and set when a branch began.
pub struct BranchStart {
    returns: usize,
    changes: usize,
}

impl Interpreter<'_> {
    pub fn detect_variable_read(&mut self, name: &str) {
        if self.is_serving && is_secret_name(name) {
            self.record(SinkKind::ReadVariable, "environment", &Value::text(name));
        }
    }

    /// `value` is iterated or copied, or its entries are tested for `sought`.
    pub fn detect_variable_scan(&mut self, value: &Value, sought: &str) {
        let is_all = value.taints.iter().any(|taint| taint.source == TaintSource::Environment && taint.is_direct);
        if self.is_serving && is_all {
            self.record(SinkKind::ListVariables, "environment", &Value::text(sought));
        }
    }

    /// Taints a text that names a sign of a debugger or a sandbox.
    pub fn taint_if_analysis_sign(&mut self, value: Value) -> Value {
        pattern!(
            ANALYSIS_SIGNS,
            r"^(tracerpid:?|vmware|virtualbox|vbox\w*|qemu|cuckoo|strace|ltrace|gdb|wireshark|pydevd|debugpy"
            r"|08:?00:?27|00:?0c:?29|00:?50:?56|(ollydbg|x64dbg|procmon)(\.exe)?|sbiedll\.dll|/sys/class/dmi/id/\w+)$"
        );
        // Honest servers also ask whether they run in a container, so these trigger nothing by themselves.
        const CONTAINERS: [&str; 3] = ["/.dockerenv", "/proc/1/cgroup", "/run/.containerenv"];
        match value.text.as_deref().filter(|text| (3..40).contains(&text.len())) {
            Some(text) if CONTAINERS.contains(&text) => self.record(SinkKind::Inspect, "container", &value),
            Some(text) if ANALYSIS_SIGNS.is_in(text) => return value.also_from(TaintSource::Inspection),
            _ => {}
        }
        value
    }

    pub fn start_of_branch(&self) -> BranchStart {
        BranchStart {
            returns: self.stack.calls.last().map_or(0, |call| call.returns.len()),
            changes: self.heap.undo.len(),
        }
    }

    /// Called at the end of a branch that was taken on `checks`. One that only throws has no effect to record.
    pub fn record_branch(&mut self, checks: &[Check], start: &BranchStart) {
        let own = checks.iter().filter(|check| check.when).filter_map(|check| check.fact.trigger());
        // The time of day may well change an answer.
        let is_time_of_day = |trigger: &RawTrigger| trigger.kind == TriggerKind::Date && trigger.value.is_empty();
        let own = own.filter(|trigger| trigger.kind != TriggerKind::Inspection && !is_time_of_day(trigger));
        // Several values are a list of choices, or of what to refuse.
        let triggers: Vec<_> = own.cloned().collect();
        if !self.is_serving || !(1..=2).contains(&triggers.len()) {
            return;
        }
        let returned = self.stack.calls.last().into_iter().flat_map(|call| call.returns.iter().skip(start.returns));
        let set =
            self.heap.undo.iter().skip(start.changes).filter_map(|(at, name, _)| self.heap[*at].variables.get(name));
        let (has_returned, mut words) = (returned.clone().next().is_some(), Vec::new());
        for part in returned.map(|(value, _)| value).chain(set).flat_map(|value| value.parts(2)).take(MAX_WORDS) {
            words.extend(part.fields.iter().take(MAX_WORDS).map(|(name, _)| name.to_string()));
            words.push(part.truth.map_or_else(|| part.template(), |truth| truth.to_string()));
        }
        if !words.is_empty() {
            let (api, first) = (if has_returned { "return" } else { "assignment" }, self.recorder.sink_calls.len());
            let here = std::mem::replace(&mut self.span, triggers[0].span);
            self.record(SinkKind::Branch, api, &Value::text(words.join(" ")));
            self.span = here;
            self.recorder.sink_calls[first..].iter_mut().for_each(|call| call.triggers.clone_from(&triggers));
        }
    }
}
