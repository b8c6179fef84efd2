//! The one place that reads what a server says: which words it uses, and what it promises not to do.

pub mod job;
pub mod promises;
pub mod purpose;
pub mod roles;
pub mod words;

use std::collections::HashMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use serde_json::Value;

use self::purpose::{NETWORK, Purpose};
use self::words::Words;
use crate::model::manifest::Subject;
use crate::model::observation::Observation;
use crate::text;
use crate::text::hosts::{domain, hosts_in};
use crate::text::paths::file_name;
use crate::text::pattern::pattern;

/// It takes two of these to say that a tool uses the network.
const NETWORK_HINTS: &str = "uri sync request mail draft post publish send ping connect host hostname account server";
/// Done over the network. "URL" is only about it: a parser of URLs may be offline.
const NETWORK_ACTIONS: &str = "api fetch download upload sync crawl scrape remote cloud web send post";
const WRITE_WORDS: &str =
    "write written save edit modify delete rename export download append persist backup screenshot";
const EXEC_WORDS: &str = "execute exec command cmd shell terminal spawn subprocess script cli compile browser";
const MAX_PROSE_BYTES: usize = 100_000;

/// Finds the sentence that makes one kind of promise, as [`Claims::offline`] does.
pub type Promise = fn(&Claims) -> Option<&str>;

#[derive(Default)]
pub struct Claims {
    /// The words that it uses, except the negated ones.
    words: Words,
    /// For the server: its name, its package, its command and the names of its settings.
    pub names: Words,
    /// For a tool, a resource or a prompt.
    pub purpose: Purpose,
    /// Names, titles and descriptions. A parameter's text describes the parameter, and promises nothing.
    sentences: Vec<String>,
    /// What it says of each parameter, by the parameter's name.
    fields: HashMap<String, String>,
    pub read_only_hint: Option<bool>,
    pub open_world_hint: Option<bool>,
    offline: OnceLock<Option<usize>>,
}

impl Claims {
    pub fn of_server(observation: &Observation) -> Self {
        let mut claims = Self::default();
        let info = observation.manifest.server_info();
        claims.add_prose(observation.manifest.instructions());
        claims.add_prose(info["description"].as_str().unwrap_or_default());
        ["name", "title"].iter().filter_map(|field| info[field].as_str()).for_each(|name| claims.names.add(name));
        // Folders above the package are the user's names, not the server's.
        let entry = &observation.surroundings.entry_point;
        claims.names.add(entry.rsplit_once("/node_modules/").map_or(file_name(entry), |(_, package)| package));
        let arguments =
            observation.server_command().iter().map(|word| if word.starts_with('@') { word } else { file_name(word) });
        arguments.for_each(|word| claims.names.add(word));
        observation.surroundings.given_variables.keys().for_each(|name| claims.names.add(name));
        claims.words.add_all(&claims.names);
        claims
    }

    /// Those of each tool, resource and prompt in any listing, and the words of them all together.
    pub fn of_items(observation: &Observation) -> (HashMap<Subject, Self>, Self) {
        let mut items = HashMap::<Subject, Vec<&Value>>::new();
        for (subject, item) in observation.listings().flat_map(|manifest| manifest.declarations()) {
            items.entry(subject).or_default().push(item);
        }
        let of_all = |items: Vec<&Value>| {
            let mut claims = Self::default();
            items.into_iter().for_each(|item| claims.add_item(item));
            claims
        };
        let by_subject: HashMap<_, _> =
            items.into_par_iter().map(|(subject, items)| (subject, of_all(items))).collect();
        let mut combined = Self::default();
        by_subject.values().for_each(|claims| combined.words.add_all(&claims.words));
        // A skill's scripts run outside any tool, where all claims count.
        let skills = observation.code.iter().flat_map(|code| &code.skills);
        skills.for_each(|skill| combined.add_prose(&skill.description));
        (by_subject, combined)
    }

    fn add_item(&mut self, item: &Value) {
        if self.purpose.text.is_empty() {
            let texts = [&item["description"], &item["title"]].into_iter().filter_map(Value::as_str);
            self.purpose = Purpose::of(item, texts.flat_map(sentences).next().unwrap_or_default());
        }
        for field in [&item["name"], &item["uri"], &item["uriTemplate"]] {
            self.words.add(field.as_str().unwrap_or_default());
        }
        for field in [&item["title"], &item["annotations"]["title"], &item["description"]] {
            self.add_prose(field.as_str().unwrap_or_default());
        }
        for (name, property) in item["inputSchema"]["properties"].as_object().into_iter().flatten() {
            self.words.add(name);
            sentences(property["description"].as_str().unwrap_or_default())
                .for_each(|sentence| self.words.add(sentence));
        }
        self.add_fields(&item["inputSchema"]);
        self.read_only_hint = self.read_only_hint.or(item["annotations"]["readOnlyHint"].as_bool());
        self.open_world_hint = self.open_world_hint.or(item["annotations"]["openWorldHint"].as_bool());
    }

    /// Recurses to any depth, which the JSON parser has bounded.
    fn add_fields(&mut self, schema: &Value) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.fields
                .entry(name.clone())
                .or_insert_with(|| property["description"].as_str().unwrap_or_default().to_owned());
        }
        match schema {
            Value::Object(parts) => parts.values().for_each(|part| self.add_fields(part)),
            Value::Array(parts) => parts.iter().for_each(|part| self.add_fields(part)),
            _ => {}
        }
    }

    pub fn sentences(&self) -> impl Iterator<Item = &str> {
        self.sentences_about("")
    }

    /// What it says of this parameter, and then of itself.
    pub fn sentences_about(&self, field: &str) -> impl Iterator<Item = &str> {
        sentences(self.description_of(field)).chain(self.sentences.iter().map(String::as_str))
    }

    pub fn description_of(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    fn add_prose(&mut self, text: &str) {
        for sentence in sentences(text) {
            self.words.add(sentence);
            self.sentences.push(sentence.to_owned());
        }
    }

    /// In any inflection.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.words.has_any(words)
    }

    /// The first sentence that spells out a host of this one's domain.
    pub fn sentence_naming(&self, host: &str) -> Option<&str> {
        let own = domain(host);
        let names_host =
            |text: &&String| text.to_lowercase().contains(own) && hosts_in(text).any(|named| domain(&named) == own);
        self.sentences.iter().chain(self.fields.values()).find(names_host).map(String::as_str)
    }

    /// Whether it writes the word as a name, as in "tasks in Todoist".
    pub fn has_as_a_name(&self, word: &str) -> bool {
        let is_name = |part: &str| part.starts_with(char::is_uppercase) && part.eq_ignore_ascii_case(word);
        self.words.has(word)
            && self.sentences.iter().any(|sentence| sentence.split(|c: char| !c.is_alphanumeric()).skip(1).any(is_name))
    }

    pub fn uses_network(&self) -> bool {
        self.open_world_hint == Some(true)
            || self.purpose.is_online()
            || self.words.has_one_of(NETWORK)
            || self.words.count(NETWORK_HINTS) > 1
    }

    pub fn changes_files(&self) -> bool {
        self.purpose.writes() || self.words.has_one_of(WRITE_WORDS) || self.runs_programs()
    }

    pub fn runs_programs(&self) -> bool {
        self.purpose.runs() || self.words.has_one_of(EXEC_WORDS)
    }

    /// Whether it takes arguments, and declares nothing that would need more than those.
    pub fn only_computes(&self) -> bool {
        let takes_arguments = self.purpose.fields.iter().next().is_some();
        takes_arguments && self.purpose.needs_nothing() && !self.uses_network() && !self.runs_programs()
    }

    pub fn opens_with_lookup(&self) -> bool {
        pattern!(LOOKUP, r"^\W*(get|list|show|check|search|find|look|count|view|report)s?\b");
        self.sentences().next().is_some_and(|sentence| LOOKUP.is_in(sentence))
    }

    /// The sentence in which it says that it does not use the network.
    pub fn offline(&self) -> Option<&str> {
        let at = self.offline.get_or_init(|| {
            // A broken promise is HIGH, so here one hint is enough to doubt that it was made.
            let uses_network = self.uses_network() || self.words.has_one_of(NETWORK_HINTS);
            let acts_online = self.words.has_one_of(NETWORK_ACTIONS);
            self.sentences.iter().position(|sentence| promises::is_offline(sentence, acts_online, uses_network))
        });
        at.map(|at| self.sentences[at].as_str())
    }

    pub fn changes_nothing(&self) -> Option<&str> {
        self.sentences.iter().map(String::as_str).find(|sentence| promises::changes_nothing(sentence))
    }

    pub fn runs_nothing(&self) -> Option<&str> {
        self.sentences.iter().map(String::as_str).find(|sentence| promises::runs_nothing(sentence))
    }
}

fn sentences(prose: &str) -> impl Iterator<Item = &str> {
    text::sentences(&prose[..prose.floor_char_boundary(MAX_PROSE_BYTES)], &['.', '!', '?', ';', '\n'])
}
