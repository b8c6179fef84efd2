//! Installs packages in the cache, and saves a summary of what that gave.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::client::Client;
use super::node::Requirement;
use super::programs::Programs;
use super::remote::Remote;
use super::resolver::{Purpose, Resolver};
use super::scripts::{self, InstallScript};
use super::tree::{Tree, dependencies, name_at, text};
use super::{build_tree, spec};
use crate::model::observation::{Package, Registry};
use crate::packages::cache::Entry;
use crate::packages::{Origin, PackageError};
use crate::text::paths::file_name;
use crate::text::sha256;

const SUMMARY_FILE: &str = "mcp-behave.json";
/// Raised when the summary changes.
const KEY_PREFIX: &str = "npm 3";

pub struct Install {
    pub entry: Entry,
    pub summary: Summary,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The first that was asked for.
    pub package: Package,
    pub programs: Programs,
    pub scripts: Vec<InstallScript>,
    pub requirements: Vec<Requirement>,
    pub scopes: BTreeSet<String>,
    /// What an audit of this install does not see.
    pub unseen: Vec<String>,
}

pub async fn install(specs: &[String], npm: &Client<'_>) -> Result<Install, PackageError> {
    let entry = find_or_fetch(specs, npm).await?;
    let summary = serde_json::from_slice(&fs::read(entry.path.join(SUMMARY_FILE))?).map_err(std::io::Error::from)?;
    Ok(Install { entry, summary })
}

/// Only an exact version, a commit or a file is cached by name. Anything else is resolved again, to catch a change.
fn pinned(spec: &str) -> Option<String> {
    let range = spec::split(spec).1;
    let is_a_commit = |reference: String| reference.len() >= 40 && reference.bytes().all(|it| it.is_ascii_hexdigit());
    match spec::remote(range) {
        _ if spec::is_local(spec) => fs::read(spec).ok().map(sha256),
        Some(Remote::Git(repository)) => repository.reference.is_some_and(is_a_commit).then(|| spec.to_owned()),
        Some(Remote::Tarball(_)) => None,
        None => spec::is_exact_version(range).then(|| spec.to_owned()),
    }
}

async fn find_or_fetch(specs: &[String], npm: &Client<'_>) -> Result<Entry, PackageError> {
    let cache = &npm.downloader.cache;
    let key = specs.iter().map(|spec| pinned(spec)).collect::<Option<Vec<_>>>();
    let key = key.map(|pinned| format!("{KEY_PREFIX} {pinned:?} {}", npm.registries()));
    if let Some(entry) = key.as_deref().and_then(|key| cache.find(key)) {
        return Ok(entry);
    }
    (npm.downloader.announce)(&specs.iter().map(|spec| spec::shown(spec)).collect::<Vec<_>>().join(" "));
    let (entry, mut words) = (cache.begin()?, specs.to_vec());
    let mut resolver = Resolver::new(&entry.path, npm);
    for (word, (name, range)) in words.iter_mut().zip(specs.iter().map(|spec| spec::split(spec))) {
        if spec::remote(range).is_some() {
            let file = resolver.provide(range, Origin::User, &entry.path).await?;
            *word = if name.is_empty() { file } else { format!("{name}@{file}") };
        }
    }
    let manifest = json!({"name": "audit", "private": true});
    let tree = resolver.install(&entry.path, manifest, &words, None, Purpose::Running).await?;

    let commits: Vec<_> = resolver.sources.values().map(|source| &source.integrity).collect();
    let key =
        key.unwrap_or_else(|| format!("{KEY_PREFIX} {specs:?} {} {commits:?} {}", npm.registries(), tree.packages));
    let has_folder = specs.iter().any(|spec| spec::is_local(spec) && Path::new(spec).is_dir());
    if let Some(known) = cache.find(&key).filter(|_| !has_folder) {
        return Ok(known);
    }
    let mut build_trees = BTreeMap::new();
    for package in resolver.sources.values().filter_map(|source| source.to_build.clone()).collect::<Vec<_>>() {
        build_trees.insert(package.clone(), build_tree::install(&package, &mut resolver, cache).await?);
    }
    let mut summary = summarize(&tree, &words[0], &resolver);
    summary.add_packages(&tree, &resolver, &mut build_trees, false);
    summary.package.is_local = spec::is_local(&specs[0]);
    fs::write(entry.path.join(SUMMARY_FILE), serde_json::to_vec(&summary).map_err(std::io::Error::from)?)?;
    resolver.sources.values().try_for_each(|source| fs::remove_file(&source.tarball))?;
    Ok(if has_folder { entry } else { cache.publish(&key, entry) })
}

/// `first` is what npm was given for the first package.
fn summarize(tree: &Tree, first: &str, resolver: &Resolver<'_>) -> Summary {
    let is_first = |(name, range): &(&str, &str)| match range.starts_with("file:") {
        true => file_name(range) == file_name(first),
        false => *name == spec::split(first).0,
    };
    let top = || dependencies(&tree.packages[""]);
    let name = top().find(is_first).or(top().next()).map_or("", |(name, _)| name);
    let location = format!("node_modules/{name}");
    let mut manifest = tree.manifest(&location);
    // npm has listed the files of a `directories.bin`.
    if let Some(fields) = manifest.as_object_mut() {
        fields.entry("bin").or_insert(tree.packages[&location]["bin"].clone());
    }
    let (source, mut unseen) = (resolver.source_at(tree, &location), resolver.unseen.clone());
    if source.is_some_and(|source| source.to_build.is_some()) && manifest["scripts"]["prepare"].is_string() {
        unseen.push(format!("the source that the build of {name} makes: to have it read, give `--source` a clone"));
    }
    let package = Package {
        registry: Registry::Npm,
        name: name.to_owned(),
        version: text(&manifest["version"]),
        integrity: source.map_or(text(&tree.packages[&location]["integrity"]), |source| source.integrity.clone()),
        is_local: false,
        platform: None,
    };
    let (scripts, requirements, scopes) = Default::default();
    Summary { package, programs: Programs::of(&manifest), scripts, requirements, scopes, unseen }
}

impl Summary {
    /// A repository is built when its package's turn first comes, and is then taken from `unbuilt`.
    fn add_packages(
        &mut self,
        tree: &Tree,
        resolver: &Resolver<'_>,
        unbuilt: &mut BTreeMap<PathBuf, Tree>,
        is_for_a_build: bool,
    ) {
        for location in tree.in_dependency_order() {
            let (folder, manifest) = (tree.folder.join(&location), tree.manifest(&location));
            if let Some(package) = resolver.source_at(tree, &location).and_then(|source| source.to_build.as_ref()) {
                if let Some(build_tree) = unbuilt.remove(package) {
                    self.add_packages(&build_tree, resolver, unbuilt, true);
                    self.scripts.extend(scripts::of_repository(package, &manifest));
                }
                self.scripts.push(scripts::copying(package, &folder, &manifest));
            }
            // A workspace's member is prepared as its root is.
            self.scripts.extend(match location.contains("node_modules/") {
                _ if tree.packages[&location]["link"] == true => continue,
                false if is_for_a_build => scripts::of_repository(&folder, &manifest),
                _ => scripts::of_package(&folder, &manifest),
            });
            self.requirements.extend(Requirement::of(&manifest));
            // The lock file gives the real name of an alias.
            let name = tree.packages[&location]["name"].as_str().unwrap_or(name_at(&location));
            self.scopes.extend(name.split_once('/').map(|(scope, _)| scope.to_owned()));
        }
    }
}
