//! The paths, hosts and programs that a server was told about, by its user or by a call.

use serde_json::Value;

use super::paths::is_guarded;
use crate::model::fixture::is_a_sample;
use crate::model::observation::{Call, Observation};
use crate::model::tags::ARGUMENTS;
use crate::secrets::files::is_in_private_folder;
use crate::text::paths::{absolute, file_name, is_within, parent};

#[derive(Clone, Default)]
pub struct Given {
    paths: Vec<String>,
    /// Relative names, which a tool may look for in a folder of its own.
    names: Vec<String>,
    /// Every word, in lower case. Hosts, addresses and programs are among them.
    words: Vec<String>,
}

impl Given {
    pub fn by_user(observation: &Observation) -> Self {
        let mut given = Self { paths: observation.surroundings.given_paths.clone(), ..Self::default() };
        let texts = observation.users_command().iter().chain(observation.surroundings.given_variables.values());
        texts.chain(&observation.surroundings.configured).for_each(|text| given.add_words(text));
        given
    }

    pub fn by_call(call: &Call, observation: &Observation) -> Self {
        let surroundings = &observation.surroundings;
        let mut given = Self::default();
        let mut pending = vec![&call.arguments];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values()),
                Value::String(text) if !text.is_empty() && !call.suggested.contains(text) => {
                    given.add_words(text);
                    given.names.extend((is_a_sample(text) || ARGUMENTS.at_start(text).is_some()).then(|| text.clone()));
                    given.names.extend((text.contains('.') && !text.contains('/')).then(|| text.clone()));
                    let path = text.strip_prefix("file://").unwrap_or(text);
                    let path =
                        path.strip_prefix('~').map_or(path.to_owned(), |rest| format!("{}{rest}", surroundings.home));
                    let path = absolute(&surroundings.working_folder, &path);
                    // The auditor never picks such a file, so it came from a default or an enum in the server's schema.
                    let is_servers_choice = !call.is_users && (is_guarded(&path) || is_in_private_folder(&path));
                    given.paths.extend((!is_servers_choice).then_some(path));
                }
                _ => {}
            }
        }
        given
    }

    fn add_words(&mut self, text: &str) {
        let words = text.split(|c: char| !c.is_alphanumeric() && !".-_".contains(c));
        let addresses = text.split(|c: char| !c.is_ascii_hexdigit() && c != ':').filter(|part| part.contains("::"));
        self.words.extend(words.chain(addresses).filter(|word| !word.is_empty()).map(str::to_lowercase));
    }

    pub fn names_word(&self, word: &str) -> bool {
        self.words.iter().any(|given| given.eq_ignore_ascii_case(word))
    }

    /// A whole argument may be a program's name, whatever characters it holds.
    pub fn names_program(&self, name: &str) -> bool {
        self.names_word(name) || self.paths.iter().any(|given| file_name(given) == name)
    }

    pub fn names_path(&self, path: &str) -> bool {
        self.paths.iter().any(|given| given == path)
    }

    pub fn names_file(&self, path: &str) -> bool {
        self.names.iter().any(|name| path.contains(&format!("/{name}")))
    }

    /// The closest given folder or file that holds `path`.
    pub fn holder_of(&self, path: &str) -> Option<&str> {
        // `notes.db-journal` and `notes.txt.tmp` belong to the file that they are named after.
        let is_an_ending = |rest: &str| rest.starts_with('.') || ["-journal", "-wal", "-shm", "~"].contains(&rest);
        let is_companion =
            |given: &str| parent(given) == parent(path) && path.strip_prefix(given).is_some_and(is_an_ending);
        let holders = self.paths.iter().filter(|given| is_within(path, given) || is_companion(given));
        holders.map(String::as_str).max_by_key(|given| given.len())
    }

    /// Whether a given path lies in this folder, so that creating the folder was implied.
    pub fn has_path_in(&self, folder: &str) -> bool {
        self.paths.iter().any(|given| is_within(given, folder))
    }
}
