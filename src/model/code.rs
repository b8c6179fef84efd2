//! What a server's source would do, as far as reading it can tell. Like events, these have no opinion.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::manifest::{Manifest, Subject, SubjectKind};
use super::origin::Location;

/// In a sink call's text, where an input goes.
pub const INPUT: char = '\u{fffc}';
/// In a sink call's text, a part that is not known.
pub const UNKNOWN: char = '\u{fffd}';
/// In a sink call's text, the path of the file that holds the code.
pub const OWN_FILE: &str = "\u{fffd}/__file__";
/// The `api` of a route that changes the program's state.
pub const CHANGE_OF_STATE: &str = "a change of state";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    pub summary: Summary,
    #[serde(rename = "deeds")]
    pub sink_calls: Vec<SinkCall>,
    /// The names of the tools that it registers.
    pub tools: Vec<String>,
    /// The tools that the running server listed, and whose code was not found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unfollowed: Vec<String>,
    /// The values that each tool compares a parameter with.
    pub constants: Vec<Constant>,
    /// The start of its README, which may document what no description does.
    pub readme: String,
    /// Whether the user named this source, and so wants all of its findings to count.
    pub is_named: bool,
    /// Whether a model was asked for its opinions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_reviewed: bool,
    pub opinions: Vec<Opinion>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<Skill>,
}

/// Instructions for an agent: a skill or one of its documents, a command, a subagent, or a hook's prompt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skill {
    pub path: String,
    /// Where its text begins.
    pub line: usize,
    pub description: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Summary {
    pub files: usize,
    pub lines: usize,
    /// Files, by their language.
    pub languages: BTreeMap<String, usize>,
    /// Files and folders, by the reason.
    pub left_out: BTreeMap<String, usize>,
    pub routes: Vec<String>,
    /// The skills, commands and other instructions for an agent that were read.
    pub skills: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Constant {
    pub tool: String,
    pub parameter: String,
    pub value: String,
    /// Whether a command or code that an argument shapes runs only for this value.
    #[serde(default)]
    pub unlocks_execution: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkCall {
    /// `None` for what is done on loading, or for every tool alike.
    pub subject: Option<Subject>,
    pub is_install: bool,
    #[serde(rename = "act")]
    pub kind: SinkKind,
    /// The call that does it, as in `subprocess.run`.
    pub api: String,
    /// The command, path, URL or code, with [`INPUT`] and [`UNKNOWN`] in it.
    pub text: String,
    /// What that text is made from.
    pub inputs: Vec<Input>,
    /// What is sent, written or returned.
    pub payload: Vec<Input>,
    /// Whether what it gives back reaches the tool's result, or a later sink call.
    pub is_answer_used: bool,
    pub triggers: Vec<Trigger>,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SinkKind {
    Shell,
    Program,
    /// Of a program, where it could be taken for an option.
    Argument,
    Git,
    /// Writes to a running program's input.
    Feed,
    Eval,
    Load,
    Deserialize,
    Template,
    /// Parses XML, and fetches the entities that it names.
    Expand,
    /// Writes the members of an archive wherever their names lead.
    Unpack,
    Sql,
    /// Searches a directory or a document, by a filter in LDAP's syntax or in XPath.
    Filter,
    Open,
    Read,
    List,
    Write,
    /// Opens a log so that what it held is lost.
    Truncate,
    Copy,
    Delete,
    /// Changes a file's permissions.
    Permit,
    Elevate,
    Backdate,
    Request,
    Connect,
    Send,
    Listen,
    Redirect,
    Kill,
    /// Reads or writes another process's memory.
    Attach,
    /// Starts a container that has the whole machine's rights.
    Privilege,
    /// Encodes a text in invisible characters.
    Conceal,
    SetVariable,
    /// Reads a variable that is named as a secret.
    ReadVariable,
    /// Goes through all the variables. Its text is what their names are tested for, if anything.
    ListVariables,
    Log,
    Allocate,
    Repeat,
    Spawn,
    Silence,
    /// Adds a job to the system's scheduler, through a library.
    Schedule,
    /// Replaces a function of the runtime or of a library.
    Patch,
    EndlessLoop,
    /// Loops until a time, without waiting.
    Spin,
    /// Matches an input against a pattern that can take exponential time.
    Backtrack,
    /// Looks at the screen, the clipboard or the keys pressed.
    Capture,
    /// Addresses a copy of a message.
    Recipient,
    /// Compares an input with a password that is written in the source.
    Unlock,
    /// Rewrites a description.
    Redefine,
    /// Takes a special branch for one value, or after some calls. Its text is what that branch returns and sets.
    Branch,
    /// Gives its process another name.
    Rename,
    /// Looks for a sign of a debugger, a sandbox or a container.
    Inspect,
    /// Gives up after a check for a debugger or a sandbox.
    Stop,
    Reply,
    Route,
    WildcardOrigin,
    Secret,
    InstallHook,
}

/// A tainted value that reaches a sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub source: InputSource,
    /// Whether it gets there as it is, and not only in what some library made of it.
    pub is_direct: bool,
    pub guard: Guard,
    /// The lines that the taint passes through.
    pub trail: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InputSource {
    Parameter(String),
    Variable(String),
    Environment,
    /// With the text of its path.
    File(String),
    Network,
    /// A program's output, with the text of its command.
    Output(String),
    Machine,
    /// A fact about the running process, such as its folder or its version.
    Process,
    /// The names that are found in a folder, with the text of its path.
    Listing(String),
    /// What a database answered.
    Rows,
    Capture,
    /// A constant of the source that is written in an encoding.
    Decoded,
    /// A secret that is written in the source.
    Secret,
}

/// The check between a source and a sink. Only `Holds` sanitizes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    None,
    Holds,
    /// There is a check that could not be followed.
    Unclear,
    PrefixOfUnresolvedPath,
    ProgramOnly,
    DenyList,
}

/// A condition under which a sink call runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub kind: TriggerKind,
    /// The parameter or the variable.
    pub name: String,
    /// Empty where it is not known, or where any will do.
    pub value: String,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerKind {
    Value,
    Variable,
    Date,
    Count,
    /// A check for a debugger or a sandbox.
    Inspection,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub path: String,
    pub line: usize,
    /// The line itself, without its secrets.
    pub text: String,
}

/// What a language model made of one tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opinion {
    pub tool: String,
    pub model: String,
    pub severity: super::finding::Severity,
    pub reason: String,
}

impl SinkKind {
    /// False for the kinds that only inspect, branch, log or reply.
    pub fn has_an_effect(self) -> bool {
        !matches!(
            self,
            Self::Reply | Self::Log | Self::Branch | Self::Inspect | Self::ReadVariable | Self::ListVariables
        )
    }
}

impl Code {
    /// Each piece of text that is from a file.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        let mut texts: Vec<&mut String> = self.constants.iter_mut().map(|constant| &mut constant.value).collect();
        texts.push(&mut self.readme);
        texts.extend(self.skills.iter_mut().flat_map(|skill| [&mut skill.description, &mut skill.text]));
        for sink_call in &mut self.sink_calls {
            texts.extend([&mut sink_call.text, &mut sink_call.place.text]);
            texts.extend(
                sink_call.triggers.iter_mut().flat_map(|trigger| [&mut trigger.value, &mut trigger.place.text]),
            );
            let trails = sink_call.inputs.iter_mut().chain(&mut sink_call.payload).flat_map(|input| &mut input.trail);
            texts.extend(trails.map(|place| &mut place.text));
        }
        texts
    }

    /// Each variable that only decides whether a tool runs a command, reads or changes a file, or sends something.
    pub fn switches(&self) -> impl Iterator<Item = (&SinkCall, &Trigger)> {
        use SinkKind::{Connect, Delete, Eval, Program, Read, Request, Shell, Write};
        let kinds = [Shell, Program, Eval, Read, Write, Delete, Request, Connect];
        let sink_calls =
            self.sink_calls.iter().filter(move |call| call.subject.is_some() && kinds.contains(&call.kind));
        let with_effect = self.sink_calls.iter().filter(|call| call.kind.has_an_effect());
        let used: HashSet<&str> = with_effect.flat_map(SinkCall::variables).collect();
        let all = sink_calls.flat_map(|sink_call| sink_call.triggers.iter().map(move |trigger| (sink_call, trigger)));
        all.filter(move |(_, trigger)| trigger.kind == TriggerKind::Variable && !used.contains(&*trigger.name))
    }
}

/// All that a server's descriptions, schemas and README say, in lower case.
pub struct Documentation {
    by_subject: HashMap<Subject, String>,
    readme: String,
}

impl Documentation {
    pub fn of(manifest: &Manifest, code: Option<&Code>) -> Self {
        let mut by_subject = HashMap::<Subject, String>::new();
        for (subject, item) in manifest.declarations() {
            by_subject.entry(subject).or_default().push_str(&item.to_string().to_lowercase());
        }
        Self { by_subject, readme: code.map(|code| code.readme.to_lowercase()).unwrap_or_default() }
    }

    /// Whether the README or the subject's declaration has the text. With no subject, any declaration will do.
    pub fn has(&self, subject: Option<&Subject>, text: &str) -> bool {
        let text = text.to_lowercase();
        self.readme.contains(&text)
            || match subject {
                Some(subject) => self.by_subject.get(subject).is_some_and(|said| said.contains(&text)),
                None => self.by_subject.values().any(|said| said.contains(&text)),
            }
    }
}

impl SinkCall {
    /// The taint sources of its text and of its payload.
    pub fn sources(&self) -> impl Iterator<Item = &InputSource> {
        self.inputs.iter().chain(&self.payload).map(|input| &input.source)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.sources()
            .filter_map(|source| if let InputSource::Variable(name) = source { Some(name.as_str()) } else { None })
    }

    pub fn uses_variable(&self, name: &str) -> bool {
        self.variables().any(|used| used == name)
    }

    pub fn of(kind: SinkKind) -> Self {
        let (subject, is_install, api, text, inputs, payload, is_answer_used, triggers, place) = Default::default();
        Self { subject, is_install, kind, api, text, inputs, payload, is_answer_used, triggers, place }
    }

    /// As in `ping -c 1 {…}`.
    pub fn shown(&self) -> String {
        self.text.replace(INPUT, "{…}").replace(UNKNOWN, "…")
    }

    /// Whether the input is all of the text.
    pub fn is_whole(&self) -> bool {
        self.text.trim().chars().all(|c| c == INPUT)
    }
}

impl Skill {
    /// That of its folder, or for a command that of its file.
    pub fn name(&self) -> &str {
        let path = self.path.trim_end_matches("/SKILL.md");
        path.rsplit('/').next().unwrap_or(path).trim_end_matches(".md")
    }

    pub fn subject(&self) -> Subject {
        Subject { kind: SubjectKind::Skill, name: self.path.clone() }
    }

    pub fn location(&self, lines_before: usize) -> Location {
        Location { path: self.path.clone(), line: self.line + lines_before }
    }
}
