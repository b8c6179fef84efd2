//! Reads MCP client configs and saved manifests into facts. It runs nothing.

mod entries;
mod launch;
mod list;
pub mod manifests;
mod places;
mod references;
mod registry;
mod secrets;

use std::path::{Path, PathBuf};

pub use launch::Launch;
pub use list::read_list;
pub use places::{ConfigFile, ConfigLocations};
pub use references::expand;

use crate::files::{self, Node};
use crate::model::gap::{Gap, GapKind};
use crate::model::lock;
use crate::model::observation::{Isolation, Observation, Target, TargetKind};
use crate::model::origin::{Fact, FactKind, Origin};
use crate::secrets::values::redact_variable;
use crate::text::paths::extension;

const MAX_SERVERS: usize = 10_000;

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
    let text = match &source.inline {
        Some(text) => text.clone(),
        None => files::read_text(&source.path, files::MAX_FILE_BYTES)?,
    };
    let path = source.path.to_string_lossy();
    let mut entries = entries::find_all(&Node::parse(&text, extension(&path))?)?;
    if entries.len() > MAX_SERVERS {
        return Err(ConfigError::TooMany);
    }
    tracing::debug!(client = source.client, servers = entries.len(), "read a config");
    let git_commit = source.path.is_file().then(|| files::commit_of(&source.path)).flatten();
    for entry in &mut entries {
        let (path, client) = (Some(path.to_string()), source.client.map(String::from));
        entry.origin = Origin { path, client, files: Some(1), git_commit: git_commit.clone(), ..entry.origin.clone() };
        entry.project = entry.project.take().or_else(|| source.project.clone());
    }
    Ok(entries)
}

impl Entry {
    /// For a server that is known by its command or its URL alone.
    pub fn of_process(name: String, command: &[String], folder: Option<&Path>) -> Self {
        let command = command.iter().map(|text| Word { text: text.clone(), line: 0 }).collect();
        Self { name, command, folder: folder.map(|folder| folder.display().to_string()), ..Self::default() }
    }

    /// The same for two entries that start the same server in the same way. It holds their secrets.
    pub fn identity(&self) -> String {
        let words: Vec<_> = self.command.iter().chain(&self.url).map(|word| &word.text).collect();
        let pairs: Vec<_> =
            self.variables.iter().chain(&self.headers).map(|(name, value)| (name, &value.text)).collect();
        format!("{:?}", (words, pairs, &self.project, &self.folder, &self.env_file))
    }

    /// Whether one agent has both servers at once.
    pub fn shares_agent_with(&self, other: &Self) -> bool {
        let client = |entry: &Self| entry.origin.client.clone().or(entry.origin.path.clone());
        let is_one_project = self.project.is_none() || other.project.is_none() || self.project == other.project;
        client(self) == client(other) && is_one_project
    }

    /// Compares only the operands, since `npx` becomes `npm exec` and drops its flags.
    pub fn has_started(&self, process: &Self) -> bool {
        let command = self.launch().command;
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

    /// All that can be known without running it.
    pub fn observe(&self) -> Observation {
        let (secrets, redactor) = secrets::find(self);
        let url = self.url.iter().map(|url| Fact::at(url, FactKind::Url, &url.text));
        let approval = self.auto_approval.iter().map(|(switch, tools)| Fact::at(tools, FactKind::AutoApproval, switch));
        let facts = self.launch().facts.into_iter().chain(url).chain(approval).map(|fact| redactor.fact(fact));
        let kind = if self.origin.line.is_some() { TargetKind::Config } else { TargetKind::Process };
        let gap = match (&self.command[..], &self.url) {
            ([], None) => Gap::new(GapKind::NotObserved, "what it is: neither a command nor a URL is known for it"),
            _ => Gap::new(GapKind::NotRun, "what it says and does: it was not started"),
        };
        // Facts warn of a line that someone is about to trust. For a running process it is too late.
        let facts = facts.chain(secrets).filter(|_| kind == TargetKind::Config).collect();
        let words = if self.command.is_empty() { self.url.as_slice() } else { &self.command };
        let (command, headers) =
            (redactor.command(words), self.headers.iter().map(|(name, value)| (format!("header {name}"), value)));
        let others = [("cwd", &self.folder), ("envFile", &self.env_file)];
        let variables = self.variables.iter().map(|(name, value)| (name.clone(), value)).chain(headers);
        let variables = variables.map(|(name, value)| (name.clone(), redact_variable(&name, &value.text)));
        let variables =
            variables.chain(others.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))));
        Observation {
            launch: lock::Launch { command: command.clone(), variables: variables.collect() },
            target: Target { kind, name: self.name.clone(), command },
            origin: self.origin.clone(),
            facts,
            isolation: Isolation::NotRun,
            gaps: vec![gap],
            ..Observation::begun()
        }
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
