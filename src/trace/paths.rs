//! Resolves the paths in system calls, following the links and renames that the server has made.

use foldhash::HashMap;
use rustix::fs::OFlags;

use super::tasks::Process;
use crate::model::event::{Action, File};
use crate::text::paths::{absolute, file_name};

const MAX_NAME_BYTES: usize = 8 << 20;
const MAX_LINKS_PER_PATH: usize = 40;

#[derive(Default)]
pub struct Paths {
    /// The kernel resolves links for calls that return a descriptor. These serve for all other calls.
    symbolic_links: HashMap<String, String>,
    /// The original path of whatever was renamed or hard-linked, by its new path.
    origins: HashMap<String, String>,
    name_bytes: usize,
}

impl Paths {
    /// What opening `path` amounts to. `None` where that gives no access to a file's content.
    pub fn open(&self, path: String, flags: OFlags, error: Option<&str>) -> Option<Action> {
        if !path.starts_with('/') || flags.contains(OFlags::PATH) || flags.contains(OFlags::TMPFILE) {
            return None;
        }
        if flags.contains(OFlags::DIRECTORY) || error == Some("EISDIR") {
            return Some(Action::List { path });
        }
        let is_mode = |mode| [mode, OFlags::RDWR].contains(&(flags & OFlags::RWMODE));
        let starts_empty = flags.contains(OFlags::CREATE | OFlags::EXCL) || flags.contains(OFlags::TRUNC);
        let writes = is_mode(OFlags::WRONLY) || flags.intersects(OFlags::CREATE | OFlags::TRUNC);
        Some(match (is_mode(OFlags::RDONLY) && !starts_empty, writes) {
            (true, true) => Action::Update(self.file(path)),
            (false, true) => Action::Write(self.file(path)),
            (_, false) => Action::Read(self.file(path)),
        })
    }

    /// As `resolve`, but does not follow the last component: for a call that acts on a link itself.
    pub fn resolve_entry(&self, process: &Process, folder: &str, path: &str) -> String {
        let path = path.trim_end_matches('/');
        let last = file_name(path);
        absolute(&self.resolve(process, folder, &path[..path.len() - last.len()]), last)
    }

    /// `path`, relative to `folder`, with every known link followed.
    pub fn resolve(&self, process: &Process, folder: &str, path: &str) -> String {
        let plain = absolute(folder, path);
        let may_have_proc_link = plain.starts_with("/proc/") || plain.starts_with("/dev/") || path.contains("..");
        if self.symbolic_links.is_empty() && !may_have_proc_link {
            return plain;
        }
        let mut resolved = absolute("/", if path.starts_with('/') { "/" } else { folder });
        let mut parts: Vec<&str> = path.rsplit('/').collect();
        let mut links = 0;
        while let Some(part) = parts.pop() {
            let next = absolute(&resolved, part);
            // A descriptor may by now be a pipe or a piece of memory, but then no path goes on through it.
            let proc_link = || process.proc_link_target(&next).filter(|_| !parts.is_empty());
            let target = self.symbolic_links.get(&next).map(String::as_str).or_else(proc_link);
            match target.filter(|_| links < MAX_LINKS_PER_PATH) {
                Some(target) => {
                    links += 1;
                    resolved = if target.starts_with('/') { "/".to_owned() } else { resolved };
                    parts.extend(target.rsplit('/'));
                }
                None => resolved = next,
            }
        }
        resolved
    }

    pub fn file(&self, path: String) -> File {
        File { origin: self.origin(&path), path }
    }

    /// A file also changes its name when a folder above it does.
    fn origin(&self, path: &str) -> Option<String> {
        if self.origins.is_empty() {
            return None;
        }
        let mut ends = [path.len()].into_iter().chain(memchr::memrchr_iter(b'/', path.as_bytes()));
        ends.find_map(|end| self.origins.get(&path[..end]).map(|origin| format!("{origin}{}", &path[end..])))
    }

    pub fn remove(&mut self, path: &str) {
        self.symbolic_links.remove(path);
        self.origins.remove(path);
    }

    pub fn add_symbolic_link(&mut self, path: &str, target: &str) {
        if self.reserve(path, target) {
            self.symbolic_links.insert(path.to_owned(), target.to_owned());
        }
    }

    /// Records a hard link, or the new name of a rename.
    pub fn add_name(&mut self, known: &str, new: &str) {
        let origin = self.origin(known).unwrap_or_else(|| known.to_owned());
        if self.reserve(new, &origin) {
            self.origins.insert(new.to_owned(), origin);
            match self.symbolic_links.get(known).cloned() {
                Some(target) => self.symbolic_links.insert(new.to_owned(), target),
                None => self.symbolic_links.remove(new),
            };
        }
    }

    pub fn exchange(&mut self, one: &str, other: &str) {
        // No path can have this name.
        let temporary = "\0";
        for (from, to) in [(one, temporary), (other, one), (temporary, other)] {
            self.add_name(from, to);
        }
    }

    fn reserve(&mut self, name: &str, value: &str) -> bool {
        self.name_bytes += name.len() + value.len();
        !self.has_overflowed()
    }

    pub fn has_overflowed(&self) -> bool {
        self.name_bytes > MAX_NAME_BYTES
    }
}

/// Whether a change went through a `/proc` link that cannot be resolved, such as another process's descriptor.
pub fn uses_unknown_proc_link(action: &Action) -> bool {
    let is_through_one = |path: &str| {
        (path.starts_with("/proc/") || path.starts_with("/dev/fd/"))
            && (path.contains("/cwd/") || path.split_once("/fd/").is_some_and(|(_, rest)| rest.contains('/')))
    };
    match action {
        Action::Rename { from: one, to: other } | Action::Link { path: one, target: other, symbolic: false } => {
            is_through_one(one) || is_through_one(other)
        }
        Action::Delete { path } | Action::Link { path, .. } | Action::SetPermissions { path, .. } => {
            is_through_one(path)
        }
        Action::Write(file) => is_through_one(&file.path),
        _ => false,
    }
}
