//! Models of library functions, read from TOML: sources, sinks, sanitizers (`guard`) and propagators (`step`).

use foldhash::HashMap;
use serde::Deserialize;

use super::syntax::Family;
use crate::model::code::SinkKind;

const FORMAT_VERSION: u32 = 1;
const MAX_EXPANSIONS: usize = 10_000;
const BUILT_IN: [&str; 3] = [
    include_str!("knowledge/sinks.toml"),
    include_str!("knowledge/sources.toml"),
    include_str!("knowledge/steps.toml"),
];

#[derive(Clone, Debug)]
pub enum ApiModel {
    Source(SourceKind),
    Sink(Sink),
    Sanitizer(Sanitizer),
    Propagator(Propagator),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceKind {
    /// What a caller sent.
    Input,
    Environment,
    Home,
    TemporaryFolder,
    TemporaryFile,
    /// The machine's name, user and the like.
    Machine,
    /// The process's folder, version, stack and the like.
    Process,
    /// The file that the code stands in.
    OwnFile,
    /// The folder of installed libraries.
    Libraries,
    /// What is on the screen or the clipboard, or typed.
    Capture,
    Clock,
    /// Whether a debugger or a sandbox is watching.
    Inspection,
}

#[derive(Clone, Debug)]
pub struct Sink {
    pub kind: SinkKind,
    /// Which argument decides what is done. `None` is the object that it is called on.
    pub argument: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Sanitizer {
    pub against: Vec<Danger>,
    pub kind: SanitizerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Danger {
    Shell,
    Option,
    Path,
    Sql,
    Code,
    Host,
    Size,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SanitizerKind {
    /// What it returns is safe.
    #[default]
    Cleans,
    /// What it was given is safe where it returns true.
    Tests,
    /// What it was given is safe if it returns at all.
    Throws,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Propagator {
    Same,
    /// Its result is made of what it is given.
    Mix,
    /// Its result says nothing of what it is given.
    Forget,
    Log,
    /// Its result says only whether what it is given is true.
    Truth,
    Resolve,
    JoinPath,
    Join,
    /// Of texts, or of lists.
    Concatenate,
    Format,
    Split,
    Replace,
    Decode,
    Reverse,
    Slice,
    List,
    Add,
    Get,
    /// One item of a list, by chance.
    Pick,
    /// An instance as a map.
    Members,
    /// Fills in each `$name`.
    Substitute,
    Set,
    Each,
    Entries,
    Values,
    Keys,
    Contains,
    IsIn,
    Starts,
    Ends,
    Equals,
    Search,
    MatchStart,
    MatchWhole,
    Exit,
    Assert,
    Import,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    version: Option<u32>,
    #[serde(default)]
    source: Vec<Row<SourceKind>>,
    #[serde(default)]
    sink: Vec<Row<SinkKind>>,
    #[serde(default, rename = "guard")]
    sanitizers: Vec<Row<SanitizerKind>>,
    #[serde(default, rename = "step")]
    propagators: Vec<Row<Propagator>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row<K> {
    kind: K,
    names: Vec<String>,
    #[serde(default)]
    languages: Vec<Family>,
    /// A sink's argument. -1 is the receiver.
    #[serde(default)]
    argument: i8,
    /// What a sanitizer protects against. Empty means everything.
    #[serde(default)]
    against: Vec<Danger>,
}

struct Entry {
    /// The parts of its name, from the last.
    parts: Vec<String>,
    languages: Vec<Family>,
    model: ApiModel,
}

/// Later entries win.
#[derive(Default)]
pub struct Knowledge {
    by_last_part: HashMap<String, Vec<Entry>>,
    /// Those that end in `*`, by the part before that.
    by_owner: HashMap<String, Vec<Entry>>,
}

impl Knowledge {
    pub fn built_in() -> Self {
        let mut knowledge = Self::default();
        BUILT_IN.iter().rev().for_each(|text| knowledge.add(text).expect("the built-in tables are valid"));
        knowledge
    }

    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let table: Table = toml::from_str(text).map_err(|error: toml::de::Error| {
            let line =
                text[..text.floor_char_boundary(error.span().unwrap_or_default().start)].matches('\n').count() + 1;
            format!("line {line}: {}", error.message())
        })?;
        if let Some(version) = table.version.filter(|version| *version > FORMAT_VERSION) {
            return Err(format!("it has version {version}, which needs a newer mcp-behave"));
        }
        self.add_rows(table.propagators, |row| ApiModel::Propagator(row.kind))?;
        self.add_rows(table.sanitizers, |row| {
            ApiModel::Sanitizer(Sanitizer { against: row.against.clone(), kind: row.kind })
        })?;
        self.add_rows(table.source, |row| ApiModel::Source(row.kind))?;
        self.add_rows(table.sink, |row| ApiModel::Sink(Sink { kind: row.kind, argument: row.argument.try_into().ok() }))
    }

    fn add_rows<K>(&mut self, rows: Vec<Row<K>>, model: impl Fn(&Row<K>) -> ApiModel) -> Result<(), String> {
        for (row, pattern) in rows.iter().flat_map(|row| row.names.iter().map(move |name| (row, name))) {
            for name in expand_braces(pattern)
                .ok_or_else(|| format!("`{pattern}` has an open brace, or over {MAX_EXPANSIONS} spellings"))?
            {
                // Names in the source lose their `$` too, but a module's path does not.
                let bare = |part: &str| if part.contains('/') { part } else { part.trim_start_matches('$') }.to_owned();
                let parts: Vec<String> = name.replace("::", ".").rsplit('.').map(bare).collect();
                let entries = match &parts[..] {
                    [last, owner, ..] if last == "*" => self.by_owner.entry(owner.clone()),
                    _ => self.by_last_part.entry(parts[0].clone()),
                };
                entries.or_default().push(Entry { parts, languages: row.languages.clone(), model: model(row) });
            }
        }
        Ok(())
    }

    /// `path` is as in `requests.Session.get`. A name with a dot matches the end of a path, `*` any one part of it, and a
    /// bare name only itself. One that names its object wins over one that does not.
    pub fn of(&self, path: &str, family: Family) -> Option<&ApiModel> {
        let parts = || path.as_bytes().rsplit(|byte| *byte == b'.');
        let fits = |entry: &&Entry| {
            let mut parts = parts();
            entry.parts.iter().all(|wanted| parts.next().is_some_and(|part| wanted.as_bytes() == part || wanted == "*"))
                && (entry.parts.len() > 1 || parts.next().is_none())
                && (entry.languages.is_empty() || entry.languages.contains(&family))
        };
        let (before, last) = split_last(path);
        let entries =
            [self.by_owner.get(split_last(before).1), self.by_last_part.get(last)].into_iter().flatten().flatten();
        let best = entries.filter(fits).max_by_key(|entry| entry.parts.last().is_some_and(|part| part != "*"));
        best.map(|entry| &entry.model)
    }
}

/// At the last dot. Paths are too short for `rsplit_once`, whose search takes long to set up.
pub fn split_last(path: &str) -> (&str, &str) {
    path.bytes().rposition(|byte| byte == b'.').map_or(("", path), |dot| (&path[..dot], &path[dot + 1..]))
}

/// `fs{,.promises}.readFile` is two names.
fn expand_braces(pattern: &str) -> Option<Vec<String>> {
    let Some((head, rest)) = pattern.split_once('{') else { return Some(vec![pattern.to_owned()]) };
    let (choices, tail) = rest.split_once('}').filter(|_| pattern.len() < MAX_EXPANSIONS)?;
    let tails = expand_braces(tail).filter(|tails| tails.len() * choices.split(',').count() <= MAX_EXPANSIONS)?;
    Some(choices.split(',').flat_map(|choice| tails.iter().map(move |tail| format!("{head}{choice}{tail}"))).collect())
}
