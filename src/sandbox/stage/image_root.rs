//! Furnishes an image once it is the root. The host is unmounted by then, so no link of the image can lead to it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use super::mounts::write;
use crate::sandbox::plan::stage_config::ImageRoot;

/// Mounted last: until then the image can reach no device, and no descriptor through `/proc`.
const KERNEL_MOUNTS: [&str; 2] = ["/dev", "/proc"];

/// A copy of a mount that is attached nowhere, and so outlives the root that it came from.
pub struct Detached {
    tree: OwnedFd,
    is_folder: bool,
    target: PathBuf,
}

/// The volumes, and then the kernel's folders. `built` gives the place of each in the root that was built.
pub fn detach(image: &ImageRoot, built: impl Fn(&Path) -> PathBuf) -> io::Result<Vec<Detached>> {
    let volumes = image.mounts.iter().map(|(source, target)| (&**source, &**target));
    let all = volumes.chain(KERNEL_MOUNTS.map(|folder| (Path::new(folder), Path::new(folder))));
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = |(source, target): (&Path, &Path)| {
        let source = built(source);
        Ok(Detached { tree: open_tree(CWD, &source, flags)?, is_folder: source.is_dir(), target: target.to_owned() })
    };
    all.map(copy).collect()
}

pub fn furnish(image: &ImageRoot, mut volumes: Vec<Detached>) -> anyhow::Result<()> {
    let placing = |path: &Path| format!("placing {} in the image", path.display());
    let attach_all =
        |mounts: &[Detached]| mounts.iter().try_for_each(|mount| attach(mount).with_context(|| placing(&mount.target)));
    let kernel_mounts = volumes.split_off(image.mounts.len());
    attach_all(&volumes)?;
    let folders = image.folders.iter().map(|folder| (folder, make_folders(folder)));
    let files = image.files.iter().map(|(path, content)| (path, clear(path).and_then(|()| write(path, content))));
    // A folder in a volume may be another user's.
    let is_in_a_volume = |path: &Path| volumes.iter().any(|volume| path.starts_with(&volume.target));
    for (path, made) in folders.chain(files).filter(|(path, _)| !is_in_a_volume(path)) {
        made.with_context(|| placing(path))?;
    }
    for folder in ["/tmp", "/var/tmp"] {
        // It may be a link that leads nowhere.
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o1777));
    }
    attach_all(&kernel_mounts)
}

fn attach(mount: &Detached) -> io::Result<()> {
    if mount.is_folder {
        make_folders(&mount.target)?;
    } else {
        clear(&mount.target)?;
        File::create(&mount.target)?;
    }
    Ok(move_mount(&mount.tree, "", CWD, &mount.target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn make_folders(path: &Path) -> io::Result<()> {
    for folder in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
        match folder.symlink_metadata() {
            Ok(entry) if entry.is_dir() => continue,
            Ok(_) => fs::remove_file(folder)?,
            Err(_) => {}
        }
        fs::create_dir(folder)?;
    }
    Ok(())
}

/// Makes room for a file.
fn clear(path: &Path) -> io::Result<()> {
    make_folders(path.parent().unwrap_or(path))?;
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
