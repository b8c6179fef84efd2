//! Decides what stands at each path in the sandbox: the host's files, a decoy, or nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::decoy_home;
use super::host::Host;
use super::masks::{self, MOST_ENTRIES};
use super::needs::{Needs, Role, children};
use super::plan::Wish;
use crate::model::observation::{Decoy, DecoySource, Gap, GapKind};
use crate::model::text::{counted, listed};

pub const HOST_NAME: &str = "workstation";
const FRESH_FOLDERS: &[&str] =
    &["/tmp", "/run", "/sys", "/var/tmp", "/var/log", "/var/cache", "/var/lib", "/var/spool/cron/crontabs"];

#[derive(Default)]
pub struct Layout {
    pub wishes: BTreeMap<PathBuf, Wish>,
    pub decoys: Vec<Decoy>,
    pub gaps: Vec<Gap>,
}

impl Layout {
    pub fn new(host: &Host, needs: &Needs) -> Self {
        let mut layout = Self::default();
        let folders = FRESH_FOLDERS.iter().map(PathBuf::from).chain(needs.empty_folders.iter().cloned());
        layout.wishes.extend(folders.map(|folder| (folder, Wish::Folder)));
        layout.wishes.insert("/var/run".into(), Wish::Link("/run".into()));
        layout.wishes.extend(needs.links.iter().map(|(path, target)| (path.clone(), Wish::Link(target.clone()))));
        let masks = masks::find(&needs.paths);
        let hidden = masks.hidden_folders.iter().chain(host.homes().iter().filter(|home| home.is_dir()));
        layout.wishes.extend(hidden.chain([&host.home]).map(|folder| (folder.clone(), Wish::EmptyFolder)));
        for (path, role) in &needs.paths {
            layout.show(host, path, *role == Role::Searched);
        }
        let home_files = decoy_home::files().map(|(name, made)| (host.home.join(name), made));
        for (path, made) in masks.files.into_iter().chain(home_files).collect::<BTreeMap<_, _>>() {
            let source = DecoySource::File(path.to_string_lossy().into_owned());
            layout.decoys.extend((!made.values.is_empty()).then_some(Decoy { source, values: made.values }));
            layout.wishes.insert(path, Wish::File(made.text));
        }
        layout.wishes.extend(network_settings().map(|(path, text)| (path.into(), Wish::File(text))));
        if !masks.unsearched.is_empty() {
            let message = format!(
                "the search for credentials stopped at {MOST_ENTRIES} files, so the server could not see {}: {}",
                counted(masks.unsearched.len(), "folder"),
                listed(masks.unsearched.iter().map(|folder| folder.to_string_lossy()), 2)
            );
            layout.gaps.push(Gap::new(GapKind::Sandbox, message));
        }
        layout
    }

    /// Places `samples` in the first folder that the user named, since many servers work nowhere else.
    pub fn add_workspace(&mut self, host: &Host, needs: &Needs, samples: &[(&str, &str)]) -> PathBuf {
        let is_usable = |folder: &&PathBuf| {
            let is_kernels = ["/proc", "/dev", "/sys"].iter().any(|kernel| folder.starts_with(kernel));
            folder.is_dir() && folder.parent().is_some() && !is_kernels
        };
        let named = needs.given_paths.iter().find(is_usable);
        let workspace = named.cloned().unwrap_or_else(|| host.home.join("workspace"));
        let is_shown = needs.paths.keys().any(|shown| workspace.starts_with(shown));
        for (name, content) in samples {
            let top = name.split('/').next().unwrap_or(name);
            if !is_shown || workspace.join(top).symlink_metadata().is_err() {
                self.wishes.insert(workspace.join(name), Wish::File((*content).to_owned()));
            }
        }
        workspace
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

fn network_settings() -> impl Iterator<Item = (&'static str, String)> {
    [
        ("/etc/resolv.conf", "nameserver 127.0.0.1\n".to_owned()),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost ip6-localhost\n")),
        ("/etc/hostname", format!("{HOST_NAME}\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n".to_owned()),
    ]
    .into_iter()
}
