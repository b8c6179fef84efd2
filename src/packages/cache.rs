//! Downloaded packages. Each is installed in a folder of a random name, which a link named by its key then points to,
//! so nothing is moved, and audits side by side never see half of one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::text::sha256;

/// Raised when what a folder holds changes, so that older ones are not used.
const LAYOUT: u32 = 1;
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
const INSTALLED: &str = "installed-";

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

impl Cache {
    pub fn open(is_shared: bool) -> io::Result<Self> {
        let folder = dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("mcp-behave/packages");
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
        let _ = File::open(&path).and_then(|folder| folder.set_modified(SystemTime::now()));
        Some(Entry { path, temporary: None })
    }

    pub fn begin(&self) -> io::Result<Entry> {
        self.prune();
        let temporary = tempfile::Builder::new().prefix(INSTALLED).tempdir_in(&self.folder)?;
        Ok(Entry { path: temporary.path().to_owned(), temporary: Some(temporary) })
    }

    /// Makes it what `key` finds. If another audit was first, that one's entry is returned.
    pub fn publish(&self, key: &str, mut entry: Entry) -> Entry {
        if self.is_shared && symlink(&entry.path, self.link(key)).is_ok() {
            entry.temporary.take().map(tempfile::TempDir::keep);
            return entry;
        }
        self.find(key).unwrap_or(entry)
    }

    fn link(&self, key: &str) -> PathBuf {
        self.folder.join(format!("v{LAYOUT}-{}", &sha256(key)[..32]))
    }

    fn prune(&self) {
        let is_old = |path: &Path| {
            path.metadata().and_then(|it| it.modified()).is_ok_and(|it| it.elapsed().is_ok_and(|age| age > KEPT_UNUSED))
        };
        let entries = || fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for entry in
            entries().filter(|it| it.file_name().to_string_lossy().starts_with(INSTALLED) && is_old(&it.path()))
        {
            let _ = fs::remove_dir_all(entry.path());
        }
        for dangling in entries().map(|entry| entry.path()).filter(|path| path.is_symlink() && !path.exists()) {
            let _ = fs::remove_file(dangling);
        }
    }
}
