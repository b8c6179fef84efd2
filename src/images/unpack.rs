//! Unpacks a stranger's tar files into a private folder, one over the other.
//!
//! Links are followed as if that folder were the root. Only folders, files and links are made: all of them the user's
//! own, open to the user, and with no setuid bit or extended attribute.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tar::EntryType;

use super::digest::Verifier;
use super::{ImageError, compression};
use crate::files::{MAX_TAR_HEADER_BYTES, Metered};
use crate::sandbox::{children, locate_in};
use crate::text::shorten;

pub const MAX_IMAGE_BYTES: u64 = 32 << 30;
const MAX_FILES: u64 = 2_000_000;
const MAX_FOLDER_DEPTH: usize = 200;
/// An entry's long name and its attributes are held in memory.
const MAX_PADDING_BYTES: u64 = 64 << 20;
const SPARED_DISK_BYTES: u64 = 256 << 20;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

pub struct Unpacker<'a> {
    root: &'a Path,
    bytes: u64,
    max_bytes: u64,
    files: u64,
    /// What the current layer made, and the folders above that. A whiteout spares these.
    in_layer: HashSet<PathBuf>,
}

/// How much may be written in `folder` without filling its disk.
pub fn room_in(folder: &Path) -> u64 {
    let free = rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    (free - SPARED_DISK_BYTES.min(free / 2)).min(MAX_IMAGE_BYTES)
}

pub fn too_large(max_bytes: u64) -> ImageError {
    match max_bytes < MAX_IMAGE_BYTES {
        true => ImageError::new(
            format!("the image is too large for the {} MiB that are free for the cache", max_bytes >> 20),
            "make room, or set XDG_CACHE_HOME to a folder on another disk",
        ),
        false => ImageError::new(format!("the image is too large: over {} GiB", max_bytes >> 30), "use a smaller one"),
    }
}

impl<'a> Unpacker<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, bytes: 0, max_bytes: room_in(root), files: 0, in_layer: HashSet::new() }
    }

    /// `diff_id` is the digest of the tar file when it is not compressed.
    pub fn add(&mut self, file: &Path, diff_id: Option<&str>) -> Result<(), ImageError> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => too_large(0),
            _ => ImageError::damaged(format!("a tar file cannot be unpacked ({cause})")),
        };
        let (allowed, verifier) = (Cell::new(MAX_TAR_HEADER_BYTES), diff_id.map(Verifier::new).transpose()?);
        let source = compression::open(file).map_err(failed)?;
        let mut archive = tar::Archive::new(Metered { source: Hashed { source, verifier }, allowed: &allowed });
        self.in_layer.clear();
        for entry in archive.entries().map_err(failed)? {
            let mut entry = entry.map_err(failed)?;
            self.bytes = self.bytes.saturating_add(entry.size());
            if self.bytes > self.max_bytes {
                return Err(too_large(self.max_bytes));
            }
            allowed.set(entry.size());
            let name = entry.path().map_err(failed)?.into_owned();
            let named = |cause: io::Error| {
                io::Error::new(cause.kind(), format!("{}: {cause}", shorten(&name.to_string_lossy(), 100)))
            };
            self.place(&name, &mut entry)
                .and_then(|()| io::copy(&mut entry, &mut io::sink()))
                .map_err(named)
                .map_err(failed)?;
            self.files += 1;
            if self.files > MAX_FILES {
                return Err(ImageError::new(format!("the image has over {MAX_FILES} files"), "use a smaller one"));
            }
            allowed.set(MAX_TAR_HEADER_BYTES);
        }
        allowed.set(MAX_PADDING_BYTES);
        let mut rest = archive.into_inner();
        io::copy(&mut rest, &mut io::sink()).map_err(failed)?;
        rest.source.verifier.map_or(Ok(()), Verifier::finish)
    }

    fn place(&mut self, name: &Path, entry: &mut tar::Entry<'_, impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        let Some(path) = self.locate(name)?.filter(|_| kind != EntryType::XGlobalHeader) else { return Ok(()) };
        let folder = path.parent().unwrap_or(self.root);
        self.make_folders(folder)?;
        match path.file_name().unwrap_or_default().as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => return children(folder).try_for_each(|child| self.remove_lower(&child)),
            Some(b"" | b"." | b"..") => return Err(io::Error::other("it is a whiteout of no file")),
            Some(hidden) => return self.remove_lower(&folder.join(OsStr::from_bytes(hidden))),
            None => {}
        }
        // The oldest tar files mark a folder only by its name.
        let is_folder = kind.is_dir() || kind.is_file() && entry.path_bytes().ends_with(b"/");
        let stays = is_folder && path.symlink_metadata().is_ok_and(|known| known.is_dir());
        if !stays {
            remove(&path)?;
        }
        let mode = entry.header().mode().unwrap_or(0o644) & 0o777;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            _ if is_folder => {
                if !stays {
                    fs::create_dir(&path)?;
                }
                fs::set_permissions(&path, Permissions::from_mode(mode | 0o700))?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = File::create_new(&path)?;
                io::copy(entry, &mut file)?;
                // Whoever may run it, the sandbox's one user may.
                file.set_permissions(Permissions::from_mode(mode | if mode & 0o111 == 0 { 0o600 } else { 0o700 }))?;
                // Python's compiled files are valid only for their source's time.
                let modified = UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime().unwrap_or(0)));
                file.set_modified(modified.unwrap_or(UNIX_EPOCH))?;
            }
            EntryType::Symlink => symlink(target, &path)?,
            EntryType::Link => match fs::hard_link(self.locate(&target)?.unwrap_or_default(), &path) {
                // Its target may be a device, which was left out.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                other => other?,
            },
            _ => {}
        }
        self.in_layer.insert(path);
        Ok(())
    }

    /// The last part is not followed. `None` for a name such as `.`, which is no new entry.
    fn locate(&self, name: &Path) -> io::Result<Option<PathBuf>> {
        let Some((folder, last)) = name.parent().zip(name.file_name()) else { return Ok(None) };
        Ok(Some(locate_in(self.root, folder)?.join(last)))
    }

    fn make_folders(&mut self, folder: &Path) -> io::Result<()> {
        let below_root: Vec<&Path> = folder.ancestors().take_while(|folder| *folder != self.root).collect();
        if below_root.len() > MAX_FOLDER_DEPTH {
            return Err(io::Error::other(format!("it lies over {MAX_FOLDER_DEPTH} folders deep")));
        }
        if !folder.is_dir() {
            self.files += below_root.iter().filter(|folder| !folder.exists()).count() as u64;
            fs::create_dir_all(folder)?;
        }
        if !self.in_layer.contains(folder) {
            self.in_layer.extend(below_root.into_iter().map(Path::to_owned));
        }
        Ok(())
    }

    fn remove_lower(&self, path: &Path) -> io::Result<()> {
        match path.symlink_metadata() {
            _ if !self.in_layer.contains(path) => remove(path),
            Ok(entry) if entry.is_dir() => children(path).try_for_each(|child| self.remove_lower(&child)),
            _ => Ok(()),
        }
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

struct Hashed {
    source: Box<dyn Read>,
    verifier: Option<Verifier>,
}

impl Read for Hashed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.verifier.iter_mut().for_each(|verifier| verifier.update(&buffer[..count]));
        Ok(count)
    }
}
