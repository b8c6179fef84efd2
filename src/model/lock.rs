//! What a lock file records of a server, besides its manifest and its behaviour.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How a server is started. Its secrets are redacted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    /// Those of `-e`, or of its entry in a config.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LockCheck {
    /// The lock has no entry for the server.
    pub is_new: bool,
    pub mismatches: Vec<Mismatch>,
    /// What could not be compared, and why.
    pub warnings: Vec<String>,
    /// The lock has just been changed to fit.
    pub is_accepted: bool,
    /// Why it could not be changed.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mismatch {
    /// As in "command" or "version".
    pub field: String,
    pub locked: Option<String>,
    pub found: Option<String>,
}
