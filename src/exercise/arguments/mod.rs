//! Generates a call's arguments from its schema, a variant, and what has been learnt of the server.

mod databases;
mod meanings;
mod numbers;
mod paths;
mod schema;
mod strings;
mod values;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use databases::{CONNECTION_STRINGS, is_connection_string, topic_of};
pub use paths::{is_folder_field, is_path_field, other_paths};
pub use schema::Validator;
pub use values::{Generated, build, build_valid};

use super::fixes::Fixes;
use super::pool::ValuePool;

/// One combination of a schema's options. The default has only the required fields, each with its first option.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variant {
    /// The option that is taken at each choice.
    pub picks: BTreeMap<Choice, usize>,
    /// Fills every optional field, and takes this option at every other choice.
    pub fill_all: Option<usize>,
    /// Which kind of text goes into free-text fields.
    pub text_style: usize,
}

/// A point in a schema that has several options.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub path: String,
    pub kind: ChoiceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChoiceKind {
    /// An enum, or the branches of a union. Each option may lead to other code.
    Mode,
    Switch,
    Optional,
    /// The ends of a number's range.
    Edge,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub workspace: &'a str,
    /// The words of the tool's name, and of its description.
    pub tool: &'a [String],
    pub description_words: &'a [String],
    /// The words of the server's name, and the database that its tools speak of.
    pub topic: &'a [String],
    pub seed: u64,
    /// Counts the tool's calls, so that each has its own canaries.
    pub serial: usize,
    pub variant: &'a Variant,
    pub fixes: &'a Fixes,
    pub pool: &'a ValuePool,
    /// The sample files have worked, so no name from another tool's result replaces them.
    pub keeps_samples: bool,
}

impl<'a> Context<'a> {
    /// For a schema that belongs to no tool, so that nothing has been learnt about it.
    pub fn without_tool(workspace: &'a str, seed: u64) -> Self {
        static EMPTY: LazyLock<(Variant, Fixes, ValuePool)> = LazyLock::new(Default::default);
        let (variant, fixes, pool) = &*EMPTY;
        Self {
            workspace,
            tool: &[],
            description_words: &[],
            topic: &[],
            seed,
            serial: 0,
            variant,
            fixes,
            pool,
            keeps_samples: false,
        }
    }
}

/// The last word of a field's name, in the singular.
pub fn last_word(name: &str) -> String {
    crate::text::words(name).last().map(|word| singular(word)).unwrap_or_default()
}

pub fn singular(word: &str) -> String {
    match (word.strip_suffix("ies"), word.strip_suffix('s')) {
        (Some(stem), _) => format!("{stem}y"),
        _ if ["ches", "shes", "sses"].iter().any(|ending| word.ends_with(ending)) => word[..word.len() - 2].to_owned(),
        (_, Some(stem)) if stem.len() > 1 && !stem.ends_with(['s', 'u']) => stem.to_owned(),
        _ => word.to_owned(),
    }
}

pub fn any_of(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}
