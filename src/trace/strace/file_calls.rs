//! Decodes calls on files.

use std::borrow::Cow;

use rustix::fs::OFlags;

use super::grammar::{Call, Value};
use crate::model::event::Action;
use crate::text::paths::{absolute, parent};
use crate::trace::paths::Paths;
use crate::trace::tasks::Process;

/// Hands out a call's arguments in order, with each path made absolute.
struct Arguments<'a> {
    rest: std::slice::Iter<'a, Value<'a>>,
    /// Whether a folder's descriptor stands before each path, as in `openat`.
    has_folders: bool,
    process: &'a Process,
}

impl<'a> Arguments<'a> {
    /// The next path, and the folder that it starts from. `None` if that is a descriptor which strace could not name.
    fn path(&mut self) -> Option<(Cow<'a, str>, Cow<'a, str>)> {
        let folder = if self.has_folders { self.rest.next().filter(|value| value.atom() != "AT_FDCWD") } else { None };
        let name = self.rest.next()?.text()?;
        let folder = folder.filter(|_| !name.starts_with('/'));
        Some((folder.map_or(Some(Cow::from(&self.process.working_folder)), Value::annotation)?, name))
    }

    fn target(&mut self, paths: &Paths) -> Option<String> {
        self.path().map(|(folder, name)| paths.resolve(self.process, &folder, &name))
    }

    fn entry(&mut self, paths: &Paths) -> Option<String> {
        self.path().map(|(folder, name)| paths.resolve_entry(self.process, &folder, &name))
    }
}

/// `None` for a call that is not about files, or whose path could not be read.
pub fn decode(call: &Call<'_>, process: &Process, paths: &mut Paths) -> Option<Action> {
    let has_folders = call.name != "creat" && call.name.trim_end_matches('2').ends_with("at");
    let mut arguments = Arguments { rest: call.arguments.iter(), has_folders, process };
    let succeeded = call.error.is_none();
    Some(match call.name {
        "open" | "openat" | "openat2" | "creat" => {
            let asked = arguments.path();
            // The descriptor's own path is the truth, even if another thread changed the name under the tracer.
            let opened = call.result.annotation().map(Cow::into_owned);
            let path = opened.or_else(|| asked.map(|(folder, name)| paths.resolve(process, &folder, &name)))?;
            let flags = arguments.rest.next().map(open_flags)?;
            paths.open(path, if call.name == "creat" { OFlags::WRONLY } else { flags }, call.error)?
        }
        "truncate" | "mknod" | "mknodat" => Action::Write(paths.file(arguments.target(paths)?)),
        "mkdir" | "mkdirat" => Action::MakeFolder { path: arguments.entry(paths)? },
        "unlink" | "unlinkat" | "rmdir" => {
            let path = arguments.entry(paths)?;
            if succeeded {
                paths.remove(&path);
            }
            Action::Delete { path }
        }
        "rename" | "renameat" | "renameat2" => {
            let (from, to) = (arguments.entry(paths)?, arguments.entry(paths)?);
            if succeeded && call.has_flag("RENAME_EXCHANGE") {
                paths.exchange(&from, &to);
            } else if succeeded {
                paths.add_name(&from, &to);
                paths.remove(&from);
            }
            Action::Rename { from, to }
        }
        "link" | "linkat" => {
            let (target, path) = (arguments.target(paths)?, arguments.entry(paths)?);
            let target = process.proc_link_target(&target).map_or(target.clone(), String::from);
            if succeeded {
                paths.add_name(&target, &path);
            }
            Action::Link { path, target, symbolic: false }
        }
        "symlink" | "symlinkat" => {
            let (target, path) = (arguments.rest.next()?.text()?, arguments.entry(paths)?);
            if succeeded {
                paths.add_symbolic_link(&path, &target);
            }
            Action::Link { target: absolute(parent(&path), &target), path, symbolic: true }
        }
        "chmod" | "fchmodat" | "chown" | "lchown" | "fchownat" | "fchmod" | "fchown" => {
            let path = match call.name {
                "fchmod" | "fchown" => arguments.rest.next()?.annotation()?.into_owned(),
                name if name == "lchown" || call.has_flag("AT_SYMLINK_NOFOLLOW") => arguments.entry(paths)?,
                _ => arguments.target(paths)?,
            };
            let attribute = if call.name.contains("chmod") { "mode" } else { "owner" };
            Action::SetPermissions { path, to: format!("{attribute} {}", arguments.rest.next()?.atom()) }
        }
        _ => return None,
    })
}

fn open_flags(value: &Value<'_>) -> OFlags {
    let flag = |name: &[u8]| match name {
        b"O_WRONLY" => OFlags::WRONLY,
        b"O_RDWR" => OFlags::RDWR,
        b"O_ACCMODE" => OFlags::RWMODE,
        b"O_CREAT" => OFlags::CREATE,
        b"O_EXCL" => OFlags::EXCL,
        b"O_TRUNC" => OFlags::TRUNC,
        b"O_DIRECTORY" => OFlags::DIRECTORY,
        b"O_PATH" => OFlags::PATH,
        b"O_TMPFILE" => OFlags::TMPFILE,
        _ => OFlags::empty(),
    };
    value.flags().map(flag).collect()
}
