//! The denials of all guards, as private JSON lines.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::denial::Denial;
use crate::text::escape_json;

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;
const OLDER_FILES: usize = 3;
/// In this time a denial is written once, and a guard writes at most so many. A server must not flood others out.
const PERIOD: Duration = Duration::from_secs(600);
const MAX_RECORDS_PER_PERIOD: usize = 500;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub server: String,
    /// With its secrets redacted.
    pub command: Vec<String>,
    pub policy: PathBuf,
    /// Whether other servers may have the same policy.
    pub is_policy_shared: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    format_version: u32,
    pub at: String,
    #[serde(flatten)]
    pub denial: Denial,
    #[serde(flatten)]
    pub source: Source,
}

pub struct Log {
    files: Vec<PathBuf>,
    recent: Mutex<HashMap<String, Instant>>,
}

fn older(file: &Path, age: usize) -> PathBuf {
    if age == 0 { file.to_owned() } else { file.with_added_extension(age.to_string()) }
}

fn open(file: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(file)
}

impl Log {
    /// Each record goes to each file.
    pub fn open(files: Vec<PathBuf>) -> anyhow::Result<Self> {
        files
            .iter()
            .try_for_each(|file| open(file).map(drop).with_context(|| format!("cannot write {}", file.display())))?;
        Ok(Self { files, recent: Mutex::default() })
    }

    /// With those that rotation makes.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().flat_map(|file| (0..=OLDER_FILES).map(|age| older(file, age)))
    }

    /// Returns whether it was written.
    pub fn add(&self, denial: &Denial, source: &Source) -> io::Result<bool> {
        let mut recent = self.recent.lock();
        recent.retain(|_, at| at.elapsed() < PERIOD);
        // What `guard allow` never grants is what matters most, and so has room of its own.
        let room = MAX_RECORDS_PER_PERIOD * if denial.kind.list().is_some() { 1 } else { 2 };
        if recent.contains_key(&denial.id) || recent.len() >= room {
            return Ok(false);
        }
        recent.insert(denial.id.clone(), Instant::now());
        let (at, denial, source) = (format!("{:.0}", jiff::Timestamp::now()), denial.clone(), source.clone());
        let record = serde_json::to_string(&Record { format_version: FORMAT_VERSION, at, denial, source })?;
        self.files.iter().try_for_each(|file| append(file, &(escape_json(&record) + "\n"))).map(|()| true)
    }

    /// Oldest first, and how many lines could not be read.
    pub fn read(file: &Path) -> anyhow::Result<(Vec<Record>, usize)> {
        let (mut records, mut unreadable) = (Vec::new(), 0);
        for file in (0..=OLDER_FILES).rev().map(|age| older(file, age)).filter(|file| file.exists()) {
            let text = crate::files::read_text(&file, crate::files::MAX_FILE_BYTES);
            for line in text
                .with_context(|| format!("cannot read {}", file.display()))?
                .lines()
                .filter(|line| !line.trim().is_empty())
            {
                match serde_json::from_str::<Record>(line).ok().filter(|record| record.format_version <= FORMAT_VERSION)
                {
                    Some(record) => records.push(record),
                    None => unreadable += 1,
                }
            }
        }
        Ok((records, unreadable))
    }
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    let mut file = open(path)?;
    // Several guards share the file, and one of them rotates it.
    let _ = file.lock();
    file.write_all(line.as_bytes())?;
    if path.metadata().is_ok_and(|current| current.len() > MAX_FILE_BYTES) {
        for age in (0..OLDER_FILES).rev().filter(|age| older(path, *age).exists()) {
            fs::rename(older(path, age), older(path, age + 1))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::denial::Refusal;

    fn denial(id: usize, kind: Refusal, bytes: usize) -> Denial {
        Denial {
            id: id.to_string(),
            kind,
            object: "x".repeat(bytes),
            reason: String::new(),
            tool: None,
            observed: false,
        }
    }

    #[test]
    fn a_flood_is_cut_off_and_leaves_room_for_a_tripwire() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::open(vec![folder.path().join("log")]).unwrap();
        let add = |id, kind| log.add(&denial(id, kind, 1), &Source::default()).unwrap();
        assert_eq!([add(0, Refusal::Read), add(0, Refusal::Read)], [true, false]);
        assert_eq!((1..2_000).filter(|id| add(*id, Refusal::Read)).count(), MAX_RECORDS_PER_PERIOD - 1);
        assert!(add(2_000, Refusal::Credential));
    }

    #[test]
    fn the_oldest_records_are_rotated_out() {
        let folder = tempfile::tempdir().unwrap();
        let (file, large) = (folder.path().join("log.jsonl"), MAX_FILE_BYTES as usize);
        let log = Log::open(vec![file.clone()]).unwrap();
        (0..5).for_each(|id| _ = log.add(&denial(id, Refusal::Read, large), &Source::default()).unwrap());
        let ids: Vec<String> = Log::read(&file).unwrap().0.into_iter().map(|record| record.denial.id).collect();
        assert_eq!(ids, ["2", "3", "4"]);
    }
}
