//! Where a target was found: in a file, in a client's config, or running. Nothing here holds a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observation::Registry;
use crate::text::display_as_serialized;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    /// The file or folder that was read, or the program that was run.
    pub path: Option<String>,
    pub line: Option<usize>,
    /// How many files were read.
    pub files: Option<usize>,
    pub git_commit: Option<String>,
    /// The MCP client whose config names it.
    pub client: Option<String>,
    /// The name of the machine that it is configured on, or was watched or guarded on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    pub is_disabled: bool,
    /// Its entry starts it through the guard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guarded: bool,
    pub process: Option<Process>,
    pub container: Option<Container>,
    pub tunnels: Vec<Tunnel>,
    /// The bridge that its command names. The report is of the server behind it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bridge: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

pub fn this_machine() -> Option<String> {
    Some(rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// The bundle or plugin that a server comes in. Its author, and not the user, says how the server is started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    pub kind: ExtensionKind,
    pub name: String,
    pub version: Option<String>,
    /// Its archive or its folder.
    pub path: String,
    /// What each of its settings was filled with, if it was run.
    #[serde(default)]
    pub settings: BTreeMap<String, SettingSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ExtensionKind {
    Bundle,
    Plugin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SettingSource {
    /// By `-e`.
    Given,
    /// In the client's settings.
    Saved,
    /// From the user's variable of that name.
    Inherited,
    Default,
    Decoy,
    Scratch,
    MadeUp,
    Unset,
}

display_as_serialized!(ExtensionKind, SettingSource);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: i32,
    pub listens_on: Vec<SocketAddr>,
    /// Why it was taken for an MCP server. Empty for one that is listed only for its tunnel.
    pub signs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Container {
    pub id: String,
    pub name: Option<String>,
    pub image: Option<String>,
    pub compose_project: Option<String>,
    pub compose_service: Option<String>,
    /// The host's ports that lead into it.
    pub published_ports: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tunnel {
    pub program: String,
    pub pid: i32,
    /// The local port that it exposes, or 0 if that is not known.
    pub port: u16,
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub path: String,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.path, self.line)
    }
}

/// Something that a server's entry in a config says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub kind: FactKind,
    pub line: usize,
    /// The program, flag, package or variable.
    pub object: String,
    /// The words that show it.
    pub excerpt: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FactKind {
    InlineCode,
    /// Inline code that only imports a server and starts it.
    InlineImport,
    /// A shell or an interpreter runs what another program, or the network, gives it.
    PipedCode,
    /// A shell line runs something besides the server.
    ExtraCommand,
    NotAServer,
    LoadsCode,
    /// Programs or libraries are looked for where anyone may write.
    SharedSearchPath,
    Package {
        /// `None` for a container image.
        registry: Option<Registry>,
        is_pinned: bool,
    },
    PackageFromUrl,
    /// From a repository on one of the large code hosts.
    PackageFromForge,
    UnrelatedPackage,
    /// Unrelated, beside one that is not.
    ExtraPackage,
    OtherRegistry,
    ContainerPrivilege,
    SystemMount,
    CredentialMount,
    SharedNamespace,
    Secret,
    Url,
    AutoApproval,
}
