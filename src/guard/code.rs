//! The approved install of a package or an image, which then runs from the cache with no network.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::launch::Launcher;
use crate::files::KEPT_MARKER;
use crate::model::observation::{Package, Registry};
use crate::packages::{self, Installation};
use crate::sandbox::{Script, Variables, children};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Code {
    pub package: Option<Package>,
    /// Entries of the cache, the package's own first.
    pub entries: Vec<PathBuf>,
    /// What takes the place of the launcher. The user's last words follow it, and are not stored: they may be secrets.
    start: Vec<String>,
    users_words: usize,
    pub folders: Vec<PathBuf>,
    pub variables: Variables,
    pub working_folder: Option<PathBuf>,
}

impl Code {
    /// Also runs a package's install scripts. They change a copy, which goes with the `TempDir` unless it is kept.
    pub async fn of(mut installation: Installation, launcher: &Launcher) -> anyhow::Result<(Self, Option<TempDir>)> {
        // A Python package is complete once its wheels are built.
        let is_of_npm = installation.package.as_ref().is_some_and(|package| package.registry == Registry::Npm);
        let copy = match installation.entries.first().filter(|_| is_of_npm && !installation.scripts.is_empty()).cloned()
        {
            Some(entry) => {
                let copy = packages::new_cache_entry()
                    .and_then(|copy| copy_tree(&entry, copy.path()).map(|()| copy))
                    .context("cannot copy the package")?;
                relocate(&mut installation, &entry, copy.path());
                for (label, script) in &installation.scripts {
                    launcher.run_install_script(label, script, copy.path(), &installation).await?;
                }
                Some(copy)
            }
            None => None,
        };
        let Installation { mut command, code, variables, working_folder, package, entries, .. } = installation;
        let typed = &launcher.command.words;
        let users_words =
            command.iter().skip(1).rev().zip(typed.iter().rev()).take_while(|(own, typed)| own == typed).count();
        command.truncate(command.len() - users_words);
        let working_folder = working_folder.filter(|folder| *folder != launcher.host.working_folder);
        Ok((Self { package, entries, start: command, users_words, folders: code, variables, working_folder }, copy))
    }

    /// Keeps the cache from pruning it.
    pub fn keep(&self, copy: Option<TempDir>) -> anyhow::Result<()> {
        self.entries
            .iter()
            .try_for_each(|entry| fs::write(entry.join(KEPT_MARKER), ""))
            .context("cannot write in the cache")?;
        copy.map(TempDir::keep);
        Ok(())
    }

    pub fn command(&self, typed: &[String]) -> Vec<String> {
        [&self.start, &typed[typed.len().saturating_sub(self.users_words)..]].concat()
    }
}

fn relocate(installation: &mut Installation, from: &Path, to: &Path) {
    let (from, to) = (from.to_string_lossy(), to.to_string_lossy());
    let Installation { command, variables, scripts, code, entries, .. } = installation;
    let of_scripts = scripts.iter_mut().flat_map(|(_, Script { command, folder, variables })| {
        command.iter_mut().chain([folder]).chain(variables.values_mut())
    });
    command
        .iter_mut()
        .chain(variables.values_mut())
        .chain(of_scripts)
        .for_each(|text| *text = text.replace(&*from, &to));
    code.iter_mut().chain(entries).for_each(|path| *path = path.to_string_lossy().replace(&*from, &to).into());
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for child in children(from) {
        let copy = to.join(child.file_name().unwrap_or_default());
        match child.read_link() {
            Ok(target) => std::os::unix::fs::symlink(target, copy)?,
            Err(_) if child.is_dir() => fs::create_dir(&copy).and_then(|()| copy_tree(&child, &copy))?,
            Err(_) => drop(fs::copy(child, copy)?),
        }
    }
    Ok(())
}
