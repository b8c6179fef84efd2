//! Downloaded packages. Each is installed in a randomly named folder, and then linked under its key, so nothing
//! is moved, and concurrent audits never see a partial install.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::files::KEPT_MARKER;
use crate::sandbox::children;
use crate::text::paths::file_name;
use crate::text::sha256;

/// Raised when what a folder holds changes, so that older ones are not used.
const LAYOUT_VERSION: u32 = 1;
const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const ENTRY_PREFIX: &str = "installed-";

pub struct Cache {
    folder: PathBuf,
    /// False where a server could write to it.
    is_shared: bool,
}

/// A folder for one install, removed when dropped unless it was published.
pub struct Entry {
    pub path: PathBuf,
    temporary: Option<tempfile::TempDir>,
}

impl Entry {
    pub fn is_published(&self) -> bool {
        self.temporary.is_none()
    }
}

pub fn folder() -> PathBuf {
    dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("mcp-behave/packages")
}

pub fn new_entry() -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(ENTRY_PREFIX).tempdir_in(folder().canonicalize()?)
}

impl Cache {
    pub fn open(is_shared: bool) -> io::Result<Self> {
        let folder = folder();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(Self { folder: folder.canonicalize()?, is_shared })
    }

    /// The package manager's own cache, which no server is shown.
    pub fn downloads(&self) -> io::Result<PathBuf> {
        let folder = self.folder.join("downloads");
        fs::create_dir_all(&folder).map(|()| folder)
    }

    pub fn find(&self, key: &str) -> Option<Entry> {
        let path = self.link(key).canonicalize().ok().filter(|_| self.is_shared)?;
        tracing::debug!("found the package in the cache");
        let _ = File::open(&path).and_then(|folder| folder.set_modified(SystemTime::now()));
        Some(Entry { path, temporary: None })
    }

    pub fn begin(&self) -> io::Result<Entry> {
        self.prune();
        let temporary = new_entry()?;
        Ok(Entry { path: temporary.path().to_owned(), temporary: Some(temporary) })
    }

    /// Links the entry under `key`. If another audit was first, that one's entry is returned.
    pub fn publish(&self, key: &str, mut entry: Entry) -> Entry {
        if self.is_shared && symlink(&entry.path, self.link(key)).is_ok() {
            entry.temporary.take().map(tempfile::TempDir::keep);
            return entry;
        }
        self.find(key).unwrap_or(entry)
    }

    fn link(&self, key: &str) -> PathBuf {
        self.folder.join(format!("v{LAYOUT_VERSION}-{}", &sha256(key)[..32]))
    }

    fn prune(&self) {
        for path in children(&self.folder).filter(|path| file_name(&path.to_string_lossy()).starts_with(ENTRY_PREFIX)) {
            let last_used = path.metadata().and_then(|folder| folder.modified());
            if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED_AGE))
                && !path.join(KEPT_MARKER).exists()
            {
                let _ = fs::remove_dir_all(path);
            }
        }
        for dangling in children(&self.folder).filter(|path| path.is_symlink() && !path.exists()) {
            let _ = fs::remove_file(dangling);
        }
    }
}
