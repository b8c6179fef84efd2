//! Reads the files that people save and name, within limits.

mod archive;
mod document;
mod git;
mod json;
mod metered;
mod toml;
mod yaml;

use std::fs::Permissions;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

pub use archive::Archive;
pub use document::{Node, Shape, SyntaxError};
pub use git::{commit_of, repository_of};
pub use metered::{MAX_TAR_HEADER_BYTES, Metered};

use crate::text::decode_saved;

pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// A cached package or image with this file in it has been approved, and is never pruned.
pub const KEPT_MARKER: &str = ".approved";

/// Replaces a file in one step, so that no reader and no crash finds half of it. A new one gets `mode`.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    if let Ok(old) = path.metadata() {
        // Only root can give a file away, and only root needs to.
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// The text of a file, or of stdin for `-`.
pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<String> {
    let too_large = || io::Error::other(format!("it is over {} MiB", max_bytes >> 20));
    let source: Box<dyn Read> = if path == Path::new("-") {
        if io::stdin().is_terminal() {
            return Err(io::Error::other("it is a terminal; name a file, or pipe one in"));
        }
        Box::new(io::stdin())
    } else if path.metadata()?.len() > max_bytes {
        return Err(too_large());
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(decode_saved(&bytes)?.into_owned()) }
}

/// The start of a regular file that someone else named. A pipe or a device would never end.
pub fn read_start(path: &Path, max_bytes: u64) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path.is_file().then_some(path)?).ok()?.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
