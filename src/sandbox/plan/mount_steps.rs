//! Turns a file tree into the mounts and writes that build it. This is pure: `stage::mounts` performs them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::file_tree::{FileTree, Node};
use super::stage_config::RawPath;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MountStep {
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

pub fn plan(tree: &FileTree) -> Vec<MountStep> {
    let mut steps = Vec::new();
    // The mounts above the current path: for an overlay its step, and `None` for a hidden folder.
    let mut mounts: Vec<(&Path, Option<usize>)> = Vec::new();
    let mut writable: Option<&Path> = None;
    for (path, node) in tree {
        // Whatever was placed below it would be written to the host.
        if writable.is_some_and(|folder| path.starts_with(folder)) {
            continue;
        }
        mounts.retain(|(mount, _)| path.starts_with(mount));
        let overlay = mounts.last().and_then(|(_, step)| *step);
        let raw = RawPath::from(path.as_path());
        match (node, overlay.map(|step| &mut steps[step])) {
            (Node::HostFolder { optional }, None) => {
                mounts.push((path, Some(steps.len())));
                steps.push(MountStep::Overlay { path: raw, optional: *optional, covers: Vec::new() });
            }
            (Node::HostFolder { optional: false }, Some(MountStep::Overlay { optional, .. })) => *optional = false,
            (Node::File(content), Some(MountStep::Overlay { covers, .. })) => covers.push((raw, content.clone())),
            (Node::EmptyFolder, Some(_)) => {
                mounts.push((path, None));
                steps.push(MountStep::Hide(raw));
            }
            (Node::BoundFolder, _) => {
                writable = Some(path);
                steps.push(MountStep::Bind(raw));
            }
            (_, Some(_)) => {}
            (Node::HostFile, None) => steps.push(MountStep::Copy(raw)),
            (Node::Link(target), None) => steps.push(MountStep::Link { path: raw, target: target.as_path().into() }),
            (Node::Folder | Node::EmptyFolder, None) => steps.push(MountStep::Folder(raw)),
            (Node::File(content), None) => steps.push(MountStep::Write(raw, content.clone())),
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(step: &MountStep) -> String {
        match step {
            MountStep::Overlay { path, optional, covers } => {
                let covers: String = covers.iter().map(|(path, _)| format!(" covering {}", path.display())).collect();
                format!("overlay {}{}{covers}", path.display(), if *optional { " if possible" } else { "" })
            }
            MountStep::Hide(path) => format!("hide {}", path.display()),
            MountStep::Bind(path) => format!("bind {}", path.display()),
            MountStep::Copy(path) => format!("copy {}", path.display()),
            MountStep::Link { path, target } => format!("link {} to {}", path.display(), target.display()),
            MountStep::Folder(path) => format!("folder {}", path.display()),
            MountStep::Write(path, _) => format!("write {}", path.display()),
        }
    }

    #[test]
    fn each_node_lands_in_the_mount_that_holds_it() {
        let (needed, optional) = (Node::HostFolder { optional: false }, Node::HostFolder { optional: true });
        let decoy = Node::File(String::new());
        let tree = [
            ("/bin", Node::Link("usr/bin".into())),
            ("/home/a", Node::EmptyFolder),
            ("/home/a/.cargo/bin", optional.clone()),
            ("/home/a/.pyenv", optional),
            ("/home/a/.pyenv/versions/3/bin", needed.clone()),
            ("/home/a/.ssh/id_rsa", decoy.clone()),
            ("/home/a/app", needed.clone()),
            ("/home/a/app-notes.txt", Node::HostFile),
            ("/home/a/app/.aws", Node::EmptyFolder),
            ("/home/a/app/.env", decoy.clone()),
            ("/home/a/app/server.py", Node::HostFile),
            ("/home/a/download", Node::BoundFolder),
            ("/home/a/download/.npmrc", decoy.clone()),
            ("/opt", needed.clone()),
            ("/opt/service-home", Node::EmptyFolder),
            ("/opt/service-home/.netrc", decoy),
            ("/opt/service-home/tool", needed),
        ];
        let steps = plan(&tree.into_iter().map(|(path, node)| (path.into(), node)).collect());
        insta::assert_snapshot!(steps.iter().map(describe).collect::<Vec<_>>().join("\n"), @r"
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
