//! An overlay without a mount: what the server writes outside its scratch folder goes to an upper folder inside it.
//!
//! The auditor is not confined, and the server can change the scratch folder at any time. So the kernel follows no link
//! here, and a real file is opened only for reading, and only if Landlock would let the server read it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::call::{Result, errno};
use crate::sandbox::host::{KERNEL_FOLDERS, is_in_any};
use crate::sandbox::plan::landlock_rules::Grant;
use crate::sandbox::plan::stage_config::UPPER;

const MAX_LINKS: usize = 8;
const MAX_COPIED_BYTES: u64 = 256 << 20;

pub struct Overlay {
    scratch: PathBuf,
    folder: OwnedFd,
    readable: Vec<PathBuf>,
}

/// A path as the server means it.
pub struct Place {
    pub path: PathBuf,
    /// Where that is below the scratch folder.
    stored: PathBuf,
    /// What is there. A folder that only mirrors a real one does not count.
    pub own: Option<FileType>,
    /// A link of the upper folder led here, which the kernel would not follow.
    pub is_redirected: bool,
    pub is_in_scratch: bool,
}

impl Place {
    /// Whether the kernel finds the same file as the overlay, and may change it.
    pub fn is_native(&self) -> bool {
        self.is_in_scratch && !self.is_redirected || is_in_any(&self.path, KERNEL_FOLDERS) && !self.is_in_scratch
    }

    /// Whether the kernel would find another file than the overlay has.
    pub fn is_covered(&self) -> bool {
        !self.is_native() && (self.own.is_some() || self.is_redirected)
    }
}

fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
        plain
    })
}

impl Overlay {
    pub fn new(scratch: &Path, grants: &[Grant]) -> io::Result<Self> {
        let folder = fs::open(scratch, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        let readable = grants.iter().filter_map(|grant| match grant {
            Grant::Read(path) if !is_in_any(path, KERNEL_FOLDERS) => Some(path.to_path_buf()),
            _ => None,
        });
        Ok(Self { scratch: scratch.to_owned(), folder, readable: readable.collect() })
    }

    fn stored(&self, path: &Path) -> PathBuf {
        let in_upper = |_| Path::new(UPPER).join(path.strip_prefix("/").unwrap_or(path));
        path.strip_prefix(&self.scratch).map_or_else(in_upper, |inside| Path::new(".").join(inside))
    }

    fn open_stored(&self, stored: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        fs::openat2(
            &self.folder,
            stored,
            flags | OFlags::CLOEXEC,
            mode,
            ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
        )
    }

    fn look_at(&self, path: &Path) -> Result<(OwnedFd, FileType)> {
        let found = self.open_stored(&self.stored(path), OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
        fs::fstat(&found).map(|status| (found, FileType::from_raw_mode(status.st_mode)))
    }

    /// `follows` is whether a link at the end of the path is followed.
    pub fn locate(&self, folder: &Path, name: &Path, follows: bool) -> Result<Place> {
        let folder = folder.strip_prefix(self.scratch.join(UPPER)).unwrap_or(folder);
        let mut path = normalized(&Path::new("/").join(folder).join(name));
        for links in 0..MAX_LINKS {
            let is_in_scratch = path.starts_with(&self.scratch);
            let own = match self.look_at(&path).map(|(_, kind)| kind) {
                found @ (Ok(FileType::Symlink) | Err(Errno::LOOP))
                    if (follows || found.is_err()) && (!is_in_scratch || links > 0) =>
                {
                    path = self.through_link(&path)?;
                    continue;
                }
                Ok(FileType::Directory) if !is_in_scratch && path.is_dir() => None,
                found => found.ok(),
            };
            return Ok(Place { stored: self.stored(&path), path, own, is_redirected: links > 0, is_in_scratch });
        }
        Err(Errno::LOOP)
    }

    fn through_link(&self, path: &Path) -> Result<PathBuf> {
        let followed = |link: &Path| {
            let target = fs::readlinkat(self.look_at(link).ok()?.0, "", Vec::new()).ok()?;
            let target = link.parent()?.join(OsStr::from_bytes(target.as_bytes()));
            Some(normalized(&target.join(path.strip_prefix(link).ok()?)))
        };
        path.ancestors().find_map(followed).ok_or(Errno::LOOP)
    }

    /// The overlay's own file if there is one or `flags` write, and otherwise the real one.
    pub fn open(&self, place: &Place, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let is_own = place.own.is_some() || place.is_in_scratch || flags.contains(OFlags::CREATE);
        let mode = if flags.contains(OFlags::CREATE) { mode } else { Mode::empty() };
        // A pipe must not hold the supervisor up.
        let flags = if flags.contains(OFlags::PATH) { flags } else { flags | OFlags::NONBLOCK | OFlags::NOCTTY };
        if is_own { self.open_stored(&place.stored, flags, mode) } else { self.open_real(&place.path, flags) }
    }

    /// As in the full sandbox, a file that is not shown is not there.
    fn open_real(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let real = path.canonicalize().map_err(errno)?;
        if !self.readable.iter().any(|shown| real.starts_with(shown)) || !real.is_file() && !real.is_dir() {
            return Err(Errno::NOENT);
        }
        let flags = flags & (OFlags::PATH | OFlags::DIRECTORY | OFlags::NONBLOCK) | OFlags::CLOEXEC;
        fs::openat2(fs::CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
    }

    /// The folder that holds the place, and its name there. The real folders above it are mirrored.
    pub fn parent<'p>(&self, place: &'p Place) -> Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = place.path.parent().zip(place.path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.mirror(parent)?, name))
    }

    fn mirror(&self, folder: &Path) -> Result<OwnedFd> {
        let open = || self.open_stored(&self.stored(folder), OFlags::PATH | OFlags::DIRECTORY, Mode::empty());
        match (open(), folder.parent().zip(folder.file_name())) {
            (Err(Errno::NOENT), Some((parent, name))) if folder.is_dir() && !folder.starts_with(&self.scratch) => {
                fs::mkdirat(self.mirror(parent)?, name, Mode::from_raw_mode(0o755))?;
                open()
            }
            (opened, _) => opened,
        }
    }

    /// Makes a real file the overlay's own. Where there is none, only its folder is made ready.
    pub fn copy_up(&self, place: &mut Place, keeps_content: bool) -> Result<()> {
        let (folder, name) = self.parent(place)?;
        let real = (place.own.is_none() && !place.is_in_scratch).then(|| self.open_real(&place.path, OFlags::NONBLOCK));
        let Some(Ok(real)) = real else { return Ok(()) };
        let status = fs::fstat(&real)?;
        if !FileType::from_raw_mode(status.st_mode).is_file() || status.st_size as u64 > MAX_COPIED_BYTES {
            return Err(Errno::ACCESS);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut copy =
            File::from(fs::openat(folder, name, flags, Mode::from_raw_mode(status.st_mode & 0o777 | 0o600))?);
        io::copy(&mut File::from(real).take(if keeps_content { MAX_COPIED_BYTES } else { 0 }), &mut copy)
            .map_err(errno)?;
        place.own = Some(FileType::RegularFile);
        Ok(())
    }
}
