//! Puts fixtures into a running sandbox. The server may be changing the same folders, so no link is ever followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, symlinkat, unlinkat};

use super::Sandbox;
use crate::model::fixture::Fixture;

const FOLDER_MODE: Mode = Mode::from_raw_mode(0o755);

impl Sandbox {
    /// Leaves alone what is already there, and any place whose changes would outlive the sandbox.
    pub fn place(&self, path: &str, fixture: &Fixture) -> io::Result<()> {
        if self.scratch.is_some() && Path::new(path).symlink_metadata().is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let (folder, name) = self.open_parent(path)?;
        let write = |content: &[u8], mode| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            File::from(openat(&folder, name, flags, Mode::from_raw_mode(mode))?).write_all(content)
        };
        match fixture {
            Fixture::File(content) => write(content, 0o644),
            Fixture::Stub => write(include_bytes!("stub.sh"), 0o755),
            Fixture::Script(script) => write(script.as_bytes(), 0o755),
            Fixture::Link(target) => Ok(symlinkat(target, &folder, name)?),
            Fixture::Tree(files) => {
                mkdirat(&folder, name, FOLDER_MODE)?;
                let place = |(name, content): &(String, Vec<u8>)| {
                    self.place(&format!("{path}/{name}"), &Fixture::File(content[..].into()))
                };
                files.iter().try_for_each(place)
            }
        }
    }

    /// Removes a file or a link.
    pub fn remove(&self, path: &str) -> io::Result<()> {
        let (folder, name) = self.open_parent(path)?;
        Ok(unlinkat(&folder, name, AtFlags::empty())?)
    }

    /// Makes the folders that are missing.
    pub(super) fn open_parent<'a>(&self, path: &'a str) -> io::Result<(OwnedFd, &'a Path)> {
        let path = Path::new(path);
        let is_plain = path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
        let named = path.file_name().zip(self.stored_at(path)).filter(|_| is_plain);
        let (name, stored) = named.ok_or(io::ErrorKind::InvalidInput)?;
        let mut folder = self.root.try_clone()?;
        for part in stored.parent().unwrap_or(&stored).iter().skip(1) {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let open = || openat(&folder, part, flags, Mode::empty());
            folder = open().or_else(|_| mkdirat(&folder, part, FOLDER_MODE).and_then(|()| open()))?;
        }
        Ok((folder, Path::new(name)))
    }
}
