//! Reads the files that people save and name, within limits.

mod archive;
mod document;
mod git;
mod json;
mod metered;
mod toml;
mod yaml;

use std::io::{self, IsTerminal, Read};
use std::path::Path;

pub use archive::Archive;
pub use document::{Node, Shape, SyntaxError};
pub use git::{commit_of, repository_of};
pub use metered::{MAX_TAR_HEADER_BYTES, Metered};

use crate::text::decode_saved;

pub const MAX_FILE_BYTES: u64 = 64 << 20;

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
