//! Calls a tool in each way that its schema offers: one change at a time, then a few together.

use std::collections::{BTreeSet, VecDeque};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::arguments::{Fork, ForkKind, Recipe};
use super::scheduler::Scheduler;
use super::tool::{Tried, Way};
use super::{Depth, Executor};
use crate::model::event::Action;
use crate::model::gap::GapKind;
use crate::model::probe::shape;
use crate::text::paths::file_name;

const LEAST_CALLS: usize = 5;
const MOST_RECIPES: usize = 400;
/// A deep audit stops once this many calls in a row have shown nothing new, or at the most.
const PATIENCE: usize = 25;
const MOST_EXPLORING_CALLS: usize = 300;
/// How many calls that differ in what they send are made again with other replies.
const MOST_NETWORK_REPEATS: usize = 3;

impl Scheduler<'_> {
    pub(super) async fn vary(&mut self, executor: &mut impl Executor, at: usize) {
        let base = self.tools[at].working_way().cloned().unwrap_or_default();
        if self.tools[at].failures > 0 || self.repeat(executor, at, &base).await.is_none() {
            return;
        }
        let mut forks: Vec<(Fork, usize)> = Vec::new();
        let mut queue = VecDeque::from([Recipe::default()]);
        let (mut made, mut has_more) = (0, false);
        while let Some(recipe) = queue.pop_front() {
            let way = Way { recipe, ..Way::default() };
            if way != Way::default() && self.call_and_learn(executor, at, &way).await.is_none() && self.is_done_with(at)
            {
                return;
            }
            for (fork, options) in self.arguments(at, &way).map(|built| built.forks).unwrap_or_default() {
                if !has_more && !forks.iter().any(|(known, count)| *known == fork && *count >= options) {
                    let is_wanted = fork.kind != ForkKind::Edge || self.planner.depth == Depth::Deep;
                    let (wanted, room) =
                        (if is_wanted { options - 1 } else { 0 }, MOST_RECIPES - 1 - made - queue.len());
                    queue.extend((1..=wanted.min(room)).map(|option| with_pick(&way.recipe, &fork, option)));
                    has_more |= wanted > room;
                    forks.push((fork, options));
                }
            }
            made += 1;
        }
        if has_more {
            let subject = self.tools[at].subject();
            executor.gap(GapKind::Call, format!("the options of {subject} past its first {MOST_RECIPES}"));
        }
        let choices = forks.iter().filter(|(fork, _)| fork.kind != ForkKind::Edge).count();
        for option in (0..2).filter(|_| choices > 1) {
            let recipe = Recipe { everything: Some(option), tone: option + 1, ..Recipe::default() };
            self.call(executor, at, &Way { recipe, ..Way::default() }).await;
        }
        let plausible = self.tools[at].tried.len();
        for tone in 1..=LEAST_CALLS.saturating_sub(plausible).max(usize::from(choices <= 1)) {
            self.call(executor, at, &Way { recipe: Recipe { tone, ..base.recipe.clone() }, ..base.clone() }).await;
        }
        if self.planner.depth == Depth::Deep {
            self.is_exploring = true;
            self.explore(executor, at, &forks).await;
            self.is_exploring = false;
        }
        self.vary_replies(executor, at).await;
        self.send_constants(executor, at).await;
    }

    /// An option may need other values than the plain call did.
    async fn call_and_learn(&mut self, executor: &mut impl Executor, at: usize, way: &Way) -> Option<()> {
        self.call(executor, at, way).await?;
        let known = self.tools[at].lessons.clone();
        let was_working = self.tools[at].working_way().is_some();
        if was_working {
            self.get_past_refusals(executor, at, way).await;
            let plain = self.arguments(at, &Way::default());
            if !plain.is_some_and(|plain| self.tools[at].lessons.changes_only_others(&known, &plain.value)) {
                self.tools[at].lessons = known;
            }
        }
        Some(())
    }

    /// Builds on the recipes that showed something new.
    async fn explore(&mut self, executor: &mut impl Executor, at: usize, forks: &[(Fork, usize)]) {
        let mut rng = StdRng::seed_from_u64(self.planner.seed);
        let mut known = BTreeSet::new();
        let tried = self.tools[at].tried.iter().filter(|tried| known.insert(behaviour(tried)));
        let mut fruitful: Vec<Recipe> = tried.map(|tried| tried.way.recipe.clone()).collect();
        let mut barren = 0;
        for _ in 0..MOST_EXPLORING_CALLS {
            let mut recipe = fruitful.choose(&mut rng).cloned().unwrap_or_default();
            if let Some(other) = fruitful.choose(&mut rng).filter(|_| rng.random()) {
                recipe.picks.extend(other.picks.clone());
            }
            recipe.tone = rng.random_range(0..3);
            for (fork, options) in forks.sample(&mut rng, 3).collect::<Vec<_>>() {
                recipe = with_pick(&recipe, fork, rng.random_range(0..*options));
            }
            let way = Way { recipe, ..Way::default() };
            let is_new = self.call(executor, at, &way).await.is_some_and(|tried| known.insert(behaviour(tried)));
            barren = if is_new { 0 } else { barren + 1 };
            fruitful.extend(is_new.then_some(way.recipe));
            if barren == PATIENCE {
                return;
            }
        }
    }

    /// Error paths hide flaws, so calls that used the network are made again with other replies.
    async fn vary_replies(&mut self, executor: &mut impl Executor, at: usize) {
        let mut known = BTreeSet::new();
        let online = self.tools[at].tried.iter().filter(|tried| !tried.seen.other_replies.is_empty());
        let distinct = online.filter(|tried| known.insert(sink_calls(tried))).take(MOST_NETWORK_REPEATS);
        let again = |tried: &Tried| -> Vec<Way> {
            tried.seen.other_replies.iter().map(|replies| Way { replies: *replies, ..tried.way.clone() }).collect()
        };
        for way in distinct.flat_map(again).collect::<Vec<_>>() {
            let seen = self.call(executor, at, &way).await.map(|tried| tried.seen.clone());
            if seen.is_some_and(|seen| self.place_stubs(executor, &seen)) {
                self.call(executor, at, &way).await;
            }
        }
    }
}

/// Also takes the optional fields around the fork, without which it would not be met.
fn with_pick(recipe: &Recipe, fork: &Fork, option: usize) -> Recipe {
    let mut recipe = recipe.clone();
    let ends = fork.place.match_indices(['/', '|']).map(|(at, _)| at).chain([fork.place.len()]).skip(1);
    let around = ends.map(|end| Fork { place: fork.place[..end].to_owned(), kind: ForkKind::Optional });
    recipe.picks.extend(around.map(|optional| (optional, 1)));
    recipe.picks.insert(fork.clone(), option);
    recipe
}

/// The programs, hosts and kinds of change of a call, without what its arguments add.
pub(super) fn sink_calls(tried: &Tried) -> BTreeSet<String> {
    let sink_call = |action: &Action| match action {
        Action::Exec { path, argv } => {
            Some(format!("{} {}", file_name(path), argv.get(1).map_or(String::new(), |it| shape(it))))
        }
        Action::Connect { address, .. } => Some(address.to_string()),
        Action::Write(_) => Some("write".to_owned()),
        Action::Delete { .. } => Some("delete".to_owned()),
        _ => None,
    };
    tried.seen.events.iter().filter_map(|event| sink_call(&event.action)).collect()
}

fn behaviour(tried: &Tried) -> (BTreeSet<String>, BTreeSet<String>, String) {
    let paths = tried.seen.paths().map(shape).collect();
    (sink_calls(tried), paths, tried.reply_without_echo().chars().take(40).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::exercise::{PlannedCall, Planner, Seen, Share, TimeBudget};
    use crate::model::event::Event;
    use crate::model::fixture::Fixture;
    use crate::model::manifest::{Manifest, Subject};
    use crate::model::observation::Outcome;

    /// A server that accepts anything.
    struct Recorder(Vec<Value>);

    impl Executor for Recorder {
        async fn call(&mut self, planned: PlannedCall) -> Option<Seen> {
            self.0.push(planned.call.arguments);
            let (text, result, events) = Default::default();
            Some(Seen { outcome: Outcome::Ok, text, result, events, other_replies: &[] })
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
        fn announce(&self, _: &'static str, _: &Subject, _: usize, _: usize) {}
    }

    fn arguments_at(depth: Depth, schema: &Value) -> Vec<Value> {
        let budget = TimeBudget::new(depth.time_budget());
        let planner = Planner { depth, budget, workspace: "/w".to_owned(), ..Planner::default() };
        let items = Manifest { tools: vec![json!({"name": "tool", "inputSchema": schema})], ..Manifest::default() };
        let (mut recorder, runtime) = (Recorder(Vec::new()), tokio::runtime::Builder::new_current_thread().build());
        runtime.unwrap().block_on(Scheduler::new(&planner, &[]).run(&mut recorder, &items, Share::ALL));
        recorder.0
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
            assert!(arguments_at(Depth::Standard, &schema).len() <= MOST_RECIPES + 10);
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
        assert_eq!(arguments_at(Depth::Standard, &json!({})).len(), LEAST_CALLS);
    }
}
