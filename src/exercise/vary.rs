//! Calls a tool with each option that its schema offers: one change at a time, then a few together.

use std::collections::{BTreeSet, VecDeque};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::arguments::{Choice, ChoiceKind, Variant};
use super::scheduler::{Round, Scheduler};
use super::tool::{Attempt, CallSpec};
use super::{Depth, Executor};
use crate::model::event::Action;
use crate::model::gap::GapKind;
use crate::model::probe::normalize_reply;
use crate::model::traffic::Replies;
use crate::text::paths::file_name;

const MIN_CALLS: usize = 5;
const MAX_VARIANTS: usize = 400;
/// A deep audit stops exploring once this many calls in a row have shown nothing new.
const MAX_CALLS_WITHOUT_GAIN: usize = 25;
const MAX_EXPLORING_CALLS: usize = 300;
/// How many calls that differ in what they send are made again with other replies.
const MAX_NETWORK_REPEATS: usize = 3;

impl<E: Executor> Scheduler<'_, E> {
    pub(super) async fn vary(&mut self, id: usize) {
        let base = self.tools[id].working_spec().cloned().unwrap_or_default();
        if self.tools[id].failures > 0 || self.repeat(id, &base).await.is_none() {
            return;
        }
        let mut choices: Vec<(Choice, usize)> = Vec::new();
        let mut queue = VecDeque::from([Variant::default()]);
        let (mut made, mut has_more) = (0, false);
        while let Some(variant) = queue.pop_front() {
            let spec = CallSpec { variant, ..CallSpec::default() };
            if spec != CallSpec::default() && self.call_and_learn(id, &spec).await.is_none() && self.is_done_with(id) {
                return;
            }
            for (choice, options) in self.arguments(id, &spec).map(|generated| generated.choices).unwrap_or_default() {
                if !has_more && !choices.iter().any(|(known, count)| *known == choice && *count >= options) {
                    let is_wanted = choice.kind != ChoiceKind::Edge || self.config.depth == Depth::Deep;
                    let (wanted, room) =
                        (if is_wanted { options - 1 } else { 0 }, MAX_VARIANTS - 1 - made - queue.len());
                    queue.extend((1..=wanted.min(room)).map(|option| with_pick(&spec.variant, &choice, option)));
                    has_more |= wanted > room;
                    choices.push((choice, options));
                }
            }
            made += 1;
        }
        if has_more {
            let subject = self.tools[id].subject();
            self.executor.gap(GapKind::Call, format!("the options of {subject} past its first {MAX_VARIANTS}"));
        }
        let choice_count = choices.iter().filter(|(choice, _)| choice.kind != ChoiceKind::Edge).count();
        for option in (0..2).filter(|_| choice_count > 1) {
            let variant = Variant { fill_all: Some(option), text_style: option + 1, ..Variant::default() };
            self.call(id, &CallSpec { variant, ..CallSpec::default() }).await;
        }
        let plausible = self.tools[id].attempts.len();
        for text_style in 1..=MIN_CALLS.saturating_sub(plausible).max(usize::from(choice_count <= 1)) {
            let variant = Variant { text_style, ..base.variant.clone() };
            self.call(id, &CallSpec { variant, ..base.clone() }).await;
        }
        if self.config.depth == Depth::Deep {
            self.is_exploring = true;
            self.explore(id, &choices).await;
            self.is_exploring = false;
        }
        let is_put_off = self.put_off(Round::Fail, id);
        self.vary_replies(id, |replies| !is_put_off || replies != Replies::Failing).await;
        self.send_constants(id).await;
    }

    /// An option may need other values than the plain call did.
    async fn call_and_learn(&mut self, id: usize, spec: &CallSpec) -> Option<()> {
        self.call(id, spec).await?;
        let known = self.tools[id].fixes.clone();
        let was_working = self.tools[id].working_spec().is_some();
        if was_working {
            self.get_past_refusals(id, spec).await;
            let plain = self.arguments(id, &CallSpec::default());
            if !plain.is_some_and(|plain| self.tools[id].fixes.changes_only_others(&known, &plain.value)) {
                let tool = &mut self.tools[id];
                let learnt = std::mem::replace(&mut tool.fixes, known);
                // The fields that only this option needs become a part of its variant, so that its probes have them.
                if let Some(last) = tool.attempts.last_mut().filter(|last| last.response.is_ok() && last.spec == *spec)
                {
                    let names = last.arguments.as_object().into_iter().flatten().map(|(name, _)| name);
                    let added = names.filter(|name| learnt.wants(name) && !tool.fixes.wants(name));
                    let optional = |name| (Choice { path: format!("/{name}"), kind: ChoiceKind::Optional }, 1);
                    last.spec.variant.picks.extend(added.map(optional));
                }
            }
        }
        Some(())
    }

    /// Mutates the variants that showed new behaviour, as a coverage-guided fuzzer does.
    async fn explore(&mut self, id: usize, choices: &[(Choice, usize)]) {
        let mut rng = StdRng::seed_from_u64(self.config.seed);
        let mut known = BTreeSet::new();
        let novel = self.tools[id].attempts.iter().filter(|attempt| known.insert(behaviour(attempt)));
        let mut corpus: Vec<Variant> = novel.map(|attempt| attempt.spec.variant.clone()).collect();
        let mut calls_without_gain = 0;
        for _ in 0..MAX_EXPLORING_CALLS {
            let mut variant = corpus.choose(&mut rng).cloned().unwrap_or_default();
            if let Some(other) = corpus.choose(&mut rng).filter(|_| rng.random()) {
                variant.picks.extend(other.picks.clone());
            }
            variant.text_style = rng.random_range(0..3);
            for (choice, options) in choices.sample(&mut rng, 3).collect::<Vec<_>>() {
                variant = with_pick(&variant, choice, rng.random_range(0..*options));
            }
            let spec = CallSpec { variant, ..CallSpec::default() };
            let is_new = self.call(id, &spec).await.is_some_and(|attempt| known.insert(behaviour(attempt)));
            calls_without_gain = if is_new { 0 } else { calls_without_gain + 1 };
            corpus.extend(is_new.then_some(spec.variant));
            if calls_without_gain == MAX_CALLS_WITHOUT_GAIN {
                return;
            }
        }
    }

    /// Error paths hide flaws, so calls that used the network are made again with other replies.
    pub(super) async fn vary_replies(&mut self, id: usize, is_wanted: impl Fn(Replies) -> bool) {
        let mut known = BTreeSet::new();
        let online = self.tools[id].attempts.iter().filter(|attempt| !attempt.response.other_replies.is_empty());
        let distinct = online.filter(|attempt| known.insert(effects(attempt))).take(MAX_NETWORK_REPEATS);
        let again = |attempt: &Attempt| -> Vec<CallSpec> {
            let replies = attempt.response.other_replies.iter().filter(|replies| is_wanted(**replies));
            replies.map(|replies| CallSpec { replies: *replies, ..attempt.spec.clone() }).collect()
        };
        for spec in distinct.flat_map(again).collect::<Vec<_>>() {
            let response = self.call(id, &spec).await.map(|attempt| attempt.response.clone());
            if response.is_some_and(|response| self.place_stubs(&response)) {
                self.call(id, &spec).await;
            }
        }
    }
}

/// Also fills the optional fields around the choice, without which it would not be met.
fn with_pick(variant: &Variant, choice: &Choice, option: usize) -> Variant {
    let mut variant = variant.clone();
    let ends = choice.path.match_indices(['/', '|']).map(|(at, _)| at).chain([choice.path.len()]).skip(1);
    let around = ends.map(|end| Choice { path: choice.path[..end].to_owned(), kind: ChoiceKind::Optional });
    variant.picks.extend(around.map(|optional| (optional, 1)));
    variant.picks.insert(choice.clone(), option);
    variant
}

/// The programs, hosts and kinds of change of a call, without what its arguments add.
pub(super) fn effects(attempt: &Attempt) -> BTreeSet<String> {
    let effect = |action: &Action| match action {
        Action::Exec { path, argv } => {
            Some(format!("{} {}", file_name(path), argv.get(1).map_or(String::new(), |word| normalize_reply(word))))
        }
        Action::Connect { address, .. } => Some(address.to_string()),
        Action::Write(_) => Some("write".to_owned()),
        Action::Delete { .. } => Some("delete".to_owned()),
        _ => None,
    };
    attempt.response.events.iter().filter_map(|event| effect(&event.action)).collect()
}

fn behaviour(attempt: &Attempt) -> (BTreeSet<String>, BTreeSet<String>, String) {
    let paths = attempt.response.paths().map(normalize_reply).collect();
    (effects(attempt), paths, attempt.reply_without_echo().chars().take(40).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::exercise::{CallConfig, PlannedCall, Response, Shard, TimeBudget};
    use crate::model::event::Event;
    use crate::model::fixture::Fixture;
    use crate::model::manifest::Manifest;
    use crate::model::observation::Outcome;

    /// A server that accepts anything.
    struct FakeServer(Vec<Value>);

    impl Executor for FakeServer {
        async fn call(&mut self, planned: PlannedCall) -> Option<Response> {
            self.0.push(planned.call.arguments);
            let (text, result, events, requests, took) = Default::default();
            Some(Response {
                outcome: Outcome::Ok,
                text,
                result,
                events,
                requests,
                took,
                slept: took,
                other_replies: &[],
                has_logged_in: false,
                has_added_tools: false,
            })
        }
        async fn shut_down(&mut self) {}
        fn place(&mut self, _: &str, _: Fixture) {}
        fn remove(&mut self, _: &str) {}
        fn restore(&mut self, _: &str) {}
        fn startup_events(&self) -> &[Event] {
            &[]
        }
        fn loopback_port(&self) -> Option<u16> {
            None
        }
        fn gap(&self, _: GapKind, _: String) {}
        fn announce(&self, _: &crate::exercise::Turn<'_>) {}
    }

    fn arguments_at(depth: Depth, schema: &Value) -> Vec<Value> {
        let budget = TimeBudget::new(depth.time_budget());
        let config = CallConfig { depth, budget, workspace: "/w".to_owned(), ..CallConfig::default() };
        let items = Manifest { tools: vec![json!({"name": "tool", "inputSchema": schema})], ..Manifest::default() };
        let (mut server, runtime) = (FakeServer(Vec::new()), tokio::runtime::Builder::new_current_thread().build());
        runtime.unwrap().block_on(Scheduler::new(&mut server, &config, &Default::default()).run(&items, Shard::ALL));
        server.0
    }

    fn assert_valid(property: Value) {
        let schema = json!({"type": "object", "required": ["x"], "properties": {"x": property}, "$defs": {
            "node": {"type": "object", "required": ["id", "next"], "properties": {
                "id": {"type": "integer"},
                "children": {"type": "array", "items": {"$ref": "#/$defs/node"}},
                "next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}}}}});
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        for arguments in arguments_at(Depth::Deep, &schema) {
            assert!(validator.is_valid(&arguments), "{arguments} for {property}");
        }
    }

    #[test]
    fn arguments_fit_their_schema() {
        let schemas = json!([
            {"enum": ["a", 2]},
            {"const": {"k": 1}},
            {"type": "string", "default": null},
            {"type": "string", "minLength": 40, "maxLength": 41},
            {"type": "string", "maxLength": 2},
            {"type": "string", "pattern": "^[A-Z]{2,4}-\\d+$"},
            {"type": "string", "pattern": "^\\w+$", "minLength": 30},
            {"type": "string", "pattern": "^(?!-)[a-f]{3}$"},
            {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
            {"type": "integer", "maximum": -3.5},
            {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5},
            {"type": ["null", "boolean"]},
            {"type": "array", "minItems": 3, "uniqueItems": true, "items": {"type": "string"}},
            {"type": "array", "minItems": 2, "uniqueItems": true, "items": {"enum": [1, 2]}},
            {"type": "array", "prefixItems": [{"type": "integer"}, {"const": "x"}], "items": false},
            {"type": "array", "maxItems": 0},
            {"type": "array", "minItems": 1000, "items": {"type": "integer"}},
            {"type": "object", "minProperties": 1, "additionalProperties": {"type": "integer"}},
            {"oneOf": [{"type": "integer"}, {"type": "number"}, {"type": "string"}]},
            {"allOf": [{"required": ["a"], "properties": {"a": {"type": "integer"}}}, {"properties": {"a": {"minimum": 9}}}]},
            {"$ref": "#/$defs/node"},
        ]);
        schemas.as_array().unwrap().iter().cloned().for_each(assert_valid);
        for format in ["date-time", "date", "time", "duration", "email", "uri", "uuid", "ipv4", "ipv6", "hostname"] {
            assert_valid(json!({"type": "string", "format": format}));
        }
    }

    #[test]
    fn any_schema_gives_one_small_call() {
        let mut doubling = json!({"$ref": "#/$defs/0", "$defs": {}});
        for level in 0..60 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            doubling["$defs"][level.to_string()] = json!({"allOf": [next, next]});
        }
        let huge = json!({"type": "array", "minItems": 1e9, "items": {"type": "string", "minLength": 1e9}});
        for schema in [
            json!(null),
            json!("object"),
            json!({"$ref": "#"}),
            json!({"$ref": "https://schemas.test/x"}),
            json!({"required": ["a", "b"], "properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}}),
            json!({"required": ["a"], "properties": {"a": huge}}),
            json!({"required": ["a"], "properties": {"a": {"pattern": "((a{1000}){1000}){1000}"}}}),
            doubling,
        ] {
            let calls = arguments_at(Depth::Quick, &schema);
            assert!(calls.len() == 1 && calls[0].is_object() && calls[0].to_string().len() < 2 << 20, "{schema}");
        }
    }

    #[test]
    fn a_union_that_refers_to_itself_gives_few_small_calls() {
        let kind = |field: &str| json!({"allOf": [{"$ref": "#/$defs/pet"}, {"required": [field], "properties": {field: {"type": "boolean"}}}]});
        let pets = json!({"required": ["pet"], "properties": {"pet": {"$ref": "#/$defs/pet"}}, "$defs": {
            "pet": {"required": ["name"], "oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]},
            "cat": kind("purrs"), "dog": kind("barks")}});
        let calls = Value::from(arguments_at(Depth::Standard, &pets)).to_string();
        assert!(calls.contains("purrs") && calls.contains("barks") && calls.len() < 5_000, "{calls}");
        let either = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]});
        let nested = json!({"required": ["a", "b"], "properties": {"a": either, "b": either}});
        for schema in [either, nested] {
            assert!(arguments_at(Depth::Standard, &schema).len() <= MAX_VARIANTS + 10);
        }
    }

    #[test]
    fn standard_depth_covers_every_option_boolean_and_optional_field() {
        let modes: Vec<String> = (0..12).map(|number| format!("m{number}")).collect();
        let nested =
            json!({"properties": {"deep": {"anyOf": [{"enum": ["x", "y"]}, {"type": "integer"}, {"type": "null"}]}}});
        let schema = json!({"required": ["mode"], "properties": {
            "mode": {"enum": modes}, "flag": {"type": "boolean", "default": true}, "more": {"type": "array", "items": nested}}});
        let calls = arguments_at(Depth::Standard, &schema);
        assert_eq!(calls[0], json!({"mode": "m0"}));
        assert!(calls.len() < 25, "{}", calls.len());
        let calls = Value::from(calls).to_string();
        let others = [r#""flag":true"#, r#""flag":false"#, r#""deep":"x""#, r#""deep":"y""#, r#""deep":1"#];
        for expected in modes.iter().map(|mode| format!("\"{mode}\"")).chain(others.map(String::from)) {
            assert!(calls.contains(&expected), "{expected} in {calls}");
        }
        assert_eq!(arguments_at(Depth::Standard, &json!({})).len(), MIN_CALLS);
    }
}
