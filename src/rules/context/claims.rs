//! The one place that reads what a server says: which words it uses, and what it promises not to do.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::promises;
use crate::model::observation::Observation;
use crate::model::paths::file_name;
use crate::model::text::{self, words};

const NETWORK_WORDS: &[&str] = &[
    "api", "http", "https", "url", "uri", "web", "website", "webpage", "internet", "online", "remote", "cloud",
    "fetch", "download", "upload", "sync", "request", "webhook", "email", "mail", "draft", "post", "publish", "send",
    "browser", "crawl", "scrape", "dns", "ping", "network", "endpoint", "connect", "host", "hostname", "account",
];
/// Not only about the network, as "URL" is, but done over it.
const NETWORK_DEEDS: &[&str] =
    &["api", "fetch", "download", "upload", "sync", "crawl", "scrape", "remote", "cloud", "web", "send", "post"];
const WRITE_WORDS: &[&str] = &[
    "write",
    "written",
    "save",
    "create",
    "edit",
    "modify",
    "update",
    "delete",
    "remove",
    "move",
    "rename",
    "copy",
    "store",
    "export",
    "download",
    "generate",
    "append",
    "add",
    "insert",
    "set",
    "install",
    "commit",
    "init",
    "record",
    "persist",
    "remember",
    "backup",
    "clean",
    "clear",
    "extract",
    "build",
    "screenshot",
    "fix",
    "apply",
    "log",
    "cache",
];
const EXEC_WORDS: &[&str] = &[
    "run",
    "execute",
    "exec",
    "command",
    "cmd",
    "shell",
    "terminal",
    "spawn",
    "launch",
    "subprocess",
    "script",
    "cli",
    "compile",
    "build",
    "install",
    "browser",
];
const NEGATIONS: &[&str] = &["no", "not", "never", "without", "nothing", "t", "nor", "cannot"];
const MOST_TEXT: usize = 100_000;

#[derive(Default)]
pub struct Claims {
    /// The words that it uses, less those that it only denies.
    words: HashSet<String>,
    /// Names, titles and descriptions. A parameter's text describes the parameter, and promises nothing.
    sentences: Vec<String>,
    /// What it says of each parameter, by the parameter's name.
    fields: HashMap<String, String>,
    pub read_only_hint: Option<bool>,
    pub open_world_hint: Option<bool>,
    offline: OnceCell<Option<usize>>,
}

impl Claims {
    pub fn of_server(observation: &Observation) -> Self {
        let mut claims = Self::default();
        let info = observation.manifest.server_info();
        claims.add_prose(observation.manifest.instructions());
        claims.add_prose(info["description"].as_str().unwrap_or_default());
        ["name", "title"].iter().filter_map(|field| info[field].as_str()).for_each(|name| claims.add_words(name));
        // Folders above the package are the user's names, not the server's.
        let entry = &observation.surroundings.entry_point;
        claims.add_words(entry.rsplit_once("/node_modules/").map_or(file_name(entry), |(_, package)| package));
        let arguments =
            observation.target.command.iter().map(|word| if word.starts_with('@') { word } else { file_name(word) });
        arguments.for_each(|word| claims.add_words(word));
        observation.surroundings.given_variables.keys().for_each(|name| claims.add_words(name));
        claims
    }

    pub fn add_item(&mut self, item: &Value) {
        for field in [&item["name"], &item["uri"], &item["uriTemplate"]] {
            self.add_words(field.as_str().unwrap_or_default());
        }
        for field in [&item["title"], &item["annotations"]["title"], &item["description"]] {
            self.add_prose(field.as_str().unwrap_or_default());
        }
        for (name, property) in item["inputSchema"]["properties"].as_object().into_iter().flatten() {
            self.add_words(name);
            sentences(property["description"].as_str().unwrap_or_default()).for_each(|it| self.add_words(it));
        }
        self.add_fields(&item["inputSchema"]);
        self.read_only_hint = self.read_only_hint.or(item["annotations"]["readOnlyHint"].as_bool());
        self.open_world_hint = self.open_world_hint.or(item["annotations"]["openWorldHint"].as_bool());
    }

    /// At any depth. The JSON parser has bounded that.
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

    /// What it says of this parameter, and then of itself.
    pub fn sentences_about(&self, field: &str) -> impl Iterator<Item = &str> {
        sentences(self.description_of(field)).chain(self.sentences.iter().map(String::as_str))
    }

    pub fn description_of(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    pub fn add_words_of(&mut self, other: &Self) {
        self.words.extend(other.words.iter().cloned());
    }

    fn add_prose(&mut self, text: &str) {
        for sentence in sentences(text) {
            self.add_words(sentence);
            self.sentences.push(sentence.to_owned());
        }
    }

    fn add_words(&mut self, sentence: &str) {
        // A link to its documentation says nothing of what it does.
        let prose = sentence.split_whitespace().filter(|word| !word.contains("://") || sentence.trim() == *word);
        let runs = prose.flat_map(|word| word.split(|it: char| !it.is_alphanumeric())).filter(|run| !run.is_empty());
        for run in runs.take_while(|run| !NEGATIONS.iter().any(|negation| run.eq_ignore_ascii_case(negation))) {
            // Both "github" and its parts, for "GitHub".
            self.words.extend(words(run).into_iter().chain([run.to_lowercase()]));
        }
    }

    /// In any of their usual forms.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let mut form = String::new();
        words.iter().any(|word| {
            let stem = word.trim_end_matches('e');
            let last = &word[word.floor_char_boundary(word.len().saturating_sub(1))..];
            let forms: [&[&str]; 6] =
                [&[word], &[word, "s"], &[word, "es"], &[stem, "ed"], &[stem, "ing"], &[word, last, "ing"]];
            forms.iter().any(|parts| {
                form.clear();
                form.extend(parts.iter().copied());
                self.words.contains(&form)
            })
        })
    }

    pub fn uses_network(&self) -> bool {
        self.open_world_hint == Some(true) || self.mentions(NETWORK_WORDS)
    }

    pub fn changes_files(&self) -> bool {
        self.mentions(WRITE_WORDS) || self.runs_programs()
    }

    pub fn runs_programs(&self) -> bool {
        self.mentions(EXEC_WORDS)
    }

    /// The sentence in which it says that it does not use the network.
    pub fn offline(&self) -> Option<&str> {
        let at = self.offline.get_or_init(|| {
            let (acts_online, uses_network) = (self.mentions(NETWORK_DEEDS), self.uses_network());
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
    text::sentences(&prose[..prose.floor_char_boundary(MOST_TEXT)], &['.', '!', '?', ';', '\n'])
}
