//! Remembers each server's manifest, so that a later change is seen.

mod python;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::canonical;
use crate::model::manifest::Manifest;
use crate::model::observation::{Observation, Package, PinCheck};
use crate::model::secret_values::redact_command;
use crate::model::text::{decode_saved, sha256};

const FORMAT_VERSION: u32 = 1;
const SUFFIX: &str = ".pin.json";
const LARGEST_PIN: u64 = 256 << 20;

/// What makes two audits be of the same server.
pub struct Identity {
    /// With its secrets redacted, so that a new key is no new server.
    command: Vec<String>,
    entry_point: String,
    package: Option<Package>,
}

impl Identity {
    pub fn of(observation: &Observation) -> Self {
        let package = observation.package.clone();
        let entry_point = package.as_ref().map(|package| format!("{}:{}", package.registry, package.name));
        let entry_point = entry_point.unwrap_or_else(|| observation.surroundings.entry_point.clone());
        Self { command: observation.target.command.clone(), entry_point, package }
    }

    /// A package is the same server in every version, so the word that names it counts only by that name.
    fn key(&self) -> String {
        let plain = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
        let names_package = |word: &str| {
            self.package.as_ref().is_some_and(|package| {
                let is_file =
                    package.is_local && [".tgz", ".tar.gz", ".whl"].iter().any(|ending| word.ends_with(ending));
                is_file
                    || plain(word).split_once(&plain(&package.name)).is_some_and(|(before, after)| {
                        (before.is_empty() || before.ends_with('='))
                            && after.chars().next().is_none_or(|it| "@=<>~![".contains(it))
                    })
            })
        };
        let words: Vec<&String> = self.command.iter().filter(|word| !names_package(word)).collect();
        sha256(json!([words, self.entry_point]).to_string())[..16].to_owned()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Pin {
    /// 0 for a pin of the Python tool, which has only the command and its own hash.
    #[serde(default)]
    pub format_version: u32,
    pub server_cmd: Vec<String>,
    pub entry_point: Option<String>,
    pub package: Option<Package>,
    pub pinned_at: Option<String>,
    pub manifest_sha256: String,
    pub manifest: Option<Manifest>,
}

#[derive(Debug, thiserror::Error)]
pub enum PinError {
    #[error("{} is damaged ({reason}); `--accept` replaces it", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format {version}, which needs a newer mcp-behave", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("cannot use {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: io::Error },
}

impl PinError {
    /// Whether there is a pin that could not be read.
    pub fn is_damage(&self) -> bool {
        !matches!(self, Self::Unusable { path, .. } if !path.is_file())
    }
}

pub struct Stored {
    pub key: String,
    pub path: PathBuf,
    pub pin: Result<Pin, PinError>,
}

pub struct PinStore {
    folder: PathBuf,
}

impl PinStore {
    pub fn from_environment() -> Self {
        let named = std::env::var_os("MCP_BEHAVE_STATE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Self::at(named.unwrap_or_else(|| dirs::data_dir().unwrap_or_default().join("mcp-behave/manifests")))
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Compares, and pins what is new or accepted. `as_typed` is the command and the manifest before redaction, as the
    /// Python tool would have hashed them. Also returns the pinned package, if it was another.
    pub fn check(
        &self,
        identity: &Identity,
        manifest: &Manifest,
        as_typed: (&[String], &Manifest),
        accept: bool,
    ) -> Result<(PinCheck, Option<Package>), PinError> {
        let path = self.folder.join(format!("{}{SUFFIX}", identity.key()));
        let python_path = self.folder.join(format!("{}.json", python::key(as_typed.0)));
        let _lock = self.lock();
        let found = match read(&path).and_then(|ours| ours.map_or_else(|| read(&python_path), |pin| Ok(Some(pin)))) {
            Err(PinError::Damaged { .. }) if accept => None,
            found => found?,
        };
        let is_pythons = found.as_ref().is_some_and(|pin| pin.manifest.is_none());
        let other_package =
            found.as_ref().and_then(|pin| pin.package.clone()).filter(|it| Some(it) != identity.package.as_ref());
        let check = match found {
            None => PinCheck::Created,
            Some(Pin { manifest: Some(pinned), .. }) if canonical::hash(&pinned) == canonical::hash(manifest) => {
                PinCheck::Unchanged
            }
            Some(Pin { manifest: None, manifest_sha256, .. }) if manifest_sha256 == python::hash(as_typed.1) => {
                PinCheck::Unchanged
            }
            Some(Pin { manifest: pinned, .. }) => PinCheck::Changed { pinned: pinned.map(Box::new), accepted: accept },
        };
        let is_upgrade =
            other_package.as_ref().zip(identity.package.as_ref()).is_some_and(|(old, new)| old.version != new.version);
        let is_due = match check {
            PinCheck::Unchanged => is_pythons || is_upgrade || (accept && other_package.is_some()),
            PinCheck::Changed { accepted, .. } => accepted,
            _ => true,
        };
        if is_due {
            self.write(&path, identity, manifest)
                .map_err(|cause| PinError::Unusable { path: self.folder.clone(), cause })?;
            if is_pythons {
                // Its key is the command alone, so left here it would also claim another project's `server.py`.
                let _ = fs::remove_file(python_path);
            }
        }
        let is_settled = accept && check == PinCheck::Unchanged;
        Ok((check, other_package.filter(|_| !is_settled)))
    }

    /// Makes audits that run side by side take turns. Where locking fails, writes are still atomic.
    fn lock(&self) -> Option<fs::File> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).ok()?;
        fs::File::open(&self.folder).ok().filter(|folder| folder.lock().is_ok())
    }

    fn write(&self, path: &Path, identity: &Identity, manifest: &Manifest) -> io::Result<()> {
        let pin = Pin {
            format_version: FORMAT_VERSION,
            server_cmd: identity.command.clone(),
            entry_point: Some(identity.entry_point.clone()),
            package: identity.package.clone(),
            pinned_at: Some(format!("{:.0}", jiff::Timestamp::now())),
            manifest_sha256: canonical::hash(manifest),
            manifest: Some(manifest.clone()),
        };
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&serde_json::to_vec_pretty(&pin)?)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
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
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default)]
        format_version: u32,
    }
    fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
        serde_json::from_str(text).map_err(|error| error.to_string())
    }
    let damaged = |reason: String| PinError::Damaged { path: path.to_owned(), reason };
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_PIN) {
        return Err(damaged(format!("it is over {} MiB", LARGEST_PIN >> 20)));
    }
    let bytes = match fs::read(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        bytes => bytes.map_err(|cause| PinError::Unusable { path: path.to_owned(), cause })?,
    };
    let text = decode_saved(&bytes).map_err(|error| damaged(error.to_string()))?;
    let version = parse::<Versioned>(&text).map_err(damaged)?.format_version;
    if version > FORMAT_VERSION {
        return Err(PinError::Newer { path: path.to_owned(), version });
    }
    let mut pin: Pin = parse(&text).map_err(damaged)?;
    if version > 0 && pin.manifest.is_none() {
        return Err(damaged("it has no manifest".to_owned()));
    }
    // The Python tool stored commands with their secrets.
    pin.server_cmd = redact_command(&pin.server_cmd);
    Ok(Some(pin))
}
