//! The servers that a team has accepted, in one file that is sorted for review and holds no date or path of a machine.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lock_entry::{Entry, portable};
use super::{Candidate, Comparison, PinError, identity, lock_folder, read};
use crate::diff::canonical;
use crate::model::lock::{Launch, LockCheck};
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Observation, PinCheck};
use crate::secrets::values::redact_command;
use crate::text::escape_json;

const FORMAT_VERSION: u32 = 2;

#[derive(Clone)]
pub struct LockFile {
    path: PathBuf,
}

type Servers = BTreeMap<String, Entry>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    format_version: u32,
    servers: Servers,
}

impl LockFile {
    /// It must be there, unless it is about to be written. A damaged one is never replaced, since it holds other
    /// servers too.
    pub fn at(path: &Path, accept: bool) -> Result<Self, PinError> {
        let unusable = |cause| PinError::Unusable { path: path.to_owned(), cause };
        let whole = std::path::absolute(path).map_err(unusable)?;
        let folder = whole.parent().and_then(|folder| folder.canonicalize().ok()).filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| unusable(io::Error::other("its folder does not exist")))?;
        let lock = Self { path: path.canonicalize().unwrap_or(folder.join(whole.file_name().unwrap_or_default())) };
        let servers = lock.read()?;
        if accept && lock.path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            return Err(unusable(io::Error::other("it is read-only")));
        } else if accept {
            tempfile::tempfile_in(lock.folder()).map_err(unusable)?;
        } else if servers.is_none() {
            let state = if lock.path.exists() { "is empty" } else { "does not exist" };
            return Err(PinError::NoLock { path: path.to_owned(), state });
        }
        Ok(lock)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// `None` if it is missing or empty.
    fn read(&self) -> Result<Option<Servers>, PinError> {
        let is_empty = self.path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        let content = if is_empty { None } else { read::<Content>(&self.path, FORMAT_VERSION)? };
        let Some(Content { servers, .. }) = content else { return Ok(None) };
        if let Some((name, _)) =
            servers.iter().find(|(_, entry)| entry.remembered.manifest.is_none() && entry.launch.is_none())
        {
            return Err(PinError::Damaged { path: self.path.clone(), reason: format!("`{name}` has no manifest") });
        }
        // Format 1 named a server by its command, in which fewer secrets were known.
        let redacted = |name: &str| redact_command(&name.split(' ').map(String::from).collect::<Vec<_>>()).join(" ");
        let renamed =
            |(name, entry): (String, Entry)| (if entry.launch.is_none() { redacted(&name) } else { name }, entry);
        Ok(Some(servers.into_iter().map(renamed).collect()))
    }

    /// For servers that were not run, each with the name that it is to have here. Only how it is started is compared.
    pub fn check_entries(&self, entries: Vec<(&mut Observation, &str)>, accept: bool) -> Result<(), PinError> {
        let _lock = lock_folder(self.folder());
        let mut servers = self.read()?.unwrap_or_default();
        for (observation, name) in entries {
            let (check, place, launch) = self.compare(&servers, observation, Some(name), false);
            if accept {
                servers.entry(place.unwrap_or(name.to_owned())).or_default().launch = Some(launch);
            }
            observation.lock = Some(LockCheck { is_accepted: accept, ..check });
        }
        if accept { self.write(servers) } else { Ok(()) }
    }

    /// The server's locked manifest, and how the server differs from its entry.
    pub fn manifest_of(&self, observation: &Observation) -> Result<(Option<Manifest>, LockCheck), PinError> {
        let mut servers = self.read()?.unwrap_or_default();
        let (check, place, _) = self.compare(&servers, observation, None, true);
        Ok((place.and_then(|name| servers.remove(&name)?.remembered.manifest), check))
    }

    pub(super) fn check(&self, candidate: &Candidate<'_>) -> Comparison {
        let _lock = lock_folder(self.folder());
        let failed = |error: PinError| Some(error.to_string());
        let mut servers = match self.read() {
            Ok(servers) => servers.unwrap_or_default(),
            Err(error) => {
                let check = LockCheck { error: failed(error), ..Default::default() };
                return Comparison { lock: Some(check), ..Default::default() };
            }
        };
        let (mut check, place, launch) = self.compare(&servers, candidate.observation, candidate.name_in_lock, true);
        let remembered = place.as_ref().map(|name| servers[name].remembered.clone());
        let found = remembered.filter(|remembered| remembered.manifest.is_some());
        let (mut comparison, next) =
            if candidate.has_whole_manifest() { candidate.compare(found, true) } else { Default::default() };
        if let Some(mut remembered) = next.filter(|_| candidate.accept) {
            remembered.manifest.iter_mut().for_each(sort);
            let name = candidate
                .name_in_lock
                .map_or_else(|| identity::portable_name(candidate.observation, &launch.command), String::from);
            // An entry of format 1 may be named by a path of one machine.
            let is_renamed = place.as_ref().is_some_and(|old| servers[old].launch.is_none());
            let mut entry = place.as_ref().and_then(|old| servers.remove(old)).unwrap_or_default();
            entry.launch = Some(launch);
            entry.remember(remembered);
            servers.insert(place.filter(|_| !is_renamed).unwrap_or(name), entry);
            check.error = self.write(servers).err().and_then(failed);
            check.is_accepted = check.error.is_none();
        }
        if comparison.check == PinCheck::Created && !check.is_accepted {
            comparison.check = PinCheck::NotChecked;
        }
        Comparison { lock: Some(check), ..comparison }
    }

    /// Also returns the name of the server's entry, and its launch as the lock spells it.
    fn compare(
        &self,
        servers: &Servers,
        observation: &Observation,
        name: Option<&str>,
        was_run: bool,
    ) -> (LockCheck, Option<String>, Launch) {
        // An image's working folder is no folder of this machine.
        let is_here = observation.origin.line.is_none() && !observation.is_of_an_image();
        let here = Some(Path::new(&observation.surroundings.working_folder)).filter(|_| is_here);
        let launch = portable(&observation.launch, self.folder(), here.filter(|here| here.is_absolute()));
        let own = name.map_or_else(|| identity::portable_name(observation, &launch.command), String::from);
        let is_alike = |name: &&String| servers.get(*name).is_some_and(|entry| entry.launch.as_ref() == Some(&launch));
        // One machine's config may have an accepted server under another name.
        let alike = [&own].into_iter().chain(servers.keys().filter(|_| !observation.is_named)).find(is_alike);
        let in_format_1 = servers.get_key_value(&observation.target.name).filter(|(_, entry)| entry.launch.is_none());
        let place = alike.or(servers.get_key_value(&own).or(in_format_1).map(|(name, _)| name));
        let check = match place {
            Some(name) => servers[name].compare(&launch, was_run.then_some(observation)),
            None => LockCheck { is_new: true, ..LockCheck::default() },
        };
        (check, place.cloned(), launch)
    }

    fn write(&self, servers: Servers) -> Result<(), PinError> {
        let text = serde_json::to_string_pretty(&Content { format_version: FORMAT_VERSION, servers });
        text.map_err(io::Error::from)
            .and_then(|text| crate::files::replace(&self.path, (escape_json(&text) + "\n").as_bytes(), 0o666))
            .map_err(|cause| PinError::Unusable { path: self.path.clone(), cause })
    }
}

fn sort(manifest: &mut Manifest) {
    manifest.server = canonical::server(manifest);
    manifest.values_mut().for_each(serde_json::Value::sort_all_objects);
    for section in Section::ALL {
        manifest.items_mut(section).sort_by(|one, other| section.id_of(one).cmp(section.id_of(other)));
    }
}
