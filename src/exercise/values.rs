//! Builds a value that fits a schema.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value};

use super::schema::{Checker, flatten};
use super::{numbers, strings};

const TRIES: u64 = 12;
/// Past this depth only what is required is filled in, and null is preferred, so that recursion ends.
const SPARING_DEPTH: usize = 4;
const DEEPEST: usize = 12;
const MOST_NODES: usize = 2_000;
const MOST_ITEMS: u64 = 200;

#[derive(Clone, Copy)]
pub struct Choices<'a> {
    pub workspace: &'a str,
    pub tool: &'a str,
    pub seed: u64,
    /// 0 is the plainest call. The others fill optional fields, and step through enums, booleans and branches.
    pub variant: usize,
}

pub fn instance(schema: &Value, choices: &Choices<'_>) -> Value {
    attempt(schema, choices, 0)
}

pub fn valid_instance(schema: &Value, checker: &Checker, choices: &Choices<'_>) -> Option<Value> {
    (0..TRIES).map(|number| attempt(schema, choices, number)).find(|value| checker.accepts(value))
}

/// The first attempt makes the natural choices, and later ones random ones.
fn attempt(schema: &Value, choices: &Choices<'_>, number: u64) -> Value {
    let rng = StdRng::seed_from_u64(choices.seed.wrapping_mul(1 << 16) ^ (choices.variant as u64 * TRIES + number));
    let mut builder = Builder { root: schema, choices: *choices, rng, is_retry: number > 0, budget: MOST_NODES };
    builder.value("", schema, 0)
}

struct Builder<'a> {
    root: &'a Value,
    choices: Choices<'a>,
    rng: StdRng,
    is_retry: bool,
    budget: usize,
}

impl Builder<'_> {
    fn value(&mut self, name: &str, schema: &Value, depth: usize) -> Value {
        if depth > DEEPEST || self.budget == 0 {
            return Value::Null;
        }
        let turn = self.turn();
        let mut pick = |branches: &[Value]| pick_preferring(branches, turn, depth, |branch| branch["type"] == "null");
        let schema = flatten(self.root, schema, &mut pick, &mut self.budget);
        if let Some(constant) = schema.get("const") {
            return constant.clone();
        }
        let is_useful =
            |value: &&Value| !value.is_null() && *value != "" && value.as_array().is_none_or(|it| !it.is_empty());
        let is_choice = schema.get("enum").is_some() || schema["type"] == "boolean";
        if let Some(default) = schema.get("default").filter(is_useful)
            && (turn == 0 || !(self.is_retry || is_choice))
        {
            return default.clone();
        }
        if let Some(options) = schema["enum"].as_array().filter(|options| !options.is_empty()) {
            return options[turn % options.len()].clone();
        }
        match kind(&schema, turn, depth) {
            "object" => self.object(&schema, depth).into(),
            "array" => self.array(name, &schema, depth).into(),
            "integer" => numbers::number(&schema, true, turn),
            "number" => numbers::number(&schema, false, turn),
            "boolean" => (turn % 2 == 1).into(),
            "null" => Value::Null,
            _ => strings::string(name, &schema, &self.choices, &mut self.rng).into(),
        }
    }

    fn turn(&mut self) -> usize {
        if self.is_retry { self.rng.random_range(0..64) } else { self.choices.variant }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut object = Map::new();
        let required: Vec<&str> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let least = schema["minProperties"].as_u64().unwrap_or(0).min(MOST_ITEMS) as usize;
        let declared = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        for name in required.iter().copied().chain(declared).take(MOST_NODES) {
            let is_wanted = self.choices.variant > 0 && depth < SPARING_DEPTH && (!self.is_retry || self.rng.random());
            if !object.contains_key(name) && (required.contains(&name) || is_wanted || object.len() < least) {
                let property = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                object.insert(name.to_owned(), self.value(name, property, depth + 1));
            }
        }
        for number in object.len()..least {
            object.insert(format!("key{number}"), self.value("", &schema["additionalProperties"], depth + 1));
        }
        object
    }

    fn array(&mut self, name: &str, schema: &Value, depth: usize) -> Vec<Value> {
        let tuple = schema["prefixItems"].as_array().or(schema["items"].as_array()).map_or(&[][..], Vec::as_slice);
        let natural = tuple.len().max(usize::from(depth < SPARING_DEPTH + 2)) as u64;
        let bound = |keyword: &str| schema[keyword].as_f64().map(|bound| bound as u64);
        let length =
            natural.max(bound("minItems").unwrap_or(0)).min(bound("maxItems").unwrap_or(u64::MAX)).min(MOST_ITEMS);
        let variant = self.choices.variant;
        let item = |index: usize| {
            // Items may have to differ.
            self.choices.variant = variant + index;
            self.value(name, tuple.get(index).unwrap_or(&schema["items"]), depth + 1)
        };
        let items = (0..length as usize).map(item).collect();
        self.choices.variant = variant;
        items
    }
}

/// Null is chosen only where nothing else is offered, or deep down.
fn pick_preferring(options: &[Value], turn: usize, depth: usize, is_null: impl Fn(&Value) -> bool) -> usize {
    let preferred: Vec<usize> =
        (0..options.len()).filter(|at| is_null(&options[*at]) == (depth >= SPARING_DEPTH)).collect();
    if preferred.is_empty() { turn % options.len().max(1) } else { preferred[turn % preferred.len()] }
}

fn kind(schema: &Value, turn: usize, depth: usize) -> &str {
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    match &schema["type"] {
        Value::String(kind) => kind,
        Value::Array(kinds) => {
            kinds.get(pick_preferring(kinds, turn, depth, |it| it == "null")).and_then(Value::as_str).unwrap_or("")
        }
        _ if depth == 0 || has(&["properties", "required"]) => "object",
        _ if has(&["items", "prefixItems"]) => "array",
        _ if has(&["minimum", "maximum", "multipleOf"]) => "number",
        _ => "string",
    }
}
