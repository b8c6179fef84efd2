//! The server's file system as a list of steps. Planning touches no disk; `stage::mounts` performs the plan.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What should stand at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Wish {
    /// The host's folder, with writes that vanish. An optional one is left out if it cannot be mounted.
    HostFolder {
        optional: bool,
    },
    /// The host's folder, with writes that stay.
    WritableFolder,
    HostFile,
    Link(PathBuf),
    /// A folder, with whatever is already there.
    Folder,
    /// A folder without the host's content.
    EmptyFolder,
    File(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// `covers` go into the upper layer before the mount, so the host's files of those names are never visible.
    Overlay {
        path: RawPath,
        optional: bool,
        covers: Vec<(RawPath, String)>,
    },
    /// Mounts an empty folder over one that an overlay shows.
    Hide(RawPath),
    Bind(RawPath),
    Copy(RawPath),
    Link {
        path: RawPath,
        target: RawPath,
    },
    Folder(RawPath),
    Write(RawPath, String),
}

/// A path that survives JSON even where it is not UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawPath(std::ffi::OsString);

impl std::ops::Deref for RawPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl From<&Path> for RawPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}

pub fn plan(wishes: &BTreeMap<PathBuf, Wish>) -> Vec<Step> {
    let mut steps = Vec::new();
    // The mounts above the current path: for an overlay its step, and `None` for a hidden folder.
    let mut mounts: Vec<(&Path, Option<usize>)> = Vec::new();
    let mut kept: Option<&Path> = None;
    for (path, wish) in wishes {
        // Whatever was placed below it would be written to the host.
        if kept.is_some_and(|folder| path.starts_with(folder)) {
            continue;
        }
        mounts.retain(|(mount, _)| path.starts_with(mount));
        let overlay = mounts.last().and_then(|(_, step)| *step);
        let raw = RawPath::from(path.as_path());
        match (wish, overlay.map(|step| &mut steps[step])) {
            (Wish::HostFolder { optional }, None) => {
                mounts.push((path, Some(steps.len())));
                steps.push(Step::Overlay { path: raw, optional: *optional, covers: Vec::new() });
            }
            (Wish::HostFolder { optional: false }, Some(Step::Overlay { optional, .. })) => *optional = false,
            (Wish::File(content), Some(Step::Overlay { covers, .. })) => covers.push((raw, content.clone())),
            (Wish::EmptyFolder, Some(_)) => {
                mounts.push((path, None));
                steps.push(Step::Hide(raw));
            }
            (Wish::WritableFolder, _) => {
                kept = Some(path);
                steps.push(Step::Bind(raw));
            }
            (_, Some(_)) => {}
            (Wish::HostFile, None) => steps.push(Step::Copy(raw)),
            (Wish::Link(target), None) => steps.push(Step::Link { path: raw, target: target.as_path().into() }),
            (Wish::Folder | Wish::EmptyFolder, None) => steps.push(Step::Folder(raw)),
            (Wish::File(content), None) => steps.push(Step::Write(raw, content.clone())),
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(step: &Step) -> String {
        match step {
            Step::Overlay { path, optional, covers } => {
                let covers: String = covers.iter().map(|(path, _)| format!(" covering {}", path.display())).collect();
                format!("overlay {}{}{covers}", path.display(), if *optional { " if possible" } else { "" })
            }
            Step::Hide(path) => format!("hide {}", path.display()),
            Step::Bind(path) => format!("bind {}", path.display()),
            Step::Copy(path) => format!("copy {}", path.display()),
            Step::Link { path, target } => format!("link {} to {}", path.display(), target.display()),
            Step::Folder(path) => format!("folder {}", path.display()),
            Step::Write(path, _) => format!("write {}", path.display()),
        }
    }

    #[test]
    fn each_wish_lands_in_the_mount_that_holds_it() {
        let (needed, optional) = (Wish::HostFolder { optional: false }, Wish::HostFolder { optional: true });
        let decoy = Wish::File(String::new());
        let wishes = [
            ("/bin", Wish::Link("usr/bin".into())),
            ("/home/a", Wish::EmptyFolder),
            ("/home/a/.cargo/bin", optional.clone()),
            ("/home/a/.pyenv", optional),
            ("/home/a/.pyenv/versions/3/bin", needed.clone()),
            ("/home/a/.ssh/id_rsa", decoy.clone()),
            ("/home/a/app", needed.clone()),
            ("/home/a/app-notes.txt", Wish::HostFile),
            ("/home/a/app/.aws", Wish::EmptyFolder),
            ("/home/a/app/.env", decoy.clone()),
            ("/home/a/app/server.py", Wish::HostFile),
            ("/home/a/download", Wish::WritableFolder),
            ("/home/a/download/.npmrc", decoy.clone()),
            ("/opt", needed.clone()),
            ("/opt/service-home", Wish::EmptyFolder),
            ("/opt/service-home/.netrc", decoy),
            ("/opt/service-home/tool", needed),
        ];
        let steps = plan(&wishes.into_iter().map(|(path, wish)| (path.into(), wish)).collect());
        insta::assert_snapshot!(steps.iter().map(shown).collect::<Vec<_>>().join("\n"), @r"
        link /bin to usr/bin
        folder /home/a
        overlay /home/a/.cargo/bin if possible
        overlay /home/a/.pyenv
        write /home/a/.ssh/id_rsa
        overlay /home/a/app covering /home/a/app/.env
        hide /home/a/app/.aws
        copy /home/a/app-notes.txt
        bind /home/a/download
        overlay /opt
        hide /opt/service-home
        write /opt/service-home/.netrc
        overlay /opt/service-home/tool
        ");
    }
}
