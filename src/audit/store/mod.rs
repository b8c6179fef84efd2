//! Saves an audit to its folder, and loads it again.

mod migrate;
mod several;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::fs::{Access, OFlags};
use serde_json::{Value, json};

pub use self::several::{Listed, Saved};
use super::recorder::logs::{Log, Logs};
use crate::diff::canonical;
use crate::model::observation::{FORMAT_VERSION, Isolation, Observation};
use crate::text::{decode_saved, escape_control, escape_json};

const OBSERVATION: &str = "observation.json";
const MANIFEST: &str = "manifest.json";
const REQUESTS: &str = "requests.jsonl";
const TRACE: &str = "trace.log";
const MAX_OBSERVATION_BYTES: u64 = 1 << 30;
const KEPT_AUDITS: usize = 20;
/// A younger one may belong to an audit that is still running.
const MIN_AGE_TO_PRUNE: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
#[error("cannot save the audit in {}: {cause}", path.display())]
pub struct SaveError {
    path: PathBuf,
    cause: io::Error,
}

pub struct AuditFolder {
    path: PathBuf,
    /// The trace log, which stays locked for as long as an audit uses the folder.
    claim: Option<File>,
    /// Why the audit could not be saved.
    failure: OnceLock<String>,
}

impl AuditFolder {
    /// Takes the folder for one audit. If another is running in it, this one gets a numbered subfolder.
    pub fn claim(named: Option<&Path>) -> Result<Self, SaveError> {
        let first = Self::create(named)?;
        let mut folder = Self::at(first.path.clone());
        let mut number = 1;
        while !folder.try_to_claim() {
            number += 1;
            folder = Self::create(Some(&first.path.join(format!("audit-{number}"))))?;
        }
        // What an earlier audit left must not pass for the result of this one.
        for name in [OBSERVATION, MANIFEST, REQUESTS] {
            let _ = fs::remove_file(folder.path.join(name));
        }
        folder.discard_list();
        Ok(folder)
    }

    fn try_to_claim(&mut self) -> bool {
        let _turn = File::open(&self.path).ok().filter(|folder| folder.lock().is_ok());
        let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
        let log = File::options().read(true).custom_flags(flags).open(self.path.join(TRACE));
        if log.is_ok_and(|log| matches!(log.try_lock(), Err(fs::TryLockError::WouldBlock))) {
            return false;
        }
        self.claim = self.new_file(TRACE).inspect(|log| drop(log.try_lock())).ok();
        true
    }

    fn at(path: PathBuf) -> Self {
        Self { path, claim: None, failure: OnceLock::new() }
    }

    /// The folder that the user named, or a new private one.
    pub fn create(named: Option<&Path>) -> Result<Self, SaveError> {
        let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        let new_in = |parent: &Path, prefix: &str| {
            make(parent)?;
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let started = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
            let name = format!("{prefix}{started}-");
            let folder = tempfile::Builder::new().prefix(&name).permissions(private).tempdir_in(parent)?;
            prune(parent, prefix);
            Ok::<_, io::Error>(folder.keep())
        };
        let Some(path) = named else {
            let in_cache = dirs::cache_dir().and_then(|cache| new_in(&cache.join("mcp-behave/audits"), "").ok());
            let temporary = std::env::temp_dir();
            let folder = in_cache.map_or_else(|| new_in(&temporary, "mcp-behave-audit-"), Ok);
            return folder.map(Self::at).map_err(|cause| SaveError { path: temporary, cause });
        };
        let writable = make(path).and_then(|()| Ok(rustix::fs::access(path, Access::WRITE_OK)?));
        writable.map_err(|cause| SaveError { path: path.to_owned(), cause })?;
        Ok(Self::at(path.to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    pub(super) fn logs(&self) -> Logs {
        // An earlier attempt at this audit may have written to it.
        let emptied = |mut log: &File| log.set_len(0).and_then(|()| log.rewind()).and_then(|()| log.try_clone());
        let trace = self.claim.as_ref().map_or_else(|| self.new_file(TRACE), emptied);
        let log = |name| Log::new(name, self.new_file(name));
        Logs { trace: Log::new(TRACE, trace), transcript: log("transcript.jsonl"), stderr: log("stderr.log") }
    }

    pub fn save(&self, observation: &Observation) -> Result<(), SaveError> {
        self.write_all(observation).inspect_err(|error| drop(self.failure.set(error.to_string())))
    }

    fn write_all(&self, observation: &Observation) -> Result<(), SaveError> {
        let mut manifest = json!({
            "server_cmd": observation.target.command,
            "manifest_sha256": canonical::hash(&observation.manifest),
        });
        if let (Value::Object(head), Value::Object(rest)) = (&mut manifest, json!(observation.manifest)) {
            head.extend(rest);
        }
        self.write(MANIFEST, |file| writeln!(file, "{}", escape_json(&format!("{manifest:#}"))))?;
        let line = |request| escape_json(&json!(request).to_string());
        self.write(REQUESTS, |file| {
            observation.requests.iter().try_for_each(|request| writeln!(file, "{}", line(request)))
        })?;
        self.write(OBSERVATION, |file| Ok(serde_json::to_writer(file, observation)?))
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), SaveError> {
        let path = self.path.join(name);
        let written =
            self.new_file(name).map(BufWriter::new).and_then(|mut file| fill(&mut file).and_then(|()| file.flush()));
        written.inspect_err(|_| drop(fs::remove_file(&path))).map_err(|cause| SaveError { path, cause })
    }

    /// Never follows a symlink that someone left in a shared folder.
    fn new_file(&self, name: &str) -> io::Result<File> {
        let path = self.path.join(name);
        let _ = fs::remove_file(&path);
        File::options().write(true).create_new(true).mode(0o600).open(&path)
    }
}

fn prune(parent: &Path, prefix: &str) {
    let is_audit = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.to_str().and_then(|name| name.strip_prefix(prefix)).is_some_and(|rest| rest.starts_with("20"))
    };
    let mut audits: Vec<fs::DirEntry> = fs::read_dir(parent).into_iter().flatten().flatten().filter(is_audit).collect();
    audits.sort_by_key(fs::DirEntry::file_name);
    for audit in audits.iter().rev().skip(KEPT_AUDITS) {
        let age = audit.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > MIN_AGE_TO_PRUNE) {
            let _ = fs::remove_dir_all(audit.path());
        }
    }
}

pub fn load(folder: &Path) -> anyhow::Result<Observation> {
    let path = if folder.is_file() { folder.to_owned() } else { folder.join(OBSERVATION) };
    ensure!(folder.exists(), "{} does not exist", folder.display());
    ensure!(path.exists(), "{} holds no finished audit: it has no {OBSERVATION}", folder.display());
    let unreadable = || format!("cannot read {}", path.display());
    let mut bytes = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(MAX_OBSERVATION_BYTES).read_to_end(&mut bytes))
        .with_context(unreadable)?;
    let is_whole = (bytes.len() as u64) < MAX_OBSERVATION_BYTES;
    ensure!(is_whole, "{} is over {} MiB", path.display(), MAX_OBSERVATION_BYTES >> 20);
    let text = decode_saved(&bytes).with_context(unreadable)?;

    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let invalid = |error: serde_json::Error| {
        let advice = "\nhelp: name the folder that an audit was saved in, as with `--out-dir`";
        anyhow::anyhow!("{} is not a saved audit: {}{advice}", path.display(), escape_control(&error.to_string()))
    };
    let version = serde_json::from_str::<Versioned>(&text).map_err(invalid)?.format_version;
    ensure!(version <= FORMAT_VERSION, "{} has format {version}, which needs a newer mcp-behave", path.display());
    let mut observation: Observation = serde_json::from_str(&text).map_err(invalid)?;
    let Observation { events, breaches, requests, flows, .. } = &observation;
    let steps = events.iter().map(|event| event.step).chain(breaches.iter().map(|breach| breach.step));
    let steps = steps.chain(requests.iter().map(|request| request.step)).chain(flows.iter().map(|flow| flow.step));
    let has_begun = !observation.steps.is_empty() || observation.isolation == Isolation::NotRun;
    let is_whole = has_begun && steps.max().is_none_or(|last| last < observation.steps.len());
    ensure!(is_whole, "{} is damaged: some of its steps are missing", path.display());
    if version == 1 {
        migrate::from_format_1(&mut observation);
    }
    if version <= 2 {
        migrate::from_format_2(&mut observation);
    }
    Ok(observation)
}
