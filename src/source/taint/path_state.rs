//! What is known to hold on one path through the code: which parameters are sanitized, and which triggers guard it.

use super::{Check, Fact, RawTrigger, Safety, Taint, Value};

const MAX_TRIGGERS: usize = 8;

#[derive(Clone, Default)]
pub struct PathState {
    pub has_ended: bool,
    /// It ended only an iteration of a loop, so its variables live on.
    pub is_a_break: bool,
    pub facts: Vec<Fact>,
}

/// The value as it is where these checks hold.
pub fn sanitized_by(value: Value, checks: &[Check]) -> Value {
    let passed = PathState::default().assuming(checks, true);
    if passed.facts.is_empty() {
        return value;
    }
    value.with_taints(|taint| taint.safety = passed.safety_of_taint(taint))
}

impl PathState {
    pub fn assuming(&self, checks: &[Check], truth: bool) -> Self {
        let mut state = self.clone();
        state.add(checks.iter().filter(|check| check.when == truth).map(|check| check.fact.clone()));
        state
    }

    /// Keeps one fact for each parameter, and the latest triggers, so that a long path costs no more than a short one.
    pub fn add(&mut self, facts: impl IntoIterator<Item = Fact>) {
        let is_a_trigger = |fact: &Fact| matches!(fact, Fact::Trigger(_));
        for fact in facts {
            match (self.facts.iter_mut().find(|known| known.has_same_subject(&fact)), fact) {
                (Some(Fact::Sanitized(_, known)), Fact::Sanitized(_, safety)) => *known = known.and(safety),
                (Some(_), _) | (_, Fact::Sanitized(_, Safety::NONE)) => {}
                (None, fact) => self.facts.push(fact),
            }
            if self.triggers().count() > MAX_TRIGGERS {
                self.facts.iter().position(is_a_trigger).map(|oldest| self.facts.remove(oldest));
            }
        }
    }

    pub fn safety_of(&self, parameter: &str) -> Safety {
        self.facts.iter().fold(Safety::NONE, |all, fact| match fact {
            Fact::Sanitized(name, safety) if **name == *parameter => all.and(*safety),
            _ => all,
        })
    }

    /// Its own safety, and what this path adds to it.
    pub fn safety_of_taint(&self, taint: &Taint) -> Safety {
        taint.parameter().map_or(taint.safety, |name| taint.safety.and(self.safety_of(&name)))
    }

    pub fn triggers(&self) -> impl Iterator<Item = &RawTrigger> {
        self.facts.iter().filter_map(Fact::trigger)
    }

    /// What holds whichever of the paths was taken.
    pub fn join<'w>(mut paths: impl Iterator<Item = &'w Self>) -> Self {
        let Some(mut met) = paths.next().cloned() else { return Self { has_ended: true, ..Self::default() } };
        for state in paths {
            if state.facts == met.facts {
                continue;
            }
            let is_new = |fact: &&Fact| !met.facts.iter().any(|known| known.has_same_subject(fact));
            let meet = |fact: &Fact| match fact {
                Fact::Sanitized(name, _) => Some(met.safety_of(name).meet(state.safety_of(name)))
                    .filter(|safety| *safety != Safety::NONE)
                    .map(|safety| Fact::Sanitized(name.clone(), safety)),
                Fact::Trigger(_) => (met.facts.contains(fact) && state.facts.contains(fact)).then(|| fact.clone()),
            };
            met.facts = met.facts.iter().chain(state.facts.iter().filter(is_new)).filter_map(meet).collect();
        }
        Self { facts: met.facts, ..Self::default() }
    }
}
