//! Decides what the server sees at each path: the host's files, a decoy, or nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::host_paths::{HostPaths, Role};
use super::masks::Masks;
use crate::model::observation::NetworkMode;
use crate::sandbox::{Host, Request, children};

pub const HOST_NAME: &str = "workstation";
pub const FRESH_FOLDERS: &[&str] =
    &["/tmp", "/run", "/sys", "/var/tmp", "/var/log", "/var/cache", "/var/lib", "/var/spool/cron/crontabs"];

pub type FileTree = BTreeMap<PathBuf, Node>;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// The host's folder, with writes that vanish. An optional one is left out if it cannot be mounted.
    HostFolder {
        optional: bool,
    },
    /// The host's folder itself, so that any write stays.
    BoundFolder,
    HostFile,
    Link(PathBuf),
    /// A folder, with whatever is already there.
    Folder,
    /// A folder without the host's content.
    EmptyFolder,
    File(String),
}

/// `files` are the sandbox's own, and cover the host's.
pub fn plan(
    host: &Host,
    request: &Request,
    needed: &HostPaths,
    masks: &Masks,
    files: impl Iterator<Item = (PathBuf, String)>,
) -> FileTree {
    let folders = FRESH_FOLDERS.iter().map(PathBuf::from).chain(needed.empty_folders.iter().cloned());
    let mut tree: FileTree = folders.map(|folder| (folder, Node::Folder)).collect();
    tree.insert("/var/run".into(), Node::Link("/run".into()));
    tree.extend(needed.links.iter().map(|(path, target)| (path.clone(), Node::Link(target.clone()))));
    let hidden = masks.hidden_folders.iter().chain(host.homes.iter().filter(|home| home.is_dir()));
    tree.extend(hidden.chain([&host.home]).map(|folder| (folder.clone(), Node::EmptyFolder)));
    for (path, role) in &needed.paths {
        add_host_path(&mut tree, host, path, *role == Role::OnPath);
    }
    let settings = network_settings(request.network).into_iter().map(|(path, text)| (path.into(), text));
    tree.extend(files.chain(settings).map(|(path, text)| (path, Node::File(text))));
    let writable = request.download.iter().flat_map(|download| &download.writable);
    tree.extend(writable.map(|folder| (folder.clone(), Node::BoundFolder)));
    tree
}

fn add_host_path(tree: &mut FileTree, host: &Host, path: &Path, optional: bool) {
    let has_mounts_below = host.mount_points.iter().any(|point| point != path && point.starts_with(path));
    let node = match path.read_link() {
        Ok(target) => Node::Link(target),
        Err(_) if path.is_file() => Node::HostFile,
        Err(_) if !path.is_dir() => return,
        Err(_) if !has_mounts_below => Node::HostFolder { optional },
        // A user namespace may not overlay such a folder, so its children are shown one by one.
        Err(_) => {
            for child in children(path) {
                if tree.get(&child) != Some(&Node::EmptyFolder) {
                    add_host_path(tree, host, &child, true);
                }
            }
            Node::Folder
        }
    };
    tree.insert(path.to_owned(), node);
}

pub fn network_settings(network: NetworkMode) -> [(&'static str, String); 4] {
    // The real files are often links to places that the sandbox lacks.
    let real = |path: &str| (network == NetworkMode::Live).then(|| std::fs::read_to_string(path).ok()).flatten();
    let own_name = format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost ip6-localhost\n");
    [
        ("/etc/resolv.conf", real("/etc/resolv.conf").unwrap_or_else(|| "nameserver 127.0.0.1\n".to_owned())),
        ("/etc/hosts", own_name + &real("/etc/hosts").unwrap_or_default()),
        ("/etc/hostname", format!("{HOST_NAME}\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n".to_owned()),
    ]
}
