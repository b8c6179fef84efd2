//! One server in a lock file, and how an audit differs from it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Record;
use crate::model::lock::{Launch, LockCheck, Mismatch};
use crate::model::observation::{Observation, Package, Registry};
use crate::text::command_line;

/// For a package whose files are the same everywhere.
const ANY_PLATFORM: &str = "any";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    /// `None` in format 1.
    #[serde(flatten)]
    pub launch: Option<Launch>,
    /// The hash of a registry package, for each platform.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hashes: BTreeMap<String, String>,
    #[serde(flatten)]
    pub remembered: Record,
}

impl Entry {
    /// `run` is the audit, if the server was run.
    pub fn compare(&self, launch: &Launch, run: Option<&Observation>) -> LockCheck {
        let mut check = LockCheck::default();
        match &self.launch {
            Some(locked) => {
                check.differs("command", Some(command_line(&locked.command)), Some(command_line(&launch.command)));
                for name in locked.variables.keys().chain(launch.variables.keys()).collect::<BTreeSet<_>>() {
                    let [locked, found] = [locked, launch].map(|side| side.variables.get(name).cloned());
                    check.differs(&format!("variable {name}"), locked, found);
                }
            }
            None => check.lacks("command"),
        }
        let Some(run) = run else { return check };
        let Record { package, depth, isolation, behavior, manifest, .. } = &self.remembered;
        if manifest.is_none() {
            check.lacks("manifest and no behaviour");
            return check;
        }
        let release = |package: &Package| format!("{} {}", package.name, package.version);
        let releases = [package, &run.package].map(|package| package.as_ref().map(release));
        if let Some((locked, found)) = package.as_ref().zip(run.package.as_ref()).filter(|_| releases[0] == releases[1])
        {
            self.compare_hashes(locked, found, &mut check);
        }
        let [locked, found] = releases;
        check.differs("version", locked, found);
        match isolation {
            _ if behavior.is_none() => {}
            None => check.lacks("isolation"),
            Some(locked) if (*locked, *depth) != (run.isolation, run.depth) => check.warnings.push(format!(
                "the lock is of an audit at depth `{depth}` with isolation `{locked}`; drift that this difference \
                 explains fails nothing"
            )),
            Some(_) => {}
        }
        check
    }

    fn compare_hashes(&self, locked: &Package, found: &Package, check: &mut LockCheck) {
        let known =
            self.hashes.get(platform(found)).or((locked.registry == Registry::Npm).then_some(&locked.integrity));
        match known {
            // A folder or an archive of the user's own changes with every commit.
            _ if locked.is_local && found.is_local => {}
            Some(hash) => check.differs("hash", Some(hash.clone()), Some(found.integrity.clone())),
            None if self.hashes.values().chain([&locked.integrity]).any(|hash| *hash == found.integrity) => {}
            None => check.lacks(&format!("hash for {}", platform(found))),
        }
    }

    /// The hashes of other platforms stay for as long as the version does.
    pub fn remember(&mut self, remembered: Record) {
        let version = |side: &Record| side.package.as_ref().map(|package| package.version.clone());
        if version(&self.remembered) != version(&remembered) {
            self.hashes.clear();
        }
        let published = remembered.package.iter().filter(|package| !package.is_local);
        self.hashes.extend(published.map(|package| (platform(package).to_owned(), package.integrity.clone())));
        self.remembered = remembered;
    }
}

fn platform(package: &Package) -> &str {
    package.platform.as_deref().unwrap_or(ANY_PLATFORM)
}

impl LockCheck {
    fn differs(&mut self, field: &str, locked: Option<String>, found: Option<String>) {
        self.mismatches.extend((locked != found).then(|| Mismatch { field: field.to_owned(), locked, found }));
    }

    fn lacks(&mut self, field: &str) {
        self.warnings.push(format!("the lock has no {field}, so that was not compared; `--accept` adds it"));
    }
}

/// The launch as any machine would spell it: a path in the lock's repository from the lock's `folder`, and one in the
/// home from `~`. A relative path is from `here`, if it is from anywhere that is known.
pub fn portable(launch: &Launch, folder: &Path, here: Option<&Path>) -> Launch {
    let home = dirs::home_dir().filter(|home| home.parent().is_some());
    let repository = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder);
    let here = here.filter(|here| *here != folder);
    let path = |text: &str| match Path::new(text) {
        path if path.is_absolute() && path.starts_with(repository) && repository.parent().is_some() => {
            Some(relative(path, folder))
        }
        path if path.is_absolute() => Some(Path::new("~").join(path.strip_prefix(home.as_ref()?).ok()?)),
        // A bare word such as `build` is more often no path.
        path => Some(here?.join(path))
            .filter(|path| text.contains(['/', '.']) && path.exists())
            .map(|path| relative(&path, folder)),
    };
    let word = |word: &String| {
        let start = word.find('=').map_or(0, |at| at + 1);
        path(&word[start..]).map_or_else(|| word.clone(), |path| format!("{}{}", &word[..start], path.display()))
    };
    Launch {
        command: launch.command.iter().map(word).collect(),
        variables: launch.variables.iter().map(|(name, value)| (name.clone(), word(value))).collect(),
    }
}

fn relative(path: &Path, from: &Path) -> PathBuf {
    let path = PathBuf::from(crate::text::paths::absolute("/", &path.to_string_lossy()));
    let shared = path.components().zip(from.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(path.components().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn audit_of(registry: Registry, version: &str, platform: Option<&str>, integrity: &str) -> Observation {
        let (name, version, integrity) = ("notes".to_owned(), version.to_owned(), integrity.to_owned());
        let package =
            Package { registry, name, version, integrity, is_local: false, platform: platform.map(String::from) };
        Observation { package: Some(package), ..Observation::default() }
    }

    fn accept(entry: &mut Entry, audit: &Observation) {
        entry.launch = Some(Launch::default());
        entry.remember(Record {
            package: audit.package.clone(),
            manifest: Some(Default::default()),
            ..Default::default()
        });
    }

    /// The fields that differ, and how many warnings there are.
    fn result(entry: &Entry, audit: &Observation) -> (Vec<String>, usize) {
        let check = entry.compare(&Launch::default(), Some(audit));
        (check.mismatches.into_iter().map(|mismatch| mismatch.field).collect(), check.warnings.len())
    }

    #[test]
    fn a_hash_is_compared_with_that_of_its_own_platform() {
        let wheel = |version, platform, hash| audit_of(Registry::Pypi, version, Some(platform), hash);
        let (mut entry, differs) = (Entry::default(), |field: &str| (vec![field.to_owned()], 0));
        accept(&mut entry, &wheel("1", "x86", "a"));
        assert_eq!(result(&entry, &wheel("1", "x86", "a")), (vec![], 0));
        assert_eq!(result(&entry, &wheel("1", "x86", "b")), differs("hash"));
        assert_eq!(result(&entry, &wheel("2", "x86", "b")), differs("version"));
        assert_eq!(result(&entry, &wheel("1", "arm", "a")), (vec![], 0));
        assert_eq!(result(&entry, &wheel("1", "arm", "b")), (vec![], 1));
        accept(&mut entry, &wheel("1", "arm", "b"));
        assert_eq!(result(&entry, &wheel("1", "x86", "b")), differs("hash"));
        accept(&mut entry, &wheel("2", "arm", "c"));
        assert_eq!(entry.hashes.len(), 1);

        accept(&mut entry, &audit_of(Registry::Npm, "3", None, "a"));
        assert_eq!(result(&entry, &audit_of(Registry::Npm, "3", None, "b")), differs("hash"));
    }
}
