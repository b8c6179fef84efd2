//! The folder of a saved audit.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::model::canonical;
use crate::model::observation::{FORMAT_VERSION, Observation};
use crate::model::text::{decode_saved, inert, inert_json};

const OBSERVATION: &str = "observation.json";
const MANIFEST: &str = "manifest.json";
const REQUESTS: &str = "requests.jsonl";
const LARGEST_LOG: usize = 256 << 20;
const LARGEST_OBSERVATION: u64 = 1 << 30;
const KEPT_AUDITS: usize = 20;
/// A younger one may belong to an audit that is still running.
const KEPT_AT_LEAST: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
#[error("cannot save the audit in {}: {cause}", path.display())]
pub struct SaveError {
    path: PathBuf,
    cause: io::Error,
}

pub struct AuditFolder(PathBuf);

impl AuditFolder {
    /// The folder that the user named, or a new private one.
    pub fn create(named: Option<&Path>) -> Result<Self, SaveError> {
        let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        let new_in = |parent: &Path, prefix: &str| {
            make(parent)?;
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let started = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
            let folder = tempfile::Builder::new()
                .prefix(&format!("{prefix}{started}-"))
                .permissions(private)
                .tempdir_in(parent)?;
            prune(parent, prefix);
            Ok::<_, io::Error>(folder.keep())
        };
        let Some(path) = named else {
            let in_cache = dirs::cache_dir().and_then(|cache| new_in(&cache.join("mcp-behave/audits"), "").ok());
            let temporary = std::env::temp_dir();
            let folder = in_cache.map_or_else(|| new_in(&temporary, "mcp-behave-audit-"), Ok);
            return folder.map(Self).map_err(|cause| SaveError { path: temporary, cause });
        };
        make(path).map_err(|cause| SaveError { path: path.to_owned(), cause })?;
        // What an earlier audit left must not pass for the result of this one.
        for name in [OBSERVATION, MANIFEST, REQUESTS] {
            let _ = fs::remove_file(path.join(name));
        }
        Ok(Self(path.to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn logs(&self) -> Result<Logs, SaveError> {
        let log = |name| Ok(Log { name, file: self.new_file(name)?, bytes: 0, problem: None });
        Ok(Logs { trace: log("trace.log")?, transcript: log("transcript.jsonl")?, stderr: log("stderr.log")? })
    }

    pub(super) fn save(&self, observation: &Observation) -> Result<(), SaveError> {
        let mut manifest = json!({
            "server_cmd": observation.target.command,
            "manifest_sha256": canonical::hash(&observation.manifest),
        });
        if let (Value::Object(head), Value::Object(rest)) = (&mut manifest, json!(observation.manifest)) {
            head.extend(rest);
        }
        self.write(MANIFEST, |file| writeln!(file, "{}", inert_json(&format!("{manifest:#}"))))?;
        let line = |request| inert_json(&json!(request).to_string());
        self.write(REQUESTS, |file| {
            observation.requests.iter().try_for_each(|request| writeln!(file, "{}", line(request)))
        })?;
        self.write(OBSERVATION, |file| Ok(serde_json::to_writer(file, observation)?))
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), SaveError> {
        let mut file = self.new_file(name)?;
        fill(&mut file).and_then(|()| file.flush()).map_err(|cause| SaveError { path: self.0.join(name), cause })
    }

    /// Never through a link that someone left in a shared folder.
    fn new_file(&self, name: &str) -> Result<BufWriter<File>, SaveError> {
        let path = self.0.join(name);
        let _ = fs::remove_file(&path);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
        file.map(|file| BufWriter::with_capacity(1 << 16, file)).map_err(|cause| SaveError { path, cause })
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
        let age = audit.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_AT_LEAST) {
            let _ = fs::remove_dir_all(audit.path());
        }
    }
}

pub fn load(folder: &Path) -> anyhow::Result<Observation> {
    use anyhow::{Context, ensure};
    let path = if folder.is_file() { folder.to_owned() } else { folder.join(OBSERVATION) };
    ensure!(folder.exists(), "{} does not exist", folder.display());
    ensure!(path.exists(), "{} holds no finished audit: it has no {OBSERVATION}", folder.display());
    let unreadable = || format!("cannot read {}", path.display());
    let mut bytes = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(LARGEST_OBSERVATION).read_to_end(&mut bytes))
        .with_context(unreadable)?;
    ensure!((bytes.len() as u64) < LARGEST_OBSERVATION, "{} is over {} MiB", path.display(), LARGEST_OBSERVATION >> 20);
    let text = decode_saved(&bytes).with_context(unreadable)?;

    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let invalid = |error: serde_json::Error| {
        let advice = "\nhelp: name the folder that an audit was saved in, as with `--out-dir`";
        anyhow::anyhow!("{} is no saved audit: {}{advice}", path.display(), inert(&error.to_string()))
    };
    let version = serde_json::from_str::<Versioned>(&text).map_err(invalid)?.format_version;
    ensure!(version <= FORMAT_VERSION, "{} has format {version}, which needs a newer mcp-behave", path.display());
    let observation: Observation = serde_json::from_str(&text).map_err(invalid)?;
    let steps = observation.events.iter().map(|it| it.step).chain(observation.breaches.iter().map(|it| it.step));
    let steps =
        steps.chain(observation.requests.iter().map(|it| it.step)).chain(observation.flows.iter().map(|it| it.step));
    let is_whole = !observation.steps.is_empty() && steps.max().is_none_or(|last| last < observation.steps.len());
    ensure!(is_whole, "{} is damaged: some of its steps are missing", path.display());
    Ok(observation)
}

pub(super) struct Logs {
    pub trace: Log,
    pub transcript: Log,
    pub stderr: Log,
}

impl Logs {
    /// Says which logs are not whole.
    pub fn finish(&mut self) -> impl Iterator<Item = String> {
        [&mut self.trace, &mut self.transcript, &mut self.stderr].into_iter().filter_map(|log| {
            let problem = log.file.flush().err().map(|error| error.to_string()).or(log.problem.take())?;
            Some(format!("the saved {} is cut short: {problem}", log.name))
        })
    }
}

pub(super) struct Log {
    name: &'static str,
    file: BufWriter<File>,
    bytes: usize,
    problem: Option<String>,
}

impl Log {
    pub fn write(&mut self, line: &str) {
        self.bytes += line.len() + 1;
        if self.bytes > LARGEST_LOG {
            self.problem.get_or_insert_with(|| format!("it reached {} MiB", LARGEST_LOG >> 20));
        } else if let Err(error) = writeln!(self.file, "{line}") {
            self.problem = Some(error.to_string());
        }
    }
}
