//! Lets an interrupted batch resume. Each server has a folder, which holds marker files until the batch is done.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::Args;
use crate::audit::store::{self, AuditFolder};
use crate::cli::fleet::folder_name;
use crate::configs::Entry;
use crate::model::observation::Observation;
use crate::text::sha256;

/// Holds a hash of what is audited, and how.
const STARTED_MARKER: &str = "batch.begun";
/// Holds a hash of the dashboard's address.
const PUSHED_MARKER: &str = "batch.pushed";
/// An older audit is not reused, since the server may have been updated.
const MAX_AGE: Duration = Duration::from_secs(86_400);

pub struct Ledger {
    folder: PathBuf,
    /// For each entry, its folder and its hash.
    servers: Vec<(PathBuf, String)>,
}

impl Ledger {
    pub fn of(args: &Args, entries: &[Entry]) -> anyhow::Result<Self> {
        let of_this_list = || {
            let name = sha256(std::path::absolute(&args.list).ok()?.as_os_str().as_encoded_bytes());
            Some(dirs::cache_dir()?.join("mcp-behave/batches").join(&name[..16]))
        };
        let folder = args.fleet.out_dir().map(Path::to_owned).or_else(of_this_list);
        let folder = folder.context("there is no home folder to save the audits in; use `--out-dir`")?;
        let (settings_key, mut namesakes) = (args.fleet.settings_key()?, HashMap::new());
        let mut server = |entry: &Entry| {
            let number = namesakes.entry(entry.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let suffix = sha256(format!("{number} {}", entry.name));
            (
                folder.join(format!("{}-{}", folder_name(&entry.name), &suffix[..8])),
                sha256(entry.identity() + &settings_key),
            )
        };
        Ok(Self { servers: entries.iter().map(&mut server).collect(), folder })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn has_marker(&self, at: usize, name: &str, content: &str) -> bool {
        let path = self.servers[at].0.join(name);
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        let age = modified.map(|time| time.elapsed().unwrap_or_default());
        age.is_some_and(|age| age < MAX_AGE) && fs::read_to_string(path).is_ok_and(|text| text == content)
    }

    /// `None` for an audit that was cut off, whose observation does not load.
    pub fn finished(&self, at: usize) -> Option<Observation> {
        let (folder, hash) = &self.servers[at];
        self.has_marker(at, STARTED_MARKER, hash).then(|| store::load(folder).ok()).flatten()
    }

    pub fn begin(&self, at: usize) -> anyhow::Result<AuditFolder> {
        let (path, hash) = &self.servers[at];
        self.remove_markers(at);
        let folder = AuditFolder::claim(Some(path))?;
        fs::write(path.join(STARTED_MARKER), hash).with_context(|| format!("cannot write in {}", path.display()))?;
        Ok(folder)
    }

    pub fn was_pushed(&self, at: usize, endpoint: &url::Url) -> bool {
        self.has_marker(at, PUSHED_MARKER, &sha256(endpoint.as_str()))
    }

    /// A failure is ignored: without the marker, the report is only pushed again.
    pub fn mark_pushed(&self, at: usize, endpoint: &url::Url) {
        let _ = fs::write(self.servers[at].0.join(PUSHED_MARKER), sha256(endpoint.as_str()));
    }

    /// Removes all markers, so that the next batch starts afresh.
    pub fn close(&self) {
        (0..self.servers.len()).for_each(|at| self.remove_markers(at));
    }

    fn remove_markers(&self, at: usize) {
        for name in [STARTED_MARKER, PUSHED_MARKER] {
            let _ = fs::remove_file(self.servers[at].0.join(name));
        }
    }
}
