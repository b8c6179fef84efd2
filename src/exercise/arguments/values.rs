//! Builds a value that fits a schema.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value};

use super::schema::{Validator, flatten};
use super::{Choice, ChoiceKind, Context, databases, meanings, numbers, paths, strings};
use crate::exercise::fixes::LIKE;
use crate::model::tags::ARGUMENTS;

const MAX_ATTEMPTS: u64 = 12;
/// Past this depth only what is required is filled in, and null is preferred, so that recursion ends.
const MAX_OPTIONAL_DEPTH: usize = 4;
const MAX_DEPTH: usize = 12;
const MAX_NODES: usize = 2_000;
const MAX_ITEMS: u64 = 1_000;
/// Choices past these limits take their first option, and are not varied.
const MAX_CHOICES: usize = 1_000;
const MAX_PATH_BYTES: usize = 400;
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Generated {
    pub value: Value,
    /// The choices that were met, each with its number of options.
    pub choices: Vec<(Choice, usize)>,
    /// The values that came from the server's own results.
    pub suggested: Vec<String>,
}

pub fn build(schema: &Value, context: &Context<'_>) -> Generated {
    attempt(schema, context, 0)
}

pub fn build_valid(schema: &Value, validator: &Validator, context: &Context<'_>) -> Option<Generated> {
    let mut candidates = (0..MAX_ATTEMPTS).map(|number| attempt(schema, context, number));
    candidates.find(|candidate| validator.accepts(&candidate.value))
}

/// Where the variant picks nothing, the first attempt takes the first option, and later ones a random one.
fn attempt(schema: &Value, context: &Context<'_>, number: u64) -> Generated {
    let rng =
        StdRng::seed_from_u64(context.seed.wrapping_mul(1 << 32) ^ (context.serial as u64 * MAX_ATTEMPTS + number));
    let is_retry = number > 0;
    let (text_bytes, item, generated) = Default::default();
    let mut builder = Builder { root: schema, context, rng, is_retry, budget: MAX_NODES, text_bytes, item, generated };
    let value = builder.value(&Field { name: "", path: String::new(), depth: 0 }, schema);
    Generated { value, ..builder.generated }
}

struct Builder<'a> {
    root: &'a Value,
    context: &'a Context<'a>,
    rng: StdRng,
    is_retry: bool,
    budget: usize,
    text_bytes: usize,
    /// The position in the lists around the value. Items may have to differ.
    item: usize,
    generated: Generated,
}

struct Field<'a> {
    name: &'a str,
    path: String,
    depth: usize,
}

impl Builder<'_> {
    fn value(&mut self, field: &Field<'_>, schema: &Value) -> Value {
        if field.depth > MAX_DEPTH || self.budget == 0 || self.text_bytes > MAX_TEXT_BYTES {
            return Value::Null;
        }
        let (root, mut budget, mut path) = (self.root, self.budget, field.path.clone());
        let mut pick =
            |branches: &[Value]| self.branch(&mut path, field.depth, branches, |branch| branch["type"] == "null");
        let mut schema = flatten(root, schema, &mut pick, &mut budget);
        self.budget = budget;
        if let Some(kinds) = schema["type"].as_array().cloned() {
            let at = self.branch(&mut path, field.depth, &kinds, |kind| kind == "null");
            schema["type"] = kinds.get(at).cloned().unwrap_or_default();
        }
        let field = Field { path, ..*field };
        match (schema.get("const"), kind(&schema, field.depth), schema.get("enum")) {
            (Some(constant), ..) => constant.clone(),
            (_, "object", None) => self.object(&field, &schema).into(),
            (_, "array", None) => self.default(&field, &schema).unwrap_or_else(|| self.array(&field, &schema).into()),
            _ => {
                // A wrong fix must not make every attempt invalid.
                if !self.is_retry || self.rng.random() {
                    self.context.fixes.apply(field.name, &mut schema);
                }
                let scalar = self.scalar(&field, &schema);
                self.text_bytes += scalar.as_str().map_or(0, str::len);
                scalar
            }
        }
    }

    fn scalar(&mut self, field: &Field<'_>, schema: &Value) -> Value {
        let kind = kind(schema, field.depth);
        let booleans = (kind == "boolean").then(|| vec![false.into(), true.into()]);
        if let Some(mut options) = schema["enum"].as_array().filter(|options| !options.is_empty()).cloned().or(booleans)
        {
            options.sort_by_key(|option| *option != schema["default"]);
            let choice = if kind == "boolean" { ChoiceKind::Switch } else { ChoiceKind::Mode };
            let at = self.choose(&field.path, choice, options.len());
            return options.swap_remove(at);
        }
        let is_number = matches!(kind, "integer" | "number");
        if is_number && numbers::is_a_wait(field.name) {
            return numbers::number(schema, kind == "integer", 0.0);
        }
        let edge = if is_number { self.choose(&field.path, ChoiceKind::Edge, numbers::NATURAL.len()) } else { 0 };
        let known = (edge == 0 && schema.get(LIKE).is_none())
            .then(|| self.default(field, schema).or_else(|| self.recalled(field, schema, is_number)));
        known.flatten().unwrap_or_else(|| match kind {
            _ if let Some(port) = databases::port(field.name, schema, self.context).filter(|_| !self.is_retry) => {
                if is_number {
                    port.into()
                } else {
                    port.to_string().into()
                }
            }
            _ if is_number => numbers::number(schema, kind == "integer", numbers::natural(field.name, edge)),
            "null" => Value::Null,
            _ => {
                let Context { seed, tool, serial, .. } = self.context;
                let own = ARGUMENTS.make(&format!("{seed} {tool:?} {serial} {} {}", field.path, self.item));
                let natural = meanings::by_meaning(field.name, schema, self.context);
                strings::fitted(&natural.replace('*', &own), schema, &mut self.rng).into()
            }
        })
    }

    fn default(&mut self, field: &Field<'_>, schema: &Value) -> Option<Value> {
        let is_useful =
            |value: &&Value| !value.is_null() && *value != "" && value.as_array().is_none_or(|items| !items.is_empty());
        let is_asked_for = self.context.variant.picks.keys().any(|choice| choice.path.starts_with(&field.path));
        // An optional string is filled to see where it goes, which the server's own value would not show.
        let is_kept = !self.is_retry && (self.context.variant.fill_all.is_some() || !is_asked_for);
        let default = schema.get("default").filter(is_useful)?;
        (is_kept || default.is_number() && !self.is_retry).then(|| default.clone())
    }

    fn recalled(&mut self, field: &Field<'_>, schema: &Value, is_number: bool) -> Option<Value> {
        let text = self.context.pool.recall(self.context.tool, field.name).filter(|_| !self.is_retry)?;
        if self.context.keeps_samples && !is_number && paths::path(field.name, schema, self.context).is_some() {
            return None;
        }
        self.generated.suggested.push(text.to_owned());
        if is_number { text.parse::<i64>().ok().map(Value::from) } else { Some(text.into()) }
    }

    fn choose(&mut self, path: &str, kind: ChoiceKind, options: usize) -> usize {
        let choice = Choice { path: path.to_owned(), kind };
        let variant = self.context.variant;
        let option = match (variant.picks.get(&choice), kind, variant.fill_all) {
            (Some(pick), ..) => *pick,
            _ if self.is_retry => self.rng.random_range(0..options),
            (_, ChoiceKind::Optional, Some(_)) => 1,
            (_, ChoiceKind::Mode | ChoiceKind::Switch, Some(option)) => option,
            _ => 0,
        };
        if self.generated.choices.len() < MAX_CHOICES && path.len() <= MAX_PATH_BYTES {
            self.generated.choices.push((choice, options));
        }
        (option + if kind == ChoiceKind::Optional { 0 } else { self.item }) % options
    }

    /// Null is chosen only where nothing else is offered, or deep down.
    fn branch(&mut self, path: &mut String, depth: usize, all: &[Value], is_null: impl Fn(&Value) -> bool) -> usize {
        let preferred: Vec<usize> =
            (0..all.len()).filter(|at| is_null(&all[*at]) == (depth >= MAX_OPTIONAL_DEPTH)).collect();
        let options = if preferred.is_empty() { (0..all.len().max(1)).collect() } else { preferred };
        if options.len() == 1 {
            return options[0];
        }
        path.push('|');
        let at = options[self.choose(path, ChoiceKind::Mode, options.len())];
        path.push_str(&at.to_string());
        at
    }

    fn object(&mut self, field: &Field<'_>, schema: &Value) -> Map<String, Value> {
        let mut object = Map::new();
        let required: Vec<&str> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).take(MAX_NODES).collect();
        let min = schema["minProperties"].as_u64().unwrap_or(0).min(MAX_ITEMS) as usize;
        let declared = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let inner = |name| Field { name, path: format!("{}/{name}", field.path), depth: field.depth + 1 };
        let is_a_long_wait =
            |name: &str| numbers::is_a_wait(name) && schema["properties"][name]["default"].as_f64() > Some(0.0);
        for (at, name) in required.iter().copied().chain(declared).take(MAX_NODES).enumerate() {
            let child = inner(name);
            let is_needed =
                at < required.len() || object.len() < min || self.context.fixes.wants(name) || is_a_long_wait(name);
            if !object.contains_key(name)
                && (is_needed
                    || field.depth < MAX_OPTIONAL_DEPTH && self.choose(&child.path, ChoiceKind::Optional, 2) == 1)
            {
                let property = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                object.insert(name.to_owned(), self.value(&child, property));
            }
        }
        // A map with nothing in it would show nothing of where its values go.
        let is_open = schema["additionalProperties"] != false
            && schema.get("properties").is_none()
            && self.context.variant.text_style > 0;
        let is_a_map = field.depth > 0 && object.is_empty() && (schema["additionalProperties"].is_object() || is_open);
        for number in object.len()..min.max(usize::from(is_a_map && field.depth < MAX_OPTIONAL_DEPTH)) {
            object.insert(format!("key{number}"), self.value(&inner(""), &schema["additionalProperties"]));
        }
        object
    }

    fn array(&mut self, field: &Field<'_>, schema: &Value) -> Vec<Value> {
        let tuple = schema["prefixItems"].as_array().or(schema["items"].as_array()).map_or(&[][..], Vec::as_slice);
        let natural = tuple.len().max(usize::from(field.depth < MAX_OPTIONAL_DEPTH + 2)) as u64;
        let bound = |keyword: &str| schema[keyword].as_f64().map(|bound| bound as u64);
        let length =
            natural.max(bound("minItems").unwrap_or(0)).min(bound("maxItems").unwrap_or(u64::MAX)).min(MAX_ITEMS);
        let (outer, room) = (self.item, self.budget + 1);
        let item = |index: usize| {
            self.item = outer + index;
            let path = format!("{}/{}", field.path, index.min(tuple.len()));
            let schema = tuple.get(index).unwrap_or(&schema["items"]);
            self.value(&Field { name: field.name, path, depth: field.depth + 1 }, schema)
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
