//! Imports files of reports: once, or as they appear in a folder.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};

use super::Log;
use super::intake::Submission;
use super::store::{Store, StoreError};
use crate::report::push::{self, MAX_FILE_BYTES, ServerDetails};
use crate::text::counted;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long to wait for a file that ends in the middle of a value, though no one has it open.
const MAX_UNFINISHED_WAIT: Duration = Duration::from_secs(10);
const IMPORTED: &str = "imported";
const REJECTED: &str = "rejected";

/// The audits of a file. A bad line spoils no other.
#[derive(Default)]
pub struct Contents {
    submissions: Vec<Submission>,
    pub problems: Vec<String>,
    is_unfinished: bool,
}

impl Contents {
    pub fn of(file: &Path) -> Self {
        let text = match crate::files::read_text(file, MAX_FILE_BYTES) {
            Ok(text) => text,
            Err(error) => return Self { problems: vec![error.to_string()], ..Self::default() },
        };
        let mut contents = Self::default();
        for payload in push::payloads(&text, &ServerDetails::default()) {
            contents.is_unfinished = payload.as_ref().is_err_and(|error| error.is_unfinished);
            let read = payload
                .map_err(|error| error.to_string())
                .and_then(|body| Submission::of(body).map_err(|refusal| refusal.to_string()));
            match read {
                Ok(submission) => contents.submissions.push(submission),
                Err(problem) => contents.problems.push(problem),
            }
        }
        contents
    }

    /// Returns a summary, as in "2 audits, 1 already stored".
    pub async fn store(&self, store: &Store, file: &Path) -> Result<String, StoreError> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let mut known = 0;
        for submission in &self.submissions {
            known += usize::from(store.ingest(submission, &name).await?.duplicate);
        }
        let remark = if known > 0 { format!(", {known} already stored") } else { String::new() };
        Ok(counted(self.submissions.len(), "audit") + &remark)
    }
}

pub struct Inbox {
    folder: PathBuf,
    deletes: bool,
    log: Log,
    events: OwnedFd,
    /// The files that are not yet closed, and whether they were written to. A new hard link is never closed.
    open: HashMap<OsString, bool>,
    /// How each file was when it last changed, and when that was.
    seen: HashMap<OsString, (FileStamp, Instant)>,
    /// The files that could be neither moved nor deleted.
    stuck: HashSet<FileStamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileStamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl FileStamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { inode: file.ino(), bytes: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
    }
}

impl Inbox {
    pub fn at(folder: &Path, deletes: bool, log: Log) -> anyhow::Result<Self> {
        let watch = || {
            fs::create_dir_all(folder)?;
            let events = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC)?;
            inotify::add_watch(&events, folder, WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE)?;
            std::io::Result::Ok(events)
        };
        let events = watch().with_context(|| format!("cannot watch {}", folder.display()))?;
        let (open, seen, stuck) = Default::default();
        Ok(Self { folder: folder.to_owned(), deletes, log, events, open, seen, stuck })
    }

    /// It lists the folder each time, since a network file system sends no events.
    pub async fn watch(mut self, store: Store) {
        loop {
            self.track_writers();
            for (name, stamp, since) in self.stable_files() {
                if let Err(error) = self.import(&name, stamp, since, &store).await {
                    (self.log)(&format!("{} will be retried: {error}", name.display()));
                    tokio::time::sleep(POLL_INTERVAL * 4).await;
                    break;
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn track_writers(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = events.next() {
            match event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned()) {
                Some(name) if event.events().contains(ReadFlags::CLOSE_WRITE) => _ = self.open.remove(&name),
                Some(name) => _ = self.open.insert(name, event.events().contains(ReadFlags::MODIFY)),
                // Events were lost.
                None => self.open.clear(),
            }
        }
    }

    /// The files that have not changed since the last poll, and that no one is writing.
    fn stable_files(&mut self) -> Vec<(OsString, FileStamp, Instant)> {
        let is_a_report = |path: &PathBuf| {
            let is_hidden = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
            let ending = path.extension().unwrap_or_default();
            !is_hidden && (ending.eq_ignore_ascii_case("json") || ending.eq_ignore_ascii_case("jsonl"))
        };
        let before = std::mem::take(&mut self.seen);
        let mut stable = Vec::new();
        for path in
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_a_report)
        {
            let (Some(name), Some(stamp)) = (path.file_name(), FileStamp::of(&path)) else { continue };
            let since = before.get(name).filter(|(known, _)| *known == stamp).map(|(_, since)| *since);
            self.seen.insert(name.to_owned(), (stamp, since.unwrap_or_else(Instant::now)));
            // A shell opens an empty file for an audit that is still running.
            let is_open = self.open.get(name).is_some_and(|was_written| *was_written || stamp.bytes == 0);
            let is_free = !is_open && !self.stuck.contains(&stamp);
            stable.extend(since.filter(|_| is_free).map(|since| (name.to_owned(), stamp, since)));
        }
        self.open.retain(|name, _| self.seen.contains_key(name));
        stable.sort_by(|one, other| one.0.cmp(&other.0));
        stable
    }

    async fn import(
        &mut self,
        name: &OsStr,
        stamp: FileStamp,
        since: Instant,
        store: &Store,
    ) -> Result<(), StoreError> {
        let path = self.folder.join(name);
        let contents = tokio::task::block_in_place(|| Contents::of(&path));
        if contents.is_unfinished && since.elapsed() < MAX_UNFINISHED_WAIT {
            return Ok(());
        }
        let stored = contents.store(store, &path).await?;
        if FileStamp::of(&path) != Some(stamp) {
            // It grew meanwhile. What is stored of it will not be stored again.
            return Ok(());
        }
        let (done, outcome) = match &contents.problems[..] {
            [] if self.deletes => (fs::remove_file(&path), format!("imported {stored}")),
            [] => (self.move_to(IMPORTED, name).map(drop), format!("imported {stored}")),
            problems => {
                let explain =
                    |moved: PathBuf| fs::write(moved.with_added_extension("reason"), problems.join("\n") + "\n");
                (
                    self.move_to(REJECTED, name).and_then(explain),
                    format!("imported {stored}; rejected: {}", problems[0]),
                )
            }
        };
        (self.log)(&format!("{}: {outcome}", name.display()));
        if let Err(error) = done {
            self.stuck.insert(stamp);
            (self.log)(&format!("{} cannot be moved aside: {error}", name.display()));
        }
        Ok(())
    }

    /// Never over an earlier file of the same name.
    fn move_to(&self, folder: &str, name: &OsStr) -> std::io::Result<PathBuf> {
        let folder = self.folder.join(folder);
        fs::create_dir_all(&folder)?;
        let numbered = (2..).map(|number| folder.join(format!("{number}-{}", name.display())));
        let mut places = [folder.join(name)].into_iter().chain(numbered);
        let place = places.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        fs::rename(self.folder.join(name), &place).map(|()| place)
    }
}
