//! Installs a tree in which packages may need others from Git or a URL. npm may fetch neither, so each is fetched
//! here, and given to npm as a tarball through `overrides`.
//!
//! npm's log names such a dependency. An empty package stands for it until the lock file shows who wants what.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use nodejs_semver::{Range, Version};
use serde_json::{Value, json};

use super::client::{self, Client};
use super::source::Source;
use super::spec;
use super::tree::{Tree, dependencies, name_at, text};
use crate::packages::{BUILD_IT_YOURSELF, Origin, PackageError, refused};
use crate::text::paths::file_name;
use crate::text::pattern::pattern;
use crate::text::{escape_control, sha256};

const MAX_SOURCES: usize = 50;
const MAX_ROUNDS: usize = 30;
/// Where npm finds the tarballs, in the folder that it installs in.
const TARBALLS: &str = ".sources";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Running,
    /// What only a build asks for is fetched by name, from the registry, or not at all.
    Building,
}

/// What one tree has been given.
#[derive(Default)]
struct Given {
    /// What stands for each spec.
    files: BTreeMap<String, String>,
    /// Those whose override is no longer the empty package.
    names: BTreeSet<String>,
}

pub struct Resolver<'a> {
    npm: &'a Client<'a>,
    folder: PathBuf,
    /// By their specs. The empty package's is empty.
    pub sources: BTreeMap<String, Source>,
    /// What was left out, worded as gaps.
    pub unseen: Vec<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(install: &Path, npm: &'a Client<'a>) -> Self {
        Self { npm, folder: install.join("sources"), sources: BTreeMap::new(), unseen: Vec::new() }
    }

    /// The source that the package at `location` was installed from.
    pub fn source_at(&self, tree: &Tree, location: &str) -> Option<&Source> {
        let name = tree.packages[location]["resolved"]
            .as_str()?
            .strip_prefix("file:")?
            .rsplit_once(&format!("{TARBALLS}/"))?
            .1;
        self.sources.values().find(|source| source.tarball.ends_with(name))
    }

    /// Fetches a repository or a URL, and returns what stands for it in `folder`.
    pub async fn provide(&mut self, spec: &str, origin: Origin, folder: &Path) -> Result<String, PackageError> {
        if !self.sources.contains_key(spec) {
            if self.sources.len() > MAX_SOURCES {
                return refused(format!("it needs over {MAX_SOURCES} packages from Git or URLs"), BUILD_IT_YOURSELF);
            }
            fs::create_dir_all(&self.folder)?;
            let place = self.folder.join(&sha256(spec)[..12]);
            let source = match spec::remote(spec) {
                Some(remote) => Source::fetch(spec, remote, origin, &place, self.npm.downloader).await?,
                None => Source::empty(place.with_extension("tgz"))?,
            };
            self.sources.insert(spec.to_owned(), source);
        }
        let tarball = &self.sources[spec].tarball;
        let link = folder.join(TARBALLS).join(tarball.file_name().unwrap_or_default());
        if !link.exists() {
            fs::create_dir_all(folder.join(TARBALLS))?;
            fs::hard_link(tarball, &link)?;
        }
        Ok(format!("file:{}", link.display()))
    }

    /// As `provide`, for a dependency. One that may be missing gets the empty package if it cannot be had.
    pub async fn provide_for(
        &mut self,
        asker: &Value,
        (name, spec): (&str, &str),
        purpose: Purpose,
        folder: &Path,
    ) -> Result<String, PackageError> {
        let cause = if purpose == Purpose::Building && !self.sources.contains_key(spec) {
            "what only a build needs is fetched only from the registry".to_owned()
        } else {
            match self.provide(spec, Origin::Package, folder).await {
                Err(PackageError::Refused { problem, .. }) if asker["optionalDependencies"][name].is_string() => {
                    problem.lines().next().unwrap_or_default().to_owned()
                }
                Err(PackageError::Refused { problem, help }) => {
                    return refused(format!("{problem}\nnote: that is the dependency {}", escape_control(name)), help);
                }
                other => return other,
            }
        };
        self.unseen.push(format!("the dependency {name} from {}: {cause}", spec::shown(spec)));
        self.provide("", Origin::Package, folder).await
    }

    /// Installs what `manifest` and `words` ask for. `lock` has the versions to prefer.
    pub async fn install(
        &mut self,
        folder: &Path,
        mut manifest: Value,
        words: &[String],
        lock: Option<&Value>,
        purpose: Purpose,
    ) -> Result<Tree, PackageError> {
        let mut given = Given::default();
        // Most trees need one round. In the others, nothing is unpacked until all is known.
        let mut only_resolves = false;
        for _ in 0..MAX_ROUNDS {
            let _ =
                (fs::remove_dir_all(folder.join("node_modules")), fs::remove_file(folder.join("package-lock.json")));
            lock.map(|lock| fs::write(folder.join("package-lock.json"), lock.to_string())).transpose()?;
            fs::write(folder.join("package.json"), manifest.to_string())?;
            let outcome = self.npm.install_logged(folder, words, only_resolves).await?;
            let before = manifest.clone();
            for name in named_in_log(&outcome.stderr) {
                if manifest["overrides"][name].is_null() {
                    let is_direct = dependencies(&manifest).any(|(direct, _)| direct == name);
                    let empty = self.provide("", Origin::Package, folder).await?;
                    manifest["overrides"][name] = json!(if is_direct { format!("${name}") } else { empty });
                }
            }
            if manifest == before {
                client::check(&outcome)?;
                let tree = Tree::read(folder);
                self.mend(&tree, &mut manifest["overrides"], &mut given, purpose).await?;
                if manifest["overrides"] == before["overrides"] && !only_resolves {
                    let _ = fs::remove_dir_all(folder.join(TARBALLS));
                    return Ok(tree);
                }
            }
            only_resolves = manifest["overrides"] != before["overrides"];
        }
        refused(
            format!("its dependencies from Git or URLs are not settled after {MAX_ROUNDS} rounds"),
            BUILD_IT_YOURSELF,
        )
    }

    /// Adds an override wherever a package has not got what it asked for.
    async fn mend(
        &mut self,
        tree: &Tree,
        overrides: &mut Value,
        given: &mut Given,
        purpose: Purpose,
    ) -> Result<(), PackageError> {
        let (before, mut conflict) = (overrides.clone(), None);
        for (location, asker) in tree.packages.as_object().into_iter().flatten().filter(|(it, _)| !it.is_empty()) {
            for (name, range) in dependencies(asker) {
                let target = tree.resolve(location, name).map_or(&Value::Null, |target| &tree.packages[target]);
                let resolved = text(&target["resolved"]);
                let is_peer = asker["dependencies"][name].is_null() && asker["optionalDependencies"][name].is_null();
                let is_remote = spec::remote(range).is_some();
                if is_outside(&resolved) && spec::is_local(range) && !is_outside(&text(&asker["resolved"])) {
                    let problem = format!("{} asks for the files at {range}, outside itself", name_at(location));
                    return refused(escape_control(&problem), BUILD_IT_YOURSELF);
                } else if target["inBundle"] == true
                    || is_peer && (target.is_null() || !is_remote)
                    || !is_remote && !resolved.contains(&format!("{TARBALLS}/"))
                {
                    continue;
                } else if is_remote && !given.files.contains_key(range) {
                    given
                        .files
                        .insert(range.to_owned(), self.provide_for(asker, (name, range), purpose, &tree.folder).await?);
                }
                let wanted = if is_remote { given.files[range].as_str() } else { range };
                let is_first_to_ask = is_remote && given.names.insert(name.to_owned());
                if is_remote && file_name(wanted) == file_name(&resolved) {
                    continue;
                }
                let (parent, usual) = (name_at(location), &overrides[name]);
                if is_first_to_ask && !usual.is_object() && !text(usual).starts_with('$') {
                    overrides[name] = json!(wanted);
                } else if *usual == wanted && before[name] != wanted {
                    // An earlier package of this round has asked for the same.
                } else if overrides[parent][name].is_null() {
                    // Another package wants another thing by that name. The key `.` keeps the parent's own override.
                    if !overrides[parent].is_null() && !overrides[parent].is_object() {
                        overrides[parent] = json!({".": overrides[parent]});
                    }
                    overrides[parent][name] = json!(wanted);
                } else if !satisfies(target, range) {
                    conflict = Some(format!("{parent} and another package need different packages named {name}"));
                }
            }
        }
        match conflict.filter(|_| *overrides == before) {
            Some(problem) => refused(escape_control(&problem), BUILD_IT_YOURSELF),
            None => Ok(()),
        }
    }
}

/// The dependencies from Git or a URL. npm gives even those that it could not fetch a place.
fn named_in_log(log: &str) -> impl Iterator<Item = &str> {
    pattern!(PLACED, r"(?m)^npm silly? placeDep \S+ (@?[^@\s]+)@.* want: (.+)$");
    PLACED.find_all(log).filter_map(|found| spec::remote(found.group(2)?).and(found.group(1)))
}

/// Whether a lock file's `resolved` is a path that leaves the install.
fn is_outside(resolved: &str) -> bool {
    resolved.trim_start_matches("file:").starts_with(['/', '.']) && !resolved.contains(&format!("{TARBALLS}/"))
}

/// npm shares a package among all whose range its version is in, wherever it is from.
fn satisfies(package: &Value, range: &str) -> bool {
    let version = Version::parse(text(&package["version"]));
    Range::parse(range).is_ok_and(|range| version.is_ok_and(|version| range.satisfies(&version)))
}
