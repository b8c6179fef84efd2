//! Carries files from one sandbox to the next, in memory. No link is ever followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::Sandbox;
use crate::sandbox::host::{KERNEL_FOLDERS, is_in_any};

const MAX_BYTES: u64 = 512 << 20;
const MAX_PATHS: usize = 100_000;

/// What was at some paths.
#[derive(Default)]
pub struct Snapshot {
    all: BTreeMap<String, Saved>,
    /// False if it lacks something that could not be put back, such as a socket, or that did not fit.
    pub is_whole: bool,
}

enum Saved {
    Nothing,
    File(Vec<u8>, Mode),
    Folder(Mode),
    Link(std::ffi::CString),
}

impl Sandbox {
    /// Saves `paths`, with all that is in the folders among them.
    pub fn snapshot(&self, mut paths: Vec<String>) -> Snapshot {
        let (mut all, mut bytes, mut is_whole) = (BTreeMap::new(), 0, true);
        while let Some(path) = paths.pop() {
            if all.contains_key(&path) || is_in_any(path.as_ref(), KERNEL_FOLDERS) {
                continue;
            }
            let saved = self.save(&path, MAX_BYTES - bytes, &mut paths);
            bytes += if let Ok(Saved::File(content, _)) = &saved { content.len() as u64 } else { 0 };
            if bytes >= MAX_BYTES || all.len() + paths.len() > MAX_PATHS {
                return Snapshot { all, is_whole: false };
            }
            is_whole &= saved.map(|saved| all.insert(path, saved)).is_ok();
        }
        Snapshot { all, is_whole }
    }

    fn save(&self, path: &str, max_bytes: u64, children: &mut Vec<String>) -> io::Result<Saved> {
        let stored = self.stored_at(path.as_ref()).ok_or(io::ErrorKind::InvalidInput)?;
        let open = |flags: OFlags| -> Result<OwnedFd, Errno> {
            let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
            fs::openat2(&self.root, &stored, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty(), resolve)
        };
        let found = match open(OFlags::PATH) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(Saved::Nothing),
            other => other?,
        };
        let kind = fs::fstat(&found)?.st_mode;
        let (mode, reading) = (Mode::from_raw_mode(kind & 0o777), OFlags::NONBLOCK | OFlags::NOATIME | OFlags::NOCTTY);
        Ok(match FileType::from_raw_mode(kind) {
            FileType::Symlink => Saved::Link(fs::readlinkat(&found, "", Vec::new())?),
            FileType::RegularFile => {
                let mut content = Vec::new();
                File::from(open(reading)?).take(max_bytes).read_to_end(&mut content)?;
                Saved::File(content, mode)
            }
            FileType::Directory => {
                for entry in Dir::new(open(reading | OFlags::DIRECTORY)?)? {
                    let entry = entry?;
                    let name = entry.file_name().to_str().map_err(io::Error::other)?;
                    children.extend((name != "." && name != "..").then(|| format!("{path}/{name}")));
                }
                Saved::Folder(mode)
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    /// Fails where a change would outlive the sandbox.
    pub fn restore(&self, Snapshot { all, .. }: &Snapshot) -> io::Result<()> {
        // Backwards, so that a folder is empty when its turn comes.
        for (path, saved) in all.iter().rev() {
            let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let stored = self.stored_at(path.as_ref()).ok_or(io::ErrorKind::InvalidInput)?;
            let Ok(found) = fs::openat2(&self.root, stored, flags, Mode::empty(), resolve) else { continue };
            let is_folder = FileType::from_raw_mode(fs::fstat(found)?.st_mode).is_dir();
            if !(is_folder && matches!(saved, Saved::Folder(_))) {
                let (folder, name) = self.open_parent(path)?;
                fs::unlinkat(folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
            }
        }
        for (path, saved) in all.iter().filter(|(_, saved)| !matches!(saved, Saved::Nothing)) {
            let (folder, name) = self.open_parent(path)?;
            match saved {
                Saved::File(content, mode) => {
                    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                    File::from(fs::openat(folder, name, flags, *mode)?).write_all(content)?;
                }
                Saved::Folder(mode) => match fs::mkdirat(folder, name, *mode | Mode::RWXU) {
                    Err(Errno::EXIST) => {}
                    other => other?,
                },
                Saved::Link(target) => fs::symlinkat(target, folder, name)?,
                Saved::Nothing => {}
            }
        }
        Ok(())
    }
}
