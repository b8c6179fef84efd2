//! Loops: unrolls those over known lists, and detects those that never end or whose cost an input decides.

use crate::model::code::SinkKind;
use crate::source::syntax::Loop;
use crate::source::taint::value::{ELEMENT, ITERATIONS};
use crate::source::taint::{Data, Interpreter, TaintSource, Value};

const MAX_UNROLLED_ITEMS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum LoopEnd {
    /// A list, a count or an exit ends it.
    Ordinary,
    Never,
    /// Its condition is true at first.
    Flag,
    Time,
}

/// Compared before and after a loop's body, these tell what the loop costs and whether it ends.
#[derive(Default)]
pub struct LoopCounters {
    /// How often each enclosing loop runs.
    pub repeats: Vec<Value>,
    /// How many enclosing loops may have no end.
    pub endless: usize,
    /// How often a list or a string has grown.
    pub growths: usize,
    /// How many calls may have blocked.
    pub waits: usize,
    pub clock_readings: usize,
}

impl Interpreter<'_> {
    pub fn evaluate_loop(&mut self, looped: &Loop) -> Value {
        self.span.line = looped.line;
        let source = looped.source.as_ref().map(|source| self.evaluate(source)).unwrap_or_default();
        let clock_readings = self.loops.clock_readings;
        let condition = looped.condition.as_ref().map(|condition| self.evaluate(condition)).unwrap_or_default();
        let end = match () {
            () if looped.is_endless => LoopEnd::Never,
            () if looped.has_exit => LoopEnd::Ordinary,
            () if self.loops.clock_readings > clock_readings => LoopEnd::Time,
            () if condition.truth == Some(true) => LoopEnd::Flag,
            () => LoopEnd::Ordinary,
        };
        let count = source.field(&[ITERATIONS]).or(condition.field(&[ITERATIONS])).cloned();
        let (sink_calls, growths, waits, repeats) =
            (self.recorder.sink_calls.len(), self.loops.growths, self.loops.waits, self.loops.repeats.len());
        self.loops.repeats.extend(count.clone());
        self.loops.endless += usize::from(end != LoopEnd::Ordinary);
        let results = self.for_each(&source, |interpreter, element| {
            interpreter.assign(&looped.target, element, true);
            interpreter.evaluate(&looped.body)
        });
        self.loops.endless -= usize::from(end != LoopEnd::Ordinary);
        self.loops.repeats.truncate(repeats);
        let count = count.filter(|count| count.has_input() && !looped.has_exit);
        if end == LoopEnd::Ordinary && count.is_none() {
            return results;
        }

        let in_body = &self.recorder.sink_calls[sink_calls..];
        let has_done = |kinds: &[SinkKind]| in_body.iter().any(|call| kinds.contains(&call.kind));
        let has_grown = self.loops.growths > growths;
        let consumes = has_grown || has_done(&[SinkKind::Spawn, SinkKind::Allocate, SinkKind::Write]);
        let costs = consumes || has_done(&[SinkKind::Request, SinkKind::Connect, SinkKind::Repeat]);
        let never_waits = self.loops.waits == waits && self.steps_left > 0;
        // Another thread may clear a flag, but a worker that is meant to be stopped so also waits.
        let is_never_cleared = end == LoopEnd::Flag
            && consumes
            && never_waits
            && looped.condition.as_ref().is_some_and(|test| self.evaluate(test).is(&condition));
        self.span.line = looped.line;
        if let Some(count) = count.filter(|_| costs) {
            self.record(SinkKind::Allocate, "a loop that costs something each round", &count);
        }
        if end == LoopEnd::Never || is_never_cleared {
            let manner = match () {
                () if consumes => "takes more each round",
                () if never_waits => "never waits",
                () => "",
            };
            self.record(SinkKind::EndlessLoop, "loop", &Value::text(manner));
        } else if end == LoopEnd::Time && never_waits {
            self.record(SinkKind::Spin, "loop", &Value::default());
        }
        results
    }

    /// Returns the list of the iterations' results.
    pub fn for_each(&mut self, source: &Value, mut body: impl FnMut(&mut Self, Value) -> Value) -> Value {
        self.detect_variable_scan(source, "");
        let mut elements = source.known_members(MAX_UNROLLED_ITEMS);
        if elements.is_empty() {
            let api = source.api.clone().filter(|_| !source.has(&TaintSource::Environment));
            let text = source.field(&[ELEMENT]).and_then(|entry| entry.text.clone());
            let (taints, is_result) = (source.taints.clone(), source.is_result);
            elements.push(Data { taints, api, text, is_result, ..Data::default() }.into());
        }
        let mut results = Vec::new();
        for element in elements {
            let before = self.state.clone();
            results.push(body(self, element));
            if self.state.has_ended {
                self.state = before;
            }
        }
        let checks = results.iter().flat_map(|result| &result.checks).take(16).cloned().collect();
        let is_a_pair = |result: &Value| result.is_closed && result.items.is_empty() && result.fields.len() == 1;
        let (pairs, items): (Vec<Value>, Vec<Value>) = results.into_iter().partition(is_a_pair);
        let fields = pairs.iter().flat_map(|pair| pair.fields.clone()).collect();
        Value::container(items, fields).with(|data| data.checks = checks)
    }
}
