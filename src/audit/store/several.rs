//! The folder of a command that audited several servers: a subfolder for each, and a list of them.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::{AuditFolder, OBSERVATION, SaveError, load};
use crate::model::observation::Observation;

const LIST: &str = "servers.json";
const LIST_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct List {
    format_version: u32,
    servers: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// The name of its subfolder.
    pub folder: String,
    /// The places in the list of the servers that one agent has beside it.
    pub together_with: Vec<usize>,
}

pub struct Saved {
    pub observations: Vec<Observation>,
    /// Whether the folder is one audit's own.
    pub is_single: bool,
    together_with: Vec<Vec<usize>>,
}

impl AuditFolder {
    /// The list tells this run's subfolders from those that an earlier one left.
    pub fn save_list(&self, servers: Vec<Listed>) -> Result<(), SaveError> {
        let _ = std::fs::remove_file(self.path.join(OBSERVATION));
        let list = List { format_version: LIST_VERSION, servers };
        self.write(LIST, |file| file.write_all(&serde_json::to_vec(&list)?))
    }

    pub(super) fn discard_list(&self) {
        let _ = std::fs::remove_file(self.path.join(LIST));
    }
}

impl Saved {
    /// One audit's folder, or that of several. None is left out: one that cannot be read is an error.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(LIST);
        let servers = match crate::pins::read::<List>(&path, LIST_VERSION)? {
            _ if folder.join(OBSERVATION).exists() => Vec::new(),
            Some(list) => list.servers,
            None => subfolders(folder),
        };
        if servers.is_empty() {
            return Ok(Self { observations: vec![load(folder)?], is_single: true, together_with: Vec::new() });
        }
        let load = |Listed { folder: name, .. }: &Listed| {
            ensure!(Path::new(name).file_name().is_some_and(|last| last == &**name), "{} is damaged", path.display());
            load(&folder.join(name)).with_context(|| format!("cannot read the audits in {}", folder.display()))
        };
        let observations = servers.iter().map(load).collect::<anyhow::Result<_>>()?;
        Ok(Self {
            observations,
            is_single: false,
            together_with: servers.into_iter().map(|it| it.together_with).collect(),
        })
    }

    pub fn are_together(&self, one: usize, other: usize) -> bool {
        self.together_with.get(one).is_some_and(|others| others.contains(&other))
    }
}

/// As `batch` and `watch` leave them. Each name starts with a number.
fn subfolders(folder: &Path) -> Vec<Listed> {
    let numbered = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.to_owned();
        Some((name.split('-').next()?.parse::<u64>().ok().filter(|_| path.is_dir())?, name))
    };
    let mut all: Vec<_> = crate::sandbox::children(folder).filter_map(numbered).collect();
    all.sort();
    all.into_iter().map(|(_, folder)| Listed { folder, together_with: Vec::new() }).collect()
}
