//! The one folder that a server without a root of its own can write to.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use super::mounts::write;
use crate::sandbox::children;
use crate::sandbox::plan::stage_config::RawPath;

/// Removed when it is dropped.
pub struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path, contents: &[(RawPath, String)]) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(path)?;
        let folder = Self(path);
        fs::create_dir(path.join("tmp"))?;
        contents.iter().try_for_each(|(file, content)| write(file, content))?;
        Ok(folder)
    }
}

impl Drop for Folder<'_> {
    fn drop(&mut self) {
        // The server may have made folders that cannot be listed.
        let mut pending = vec![self.0.to_owned()];
        while let Some(folder) = pending.pop() {
            let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
            pending.extend(children(&folder).filter(|child| child.is_dir() && !child.is_symlink()));
        }
        let _ = fs::remove_dir_all(self.0);
    }
}
