//! Branches: forks the path state and the heap, and merges them afterwards.

use crate::model::code::{SinkKind, TriggerKind};
use crate::source::syntax::{Arm, Expr, Name};
use crate::source::taint::heap::Change;
use crate::source::taint::path_state::sanitized_by;
use crate::source::taint::sanitizers::sounds_like_a_check;
use crate::source::taint::{Check, Fact, FrameId, Interpreter, PathState, Safety, Value};

pub struct Outcome {
    pub value: Value,
    state: PathState,
    changes: Vec<Change>,
}

impl Interpreter<'_> {
    /// Runs one path, and then rolls back what it changed.
    pub fn fork(&mut self, start: PathState, work: impl FnOnce(&mut Self) -> Value) -> Outcome {
        let undo_length = self.heap.undo.len();
        let floor = std::mem::replace(&mut self.heap.floor, self.heap.frames.len());
        let before = std::mem::replace(&mut self.state, start);
        let value = work(self);
        let changes = self.heap.roll_back(undo_length);
        self.heap.floor = floor;
        Outcome { value, state: std::mem::replace(&mut self.state, before), changes }
    }

    fn merge(&mut self, outcomes: Vec<Outcome>) -> Value {
        let live = || outcomes.iter().filter(|outcome| !outcome.state.has_ended);
        self.state = PathState::join(live().map(|outcome| &outcome.state));
        self.state.is_a_break = self.state.has_ended && outcomes.iter().any(|outcome| outcome.state.is_a_break);
        let mut merged: std::collections::BTreeMap<(FrameId, &Name), (Value, usize)> = Default::default();
        for Outcome { state, changes, .. } in &outcomes {
            // A path that returns loses only its local variables.
            let keeps_locals = !state.has_ended || state.is_a_break;
            for (frame, name, value) in changes.iter().filter(|(frame, ..)| keeps_locals || *frame != self.heap.current)
            {
                let (all, count) = merged.entry((*frame, name)).or_insert_with(|| (value.clone(), 0));
                (*all, *count) = (all.or(value), *count + usize::from(!state.has_ended));
            }
        }
        let paths = live().count().max(1);
        for ((frame, name), (value, count)) in merged {
            let old = self.heap[frame].variables.get(name).filter(|_| count < paths);
            self.set(frame, name, old.map_or(value.clone(), |old| value.or(old)));
        }
        Value::any_of(live().map(|outcome| outcome.value.clone()))
    }

    /// Also detects evasion: ending the tool's call, or the process, after looking for a debugger or a sandbox.
    fn arm(&mut self, arm: &Arm, checks: &[Check]) -> Value {
        let follows_inspection = self.state.triggers().any(|trigger| trigger.kind == TriggerKind::Inspection);
        let (exits, start) = (self.stack.exits, self.start_of_branch());
        let value = self.evaluate(&arm.body);
        self.record_branch(checks, &start);
        let ends_the_call = self.stack.exits > exits || self.stack.calls.len() == 1;
        if follows_inspection && self.state.has_ended && !self.state.is_a_break && ends_the_call {
            self.span.line = arm.line;
            self.record(SinkKind::Stop, "", &Value::default());
        }
        value
    }

    pub fn branches(&mut self, arms: &[Arm]) -> Value {
        let (mut outcomes, mut checks) = (Vec::new(), Vec::new());
        for arm in arms {
            self.span.line = arm.line;
            let condition = arm.condition.as_ref().map_or(Value::truth(true), |condition| self.evaluate(condition));
            self.span.line = arm.line;
            let (certain, own) = (condition.truth.filter(|_| condition.is_certain), self.checks_of(&condition));
            if certain != Some(false) {
                let start = self.state.assuming(&own, true);
                let mut outcome = self.fork(start, |interpreter| interpreter.arm(arm, &own));
                // What is made of an input that passed the test is still safe after the branch.
                outcome.value = sanitized_by(outcome.value, &own);
                outcome.changes.iter_mut().for_each(|(.., value)| *value = sanitized_by(value.clone(), &own));
                outcomes.push(outcome);
            }
            self.state = self.state.assuming(&own, false);
            if certain == Some(true) {
                return self.merge(outcomes);
            } else if outcomes.last().is_some_and(|last| last.state.has_ended) && own.is_empty() {
                self.assume_unclear_check(&condition);
            }
            checks.extend(own);
        }
        outcomes.push(Outcome { value: Value::default(), state: self.state.clone(), changes: Vec::new() });
        let value = self.merge(outcomes);
        // A filtered value carries the checks that it passed.
        if value.is_nothing() || self.state.has_ended { value } else { value.also_checking(&checks) }
    }

    /// In a function whose name says that it validates, a refusal that was not understood may be a sanitizer.
    fn assume_unclear_check(&mut self, condition: &Value) {
        if self.stack.calls.last().is_some_and(|call| sounds_like_a_check(&call.function.name)) {
            let inspected = condition.parameters().filter(|(_, taint)| !taint.is_direct);
            self.state.add(inspected.map(|(name, _)| Fact::Sanitized(name, Safety::UNCLEAR)));
        }
    }

    pub fn try_catch(&mut self, blocks: &[Expr], finally: &Expr) -> Value {
        let run = |this: &mut Self, at: usize| {
            let value = this.evaluate(&blocks[at]);
            if at == 0 {
                let has_ended = std::mem::take(&mut this.state.has_ended);
                this.evaluate(finally);
                this.state.has_ended |= has_ended;
            }
            value
        };
        let outcomes = (0..blocks.len()).map(|at| self.fork(self.state.clone(), |this| run(this, at))).collect();
        self.merge(outcomes)
    }

    /// Ends the path. With a value, that is a return from the function.
    pub fn leave(&mut self, value: Option<Value>) -> Value {
        if let Some((activation, value)) = self.stack.calls.last_mut().zip(value) {
            activation.returns.push((value, self.state.clone()));
        }
        self.state.has_ended = true;
        Value::default()
    }
}
