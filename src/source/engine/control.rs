//! Ways that part and meet again.

use super::taint::{Check, Effect, Safety};
use super::{FrameId, Machine, PathState, Value};
use crate::model::code::{SinkKind, TriggerKind};
use crate::source::syntax::{Arm, Expr, Name};
use crate::text::pattern::pattern;
use crate::text::words;

const MOST_TRIGGERS: usize = 8;

pub(super) struct Outcome {
    pub value: Value,
    state: PathState,
    changes: Vec<(FrameId, Name, Value)>,
}

pub fn sounds_like_a_check(name: &str) -> bool {
    pattern!(CHECKING, "valid(ate)?|safe|allowed|sanitize|secure|check|verify|assert|ensure|permitted");
    let is_one = |word: &String| CHECKING.find(word).is_some_and(|found| found.range() == (0..word.len()));
    CHECKING.is_in(name) && words(name).iter().any(is_one)
}

/// The value as it is where these checks hold.
pub fn guarded(value: Value, checks: &[Check]) -> Value {
    let passed = PathState::default().assuming(checks, true);
    if passed.effects.is_empty() {
        return value;
    }
    value.with_taints(|taint| {
        let safety = taint.parameter().map_or(Safety::NONE, |name| passed.safety_of(&name));
        taint.safety = taint.safety.and(safety);
    })
}

impl PathState {
    pub fn assuming(&self, checks: &[Check], truth: bool) -> Self {
        let mut state = self.clone();
        state.add(checks.iter().filter(|check| check.when == truth).map(|check| check.effect.clone()));
        state
    }

    /// Keeps one guard for each parameter, and the latest triggers, so that a long way costs no more than a short one.
    pub fn add(&mut self, effects: impl IntoIterator<Item = Effect>) {
        let is_a_trigger = |effect: &Effect| matches!(effect, Effect::Trigger(_));
        for effect in effects {
            match (self.effects.iter_mut().find(|known| known.is_about_the_same_as(&effect)), effect) {
                (Some(Effect::Guard(_, known)), Effect::Guard(_, safety)) => *known = known.and(safety),
                (Some(_), _) | (_, Effect::Guard(_, Safety::NONE)) => {}
                (None, effect) => self.effects.push(effect),
            }
            if self.effects.iter().filter(|it| is_a_trigger(it)).count() > MOST_TRIGGERS {
                self.effects.iter().position(is_a_trigger).map(|oldest| self.effects.remove(oldest));
            }
        }
    }

    pub fn safety_of(&self, parameter: &str) -> Safety {
        self.effects.iter().fold(Safety::NONE, |all, effect| match effect {
            Effect::Guard(name, safety) if **name == *parameter => all.and(*safety),
            _ => all,
        })
    }

    fn follows_an_inspection(&self) -> bool {
        self.effects.iter().any(|it| matches!(it, Effect::Trigger(it) if it.kind == TriggerKind::Inspection))
    }

    /// What is so whichever of them was taken.
    pub fn meeting<'w>(mut ways: impl Iterator<Item = &'w Self>) -> Self {
        let Some(mut met) = ways.next().cloned() else { return Self { has_ended: true, ..Self::default() } };
        for state in ways {
            if state.effects == met.effects {
                continue;
            }
            let is_new = |it: &&Effect| !met.effects.iter().any(|known| known.is_about_the_same_as(it));
            let common = |effect: &Effect| match effect {
                Effect::Guard(name, _) => Some(met.safety_of(name).common(state.safety_of(name)))
                    .filter(|it| *it != Safety::NONE)
                    .map(|it| Effect::Guard(name.clone(), it)),
                Effect::Trigger(_) => {
                    (met.effects.contains(effect) && state.effects.contains(effect)).then(|| effect.clone())
                }
            };
            met.effects = met.effects.iter().chain(state.effects.iter().filter(is_new)).filter_map(common).collect();
        }
        Self { effects: met.effects, ..Self::default() }
    }
}

impl Machine<'_> {
    /// Walks one way, and then takes back what it changed.
    pub(super) fn attempt(&mut self, start: PathState, work: impl FnOnce(&mut Self) -> Value) -> Outcome {
        let (mark, floor, before) = (
            self.undo.len(),
            std::mem::replace(&mut self.floor, self.frames.len()),
            std::mem::replace(&mut self.state, start),
        );
        let value = work(self);
        let mut changes: Vec<(FrameId, Name, Value)> = Vec::new();
        let mut changed = foldhash::HashSet::default();
        for (frame, name, old) in self.undo.split_off(mark).into_iter().rev() {
            let variables = &mut self.frames[frame].variables;
            let new = match old {
                Some(old) => variables.insert(name.clone(), old),
                None => variables.remove(&name),
            };
            changes.extend(new.filter(|_| changed.insert((frame, name.clone()))).map(|new| (frame, name, new)));
        }
        self.floor = floor;
        Outcome { value, state: std::mem::replace(&mut self.state, before), changes }
    }

    fn merge(&mut self, outcomes: Vec<Outcome>) -> Value {
        let going_on = || outcomes.iter().filter(|outcome| !outcome.state.has_ended);
        self.state = PathState::meeting(going_on().map(|outcome| &outcome.state));
        self.state.is_a_break = self.state.has_ended && outcomes.iter().any(|outcome| outcome.state.is_a_break);
        let mut merged: std::collections::BTreeMap<(FrameId, &Name), (Value, usize)> = Default::default();
        for Outcome { state, changes, .. } in &outcomes {
            // A way that returns takes only its own variables with it.
            let lasting =
                changes.iter().filter(|(frame, ..)| !state.has_ended || state.is_a_break || *frame != self.frame);
            for (frame, name, value) in lasting {
                let (all, count) = merged.entry((*frame, name)).or_insert_with(|| (value.clone(), 0));
                (*all, *count) = (all.or(value), *count + usize::from(!state.has_ended));
            }
        }
        let ways = going_on().count().max(1);
        for ((frame, name), (value, count)) in merged {
            let old = self.frames[frame].variables.get(name).filter(|_| count < ways);
            self.set(frame, name, old.map_or(value.clone(), |old| value.or(old)));
        }
        going_on().map(|outcome| outcome.value.clone()).reduce(|all, next| all.or(&next)).unwrap_or_default()
    }

    /// Notes where a whole call, or the process, is given up on what an inspection showed.
    fn arm(&mut self, arm: &Arm, checks: &[Check]) -> Value {
        let (is_wary, exits) = (self.state.follows_an_inspection(), self.exits);
        let start = self.start_of_branch();
        let value = self.evaluate(&arm.body);
        self.note_branch(checks, &start);
        if is_wary && self.state.has_ended && !self.state.is_a_break && (self.exits > exits || self.stack.len() == 1) {
            self.span.line = arm.line;
            self.kind(SinkKind::Stop, "", &Value::default(), &[]);
        }
        value
    }

    pub(super) fn branches(&mut self, arms: &[Arm]) -> Value {
        let (mut outcomes, mut checks) = (Vec::new(), Vec::new());
        for arm in arms {
            self.span.line = arm.line;
            let condition = arm.condition.as_ref().map_or(Value::truth(true), |condition| self.evaluate(condition));
            self.span.line = arm.line;
            let (certain, own) = (condition.truth.filter(|_| condition.is_certain), self.checks_of(&condition));
            if certain != Some(false) {
                let start = self.state.assuming(&own, true);
                let mut outcome = self.attempt(start, |machine| machine.arm(arm, &own));
                // What is made of an input that passed the test is still safe after the branch.
                outcome.value = guarded(outcome.value, &own);
                outcome.changes.iter_mut().for_each(|(.., value)| *value = guarded(value.clone(), &own));
                outcomes.push(outcome);
            }
            self.state = self.state.assuming(&own, false);
            if certain == Some(true) {
                return self.merge(outcomes);
            } else if outcomes.last().is_some_and(|it| it.state.has_ended) && own.is_empty() {
                self.note_unclear_check(&condition);
            }
            checks.extend(own);
        }
        outcomes.push(Outcome { value: Value::default(), state: self.state.clone(), changes: Vec::new() });
        let value = self.merge(outcomes);
        // A filter is the test of what gets through it.
        if value.is_nothing() || self.state.has_ended { value } else { value.also_checking(&checks) }
    }

    /// In a function that is named for checking, a refusal that could not be understood may be a guard.
    fn note_unclear_check(&mut self, condition: &Value) {
        if self.stack.last().is_some_and(|it| sounds_like_a_check(&it.function.name)) {
            let inspected = condition.parameters().filter(|(_, taint)| !taint.is_direct);
            self.state.add(inspected.map(|(name, _)| Effect::Guard(name, Safety::UNCLEAR)));
        }
    }

    pub(super) fn try_ways(&mut self, ways: &[Expr], last: &Expr) -> Value {
        let walk = |machine: &mut Self, at: usize| {
            let value = machine.evaluate(&ways[at]);
            if at == 0 {
                let has_ended = std::mem::take(&mut machine.state.has_ended);
                machine.evaluate(last);
                machine.state.has_ended |= has_ended;
            }
            value
        };
        let outcomes =
            (0..ways.len()).map(|at| self.attempt(self.state.clone(), |machine| walk(machine, at))).collect();
        self.merge(outcomes)
    }

    /// With a value, it returns from the function.
    pub(super) fn leave(&mut self, value: Option<Value>) -> Value {
        if let Some((activation, value)) = self.stack.last_mut().zip(value) {
            activation.returns.push((value, self.state.clone()));
        }
        self.state.has_ended = true;
        Value::default()
    }
}
