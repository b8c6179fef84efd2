//! Reads what `/proc` says of a sandbox's processes, and of no others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{Dir, Mode, OFlags};

use crate::text::lossy;

/// Enough for a typical server's threads, and well below the limit on open files.
const MAX_OPEN_FILES: usize = 48;

pub struct Processes {
    folder: OwnedFd,
    open_files: RefCell<BTreeMap<String, File>>,
    reaper: u32,
    /// The first process of the program that was started last.
    pub program: u32,
}

#[derive(Default)]
pub struct Usage {
    pub processes: u64,
    pub threads: u64,
    pub memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub process: u32,
    pub is_detached: bool,
    pub is_asleep: bool,
    /// Rises each time that the thread has run.
    pub switches: u64,
}

impl Processes {
    pub fn new(folder: OwnedFd, reaper: u32) -> Self {
        Self { folder, open_files: RefCell::default(), reaper, program: 0 }
    }

    /// Leaves out the tracer and the sandbox's own stages, the last of which wakes often to check the limits.
    pub fn below_stages(mut self) -> Self {
        let names = [self.read("self/comm"), Some("strace\n".to_owned())];
        while let Some(stage) = self.all().next().filter(|id| names.contains(&self.read(&format!("{id}/comm")))) {
            self.reaper = stage;
        }
        self
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for status in self.all().filter_map(|process| self.read_from_live_thread(process, "status", "\nRssAnon:")) {
            usage.processes += 1;
            usage.threads += number(&status, "\nThreads:");
            usage.memory_bytes += (number(&status, "\nRssAnon:") + number(&status, "\nRssShmem:")) << 10;
        }
        usage
    }

    /// Slower than `usage`, which counts what forked processes share once for each of them.
    pub fn proportional_memory(&self) -> u64 {
        let summaries =
            self.all().filter_map(|process| self.read_from_live_thread(process, "smaps_rollup", "\nPss_Anon:"));
        summaries.map(|summary| (number(&summary, "\nPss_Anon:") + number(&summary, "\nPss_Shmem:")) << 10).sum()
    }

    /// Once its main thread has ended, a process's own files say nothing of its memory.
    fn read_from_live_thread(&self, process: u32, file: &str, wanted: &str) -> Option<String> {
        let own = self.read(&format!("{process}/{file}"));
        if own.as_ref().is_some_and(|text| text.contains(wanted)) {
            return own;
        }
        self.read_per_thread(process, file).find(|text| text.contains(wanted)).or(own)
    }

    fn read_per_thread(&self, process: u32, file: &str) -> impl Iterator<Item = String> {
        self.ids(&format!("{process}/task")).filter_map(move |id| self.read(&format!("{process}/task/{id}/{file}")))
    }

    /// Every live thread but the reaper's, by id.
    pub fn threads(&self) -> BTreeMap<u32, Thread> {
        let ids = self.all().flat_map(|process| self.ids(&format!("{process}/task")).map(move |id| (process, id)));
        ids.filter_map(|(process, id)| Some((id, self.thread(process, id)?))).collect()
    }

    /// `None` once it has ended.
    pub fn thread(&self, process: u32, id: u32) -> Option<Thread> {
        let status = self.read_keeping_open(format!("{process}/task/{id}/status"))?;
        let state = field(&status, "\nState:").filter(|state| !["Z", "X"].contains(state))?;
        let switches = number(&status, "\nvoluntary_ctxt_switches:") + number(&status, "\nnonvoluntary_ctxt_switches:");
        let is_detached = number(&status, "\nPPid:") == u64::from(self.reaper) && process != self.program;
        Some(Thread { process, is_detached, is_asleep: state == "S", switches })
    }

    /// In a pid namespace, all but the reaper. On the host, the reaper's descendants.
    fn all(&self) -> std::vec::IntoIter<u32> {
        if self.reaper == 1 {
            return self.ids(".").filter(|id| *id != self.reaper).collect::<Vec<_>>().into_iter();
        }
        let mut found = vec![self.reaper];
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            let lists = self.read_per_thread(parent, "children");
            lists.for_each(|list| found.extend(list.split_whitespace().flat_map(str::parse::<u32>)));
            next += 1;
        }
        found.split_off(1).into_iter()
    }

    pub fn open(&self, path: &str) -> Option<File> {
        rustix::fs::openat(&self.folder, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from)
    }

    fn read(&self, path: &str) -> Option<String> {
        read_text(&self.open(path)?)
    }

    /// Keeps the file open, since opening costs about as much as reading. Once its thread is gone the old handle
    /// fails, even if another thread has taken the id.
    pub fn read_keeping_open(&self, path: String) -> Option<String> {
        let mut open_files = self.open_files.borrow_mut();
        if let Some(text) = open_files.get(&path).and_then(read_text) {
            return Some(text);
        } else if open_files.len() >= MAX_OPEN_FILES {
            open_files.clear();
        }
        let file = self.open(&path)?;
        let text = read_text(&file);
        open_files.insert(path, file);
        text
    }

    fn ids(&self, folder: &str) -> impl Iterator<Item = u32> + use<> {
        let entries = self.open(folder).and_then(|folder| Dir::new(folder).ok()).into_iter().flatten();
        entries.map_while(Result::ok).filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok())
    }
}

fn read_text(file: &File) -> Option<String> {
    let mut bytes = [0; 8192];
    let length = file.read_at(&mut bytes, 0).ok()?;
    Some(lossy(&bytes[..length]).into_owned())
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    let at = memchr::memmem::find(status.as_bytes(), name.as_bytes())?;
    status[at + name.len()..].split_ascii_whitespace().next()
}

fn number(status: &str, name: &str) -> u64 {
    field(status, name).and_then(|value| value.parse().ok()).unwrap_or(0)
}
