//! Which of the host's files a server may touch where it cannot have a root of its own.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::host_paths::HostPaths;
use super::masks::Masks;
use super::stage_config::RawPath;
use crate::model::observation::Isolation;
use crate::sandbox::{Request, children};

/// Not all of `/proc`, where other processes' command lines are. `self` is resolved in the server's own process.
const KERNEL_FILES: &[&str] = &[
    "/proc/self",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
    "/proc/filesystems",
    "/proc/sys/kernel",
    "/proc/sys/vm",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/dev/urandom",
    "/dev/random",
    "/etc/resolv.conf",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Grant {
    Read(RawPath),
    /// Only the names in a folder and below it.
    List(RawPath),
    Write(RawPath),
}

pub fn grants(request: &Request, needed: &HostPaths, masks: &Masks) -> Vec<Grant> {
    if request.isolation != Isolation::Restricted {
        return Vec::new();
    }
    let writable = request.download.iter().flat_map(|download| &download.writable);
    around_secrets(needed, masks)
        .into_iter()
        .chain(writable.map(|folder| Grant::Write(folder.as_path().into())))
        .collect()
}

/// What the command needs, without the secrets in it.
pub fn around_secrets(needed: &HostPaths, masks: &Masks) -> Vec<Grant> {
    let mut grants: Vec<Grant> = KERNEL_FILES.iter().map(|path| Grant::Read(Path::new(path).into())).collect();
    grants.extend(["/dev/null", "/dev/zero"].map(|path| Grant::Write(Path::new(path).into())));
    let denied: Vec<&Path> = masks.files.keys().chain(&masks.hidden_folders).map(AsRef::as_ref).collect();
    needed.paths.keys().for_each(|path| grant_around(path, &denied, &mut grants));
    grants
}

/// Landlock can only allow, so a folder that holds a secret is allowed child by child.
fn grant_around(path: &Path, denied: &[&Path], grants: &mut Vec<Grant>) {
    let below: Vec<&Path> = denied.iter().copied().filter(|denied| denied.starts_with(path)).collect();
    if below.is_empty() {
        grants.push(Grant::Read(path.into()));
    } else if !below.contains(&path) {
        grants.push(Grant::List(path.into()));
        // A rule on a link would allow its target.
        children(path).filter(|child| !child.is_symlink()).for_each(|child| grant_around(&child, &below, grants));
    }
}
