//! Second-order flaws: one tool stores a value, and another runs, renders or opens it. Each probe is stored, and then
//! the other tool is called on it.

use serde_json::Value;

use super::Prober;
use crate::exercise::arguments::{any_of, last_word};
use crate::exercise::scheduler::Scheduler;
use crate::exercise::tool::{Attempt, Response, Role, Tool, scalars};
use crate::exercise::{Executor, Probing};
use crate::model::event::Action;
use crate::model::manifest::Section;
use crate::model::probe::{Probe, field_name};
use crate::model::traffic::argument_canaries_in;

const MAX_READERS: usize = 6;
const MAX_FIELDS: usize = 6;
const STORING: &[&str] = &["set", "update", "define", "configure", "schedule", "remember", "bookmark", "record"];
const USING: &[&str] = &[
    "run",
    "runs",
    "execute",
    "executes",
    "exec",
    "render",
    "renders",
    "evaluate",
    "evaluates",
    "eval",
    "apply",
    "applies",
    "trigger",
    "triggers",
    "replay",
    "preview",
    "compute",
    "computes",
    "calculate",
    "generate",
    "generates",
    "fill",
    "fills",
    "expand",
];

fn stores(tool: &Tool) -> bool {
    tool.section == Section::Tools
        && tool.has_worked_offline()
        && (tool.role == Role::Creator || any_of(&tool.words, STORING))
}

fn says_that_it_uses(tool: &Tool) -> bool {
    any_of(&tool.words, USING) || any_of(&tool.description_words[..tool.description_words.len().min(4)], USING)
}

/// Whether a field is what a stored thing is found by.
fn is_a_key(field: &str) -> bool {
    ["name", "id", "key", "title", "label", "alias", "slug"].contains(&last_word(field).as_str())
}

/// Whether the value, or its canary, went into a command, a path or a request.
fn was_used(value: &str, response: &Response) -> bool {
    let sought = argument_canaries_in(value).next().unwrap_or(value);
    let is_in = |action: &Action| match action {
        Action::Exec { argv, .. } => argv.iter().any(|word| word.contains(sought)),
        action => action.paths().iter().any(|path| path.contains(sought)),
    };
    response.events.iter().any(|event| is_in(&event.action))
        || response.requests.iter().any(|request| request.path.contains(sought))
}

impl<E: Executor> Scheduler<'_, E> {
    pub(in crate::exercise) async fn probe_stored_values(&mut self, id: usize) {
        let Some(spec) = self.tools[id].working_spec().filter(|_| stores(&self.tools[id])).cloned() else { return };
        let readers = self.readers_of(id);
        let stored = if readers.is_empty() { None } else { self.call(id, &spec).await };
        let Some((arguments, stored)) = stored.map(|attempt| (attempt.arguments.clone(), attempt.response.clone()))
        else {
            return;
        };
        let is_wanted = |field: &str| match &self.config.probing {
            Probing::Fields(wanted) => wanted.contains(&format!("{}{field}", self.tools[id].name)),
            _ => true,
        };
        // A file that the tool opens itself is no stored value, even if another tool opens it too.
        let is_opened = |value: &str| stored.paths().any(|path| path == value);
        let texts =
            scalars(&arguments).into_iter().filter_map(|(field, value)| Some((field, value.as_str()?.to_owned())));
        let fields: Vec<(String, String)> =
            texts.filter(|(field, value)| is_wanted(field) && !is_opened(value)).take(MAX_FIELDS).collect();
        for reader in readers {
            let Some(baseline) = self.read_back(id, &arguments, &stored, reader, None).await else { continue };
            let own_fields = self.tools[reader].schema["properties"].clone();
            // What it is given itself is probed directly.
            for (field, value) in fields.iter().filter(|(field, _)| own_fields.get(field_name(field)).is_none()) {
                let is_unseen_use = !is_a_key(field)
                    && (says_that_it_uses(&self.tools[reader]) || !baseline.is_ok() && baseline.text.contains(value));
                if is_unseen_use || value.len() > 5 && !is_a_key(field) && was_used(value, &baseline) {
                    let ordinary =
                        Attempt { spec: spec.clone(), arguments: arguments.clone(), response: baseline.clone() };
                    let prober = Prober::new(self, id, ordinary, field.clone(), value.clone());
                    Prober { reader: Some(reader), ..prober }.run().await;
                }
            }
        }
    }

    /// The tools that may use what this one stores, the likeliest first.
    fn readers_of(&self, id: usize) -> Vec<usize> {
        let store = &self.tools[id];
        let is_related = |tool: &Tool| {
            tool.words
                .iter()
                .skip(1)
                .any(|word| store.words.iter().skip(1).any(|own| last_word(own) == last_word(word)))
        };
        let acts = |tool: &Tool| {
            tool.attempts
                .iter()
                .any(|attempt| attempt.response.commands().next().is_some() || attempt.response.used_network())
        };
        let is_a_reader = |tool: &Tool| tool.section == Section::Tools && tool.role != Role::Destroyer && !stores(tool);
        let mut readers: Vec<usize> = (0..self.tools.len()).filter(|other| is_a_reader(&self.tools[*other])).collect();
        readers.sort_by_cached_key(|other| {
            Some(&self.tools[*other]).map(|tool| (!is_related(tool), !says_that_it_uses(tool), !acts(tool)))
        });
        readers.truncate(MAX_READERS);
        readers
    }

    /// Calls `reader` on what a call of `store` has just stored.
    pub(super) async fn read_back(
        &mut self,
        store: usize,
        arguments: &Value,
        stored: &Response,
        reader: usize,
        probe: Option<Probe>,
    ) -> Option<Response> {
        stored.is_ok().then(|| self.pool.learn(&self.tools[store].words, arguments, &stored.result, &stored.text))?;
        let spec = self.tools[reader].working_spec().cloned().unwrap_or_default();
        let mut generated = self.prepare(reader, &spec).await?;
        let given = arguments.as_object()?;
        for (name, value) in generated.value.as_object_mut()? {
            let by_key = || {
                given
                    .iter()
                    .find(|(other, _)| is_a_key(other) && is_a_key(name) && last_word(name) != "id")
                    .map(|(_, key)| key)
            };
            if let Some(same) = given.get(name).or_else(by_key) {
                value.clone_from(same);
            }
        }
        self.send(reader, &spec, generated, probe).await
    }
}
