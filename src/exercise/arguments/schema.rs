//! Reads a JSON Schema that may be recursive, enormous or wrong.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// For a schema with its references written out. Past this, checking a value against it could take forever.
const MAX_NODES: usize = 50_000;
const MAX_DEPTH: usize = 64;
/// The most subschemas that are merged for one value.
const MAX_PARTS: usize = 100;

/// Checks values against a schema, where that can be done safely.
pub struct Validator(Option<jsonschema::Validator>);

impl Validator {
    pub fn new(schema: &Value) -> Self {
        let is_bounded = fits(schema, schema, &mut Vec::new(), 0, &mut { MAX_NODES });
        Self(is_bounded.then(|| jsonschema::options().should_validate_formats(true).build(schema).ok()).flatten())
    }

    pub fn accepts(&self, value: &Value) -> bool {
        self.0.as_ref().is_none_or(|validator| validator.is_valid(value))
    }
}

/// Whether validation is bounded. `open` holds the references being followed, each with the depth at which it was met.
fn fits<'a>(
    root: &'a Value,
    node: &'a Value,
    open: &mut Vec<(&'a str, usize)>,
    descents: usize,
    budget: &mut usize,
) -> bool {
    let Some(left) = budget.checked_sub(1) else { return false };
    *budget = left;
    if let Some(reference) = node["$ref"].as_str() {
        match (open.iter().find(|(name, _)| *name == reference), referent(root, reference)) {
            // A cycle is harmless only if each turn goes deeper into the value.
            (Some((_, before)), _) if *before < descents => {}
            (None, Some(target)) if open.len() < MAX_DEPTH => {
                open.push((reference, descents));
                if !fits(root, target, open, descents, budget) {
                    return false;
                }
                open.pop();
            }
            _ => return false,
        }
    }
    match node {
        Value::Array(items) => items.iter().all(|item| fits(root, item, open, descents, budget)),
        Value::Object(fields) => fields.iter().all(|(key, field)| match key.as_str() {
            "$defs" | "definitions" => true,
            "$dynamicRef" | "$recursiveRef" => false,
            "properties" | "items" | "prefixItems" | "additionalProperties" => {
                fits(root, field, open, descents + 1, budget)
            }
            _ => fits(root, field, open, descents, budget),
        }),
        _ => true,
    }
}

/// Only references within the schema are followed.
fn referent<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
}

/// Writes out `$ref` and `allOf`, and one branch of `anyOf` and `oneOf`, into a single schema.
pub(super) fn flatten(
    root: &Value,
    node: &Value,
    pick: &mut impl FnMut(&[Value]) -> usize,
    budget: &mut usize,
) -> Value {
    let mut flat = Map::new();
    let mut pending = vec![node];
    // A part adds nothing the second time, as where each member of a union extends the union.
    let mut seen = HashSet::new();
    while let Some(part) = pending.pop().filter(|_| *budget > 0 && seen.len() < MAX_PARTS) {
        *budget -= 1;
        if !seen.insert(std::ptr::from_ref(part)) {
            continue;
        }
        for (key, value) in part.as_object().into_iter().flatten() {
            match (key.as_str(), value) {
                ("$ref", Value::String(reference)) => pending.extend(referent(root, reference)),
                ("allOf", Value::Array(parts)) => pending.extend(parts.iter().take(*budget)),
                ("anyOf" | "oneOf", Value::Array(branches)) => pending.extend(branches.get(pick(branches))),
                ("$defs" | "definitions", _) => {}
                _ => merge(&mut flat, key, value),
            }
        }
    }
    flat.into()
}

fn merge(flat: &mut Map<String, Value>, key: &str, value: &Value) {
    match (key, flat.get_mut(key), value) {
        (_, None, _) => drop(flat.insert(key.to_owned(), value.clone())),
        ("required", Some(Value::Array(known)), Value::Array(more)) if known != more => known.extend_from_slice(more),
        ("properties", Some(Value::Object(known)), Value::Object(more)) => {
            for (name, property) in more {
                let other = known.get(name).filter(|old| *old != property);
                let both = other.map(|old| serde_json::json!({"allOf": [old, property]}));
                known.insert(name.clone(), both.unwrap_or_else(|| property.clone()));
            }
        }
        _ => {}
    }
}
