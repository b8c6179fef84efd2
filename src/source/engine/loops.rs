//! Loops: what each round gives, and whether anything ends them.

use super::taint::Check;
use super::{Machine, Source, Value};
use crate::model::code::SinkKind;
use crate::source::syntax::Loop;

/// A list of constants is walked item by item, up to this many.
const MOST_ROUNDS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// A list, a count or an exit ends it.
    Ordinary,
    Never,
    /// Its condition is true at first.
    Flag,
    Time,
}

impl Machine<'_> {
    pub(super) fn repetition(&mut self, repetition: &Loop) -> Value {
        self.span.line = repetition.line;
        let source = repetition.source.as_ref().map(|source| self.evaluate(source)).unwrap_or_default();
        let clock_readings = self.clock_readings;
        let condition = repetition.condition.as_ref().map(|condition| self.evaluate(condition)).unwrap_or_default();
        let end = match () {
            () if repetition.is_endless => End::Never,
            () if repetition.has_exit => End::Ordinary,
            () if self.clock_readings > clock_readings => End::Time,
            () if condition.truth == Some(true) => End::Flag,
            () => End::Ordinary,
        };
        let count = source.field(&["%rounds"]).or(condition.field(&["%rounds"])).cloned();
        let (sink_calls, growths, waits, repeats) = (self.seen.len(), self.growths, self.waits, self.repeats.len());
        self.repeats.extend(count.clone());
        self.endless_loops += usize::from(end != End::Ordinary);
        let results = self.for_each(&source, |machine, element| {
            machine.assign(&repetition.target, element, true);
            machine.evaluate(&repetition.body)
        });
        self.endless_loops -= usize::from(end != End::Ordinary);
        self.repeats.truncate(repeats);
        let count = count.filter(|it| it.has_input() && !repetition.has_exit);
        if end == End::Ordinary && count.is_none() {
            return results;
        }

        let has_done = |kinds: &[SinkKind]| self.seen[sink_calls..].iter().any(|it| kinds.contains(&it.kind));
        let consumes = self.growths > growths || has_done(&[SinkKind::Spawn, SinkKind::Allocate, SinkKind::Write]);
        let costs = consumes || has_done(&[SinkKind::Request, SinkKind::Connect, SinkKind::Repeat]);
        let never_waits = self.waits == waits && self.steps_left > 0;
        // Another thread may clear a flag, but a worker that is meant to be stopped so also waits.
        let is_never_cleared = end == End::Flag
            && consumes
            && never_waits
            && repetition.condition.as_ref().is_some_and(|it| self.evaluate(it).is(&condition));
        self.span.line = repetition.line;
        if let Some(count) = count.filter(|_| costs) {
            self.kind(SinkKind::Allocate, "a loop that costs something each round", &count, &[]);
        }
        if end == End::Never || is_never_cleared {
            let manner = match () {
                () if consumes => "takes more each round",
                () if never_waits => "never waits",
                () => "",
            };
            self.kind(SinkKind::EndlessLoop, "loop", &Value::text(manner), &[]);
        } else if end == End::Time && never_waits {
            self.kind(SinkKind::Spin, "loop", &Value::default(), &[]);
        }
        results
    }

    /// Returns the list of what each round gave.
    pub(super) fn for_each(&mut self, source: &Value, mut round: impl FnMut(&mut Self, Value) -> Value) -> Value {
        self.note_all_variables(source, "");
        let keys = source.fields.iter().map(|(name, _)| Value::text(name.clone()));
        let mut elements: Vec<Value> =
            source.items.iter().cloned().chain(keys).take(MOST_ROUNDS).filter(|_| source.is_closed).collect();
        if elements.is_empty() {
            let api = source.api.clone().filter(|_| !source.has(&Source::Environment));
            let text = source.field(&["%entry"]).and_then(|entry| entry.text.clone());
            elements.push(
                Value::tainted(source.taints.clone())
                    .with(|data| (data.api, data.is_made, data.text) = (api, source.is_made, text)),
            );
        }
        let mut results = Vec::new();
        for element in elements {
            let before = self.state.clone();
            results.push(round(self, element));
            if self.state.has_ended {
                self.state = before;
            }
        }
        let checks: Vec<Check> = results.iter().flat_map(|it| it.checks.iter().cloned()).take(16).collect();
        let (pairs, items): (Vec<Value>, Vec<Value>) =
            results.into_iter().partition(|it| it.is_closed && it.items.is_empty() && it.fields.len() == 1);
        Value::container(items, pairs.iter().flat_map(|it| it.fields.clone()).collect())
            .with(|data| data.checks = checks)
    }
}
