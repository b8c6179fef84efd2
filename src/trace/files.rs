//! Decodes calls on files, and follows the names that the server gives them.

use std::borrow::Cow;

use foldhash::HashMap;

use super::syntax::{Call, Value};
use super::tasks::Process;
use crate::model::event::{Action, File};
use crate::text::paths::{absolute, file_name, parent};

const MOST_NAME_BYTES: usize = 8 << 20;
const MOST_LINKS_IN_A_PATH: usize = 40;

#[derive(Default)]
pub struct Files {
    /// The kernel resolves links for calls that return a descriptor. These serve for all other calls.
    symbolic_links: HashMap<String, String>,
    /// The first name of what was renamed or hard-linked, by its later name.
    origins: HashMap<String, String>,
    name_bytes: usize,
}

/// Hands out a call's arguments in order, with each path made absolute.
struct Paths<'a> {
    arguments: std::slice::Iter<'a, Value<'a>>,
    /// Whether a folder's descriptor stands before each path.
    has_folders: bool,
    process: &'a Process,
}

impl<'a> Paths<'a> {
    /// With the folder that it starts from. `None` if that is a descriptor which the tracer could not name.
    fn next_path(&mut self) -> Option<(Cow<'a, str>, Cow<'a, str>)> {
        let folder = if self.has_folders { self.arguments.next().filter(|it| it.atom() != "AT_FDCWD") } else { None };
        let name = self.arguments.next()?.text()?;
        let folder = folder.filter(|_| !name.starts_with('/'));
        Some((folder.map_or(Some(Cow::from(&self.process.working_folder)), Value::annotation)?, name))
    }
}

#[derive(Default)]
struct Opening {
    reads: bool,
    writes: bool,
    creates: bool,
    is_exclusive: bool,
    truncates: bool,
    is_a_folder: bool,
    is_only_a_handle: bool,
}

impl Opening {
    fn of(flags: &Value<'_>) -> Self {
        let mut it = Self::default();
        for flag in flags.flags() {
            match flag {
                b"O_RDONLY" => it.reads = true,
                b"O_WRONLY" => it.writes = true,
                b"O_RDWR" => (it.reads, it.writes) = (true, true),
                b"O_CREAT" => it.creates = true,
                b"O_EXCL" => it.is_exclusive = true,
                b"O_TRUNC" => it.truncates = true,
                b"O_DIRECTORY" => it.is_a_folder = true,
                b"O_PATH" | b"O_TMPFILE" => it.is_only_a_handle = true,
                _ => {}
            }
        }
        it
    }
}

impl Files {
    /// `None` for a call that is not about files, or whose path could not be read.
    pub fn decode(&mut self, call: &Call<'_>, process: &Process) -> Option<Action> {
        let has_folders = call.name != "creat" && call.name.trim_end_matches('2').ends_with("at");
        let mut paths = Paths { arguments: call.arguments.iter(), has_folders, process };
        let succeeded = call.error.is_none();
        Some(match call.name {
            "open" | "openat" | "openat2" | "creat" => return self.open(call, paths),
            "truncate" | "mknod" | "mknodat" => Action::Write(self.file(self.target(&mut paths)?)),
            "mkdir" | "mkdirat" => Action::MakeFolder { path: self.entry(&mut paths)? },
            "unlink" | "unlinkat" | "rmdir" => {
                let path = self.entry(&mut paths)?;
                if succeeded {
                    self.symbolic_links.remove(&path);
                    self.origins.remove(&path);
                }
                Action::Delete { path }
            }
            "rename" | "renameat" | "renameat2" => {
                let (from, to) = (self.entry(&mut paths)?, self.entry(&mut paths)?);
                if succeeded && paths.arguments.any(|flags| flags.has_flag("RENAME_EXCHANGE")) {
                    self.exchange(&from, &to);
                } else if succeeded {
                    self.note_second_name(&from, &to);
                    self.symbolic_links.remove(&from);
                    self.origins.remove(&from);
                }
                Action::Rename { from, to }
            }
            "link" | "linkat" => {
                let (target, path) = (self.target(&mut paths)?, self.entry(&mut paths)?);
                let target = process.follow(&target).map_or(target.clone(), String::from);
                if succeeded {
                    self.note_second_name(&target, &path);
                }
                Action::Link { path, target, symbolic: false }
            }
            "symlink" | "symlinkat" => {
                let (target, path) = (paths.arguments.next()?.text()?.into_owned(), self.entry(&mut paths)?);
                if succeeded && self.has_room_for(&path, &target) {
                    self.symbolic_links.insert(path.clone(), target.clone());
                }
                Action::Link { target: absolute(parent(&path), &target), path, symbolic: true }
            }
            "chmod" | "fchmodat" | "chown" | "lchown" | "fchownat" | "fchmod" | "fchown" => {
                let by_descriptor = call.name.starts_with('f') && !has_folders;
                let is_of_the_link =
                    call.name == "lchown" || call.arguments.iter().any(|it| it.has_flag("AT_SYMLINK_NOFOLLOW"));
                let path = match (by_descriptor, is_of_the_link) {
                    (true, _) => paths.arguments.next()?.annotation()?.into_owned(),
                    (false, true) => self.entry(&mut paths)?,
                    (false, false) => self.target(&mut paths)?,
                };
                let kind = if call.name.contains("chmod") { "mode" } else { "owner" };
                Action::SetPermissions { path, to: format!("{kind} {}", paths.arguments.next()?.atom()) }
            }
            _ => return None,
        })
    }

    fn open(&self, call: &Call<'_>, mut paths: Paths<'_>) -> Option<Action> {
        let asked = paths.next_path();
        // The descriptor's own path is the truth, even if another thread changed the name under the tracer.
        let opened = call.result.annotation().map(Cow::into_owned);
        let path = opened.or_else(|| asked.map(|(folder, name)| self.resolve(paths.process, &folder, &name)))?;
        let flags = paths.arguments.next().map(|flags| flags.find("flags").unwrap_or(flags))?;
        let Opening { reads, writes, creates, is_exclusive, truncates, is_a_folder, is_only_a_handle } =
            Opening::of(flags);
        let writes = writes || creates || truncates || call.name == "creat";
        let keeps_content = !(creates && is_exclusive || truncates);
        if !path.starts_with('/') || is_only_a_handle {
            return None;
        }
        if is_a_folder || call.error == Some("EISDIR") {
            return Some(Action::List { path });
        }
        Some(match (reads && keeps_content, writes) {
            (true, true) => Action::Update(self.file(path)),
            (false, true) => Action::Write(self.file(path)),
            (_, false) => Action::Read(self.file(path)),
        })
    }

    /// The next path, with every link followed.
    fn target(&self, paths: &mut Paths<'_>) -> Option<String> {
        paths.next_path().map(|(folder, name)| self.resolve(paths.process, &folder, &name))
    }

    /// The next path, for a call that acts on a link itself.
    fn entry(&self, paths: &mut Paths<'_>) -> Option<String> {
        let (folder, name) = paths.next_path()?;
        let name = name.trim_end_matches('/');
        let last = file_name(name);
        Some(absolute(&self.resolve(paths.process, &folder, &name[..name.len() - last.len()]), last))
    }

    pub fn resolve(&self, process: &Process, folder: &str, path: &str) -> String {
        let plain = absolute(folder, path);
        let may_be_the_kernels = plain.starts_with("/proc/") || plain.starts_with("/dev/") || path.contains("..");
        if self.symbolic_links.is_empty() && !may_be_the_kernels {
            return plain;
        }
        let mut resolved = absolute("/", if path.starts_with('/') { "/" } else { folder });
        let mut parts: Vec<&str> = path.rsplit('/').collect();
        let mut links = 0;
        while let Some(part) = parts.pop() {
            let next = absolute(&resolved, part);
            // A descriptor may by now be a pipe or a piece of memory, but then no path goes on through it.
            let of_the_kernel = || process.follow(&next).filter(|_| !parts.is_empty());
            let target = self.symbolic_links.get(&next).map(String::as_str).or_else(of_the_kernel);
            match target.filter(|_| links < MOST_LINKS_IN_A_PATH) {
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

    fn file(&self, path: String) -> File {
        File { origin: self.origin(&path), path }
    }

    /// A file also changes its name when a folder above it does.
    fn origin(&self, path: &str) -> Option<String> {
        if self.origins.is_empty() {
            return None;
        }
        let mut ends = [path.len()].into_iter().chain(memchr::memrchr_iter(b'/', path.as_bytes()));
        ends.find_map(|end| self.origins.get(&path[..end]).map(|first| format!("{first}{}", &path[end..])))
    }

    fn note_second_name(&mut self, known: &str, new: &str) {
        let first = self.origin(known).unwrap_or_else(|| known.to_owned());
        if self.has_room_for(new, &first) {
            self.origins.insert(new.to_owned(), first);
            match self.symbolic_links.get(known).cloned() {
                Some(target) => self.symbolic_links.insert(new.to_owned(), target),
                None => self.symbolic_links.remove(new),
            };
        }
    }

    fn exchange(&mut self, one: &str, other: &str) {
        // No path can have this name.
        let aside = "\0";
        for (from, to) in [(one, aside), (other, one), (aside, other)] {
            self.note_second_name(from, to);
        }
    }

    fn has_room_for(&mut self, name: &str, value: &str) -> bool {
        self.name_bytes += name.len() + value.len();
        !self.has_lost_names()
    }

    pub fn has_lost_names(&self) -> bool {
        self.name_bytes > MOST_NAME_BYTES
    }
}
