//! Everything that the inner stage needs in order to build a sandbox and run programs in it.

use serde::{Deserialize, Serialize};

use super::landlock_rules::Grant;
use super::plan::{RawPath, Step};
use super::{Limits, Variables};
use crate::model::observation::{Isolation, NetworkMode};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub isolation: Isolation,
    pub network: NetworkMode,
    pub is_download: bool,
    pub limits: Limits,
    pub files: Files,
    /// The last is the server.
    pub programs: Vec<Program>,
    pub variables: Variables,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Files {
    /// A root of its own.
    Mounted(Vec<Step>),
    /// The host's, and a scratch folder that the reaper makes and removes.
    Shared { scratch: RawPath, contents: Vec<(RawPath, String)>, grants: Vec<Grant> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub path: String,
    pub command: Vec<String>,
    pub folder: RawPath,
    /// Besides the spec's.
    pub variables: Variables,
}
