//! Reads MCP client configs and saved manifests into facts. It runs nothing.

mod bridge;
mod bundles;
mod disabled;
mod entries;
mod guarded;
mod inputs;
mod installed;
mod launch;
mod list;
mod malformed;
pub mod manifests;
mod observation;
mod places;
pub mod plugins;
mod references;
mod registry;
pub mod rewrite;
mod secrets;
mod user;

use std::path::{Path, PathBuf};

pub use bridge::{Bridge, Remote};
pub use bundles::is_an_archive as is_a_bundle;
pub use inputs::{Input, InputKind};
pub use launch::{Launch, containers};
pub use list::read_list;
pub use places::ConfigFile;
pub use references::{ROOT_NAMES, expand, names_in, sole_name};

use crate::files::{self, Node};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::Package;
use crate::model::origin::{Fact, FactKind, Origin};
use crate::text::paths::extension;

const MAX_SERVERS: usize = 10_000;
const MAX_FILLED_BYTES: usize = 16 << 20;

/// A value, and where it was written.
#[derive(Clone, Debug, Default)]
pub struct Word {
    pub text: String,
    pub line: usize,
}

/// One server of a config, as it was written. It holds real secrets.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub name: String,
    pub origin: Origin,
    /// The project that it is configured for. `None` if it is for every project of the client.
    pub project: Option<PathBuf>,
    pub command: Vec<Word>,
    /// The words before `command`, if the guard starts it.
    pub guard: Vec<Word>,
    /// Where the command stands: its program, or all of it, and its arguments.
    written: Option<[Node; 2]>,
    pub url: Option<Word>,
    pub variables: Vec<(String, Word)>,
    pub headers: Vec<(String, Word)>,
    /// Any other values, which may be secrets too.
    settings: Vec<(String, Word)>,
    /// Commands that the client runs to get a header.
    helpers: Vec<Word>,
    pub folder: Option<String>,
    pub env_file: Option<String>,
    /// The name of the setting, and the tools that it approves.
    auto_approval: Option<(String, Word)>,
    pub inputs: Vec<Input>,
    /// Why it cannot be run, if its entry already shows that.
    pub gap: Option<Gap>,
    /// What is malformed in it.
    pub problem: Option<String>,
    /// The entry as other platforms have it. These are judged, and never run.
    variants: Vec<Entry>,
    /// For a bundle's archive.
    package: Option<Package>,
    /// The tools that a bundle's manifest declares.
    tools: Vec<serde_json::Value>,
    /// Where an installed plugin keeps its state.
    pub data_folder: Option<PathBuf>,
    /// That of the user whose config it is.
    home: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error(transparent)]
    Syntax(#[from] files::SyntaxError),
    #[error("line {0}: {1}")]
    Shape(usize, &'static str),
    #[error("it has over {MAX_SERVERS} servers")]
    TooMany,
}

pub fn read(source: &ConfigFile) -> Result<Vec<Entry>, ConfigError> {
    let (path, name) = (&source.path, source.path.to_string_lossy());
    let (mut entries, root) = match &source.inline {
        None if path.is_dir() => (plugins::read(source)?, None),
        None if bundles::is_an_archive(&name) => (vec![bundles::read_archive(path)?], None),
        None if bundles::is_a_manifest(path) => (vec![bundles::read_manifest(path)?], None),
        inline => {
            let text = inline.clone().map_or_else(|| files::read_text(path, files::MAX_FILE_BYTES), Ok)?;
            let root = Node::parse(&text, extension(&name))?;
            (entries::find_all(&root)?, Some(root))
        }
    };
    if entries.len() > MAX_SERVERS {
        return Err(ConfigError::TooMany);
    }
    tracing::debug!(client = source.client, servers = entries.len(), "read a config");
    let git_commit = path.exists().then(|| files::commit_of(path)).flatten();
    for entry in &mut entries {
        let (path, client) = (entry.origin.path.take().or(Some(name.to_string())), source.client.map(String::from));
        entry.origin = Origin { path, client, files: Some(1), git_commit: git_commit.clone(), ..entry.origin.clone() };
        entry.project = entry.project.take().or_else(|| source.project.clone());
        entry.home.clone_from(&source.user.home);
        let largest =
            entry.inputs.iter().map(|input| input.default.iter().map(|text| text.len() + 1).sum()).max().unwrap_or(0);
        if largest > 0 && entry.words().flat_map(|word| names_in(&word.text)).count() * largest > MAX_FILLED_BYTES {
            return Err(ConfigError::Shape(entry.origin.line.unwrap_or(1), "its defaults could fill in over 16 MiB"));
        }
    }
    disabled::mark(&mut entries, source, root.as_ref());
    Ok(entries)
}

impl Entry {
    /// For a server that is known by its command or its URL alone.
    pub fn of_process(name: String, command: &[String], folder: Option<&Path>) -> Self {
        let command = command.iter().map(|text| Word { text: text.clone(), line: 0 }).collect();
        Self { name, command, folder: folder.map(|folder| folder.display().to_string()), ..Self::default() }
    }

    /// For a command that the user typed, with the variables of `-e`.
    pub fn of_command<'v>(command: &[String], variables: impl IntoIterator<Item = (&'v String, &'v String)>) -> Self {
        let pair = |(name, text): (&String, &String)| (name.clone(), Word { text: text.clone(), line: 0 });
        Self { variables: variables.into_iter().map(pair).collect(), ..Self::of_process(String::new(), command, None) }
    }

    /// The same for two entries that start the same server in the same way. It holds their secrets.
    pub fn identity(&self) -> String {
        let words: Vec<_> = self.command.iter().chain(&self.url).map(|word| &word.text).collect();
        let pairs: Vec<_> =
            self.variables.iter().chain(&self.headers).map(|(name, value)| (name, &value.text)).collect();
        let identity = format!("{:?}", (words, pairs, &self.project, &self.folder, &self.env_file));
        let extension = self.origin.extension.as_ref().map(|it| format!("{:?}", (&it.path, &self.package)));
        identity + &extension.unwrap_or_default()
    }

    /// Whether one agent has both servers at once.
    pub fn shares_agent_with(&self, other: &Self) -> bool {
        let client = |entry: &Self| {
            let Origin { client, extension, path, .. } = entry.origin.clone();
            (client.or(extension.map(|extension| extension.path)).or(path), entry.home.clone())
        };
        let is_one_project = self.project.is_none() || other.project.is_none() || self.project == other.project;
        client(self) == client(other) && is_one_project
    }

    /// Compares only the operands, since `npx` becomes `npm exec` and drops its flags.
    pub fn has_started(&self, process: &Self) -> bool {
        let Launch { command, bridge, .. } = self.launch();
        let is_unwrapped = bridge.is_some_and(|bridge| bridge.remote.is_none());
        let command = if is_unwrapped { self.command.iter().map(|word| word.text.clone()).collect() } else { command };
        let command: Vec<String> = command.iter().map(|word| self.with_root(word)).collect();
        let mut operands =
            command.iter().skip(usize::from(command.len() > 1)).filter(|word| !word.starts_with('-')).peekable();
        let is_there = |word: &String| {
            let as_file = format!("/{word}");
            process.command.iter().any(|argument| argument.text == *word || argument.text.ends_with(&as_file))
        };
        operands.peek().is_some() && operands.all(is_there) && !self.origin.is_disabled
    }

    pub fn launch(&self) -> Launch {
        launch::read(self)
    }

    fn malformed(self, line: usize, problem: &str) -> Self {
        self.with_problem(format!("line {line}: {problem}"))
    }

    fn with_problem(self, problem: String) -> Self {
        let gap = Gap::new(GapKind::NotStarted, format!("what it says and does: its entry is malformed: {problem}"));
        Self { gap: Some(gap), problem: Some(problem), ..self }
    }

    /// Unless it is already known to be in another file.
    fn found_in(mut self, path: &Path) -> Self {
        self.origin.path.get_or_insert_with(|| path.display().to_string());
        self
    }

    pub fn words(&self) -> impl Iterator<Item = &Word> {
        let values = self.variables.iter().chain(&self.headers).map(|(_, value)| value);
        self.guard.iter().chain(&self.command).chain(&self.url).chain(values)
    }

    /// The text with the plugin's folder in it.
    fn with_root(&self, text: &str) -> String {
        let root = self.origin.extension.as_ref().map(|it| &it.path).filter(|path| !bundles::is_an_archive(path));
        expand(text, |name, _| root.filter(|_| ROOT_NAMES.contains(&name)).cloned())
    }
}

impl Word {
    fn of(node: &Node) -> Option<Self> {
        node.text().map(|text| Self { text: text.to_owned(), line: node.line })
    }
}

impl Fact {
    fn at(word: &Word, kind: FactKind, object: &str) -> Self {
        Self { kind, line: word.line, object: object.to_owned(), excerpt: word.text.clone() }
    }
}
