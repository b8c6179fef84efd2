//! Chooses a number within a schema's bounds. Small ones, since a number may be a count or a wait in seconds.

use serde_json::Value;

use super::any_of;
use crate::text::words;

/// The first is the default. The others are edge cases for a deep audit.
pub const NATURAL: [f64; 5] = [1.0, 2.0, 0.0, -1.0, 1000.0];

/// Whether the server will wait for as long as this field says.
pub fn is_a_wait(name: &str) -> bool {
    let name = words(name);
    any_of(&name, &["duration", "delay", "sleep", "wait", "seconds"]) && !any_of(&name, &["timeout", "max"])
}

/// A time limit must leave the tool time to act.
pub fn natural(name: &str, edge: usize) -> f64 {
    let name = words(name);
    let timeout = if any_of(&name, &["ms", "millis"]) { 500.0 } else { 5.0 };
    if edge == 0 && any_of(&name, &["timeout"]) { timeout } else { NATURAL[edge] }
}

pub fn number(schema: &Value, is_integer: bool, natural: f64) -> Value {
    let bound = |inclusive: &str, exclusive: &str| match schema[exclusive].as_f64() {
        Some(bound) => Some((bound, true)),
        None => schema[inclusive].as_f64().map(|bound| (bound, schema[exclusive] == true)),
    };
    let (min, max) = (bound("minimum", "exclusiveMinimum"), bound("maximum", "exclusiveMaximum"));
    let fits = |number: &f64| {
        min.is_none_or(|(bound, is_open)| if is_open { *number > bound } else { *number >= bound })
            && max.is_none_or(|(bound, is_open)| if is_open { *number < bound } else { *number <= bound })
    };
    let step = schema["multipleOf"].as_f64().filter(|step| *step > 0.0);
    let unit = step.unwrap_or(1.0);
    let near = |bound: f64| [0.0, 1.0, -1.0].map(|steps| ((bound / unit).ceil() + steps) * unit);
    let middle = min.zip(max).filter(|_| step.is_none() && !is_integer).map(|(low, high)| (low.0 + high.0) / 2.0);
    let [near_end, far_end] = if natural > 2.0 { [max, min] } else { [min, max] };
    let edges = near_end.into_iter().chain(far_end).flat_map(|(bound, _)| near(bound));
    let chosen = [unit * natural].into_iter().chain(edges).chain(middle).find(fits).unwrap_or(unit);
    if chosen.fract() == 0.0 && chosen.abs() < 9e15 { (chosen as i64).into() } else { chosen.into() }
}
