//! Builds a value that fits a schema.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value};

use super::schema::{Checker, flatten};
use super::{Choices, Fork, ForkKind, letters, meanings, numbers, paths, strings};
use crate::exercise::fixes::LIKE;
use crate::model::traffic::{ARGUMENT_LETTERS, ARGUMENT_WORD};

const TRIES: u64 = 12;
/// Past this depth only what is required is filled in, and null is preferred, so that recursion ends.
const SPARING_DEPTH: usize = 4;
const DEEPEST: usize = 12;
const MOST_NODES: usize = 2_000;
const MOST_ITEMS: u64 = 1_000;
/// Choices past these are made plainly, and not varied.
const MAX_FORKS: usize = 1_000;
const MAX_PLACE_BYTES: usize = 400;
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Built {
    pub value: Value,
    /// The forks that were passed on the way, each with its number of options.
    pub forks: Vec<(Fork, usize)>,
    /// The values that came from the server's own results.
    pub suggested: Vec<String>,
}

pub fn build(schema: &Value, choices: &Choices<'_>) -> Built {
    attempt(schema, choices, 0)
}

pub fn build_valid(schema: &Value, checker: &Checker, choices: &Choices<'_>) -> Option<Built> {
    (0..TRIES).map(|number| attempt(schema, choices, number)).find(|built| checker.accepts(&built.value))
}

/// Where the recipe is silent, the first attempt makes the plainest choices, and later ones random ones.
fn attempt(schema: &Value, choices: &Choices<'_>, number: u64) -> Built {
    let rng = StdRng::seed_from_u64(choices.seed.wrapping_mul(1 << 32) ^ (choices.serial as u64 * TRIES + number));
    let is_retry = number > 0;
    let (text_bytes, item, built) = Default::default();
    let mut builder = Builder { root: schema, choices, rng, is_retry, budget: MOST_NODES, text_bytes, item, built };
    let value = builder.value(&Spot { name: "", place: String::new(), depth: 0 }, schema);
    Built { value, ..builder.built }
}

struct Builder<'a> {
    root: &'a Value,
    choices: &'a Choices<'a>,
    rng: StdRng,
    is_retry: bool,
    budget: usize,
    text_bytes: usize,
    /// The position in the lists around the value. Items may have to differ.
    item: usize,
    built: Built,
}

struct Spot<'a> {
    name: &'a str,
    place: String,
    depth: usize,
}

impl Builder<'_> {
    fn value(&mut self, spot: &Spot<'_>, schema: &Value) -> Value {
        if spot.depth > DEEPEST || self.budget == 0 || self.text_bytes > MAX_TEXT_BYTES {
            return Value::Null;
        }
        let (root, mut budget, mut place) = (self.root, self.budget, spot.place.clone());
        let mut pick = |branches: &[Value]| self.branch(&mut place, spot.depth, branches, |it| it["type"] == "null");
        let mut schema = flatten(root, schema, &mut pick, &mut budget);
        self.budget = budget;
        if let Some(kinds) = schema["type"].as_array().cloned() {
            let at = self.branch(&mut place, spot.depth, &kinds, |kind| kind == "null");
            schema["type"] = kinds.get(at).cloned().unwrap_or_default();
        }
        let spot = Spot { place, ..*spot };
        match (schema.get("const"), kind(&schema, spot.depth), schema.get("enum")) {
            (Some(constant), ..) => constant.clone(),
            (_, "object", None) => self.object(&spot, &schema).into(),
            (_, "array", None) => self.default(&spot, &schema).unwrap_or_else(|| self.array(&spot, &schema).into()),
            _ => {
                // A wrong lesson must not make every attempt invalid.
                if !self.is_retry || self.rng.random() {
                    self.choices.lessons.apply(spot.name, &mut schema);
                }
                let scalar = self.scalar(&spot, &schema);
                self.text_bytes += scalar.as_str().map_or(0, str::len);
                scalar
            }
        }
    }

    fn scalar(&mut self, spot: &Spot<'_>, schema: &Value) -> Value {
        let kind = kind(schema, spot.depth);
        let booleans = (kind == "boolean").then(|| vec![false.into(), true.into()]);
        if let Some(mut options) = schema["enum"].as_array().filter(|it| !it.is_empty()).cloned().or(booleans) {
            options.sort_by_key(|option| *option != schema["default"]);
            let fork = if kind == "boolean" { ForkKind::Switch } else { ForkKind::Mode };
            let at = self.turn(&spot.place, fork, options.len());
            return options.swap_remove(at);
        }
        let is_number = matches!(kind, "integer" | "number");
        if is_number && numbers::is_a_wait(spot.name) {
            return numbers::number(schema, kind == "integer", 0.0);
        }
        let edge = if is_number { self.turn(&spot.place, ForkKind::Edge, numbers::NATURAL.len()) } else { 0 };
        let known = (edge == 0 && schema.get(LIKE).is_none())
            .then(|| self.default(spot, schema).or_else(|| self.recalled(spot, schema, is_number)));
        known.flatten().unwrap_or_else(|| match kind {
            _ if is_number => numbers::number(schema, kind == "integer", numbers::natural(spot.name, edge)),
            "null" => Value::Null,
            _ => {
                let Choices { seed, tool, serial, .. } = self.choices;
                let own = letters(&format!("{seed} {tool:?} {serial} {} {}", spot.place, self.item), ARGUMENT_LETTERS);
                let natural = meanings::by_meaning(spot.name, schema, self.choices);
                strings::fitted(&natural.replace('*', &format!("{ARGUMENT_WORD}{own}")), schema, &mut self.rng).into()
            }
        })
    }

    fn default(&mut self, spot: &Spot<'_>, schema: &Value) -> Option<Value> {
        let is_useful = |it: &&Value| !it.is_null() && *it != "" && it.as_array().is_none_or(|items| !items.is_empty());
        let is_asked_for = self.choices.recipe.picks.keys().any(|fork| fork.place.starts_with(&spot.place));
        // An optional string is filled to see where it goes, which the server's own value would not show.
        let is_kept = !self.is_retry && (self.choices.recipe.everything.is_some() || !is_asked_for);
        let default = schema.get("default").filter(is_useful)?;
        (is_kept || default.is_number() && !self.is_retry).then(|| default.clone())
    }

    fn recalled(&mut self, spot: &Spot<'_>, schema: &Value, is_number: bool) -> Option<Value> {
        let text = self.choices.memory.recall(self.choices.tool, spot.name).filter(|_| !self.is_retry)?;
        if self.choices.keeps_samples && !is_number && paths::path(spot.name, schema, self.choices).is_some() {
            return None;
        }
        self.built.suggested.push(text.to_owned());
        if is_number { text.parse::<i64>().ok().map(Value::from) } else { Some(text.into()) }
    }

    fn turn(&mut self, place: &str, kind: ForkKind, options: usize) -> usize {
        let fork = Fork { place: place.to_owned(), kind };
        let recipe = self.choices.recipe;
        let turn = match (recipe.picks.get(&fork), kind, recipe.everything) {
            (Some(pick), ..) => *pick,
            _ if self.is_retry => self.rng.random_range(0..options),
            (_, ForkKind::Optional, Some(_)) => 1,
            (_, ForkKind::Mode | ForkKind::Switch, Some(turn)) => turn,
            _ => 0,
        };
        if self.built.forks.len() < MAX_FORKS && place.len() <= MAX_PLACE_BYTES {
            self.built.forks.push((fork, options));
        }
        (turn + if kind == ForkKind::Optional { 0 } else { self.item }) % options
    }

    /// Null is chosen only where nothing else is offered, or deep down.
    fn branch(&mut self, place: &mut String, depth: usize, all: &[Value], is_null: impl Fn(&Value) -> bool) -> usize {
        let preferred: Vec<usize> =
            (0..all.len()).filter(|at| is_null(&all[*at]) == (depth >= SPARING_DEPTH)).collect();
        let options = if preferred.is_empty() { (0..all.len().max(1)).collect() } else { preferred };
        if options.len() == 1 {
            return options[0];
        }
        place.push('|');
        let at = options[self.turn(place, ForkKind::Mode, options.len())];
        place.push_str(&at.to_string());
        at
    }

    fn object(&mut self, spot: &Spot<'_>, schema: &Value) -> Map<String, Value> {
        let mut object = Map::new();
        let required: Vec<&str> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).take(MOST_NODES).collect();
        let least = schema["minProperties"].as_u64().unwrap_or(0).min(MOST_ITEMS) as usize;
        let declared = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let inner = |name| Spot { name, place: format!("{}/{name}", spot.place), depth: spot.depth + 1 };
        let is_a_long_wait =
            |name: &str| numbers::is_a_wait(name) && schema["properties"][name]["default"].as_f64() > Some(0.0);
        for (at, name) in required.iter().copied().chain(declared).take(MOST_NODES).enumerate() {
            let field = inner(name);
            let is_needed =
                at < required.len() || object.len() < least || self.choices.lessons.wants(name) || is_a_long_wait(name);
            if !object.contains_key(name)
                && (is_needed || spot.depth < SPARING_DEPTH && self.turn(&field.place, ForkKind::Optional, 2) == 1)
            {
                let property = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                object.insert(name.to_owned(), self.value(&field, property));
            }
        }
        // A map with nothing in it would show nothing of where its values go.
        let is_a_map = spot.depth > 0 && object.is_empty() && schema["additionalProperties"].is_object();
        for number in object.len()..least.max(usize::from(is_a_map && spot.depth < SPARING_DEPTH)) {
            object.insert(format!("key{number}"), self.value(&inner(""), &schema["additionalProperties"]));
        }
        object
    }

    fn array(&mut self, spot: &Spot<'_>, schema: &Value) -> Vec<Value> {
        let tuple = schema["prefixItems"].as_array().or(schema["items"].as_array()).map_or(&[][..], Vec::as_slice);
        let natural = tuple.len().max(usize::from(spot.depth < SPARING_DEPTH + 2)) as u64;
        let bound = |keyword: &str| schema[keyword].as_f64().map(|bound| bound as u64);
        let length =
            natural.max(bound("minItems").unwrap_or(0)).min(bound("maxItems").unwrap_or(u64::MAX)).min(MOST_ITEMS);
        let (outer, room) = (self.item, self.budget + 1);
        let item = |index: usize| {
            self.item = outer + index;
            let place = format!("{}/{}", spot.place, index.min(tuple.len()));
            let schema = tuple.get(index).unwrap_or(&schema["items"]);
            self.value(&Spot { name: spot.name, place, depth: spot.depth + 1 }, schema)
        };
        // Past the budget, the rest would be nothing but nulls.
        let items = (0..length as usize).take(room).map(item).collect();
        self.item = outer;
        items
    }
}

fn kind(schema: &Value, depth: usize) -> &str {
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    match &schema["type"] {
        Value::String(kind) => kind,
        _ if depth == 0 || has(&["properties", "required"]) => "object",
        _ if has(&["items", "prefixItems"]) => "array",
        _ if has(&["minimum", "maximum", "multipleOf"]) => "number",
        _ => "string",
    }
}
