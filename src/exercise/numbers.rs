//! Chooses a number within a schema's bounds. Small ones, since a number may be a count or a wait in seconds.

use serde_json::Value;

pub fn number(schema: &Value, is_integer: bool, turn: usize) -> Value {
    let bound = |inclusive: &str, exclusive: &str| match schema[exclusive].as_f64() {
        Some(bound) => Some((bound, true)),
        None => schema[inclusive].as_f64().map(|bound| (bound, schema[exclusive] == true)),
    };
    let (least, most) = (bound("minimum", "exclusiveMinimum"), bound("maximum", "exclusiveMaximum"));
    let fits = |number: &f64| {
        least.is_none_or(|(bound, is_open)| if is_open { *number > bound } else { *number >= bound })
            && most.is_none_or(|(bound, is_open)| if is_open { *number < bound } else { *number <= bound })
    };
    let step = schema["multipleOf"].as_f64().filter(|step| *step > 0.0);
    let unit = step.unwrap_or(1.0);
    let near = |bound: f64| [0.0, 1.0, -1.0].map(|steps| ((bound / unit).ceil() + steps) * unit);
    let middle = least.zip(most).filter(|_| step.is_none() && !is_integer).map(|(low, high)| (low.0 + high.0) / 2.0);
    let edges = least.into_iter().chain(most).flat_map(|(bound, _)| near(bound));
    let natural = [unit * (1 + turn % 2) as f64, unit];
    let chosen = natural.into_iter().chain(edges).chain(middle).find(fits).unwrap_or(unit);
    if chosen.fract() == 0.0 && chosen.abs() < 9e15 { (chosen as i64).into() } else { chosen.into() }
}
