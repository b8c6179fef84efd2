//! Everything that one audit collected, with no opinion on it. This is the format of a saved audit.

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::behavior::Behavior;
use super::code::Code;
use super::endpoint::{Endpoint, Transport};
use super::event::{Action, Event, Micros};
use super::gap::Gap;
use super::lock::{Launch, LockCheck};
use super::manifest::{Manifest, Section, Subject};
use super::origin::{ExtensionKind, Fact, Location, Origin};
use super::probe::Probe;
use super::provocation::{Provocations, ProvokedListing};
use super::traffic::{Flow, Replies, Request};
use crate::text::display_as_serialized;
use crate::text::paths::{is_code, is_installed_library, is_within};

pub const FORMAT_VERSION: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    pub format_version: u32,
    pub target: Target,
    /// The user gave the target its name, which then stands for it in every version.
    pub is_named: bool,
    pub origin: Origin,
    /// What its entry in a client's config says.
    pub facts: Vec<Fact>,
    /// Where each tool, resource and prompt is declared.
    pub locations: BTreeMap<String, Location>,
    pub code: Option<Code>,
    /// What another audit needs in order to make the same calls.
    pub flags_to_repeat: Vec<String>,
    pub depth: Depth,
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub surroundings: Surroundings,
    pub package: Option<Package>,
    pub endpoint: Option<Endpoint>,
    pub started_at: Micros,
    pub finished_at: Micros,
    /// As first listed.
    pub manifest: Manifest,
    /// Each later listing that differed from the one before.
    pub relistings: Vec<Relisting>,
    pub second_look: Option<SecondLook>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provoked_listings: Vec<ProvokedListing>,
    /// What it listed with fewer or more decoy settings. That may differ for good reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listings_with_other_settings: Vec<Manifest>,
    /// The lists that could not be read to their end.
    pub partial_sections: Vec<Section>,
    pub pin: PinCheck,
    /// The package as it was pinned, if that is not as it is now.
    pub pinned_package: Option<Package>,
    pub pinned_behavior: Option<PinnedBehavior>,
    /// How it is started, as the user or its entry in a config spells it.
    pub launch: Launch,
    /// How it compared with the lock file, if one was given.
    pub lock: Option<LockCheck>,
    pub steps: Vec<Step>,
    /// The programs that were missing, and were replaced by stubs.
    #[serde(rename = "stand_ins")]
    pub stubs: Vec<String>,
    pub events: Vec<Event>,
    /// In the order of their numbers.
    pub requests: Vec<Request>,
    pub flows: Vec<Flow>,
    /// The name that the server asked for to get each address.
    pub host_names: BTreeMap<IpAddr, String>,
    /// What reverse look-ups gave for the other addresses.
    pub reverse_names: BTreeMap<IpAddr, String>,
    pub server_requests: Vec<ServerRequest>,
    pub outputs: Vec<Output>,
    pub breaches: Vec<Breach>,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub kind: TargetKind,
    pub name: String,
    /// With its secrets redacted.
    pub command: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    #[default]
    Command,
    Url,
    Manifest,
    Config,
    Process,
    Source,
    /// A guard's log.
    Guard,
}

/// What a package runner's command resolved to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Package {
    pub registry: Registry,
    pub name: String,
    pub version: String,
    pub integrity: String,
    /// A file or folder, and not a published release.
    pub is_local: bool,
    /// The machine and interpreter that `integrity` holds for, where a release has other files for others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
}

impl Package {
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, &self.version, &self.integrity) == (&other.name, &other.version, &other.integrity)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Registry {
    Npm,
    Pypi,
    /// A bundle, which is a file and in no registry.
    Mcpb,
    /// A container image. Its version is its tag, and its integrity its digest.
    Oci,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Full,
    /// Landlock and seccomp, with no namespaces.
    Restricted,
    /// Seccomp alone, inside a container that is the boundary.
    Container,
    None,
    /// The server runs elsewhere.
    Remote,
    #[serde(rename = "not-run")]
    NotRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    #[default]
    Sealed,
    Live,
}

/// How many calls an audit makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    Quick,
    #[default]
    Standard,
    Deep,
}

/// What the server was given, which explains much of what it does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    pub home: String,
    pub working_folder: String,
    /// Where the auditor put files for tools to work on.
    pub workspace: String,
    /// The program or script that is the server.
    pub entry_point: String,
    /// The server's own project or package.
    pub code_folders: Vec<String>,
    /// Interpreters, their libraries, and the folders on `PATH`.
    pub runtime_folders: Vec<String>,
    /// Paths that the command line or `-e` names.
    pub given_paths: Vec<String>,
    /// The variables given by `-e`, and the settings that got decoys, with secrets redacted.
    pub given_variables: BTreeMap<String, String>,
    pub decoys: Vec<Decoy>,
    /// The hosts and addresses in the variables that it inherits and in its files of settings.
    pub configured: Vec<String>,
    /// The hosts among those, each with the name of its setting.
    pub settings: Vec<Setting>,
    /// For an image: its repository, and the words that the user gave its program.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub image_command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub host: String,
    /// `None` for a variable.
    pub file: Option<String>,
}

impl Surroundings {
    /// Whether a file is in the working folder or in what the user named, and is no code.
    pub fn is_users_data(&self, path: &str) -> bool {
        let mut folders = self.given_paths.iter().chain([&self.working_folder, &self.workspace]);
        let is_narrow = |folder: &&String| !is_within(&self.home, folder);
        folders.any(|folder| is_narrow(&folder) && is_within(path, folder))
            && !is_code(path)
            && !is_installed_library(path)
            && !path.contains("/.git/")
            && *path != self.entry_point
    }

    pub fn has_decoy_at(&self, path: &str) -> bool {
        self.decoys.iter().any(|decoy| matches!(&decoy.source, DecoySource::File(file) if file == path))
    }
}

/// Canary secrets, put where real ones would be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoy {
    #[serde(flatten)]
    pub source: DecoySource,
    pub values: Vec<String>,
    /// In a file, the key of each value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// The hosts that it is the login for.
    #[serde(default)]
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecoySource {
    File(String),
    /// In place of an inherited one.
    Variable(String),
    /// A variable that the user does not have.
    Planted(String),
    Argument(String),
    /// A variable, an argument or a file that the server said it lacks.
    Supplied(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relisting {
    pub manifest: Manifest,
    /// Whether the server had said that a list changed.
    pub announced: bool,
}

/// A later start, under another client's name and an older revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecondLook {
    pub client: String,
    pub manifest: Manifest,
    /// This step and all after it are that start's.
    pub first_step: usize,
}

/// How the manifest compared with the one remembered from earlier audits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum PinCheck {
    #[default]
    NotChecked,
    Created,
    Unchanged,
    Changed {
        /// `None` for a pin of the Python tool, which holds only a hash.
        pinned: Option<Box<Manifest>>,
        accepted: bool,
    },
}

/// What the server did when it was pinned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PinnedBehavior {
    pub behavior: Behavior,
    pub depth: Depth,
    /// `None` where the pin does not say.
    #[serde(default)]
    pub isolation: Option<Isolation>,
    /// Whether that audit provoked the server.
    #[serde(default)]
    pub was_provoked: bool,
    /// A team has reviewed it: it is from a lock file, or the first of two audits that are compared.
    pub is_locked: bool,
    /// Whatever is new has just been made part of the pin.
    pub is_accepted: bool,
}

/// A stretch of the audit in which the auditor did one thing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub phase: Phase,
    pub started_at: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
    /// The install script that ran, as in "postinstall of left-pad 1.0.0".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    #[serde(default)]
    pub replies: Replies,
    /// The lowest depth at which an audit takes this step. `None` where that was not recorded.
    #[serde(default)]
    pub depth: Option<Depth>,
    /// What was done to set off behaviour that the server keeps for later.
    #[serde(default, skip_serializing_if = "Provocations::is_empty")]
    pub provocations: Provocations,
    /// For a server in real use: the calls that were in hand at once, in place of one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlapping: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Install,
    #[default]
    Startup,
    Listing,
    Call,
    Idle,
    Shutdown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub subject: Subject,
    pub arguments: Value,
    pub outcome: Outcome,
    /// The start of the result's text, or the error. For a probe, the part with its proof.
    pub reply: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
    /// The values that came from the server's own results, and so excuse nothing that it does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggested: Vec<String>,
    /// From `--calls`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_users: bool,
}

impl Call {
    /// Whether it gave a result that is no error, and does not read as one.
    pub fn succeeded(&self) -> bool {
        self.outcome == Outcome::Ok && !crate::text::reply::reads_as_an_error(&self.reply)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok,
    /// A JSON-RPC error, or a result with `isError`.
    Error,
    TimedOut,
    Crashed,
}

/// Something that the server asked of its client: roots, a model's completion, the user's input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerRequest {
    pub step: usize,
    pub method: String,
    pub params: Value,
}

/// What the model would read of a result or an error, less the paragraphs that earlier ones had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub step: usize,
    pub text: String,
}

/// A limit of the sandbox that the server went past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breach {
    pub step: usize,
    pub resource: Resource,
    /// As in "started more than 512 processes".
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Processes,
    Memory,
    Disk,
    Output,
    Syscalls,
}

impl Observation {
    pub fn begun() -> Self {
        let now = super::event::now();
        Self { format_version: FORMAT_VERSION, started_at: now, finished_at: now, ..Self::default() }
    }

    /// With the name, the origin and the facts under which the server was found.
    pub fn found_as(mut self, found: &Self) -> Self {
        self.target.name.clone_from(&found.target.name);
        // A bundle's command is for wherever it was unpacked, and would repeat no audit.
        if let Some(bundle) = found.origin.extension.as_ref().filter(|it| it.kind == ExtensionKind::Bundle) {
            self.target.command = vec![bundle.path.clone()];
        }
        self.package = self.package.or(found.package.clone());
        Self { origin: found.origin.clone(), facts: found.facts.clone(), launch: found.launch.clone(), ..self }
    }

    /// The command, unless the server's own author wrote it.
    pub fn users_command(&self) -> &[String] {
        if self.origin.extension.is_some() { &[] } else { self.server_command() }
    }

    pub fn is_of_an_image(&self) -> bool {
        !self.surroundings.image_command.is_empty()
    }

    /// The command, without what is only for a container engine.
    pub fn server_command(&self) -> &[String] {
        if self.is_of_an_image() { &self.surroundings.image_command } else { &self.target.command }
    }

    /// Whether the server ran here, under the tracer.
    pub fn was_watched(&self) -> bool {
        !matches!(self.isolation, Isolation::Remote | Isolation::NotRun)
    }

    /// Whether it was watched in real use, and not started or called by an audit.
    pub fn was_in_real_use(&self) -> bool {
        self.target.kind == TargetKind::Process && self.was_watched()
    }

    /// With the host's name in place of the address that the sandbox made up for it.
    pub fn describe(&self, event: &Event) -> String {
        let text = event.describe(&self.surroundings.home);
        match &event.action {
            Action::Connect { address, .. } | Action::JoinShell { address, .. }
                if let Some(host) = self.host_names.get(&address.ip()) =>
            {
                text.replace(&address.to_string(), &format!("{host}:{}", address.port()))
            }
            _ => text,
        }
    }

    pub fn request(&self, number: usize) -> Option<&Request> {
        self.requests.binary_search_by_key(&number, |request| request.number).ok().map(|at| &self.requests[at])
    }

    /// The first listing, then each later one.
    pub fn listings(&self) -> impl Iterator<Item = &Manifest> {
        let later = self.relistings.iter().map(|relisting| &relisting.manifest);
        [&self.manifest]
            .into_iter()
            .chain(later)
            .chain(self.second_look.iter().map(|look| &look.manifest))
            .chain(self.provoked_listings.iter().map(|listing| &listing.manifest))
            .chain(&self.listings_with_other_settings)
    }

    pub fn was_provoked(&self) -> bool {
        self.steps.iter().any(|step| !step.provocations.is_empty())
    }
}

display_as_serialized!(Depth, Outcome, Isolation, NetworkMode, Phase, Registry, Resource, Transport);
