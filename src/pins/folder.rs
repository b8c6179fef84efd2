//! The pins of one user, a file each.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Candidate, Comparison, PinError, Record, identity, lock_folder, python};
use crate::diff::canonical;
use crate::model::manifest::Manifest;
use crate::model::observation::Observation;
use crate::secrets::values::redact_command;

const FORMAT_VERSION: u32 = 1;
const SUFFIX: &str = ".pin.json";

#[derive(Serialize, Deserialize)]
pub struct Pin {
    /// 0 for a pin of the Python tool, which has only the command and its own hash.
    #[serde(default)]
    format_version: u32,
    /// From `--name`.
    pub name: Option<String>,
    pub server_cmd: Vec<String>,
    pub entry_point: Option<String>,
    pub pinned_at: Option<String>,
    manifest_sha256: String,
    #[serde(flatten)]
    pub remembered: Record,
}

pub struct Stored {
    pub key: String,
    pub path: PathBuf,
    pub pin: Result<Pin, PinError>,
}

#[derive(Clone)]
pub struct PinFolder {
    folder: PathBuf,
}

impl PinFolder {
    pub fn from_environment() -> Self {
        let named = std::env::var_os("MCP_BEHAVE_STATE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Self { folder: named.unwrap_or_else(|| dirs::data_dir().unwrap_or_default().join("mcp-behave/manifests")) }
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// What an audit has pinned of the server.
    pub fn manifest_of(&self, observation: &Observation) -> Result<Option<Manifest>, PinError> {
        Ok(read(&self.folder.join(format!("{}{SUFFIX}", identity::key(observation))))?
            .and_then(|pin| pin.remembered.manifest))
    }

    /// The pin of a running server. Launchers respell a command, so it is known by its code and its last words.
    pub fn of_running(&self, observation: &Observation) -> Option<Record> {
        let (own, words) = (&observation.surroundings.entry_point, observation.target.command.join(" "));
        let names_package = |name: &str| {
            own.contains(&format!("/{name}/"))
                || own.ends_with(&format!("/{name}"))
                || words
                    .split([' ', '='])
                    .any(|word| word.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('@')))
        };
        let is_its = |pin: &Pin| {
            pin.entry_point.as_ref() == Some(own)
                || pin.remembered.package.as_ref().is_some_and(|it| names_package(&it.name))
        };
        let same_words = |pin: &Pin| {
            pin.server_cmd.iter().rev().zip(words.split(' ').rev()).take_while(|(one, other)| one == other).count()
        };
        let pins = self.all().ok()?.into_iter().filter_map(|stored| stored.pin.ok());
        pins.filter(is_its).max_by_key(|pin| (same_words(pin), pin.pinned_at.clone())).map(|pin| pin.remembered)
    }

    pub(super) fn check(&self, candidate: &Candidate<'_>) -> Result<Comparison, PinError> {
        let path = self.folder.join(format!("{}{SUFFIX}", identity::key(candidate.observation)));
        let python_path = self.folder.join(format!("{}.json", python::key(candidate.as_typed.0)));
        let _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let _lock = lock_folder(&self.folder);
        self.migrate_password(candidate, &path)?;
        let found = match read(&path).and_then(|ours| ours.map_or_else(|| read(&python_path), |pin| Ok(Some(pin)))) {
            Err(PinError::Damaged { .. }) if candidate.accept => None,
            Err(PinError::Damaged { path, reason }) => {
                return Err(PinError::Damaged { path, reason: format!("{reason}; `--accept` replaces it") });
            }
            found => found?,
        };
        let python_pin = found.as_ref().filter(|pin| pin.remembered.manifest.is_none());
        let is_pythons = python_pin.is_some();
        let (comparison, next) =
            match python_pin.is_some_and(|pin| pin.manifest_sha256 == python::hash(candidate.as_typed.1)) {
                true => (candidate.compare(Some(candidate.to_record()), false).0, Some(candidate.to_record())),
                false => candidate.compare(found.map(|pin| pin.remembered), false),
            };
        if let Some(remembered) = next {
            self.write(&path, candidate, remembered)
                .map_err(|cause| PinError::Unusable { path: self.folder.clone(), cause })?;
            if is_pythons {
                // Its key is the command alone, so left here it would also claim another project's `server.py`.
                let _ = fs::remove_file(python_path);
            }
        }
        Ok(comparison)
    }

    /// Moves a pin whose command holds a password to its key without it, and takes the password off the disk.
    fn migrate_password(&self, candidate: &Candidate<'_>, path: &Path) -> Result<(), PinError> {
        let key = identity::key_with_password(candidate.observation, candidate.as_typed.0);
        let earlier = self.folder.join(format!("{key}{SUFFIX}"));
        if earlier == path || path.exists() {
            return Ok(());
        }
        let Some(pin) = read(&earlier)? else { return Ok(()) };
        let moved = self.store(path, &pin).and_then(|()| fs::remove_file(earlier));
        moved.map_err(|cause| PinError::Unusable { path: self.folder.clone(), cause })
    }

    fn store(&self, path: &Path, pin: &Pin) -> io::Result<()> {
        crate::files::replace(path, &serde_json::to_vec_pretty(pin)?, 0o600)
    }

    fn write(&self, path: &Path, candidate: &Candidate<'_>, remembered: Record) -> io::Result<()> {
        let observation = candidate.observation;
        let pin = Pin {
            format_version: FORMAT_VERSION,
            name: observation.is_named.then(|| observation.target.name.clone()),
            server_cmd: observation.target.command.clone(),
            entry_point: Some(identity::entry_point(observation)),
            pinned_at: Some(format!("{:.0}", jiff::Timestamp::now())),
            manifest_sha256: canonical::hash(&observation.manifest),
            remembered,
        };
        self.store(path, &pin)
    }

    pub fn all(&self) -> io::Result<Vec<Stored>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let stored = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            let key = name.strip_suffix(SUFFIX).or_else(|| name.strip_suffix(".json"))?.to_owned();
            let is_key = key.len() == 16 && key.bytes().all(|byte| byte.is_ascii_hexdigit());
            Some(Stored { pin: read(&path).transpose().filter(|_| is_key)?, key, path })
        };
        let mut all: Vec<Stored> = entries.flatten().filter_map(|entry| stored(entry.path())).collect();
        all.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(all)
    }
}

fn read(path: &Path) -> Result<Option<Pin>, PinError> {
    let Some(pin) = super::read::<Pin>(path, FORMAT_VERSION)? else { return Ok(None) };
    if pin.format_version > 0 && pin.remembered.manifest.is_none() {
        return Err(PinError::Damaged { path: path.to_owned(), reason: "it has no manifest".to_owned() });
    }
    // The Python tool stored commands with their secrets.
    Ok(Some(Pin { server_cmd: redact_command(&pin.server_cmd), ..pin }))
}
