//! Remembers each server's manifest and behaviour, so that a later change is seen.

mod folder;
mod identity;
mod lock;
mod lock_entry;
mod python;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub use folder::{PinFolder, Stored};
pub use identity::key;
pub use lock::LockFile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::diff::canonical;
use crate::model::behavior::Behavior;
use crate::model::lock::LockCheck;
use crate::model::manifest::Manifest;
use crate::model::observation::{Depth, Isolation, Observation, Package, PinCheck, PinnedBehavior};
use crate::text::decode_saved;

const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub enum PinStore {
    Folder(PinFolder),
    Lock(LockFile),
}

/// What is remembered of a server, in either store.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub package: Option<Package>,
    /// The depth of the audit that saw the behaviour.
    #[serde(default)]
    depth: Depth,
    #[serde(default)]
    isolation: Option<Isolation>,
    /// Whether that audit provoked the server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    provoked: bool,
    behavior: Option<Behavior>,
    /// `None` in a pin of the Python tool, and for an entry that was locked without being run.
    pub manifest: Option<Manifest>,
}

/// What this audit saw, to be compared with the pin or to become it.
pub struct Candidate<'a> {
    pub observation: &'a Observation,
    /// `None` if it was not watched to the end.
    pub behavior: Option<Behavior>,
    /// The command and the manifest before redaction, as the Python tool would have hashed them.
    pub as_typed: (&'a [String], &'a Manifest),
    pub accept: bool,
    pub name_in_lock: Option<&'a str>,
}

#[derive(Default)]
pub struct Comparison {
    pub check: PinCheck,
    /// The pinned package, if it was another.
    pub package: Option<Package>,
    pub behavior: Option<PinnedBehavior>,
    pub lock: Option<LockCheck>,
}

#[derive(Debug, thiserror::Error)]
pub enum PinError {
    #[error("{} is damaged ({reason})", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format {version}, which needs a newer mcp-behave", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("the lock file {} {state}\nhelp: review the server, and run the same command with `--accept` to lock it", path.display())]
    NoLock { path: PathBuf, state: &'static str },
    #[error("cannot use {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: io::Error },
}

impl PinError {
    /// Whether there is a pin that could not be read.
    pub fn is_damage(&self) -> bool {
        !matches!(self, Self::Unusable { path, .. } if !path.is_file())
    }
}

impl PinStore {
    /// Compares, and pins what is new or accepted.
    pub fn check(&self, candidate: &Candidate<'_>) -> Result<Comparison, PinError> {
        match self {
            Self::Folder(folder) if candidate.has_whole_manifest() => folder.check(candidate),
            Self::Folder(_) => Ok(Comparison::default()),
            Self::Lock(lock) => Ok(lock.check(candidate)),
        }
    }
}

impl Candidate<'_> {
    /// Half a manifest would be remembered as the whole, or reported as a change.
    fn has_whole_manifest(&self) -> bool {
        self.observation.partial_sections.is_empty()
    }

    fn to_record(&self) -> Record {
        let Observation { package, depth, isolation, manifest, .. } = self.observation;
        Record {
            package: package.clone(),
            depth: *depth,
            isolation: Some(*isolation),
            provoked: self.observation.was_provoked(),
            behavior: self.behavior.clone(),
            manifest: Some(manifest.clone()),
        }
    }

    /// Changes no pin.
    pub fn compared_with(&self, pinned: Record) -> Comparison {
        self.compare(Some(pinned), false).0
    }

    /// Also returns what to store in place of `found`, if anything. A lock changes only when it is told to.
    fn compare(&self, found: Option<Record>, is_locked: bool) -> (Comparison, Option<Record>) {
        let Some(found) = found else {
            return (Comparison { check: PinCheck::Created, ..Comparison::default() }, Some(self.to_record()));
        };
        let (now, accept) = (self.observation, self.accept);
        let is_same =
            found.manifest.as_ref().is_some_and(|pinned| canonical::hash(pinned) == canonical::hash(&now.manifest));
        let other_package =
            found.package.clone().filter(|pinned| !now.package.as_ref().is_some_and(|new| new.is_same_as(pinned)));
        let is_upgrade =
            other_package.as_ref().zip(now.package.as_ref()).is_some_and(|(old, new)| old.version != new.version);
        let known =
            if is_same && !is_locked { self.with_first_calls(found.behavior.clone()) } else { found.behavior.clone() };
        let (depth, isolation) =
            if found.behavior.is_some() { (found.depth, found.isolation) } else { (now.depth, Some(now.isolation)) };
        let provoked = if found.behavior.is_some() { found.provoked } else { now.was_provoked() };
        let next = if accept {
            let manifest = if is_same { found.manifest.clone() } else { Some(now.manifest.clone()) };
            Some(Record {
                manifest,
                provoked: provoked || now.was_provoked(),
                ..self.accepted(known.clone(), depth, isolation)
            })
        } else if is_same && !is_locked && (is_upgrade || known != found.behavior) {
            let package = if is_upgrade { now.package.clone() } else { found.package };
            Some(Record {
                package,
                depth,
                isolation,
                provoked,
                behavior: known.clone(),
                manifest: found.manifest.clone(),
            })
        } else {
            None
        };
        let comparison = Comparison {
            check: match is_same {
                true => PinCheck::Unchanged,
                false => PinCheck::Changed { pinned: found.manifest.map(Box::new), accepted: accept },
            },
            package: other_package.filter(|_| !(accept && is_same)),
            behavior: known.filter(|_| self.behavior.is_some()).map(|behavior| PinnedBehavior {
                behavior,
                depth,
                isolation,
                was_provoked: provoked,
                is_locked,
                is_accepted: accept,
            }),
            lock: None,
        };
        (comparison, next)
    }

    /// A tool that no earlier audit called has nothing to drift from.
    fn with_first_calls(&self, pinned: Option<Behavior>) -> Option<Behavior> {
        let Some(mut pinned) = pinned else { return self.behavior.clone() };
        for (tool, conduct) in self.behavior.iter().flat_map(|seen| &seen.tools) {
            pinned.tools.entry(tool.clone()).or_insert_with(|| conduct.clone());
        }
        Some(pinned)
    }

    /// What was seen takes the place of what was pinned, except where this audit looked less closely.
    fn accepted(&self, pinned: Option<Behavior>, depth: Depth, isolation: Option<Isolation>) -> Record {
        let mut remembered = self.to_record();
        let Some(mut pinned) = pinned else { return remembered };
        let is_weaker = isolation == Some(Isolation::Full) && remembered.isolation != isolation;
        if let Some(seen) = self.behavior.as_ref().filter(|_| remembered.depth >= depth && !is_weaker) {
            let is_listed =
                |tool: &String| self.observation.manifest.tools.iter().any(|listed| listed["name"] == **tool);
            pinned.tools.retain(|tool, _| !seen.tools.contains_key(tool) && is_listed(tool));
            pinned.server.clear();
        }
        remembered.depth = remembered.depth.max(depth);
        remembered.isolation = if is_weaker { isolation } else { remembered.isolation };
        remembered.behavior.get_or_insert_default().absorb(&pinned);
        remembered
    }
}

/// Serialises audits that run side by side. Where locking fails, writes are still atomic.
fn lock_folder(folder: &Path) -> Option<fs::File> {
    fs::File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path, newest_format: u32) -> Result<Option<T>, PinError> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default)]
        format_version: u32,
    }
    let damaged = |reason: String| PinError::Damaged { path: path.to_owned(), reason };
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(damaged(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let bytes = match fs::read(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        bytes => bytes.map_err(|cause| PinError::Unusable { path: path.to_owned(), cause })?,
    };
    let text = decode_saved(&bytes).map_err(|error| damaged(error.to_string()))?;
    let version = serde_json::from_str::<Versioned>(&text).map_err(|error| damaged(error.to_string()))?.format_version;
    if version > newest_format {
        return Err(PinError::Newer { path: path.to_owned(), version });
    }
    serde_json::from_str(&text).map(Some).map_err(|error| damaged(error.to_string()))
}
