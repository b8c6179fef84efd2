//! How much memory, disk and work something takes, with the loops around it.

use super::libraries::Use;
use super::value::taints_of;
use super::{Arguments, Machine, Safety, Value};
use crate::model::code::{INPUT, SinkKind};

/// Bytes, items or rounds.
const HUGE: f64 = 1e9;
/// What an input has to be multiplied by for an ordinary number to become huge.
const LARGE_FACTOR: f64 = 1e5;
const MANY_REQUESTS: f64 = 1e4;
const MANY_STARTS: f64 = 500.0;
const FACTOR: &str = "%factor";
/// The member that marks a number from which a constant was taken.
pub const COUNTED_DOWN: &str = "%less";

/// The known part of a product.
fn factor(value: &Value) -> f64 {
    value.number.or_else(|| value.field(&[FACTOR])?.number).unwrap_or(1.0)
}

/// A product, of which some part may not be known.
pub fn scaled(left: &Value, right: &Value) -> Value {
    let known = Value::number(factor(left) * factor(right));
    Value::tainted(taints_of([left, right])).with(|data| data.fields.push((FACTOR.into(), known)))
}

impl Machine<'_> {
    /// Returns what was allocated.
    pub(super) fn allocation(&mut self, api: &str, size: &Value) -> Value {
        let total = self.repeats.iter().fold(size.clone(), |total, rounds| scaled(&total, rounds));
        let known = factor(&total);
        if total.has_input() && known >= LARGE_FACTOR {
            let text = format!("{INPUT} * {known}");
            self.kind(SinkKind::Allocate, api, &total.with(|data| data.text = Some(text.into())), &[]);
        } else if known >= HUGE {
            self.kind(SinkKind::Allocate, api, &Value::number(known), &[]);
        } else if size.has_input() {
            self.kind(SinkKind::Allocate, api, size, &[]);
        }
        scaled(size, &Value::default()).with_taints(|taint| taint.is_direct = false).made_by(api)
    }

    /// Returns what a loop over it knows.
    pub(super) fn rounds(&mut self, api: &str, count: Value) -> Value {
        let total = self.repeats.iter().map(factor).product::<f64>() * factor(&count);
        if count.has_input() {
            self.kind(SinkKind::Repeat, api, &count, &[]);
        } else if total >= HUGE {
            self.kind(SinkKind::Repeat, api, &Value::number(total), &[]);
        }
        Value::default().with(|data| data.fields.push(("%rounds".into(), count)))
    }

    /// Whether it is an argument that its schema makes a number.
    pub(super) fn is_a_given_number(&self, value: &Value) -> bool {
        value.has_input() && value.parameters().all(|(name, _)| self.state.safety_of(&name).has(Safety::ALL))
    }

    /// A function that calls itself twice for a number takes exponential time.
    pub(super) fn note_recursion(&mut self, arguments: &Arguments) {
        let Some(number) =
            arguments.positional.first().filter(|it| it.has_input() && it.field(&[COUNTED_DOWN]).is_some())
        else {
            return;
        };
        let Some(activation) = self.stack.last_mut() else { return };
        activation.recursions += 1;
        if activation.recursions == 2 {
            self.kind(SinkKind::Allocate, "a function that calls itself twice", number, &[]);
        }
    }

    /// Whoever writes a pattern can make matching it take exponential time.
    pub(super) fn note_given_pattern(&mut self, call: &Use<'_>) {
        let is_an_engine = call.path == "RegExp" || call.path.starts_with("re.") && call.path != "re.escape";
        let Some(pattern) = call.arguments.positional.first().filter(|_| is_an_engine && call.receiver.is_none())
        else {
            return;
        };
        if pattern.text.is_none() && pattern.template().starts_with(INPUT) {
            self.kind(SinkKind::Allocate, &call.path, pattern, &[]);
        }
    }

    /// For what costs something each time, in a loop.
    pub(super) fn multiplied(&mut self, api: &str) {
        let is_a_start = ["fork", "Thread", "Process", "Worker", "Popen", "spawn"].iter().any(|it| api.contains(it))
            && !api.contains("fetch");
        let known: f64 = self.repeats.iter().map(factor).product();
        if known >= if is_a_start { MANY_STARTS } else { MANY_REQUESTS } {
            self.kind(SinkKind::Spawn, api, &Value::number(known), &[]);
        } else if is_a_start {
            let count = self.repeats.iter().rfind(|count| count.has_input()).cloned().unwrap_or_default();
            self.kind(SinkKind::Spawn, api, &count, &[]);
        }
    }
}
