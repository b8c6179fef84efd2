//! The one folder that a server without a root of its own can write to.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use super::mounts::write;
use crate::sandbox::children;
use crate::sandbox::plan::stage_config::{RawPath, UPPER};

/// Removed when it is dropped.
pub struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path, contents: &[(RawPath, String)]) -> io::Result<Self> {
        // The audit's last sandbox may have been killed before it could clean up.
        if path.symlink_metadata().is_ok_and(|left| left.is_dir() && left.uid() == rustix::process::geteuid().as_raw())
        {
            drop(Self(path));
        }
        DirBuilder::new().mode(0o700).create(path)?;
        let folder = Self(path);
        ["tmp", UPPER].iter().try_for_each(|name| fs::create_dir(path.join(name)))?;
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
