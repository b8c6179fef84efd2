//! Unpacked images, by digest. Each is built under a random name and then renamed, so none is ever seen in part.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::ImageError;
use super::manifest::{Config, check_layer_count};
use super::unpack::Unpacker;
use crate::files::KEPT_MARKER;
use crate::sandbox::children;
use crate::text::sha256;

/// Raised when what an entry holds changes, so that older ones are not used.
const LAYOUT_VERSION: u32 = 1;
const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// For what a killed audit left.
const MAX_SCRATCH_AGE: Duration = Duration::from_secs(24 * 3600);
const SCRATCH_PREFIX: &str = "partial-";

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
}

pub struct Image {
    pub root: PathBuf,
    pub config: Config,
}

/// What a name led to when it was last pulled.
#[derive(Serialize, Deserialize)]
pub struct Pulled {
    /// Of the list of platforms, if there is one.
    pub digest: String,
    pub key: String,
}

pub fn unusable(cause: io::Error) -> ImageError {
    ImageError::new(format!("cannot use the cache of images: {cause}"), "set XDG_CACHE_HOME to a folder of your own")
}

impl Cache {
    pub fn open() -> Result<Self, ImageError> {
        let folder = dirs::cache_dir().ok_or_else(|| unusable(io::Error::other("there is no home")))?;
        let folder = folder.join("mcp-behave/images");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(unusable)?;
        Ok(Self { folder: folder.canonicalize().map_err(unusable)? })
    }

    /// A folder that is removed when it is dropped.
    pub fn scratch(&self) -> Result<TempDir, ImageError> {
        tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&self.folder).map_err(unusable)
    }

    pub fn find(&self, key: &str) -> Option<Image> {
        Self::image_at(&self.path("image", key))
    }

    pub fn image_at(entry: &Path) -> Option<Image> {
        let config = Config::parse(&fs::read(entry.join("config.json")).ok()?).ok()?;
        tracing::debug!("found the image in the cache");
        let _ = File::open(entry).and_then(|folder| folder.set_modified(SystemTime::now()));
        Some(Image { root: entry.join("root"), config })
    }

    /// `key` must be a digest that the configuration and the layers were checked against.
    pub fn store(&self, key: &str, config: &[u8], layers: &[PathBuf]) -> Result<Image, ImageError> {
        let parsed = Config::parse(config)?;
        check_layer_count(layers.len())?;
        if parsed.diff_ids().len() != layers.len() {
            return Err(ImageError::damaged("its configuration does not have one digest for each layer"));
        }
        self.prune();
        let scratch = self.scratch()?;
        let root = scratch.path().join("root");
        fs::create_dir(&root).and_then(|()| fs::write(scratch.path().join("config.json"), config)).map_err(unusable)?;
        let mut unpacker = Unpacker::new(&root);
        for (layer, diff_id) in layers.iter().zip(parsed.diff_ids()) {
            unpacker.add(layer, Some(diff_id))?;
        }
        // If another audit was first, its entry serves.
        let renamed = fs::rename(scratch.path(), self.path("image", key));
        self.find(key).ok_or_else(|| unusable(renamed.err().unwrap_or(io::ErrorKind::NotFound.into())))
    }

    pub fn remember(&self, name: &str, pulled: &Pulled) {
        // Without it, the registry is only asked again.
        let _ = fs::write(self.path("name", name), serde_json::to_vec(pulled).unwrap_or_default());
    }

    /// The image that was last pulled by this name, and its digest.
    pub fn recall(&self, name: &str) -> Option<(Image, String)> {
        let pulled: Pulled = serde_json::from_slice(&fs::read(self.path("name", name)).ok()?).ok()?;
        Some((self.find(&pulled.key)?, pulled.digest))
    }

    fn path(&self, kind: &str, key: &str) -> PathBuf {
        self.folder.join(format!("{kind}-v{LAYOUT_VERSION}-{}", sha256(key)))
    }

    fn prune(&self) {
        for path in children(&self.folder) {
            let is_scratch = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX));
            let max_age = if is_scratch { MAX_SCRATCH_AGE } else { MAX_UNUSED_AGE };
            let last_used = path.metadata().and_then(|entry| entry.modified());
            // It is moved away first, so that no audit finds half of it.
            if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > max_age))
                && !path.join(KEPT_MARKER).exists()
                && let Ok(bin) = self.scratch()
            {
                let _ = fs::rename(&path, bin.path().join("old"));
            }
        }
    }
}
