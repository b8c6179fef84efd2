//! The pins of a repository, in one file that is sorted for review and holds no date or path of a machine.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Comparison, FORMAT_VERSION, PinError, Remembered, Sight, identity, read, take_turn, write};
use crate::model::canonical;
use crate::model::manifest::{Manifest, Section};
use crate::model::text::inert_json;

#[derive(Clone)]
pub struct LockFile {
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    format_version: u32,
    servers: BTreeMap<String, Remembered>,
}

impl LockFile {
    /// It need not exist yet. A damaged one is never replaced, since it holds other servers too.
    pub fn at(path: &Path) -> Result<Self, PinError> {
        let unusable = |cause| PinError::Unusable { path: path.to_owned(), cause };
        let lock = Self { path: path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(unusable)? };
        if !lock.folder().is_dir() {
            return Err(unusable(io::Error::other("its folder does not exist")));
        }
        lock.read().map(|_| lock)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn read(&self) -> Result<BTreeMap<String, Remembered>, PinError> {
        let is_empty = self.path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        let content = if is_empty { None } else { read::<Content>(&self.path)? };
        let servers = content.map(|content| content.servers).unwrap_or_default();
        match servers.iter().find(|(_, server)| server.manifest.is_none()) {
            Some((name, _)) => {
                Err(PinError::Damaged { path: self.path.clone(), reason: format!("`{name}` has no manifest") })
            }
            None => Ok(servers),
        }
    }

    pub(super) fn check(&self, sight: &Sight<'_>) -> Result<Comparison, PinError> {
        let _turn = take_turn(self.folder());
        let (mut servers, name) = (self.read()?, identity::portable_name(sight.observation));
        let (comparison, next) = sight.compare(servers.get(&name).cloned(), true);
        if let Some(mut remembered) = next {
            remembered.manifest.iter_mut().for_each(sort);
            servers.insert(name, remembered);
            let text = serde_json::to_string_pretty(&Content { format_version: FORMAT_VERSION, servers });
            text.map_err(io::Error::from)
                .and_then(|text| write(self.folder(), &self.path, &(inert_json(&text) + "\n"), 0o666))
                .map_err(|cause| PinError::Unusable { path: self.path.clone(), cause })?;
        }
        Ok(comparison)
    }
}

fn sort(manifest: &mut Manifest) {
    manifest.server = canonical::server(manifest);
    manifest.values_mut().for_each(serde_json::Value::sort_all_objects);
    for section in Section::ALL {
        manifest.items_mut(section).sort_by(|one, other| section.id_of(one).cmp(section.id_of(other)));
    }
}
