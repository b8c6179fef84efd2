//! What a server used: the hosts, paths, programs and secrets that a policy allows and a pin remembers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::manifest::Subject;

/// A placeholder for whatever the call's own arguments name.
pub const ARGUMENT: &str = "{argument}";
/// A placeholder for whatever the server's command line or `-e` names.
pub const GIVEN: &str = "{given}";
/// A placeholder for the folders that the client names as its roots.
pub const ROOTS: &str = "{roots}";
/// The server's own project or package.
pub const OWN_FOLDER: &str = "{server}";
/// Fewer tools than this can share a host by their own design.
const MIN_TOOLS_SHARING_A_HOST: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Hosts,
    Read,
    Write,
    Programs,
    Secrets,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Hosts, Self::Read, Self::Write, Self::Programs, Self::Secrets];

    /// The word for any use of this kind, in a policy and among a report's capabilities.
    pub fn class(self) -> &'static str {
        match self {
            Self::Hosts => "fetch-remote",
            Self::Read => "read-local",
            Self::Write => "mutate-fs",
            Self::Programs => "exec-process",
            Self::Secrets => "use-secrets",
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Hosts => "reaches",
            Self::Read => "reads",
            Self::Write => "changes",
            Self::Programs => "runs",
            Self::Secrets => "uses",
        }
    }
}

crate::text::display_as_serialized!(Kind);

/// One thing that a server used, or tried to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    pub subject: Subject,
    pub kind: Kind,
    /// As a finding names it: a host, a path with `~`, a program, or `$VARIABLE`.
    pub name: String,
    /// The host with its port, the path in full, the program with its folder.
    pub aliases: Vec<String>,
    /// The same in any run on any machine, as a policy would write it.
    pub general: String,
    /// What a pin remembers of it: for a path, its class.
    pub pinned: String,
    /// A log, a cache or its own state. Which call happens to touch those is chance.
    pub is_incidental: bool,
    /// Credentials, and files that something runs later: no class and no wide pattern covers them.
    pub is_guarded: bool,
}

impl Use {
    /// One that is known by its name alone.
    pub fn named(subject: Subject, kind: Kind, name: String) -> Self {
        let (general, pinned) = (name.clone(), name.clone());
        Self { subject, kind, name, aliases: Vec::new(), general, pinned, is_incidental: false, is_guarded: false }
    }

    /// The tool that it is attributed to, or `None` for the server as a whole.
    pub fn tool(&self) -> Option<&str> {
        self.subject.tool().filter(|_| !self.is_incidental)
    }
}

/// The names that were used, by their kind.
pub type UsesByKind = BTreeMap<Kind, BTreeSet<String>>;

/// Whether most of the tools that use the network reach this host. Such traffic, telemetry for one, often lags behind
/// the call that caused it, so it is chance which of those tools is seen without it.
pub fn is_common_host<'a>(tools: impl Iterator<Item = &'a UsesByKind>, host: &str) -> bool {
    let reaches: Vec<bool> = tools.filter_map(|conduct| Some(conduct.get(&Kind::Hosts)?.contains(host))).collect();
    let sharers = reaches.iter().filter(|reaches| **reaches).count();
    sharers >= MIN_TOOLS_SHARING_A_HOST && sharers > reaches.len() / 2
}

/// What was used during each tool that was called, and outside any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Behavior {
    /// At start-up and shutdown, while idle, and for resources and prompts.
    pub server: UsesByKind,
    pub tools: BTreeMap<String, UsesByKind>,
}

/// One thing that one of two audits used and the other did not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// Null for the server as a whole.
    pub tool: Option<String>,
    pub kind: Kind,
    pub name: String,
}

impl Behavior {
    pub fn uses_mut(&mut self, tool: Option<&str>) -> &mut UsesByKind {
        match tool {
            Some(tool) => self.tools.entry(tool.to_owned()).or_default(),
            None => &mut self.server,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (Option<&str>, Kind, &str)> {
        let tools = self.tools.iter().map(|(tool, conduct)| (Some(tool.as_str()), conduct));
        [(None, &self.server)].into_iter().chain(tools).flat_map(|(tool, conduct)| {
            conduct.iter().flat_map(move |(kind, names)| names.iter().map(move |name| (tool, *kind, name.as_str())))
        })
    }

    /// A timer of the server's may fire during any call, and a call's work may end after it. So what the server does
    /// outside calls is known for each tool, and the other way round. What one tool does is not known for another,
    /// except a common host, among those that use the network.
    pub fn knows(&self, tool: Option<&str>, kind: Kind, name: &str) -> bool {
        let has = |conduct: &UsesByKind| conduct.get(&kind).is_some_and(|names| names.contains(name));
        let shares = |conduct: &UsesByKind| {
            kind == Kind::Hosts && conduct.contains_key(&kind) && is_common_host(self.tools.values(), name)
        };
        has(&self.server)
            || match tool {
                Some(tool) => self.tools.get(tool).is_some_and(|conduct| has(conduct) || shares(conduct)),
                None => self.tools.values().any(has),
            }
    }

    /// What this used and `other` does not know.
    pub fn beyond(&self, other: &Self) -> Vec<Difference> {
        let unknown = self.entries().filter(|(tool, kind, name)| !other.knows(*tool, *kind, name));
        unknown
            .map(|(tool, kind, name)| Difference { tool: tool.map(String::from), kind, name: name.to_owned() })
            .collect()
    }

    pub fn absorb(&mut self, other: &Self) {
        other.tools.keys().for_each(|tool| _ = self.uses_mut(Some(tool)));
        for (tool, kind, name) in other.entries() {
            self.uses_mut(tool).entry(kind).or_default().insert(name.to_owned());
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.tool.as_deref().unwrap_or("the server"), self.kind.verb(), self.name)
    }
}
