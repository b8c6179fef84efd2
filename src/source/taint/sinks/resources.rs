//! Resource exhaustion: how much memory, disk and work something takes, multiplied by the loops around it.

use crate::model::code::{INPUT, SinkKind};
use crate::source::syntax::Family;
use crate::source::taint::value::ITERATIONS;
use crate::source::taint::{Arguments, Interpreter, LibraryCall, Safety, Value, taints_of};

/// Bytes, items or rounds.
const HUGE: f64 = 1e9;
/// What an input has to be multiplied by for an ordinary number to become huge.
const LARGE_FACTOR: f64 = 1e5;
const MANY_REQUESTS: f64 = 1e4;
const MANY_STARTS: f64 = 500.0;
const FACTOR: &str = "%factor";
/// The field that flags a number from which a constant was subtracted.
pub const COUNTED_DOWN: &str = "%less";

/// The known part of a product.
fn factor(value: &Value) -> f64 {
    value.number.or_else(|| value.field(&[FACTOR])?.number).unwrap_or(1.0)
}

/// A product, of which some part may not be known.
pub fn scaled(left: &Value, right: &Value) -> Value {
    let known = Value::number(factor(left) * factor(right));
    Value::tainted(taints_of([left, right])).with_field(FACTOR, known)
}

impl Interpreter<'_> {
    /// Returns what was allocated.
    pub fn allocation(&mut self, api: &str, size: &Value) -> Value {
        let total = self.loops.repeats.iter().fold(size.clone(), |total, iterations| scaled(&total, iterations));
        let known = factor(&total);
        if total.has_input() && known >= LARGE_FACTOR {
            let text = format!("{INPUT} * {known}");
            self.record(SinkKind::Allocate, api, &total.with(|data| data.text = Some(text.into())));
        } else if known >= HUGE {
            self.record(SinkKind::Allocate, api, &Value::number(known));
        } else if size.has_input() {
            self.record(SinkKind::Allocate, api, size);
        }
        scaled(size, &Value::default()).indirect().returned_by(api)
    }

    /// For `range(count)`. The result tells a loop over it how often it runs.
    pub fn iterations(&mut self, api: &str, count: Value) -> Value {
        let total = self.loops.repeats.iter().map(factor).product::<f64>() * factor(&count);
        if count.has_input() {
            self.record(SinkKind::Repeat, api, &count);
        } else if total >= HUGE {
            self.record(SinkKind::Repeat, api, &Value::number(total));
        }
        Value::default().with_field(ITERATIONS, count)
    }

    /// Whether `left * right` repeats a text or a list. Among inputs, only the schema tells which is a number.
    pub fn repeats_a_sequence(&self, left: &Value, right: &Value) -> bool {
        let is_numeric =
            |value: &Value| value.parameters().all(|(name, _)| self.state.safety_of(&name).has(Safety::ALL));
        let is_raw = left.parameters().all(|(_, taint)| taint.is_direct && !taint.safety.has(Safety::ALL));
        let is_text_by_number = is_raw && !is_numeric(left) && right.has_input() && is_numeric(right);
        left.text.is_some() || left.is_closed || self.family() == Family::Python && is_text_by_number
    }

    /// A function that calls itself twice for a number takes exponential time.
    pub fn detect_recursion(&mut self, arguments: &Arguments) {
        let counts_down = |number: &&Value| number.has_input() && number.field(&[COUNTED_DOWN]).is_some();
        let Some(number) = arguments.positional.first().filter(counts_down) else { return };
        let Some(activation) = self.stack.calls.last_mut() else { return };
        activation.recursions += 1;
        if activation.recursions == 2 {
            self.record(SinkKind::Allocate, "a function that calls itself twice", number);
        }
    }

    /// Whoever writes a pattern can make matching it take exponential time.
    pub fn detect_tainted_regex(&mut self, call: &LibraryCall<'_>) {
        let is_an_engine = call.path == "RegExp" || call.path.starts_with("re.") && call.path != "re.escape";
        let pattern = call.arguments.at(0);
        if is_an_engine && call.receiver.is_none() && pattern.text.is_none() && pattern.template().starts_with(INPUT) {
            self.record(SinkKind::Allocate, &call.path, &pattern);
        }
    }

    /// For a call that costs something each time: detects many of them in a loop.
    pub fn detect_repetition(&mut self, api: &str) {
        let is_a_start =
            ["fork", "Thread", "Process", "Worker", "Popen", "spawn"].iter().any(|word| api.contains(word))
                && !api.contains("fetch");
        let known: f64 = self.loops.repeats.iter().map(factor).product();
        if known >= if is_a_start { MANY_STARTS } else { MANY_REQUESTS } {
            self.record(SinkKind::Spawn, api, &Value::number(known));
        } else if is_a_start {
            let count = self.loops.repeats.iter().rfind(|count| count.has_input()).cloned().unwrap_or_default();
            self.record(SinkKind::Spawn, api, &count);
        }
    }
}
