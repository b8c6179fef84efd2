//! Decides what stands at each path in the sandbox: the host's files, a decoy, or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::needs::{Needs, Role, children};
use super::plan::Wish;
use super::{Host, Request};
use crate::model::observation::NetworkMode;

pub const HOST_NAME: &str = "workstation";
const FRESH_FOLDERS: &[&str] =
    &["/tmp", "/run", "/sys", "/var/tmp", "/var/log", "/var/cache", "/var/lib", "/var/spool/cron/crontabs"];

#[derive(Default)]
pub struct Layout {
    pub wishes: BTreeMap<PathBuf, Wish>,
}

impl Layout {
    /// `files` are the sandbox's own, and cover the host's.
    pub fn new(
        host: &Host,
        request: &Request,
        needs: &Needs,
        hidden: &BTreeSet<PathBuf>,
        files: impl Iterator<Item = (PathBuf, String)>,
    ) -> Self {
        let mut layout = Self::default();
        let folders = FRESH_FOLDERS.iter().map(PathBuf::from).chain(needs.empty_folders.iter().cloned());
        layout.wishes.extend(folders.map(|folder| (folder, Wish::Folder)));
        layout.wishes.insert("/var/run".into(), Wish::Link("/run".into()));
        layout.wishes.extend(needs.links.iter().map(|(path, target)| (path.clone(), Wish::Link(target.clone()))));
        let hidden = hidden.iter().chain(host.homes().iter().filter(|home| home.is_dir()));
        layout.wishes.extend(hidden.chain([&host.home]).map(|folder| (folder.clone(), Wish::EmptyFolder)));
        for (path, role) in &needs.paths {
            layout.show(host, path, *role == Role::Searched);
        }
        let settings = network_settings(request.network).into_iter().map(|(path, text)| (path.into(), text));
        layout.wishes.extend(files.chain(settings).map(|(path, text)| (path, Wish::File(text))));
        let writable = request.download.iter().flat_map(|download| &download.writable);
        layout.wishes.extend(writable.map(|folder| (folder.clone(), Wish::WritableFolder)));
        layout
    }

    fn show(&mut self, host: &Host, path: &Path, optional: bool) {
        let has_mounts_below = host.mount_points.iter().any(|point| point != path && point.starts_with(path));
        let wish = match path.read_link() {
            Ok(target) => Wish::Link(target),
            Err(_) if path.is_file() => Wish::HostFile,
            Err(_) if !path.is_dir() => return,
            Err(_) if !has_mounts_below => Wish::HostFolder { optional },
            // A user namespace may not overlay such a folder, so its children are shown one by one.
            Err(_) => {
                for child in children(path) {
                    if self.wishes.get(&child) != Some(&Wish::EmptyFolder) {
                        self.show(host, &child, true);
                    }
                }
                Wish::Folder
            }
        };
        self.wishes.insert(path.to_owned(), wish);
    }
}

fn network_settings(network: NetworkMode) -> [(&'static str, String); 4] {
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
