//! Unpacks a bundle into the package cache.

use std::io;
use std::path::Path;

use super::cache::{Cache, Entry};
use crate::files::Archive;

/// The folder lasts at least as long as this does.
pub struct UnpackedBundle(Entry);

impl UnpackedBundle {
    /// `is_confined` says that the server cannot change the cache, so that the next audit may use the same folder.
    pub fn of(file: &Path, is_confined: bool) -> io::Result<Self> {
        let (mut archive, cache) = (Archive::open(file)?, Cache::open(is_confined)?);
        let key = format!("bundle {}", archive.sha256);
        if let Some(entry) = cache.find(&key) {
            return Ok(Self(entry));
        }
        let entry = cache.begin()?;
        archive.unpack(&entry.path)?;
        Ok(Self(cache.publish(&key, entry)))
    }

    pub fn folder(&self) -> &Path {
        &self.0.path
    }
}
