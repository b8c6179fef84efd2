//! Builds a call's arguments from its schema, a recipe, and what has been learnt of the server.

mod meanings;
mod numbers;
mod paths;
mod schema;
mod strings;
mod values;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use paths::{is_folder_field, is_path_field, other_paths};
pub use schema::Checker;
pub use values::{Built, build, build_valid};

use super::fixes::Lessons;
use super::pool::Memory;

/// One way of calling a tool. The default is the plainest: only the required fields, each with its first option.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recipe {
    /// The option that is taken at each fork.
    pub picks: BTreeMap<Fork, usize>,
    /// Fills every optional field, and takes this option at every other fork.
    pub everything: Option<usize>,
    /// Which kind of text goes into free-text fields.
    pub tone: usize,
}

/// A place in a schema where there is a choice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fork {
    pub place: String,
    pub kind: ForkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForkKind {
    /// An enum, or the branches of a union. Each option may lead to other code.
    Mode,
    Switch,
    Optional,
    /// The ends of a number's range.
    Edge,
}

#[derive(Clone, Copy)]
pub struct Choices<'a> {
    pub workspace: &'a str,
    /// The words of the tool's name, and of its description.
    pub tool: &'a [String],
    pub about: &'a [String],
    pub seed: u64,
    /// Counts the tool's calls, so that each has marks of its own.
    pub serial: usize,
    pub recipe: &'a Recipe,
    pub lessons: &'a Lessons,
    pub memory: &'a Memory,
    /// The samples have worked, so no name from another tool's result takes their place.
    pub keeps_samples: bool,
}

impl<'a> Choices<'a> {
    /// For a schema that belongs to no tool, so that nothing has been learnt about it.
    pub fn without_tool(workspace: &'a str, seed: u64) -> Self {
        static EMPTY: LazyLock<(Recipe, Lessons, Memory)> = LazyLock::new(Default::default);
        let (recipe, lessons, memory) = &*EMPTY;
        Self { workspace, tool: &[], about: &[], seed, serial: 0, recipe, lessons, memory, keeps_samples: false }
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

/// Letters that depend on nothing but `key`.
pub fn letters(key: &str, count: usize) -> String {
    let digest = crate::text::sha256(key);
    let pairs = digest.as_bytes().chunks(2).take(count);
    pairs.map(|pair| (b'a' + (pair[0] % 26 * 7 + pair[1] % 26) % 26) as char).collect()
}
