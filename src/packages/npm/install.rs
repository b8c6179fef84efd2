//! Installs packages in the cache, and saves a summary of what that gave.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::client::Client;
use super::node::Requirement;
use super::programs::Programs;
use super::scripts::{self, InstallScript};
use super::spec;
use super::tree::{Tree, dependencies, text};
use crate::model::observation::{Package, Registry};
use crate::packages::cache::Entry;
use crate::packages::{BUILD_IT_YOURSELF, PackageError, refused};
use crate::text::paths::file_name;
use crate::text::sha256;

const SUMMARY_FILE: &str = "mcp-behave.json";
/// Raised when the summary changes.
const KEY_PREFIX: &str = "npm 2";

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
}

pub async fn install(specs: &[String], npm: &Client<'_>) -> Result<Install, PackageError> {
    let entry = find_or_fetch(specs, npm).await?;
    let summary = serde_json::from_slice(&fs::read(entry.path.join(SUMMARY_FILE))?).map_err(std::io::Error::from)?;
    Ok(Install { entry, summary })
}

async fn find_or_fetch(specs: &[String], npm: &Client<'_>) -> Result<Entry, PackageError> {
    let cache = &npm.downloader.cache;
    // Only an exact version or a file is cached by name. Anything else is resolved again, to catch a new release.
    let pinned = |spec: &String| match fs::read(spec).ok().filter(|_| spec::is_local(spec)) {
        Some(tarball) => Some(sha256(tarball)),
        None => spec::is_exact_version(spec::split(spec).1).then(|| spec.clone()),
    };
    let key = specs.iter().map(pinned).collect::<Option<Vec<_>>>();
    let key = key.map(|pinned| format!("{KEY_PREFIX} {pinned:?} {}", npm.registries()));
    if let Some(entry) = key.as_deref().and_then(|key| cache.find(key)) {
        return Ok(entry);
    }
    (npm.downloader.announce)(&specs.join(" "));
    let entry = cache.begin()?;
    npm.install(&entry.path, specs).await?;

    let tree = Tree::read(&entry.path);
    let summary = summarize(&tree, &specs[0])?;
    fs::write(entry.path.join(SUMMARY_FILE), serde_json::to_vec(&summary).map_err(std::io::Error::from)?)?;
    let has_folder = specs.iter().any(|spec| spec::is_local(spec) && Path::new(spec).is_dir());
    let key = key.unwrap_or_else(|| format!("{KEY_PREFIX} {specs:?} {}", tree.packages));
    Ok(if has_folder { entry } else { cache.publish(&key, entry) })
}

fn summarize(tree: &Tree, first_spec: &str) -> Result<Summary, PackageError> {
    let order = tree.in_dependency_order();
    for location in &order {
        if let Some((name, _)) = dependencies(&tree.packages[location]).find(|it| spec::is_outside_registry(it.1)) {
            let problem =
                format!("{} needs {name} from Git or a URL, and fetching that can run its code", file_name(location));
            return refused(problem, BUILD_IT_YOURSELF);
        }
    }
    let is_first = |(name, range): &(&str, &str)| match range.strip_prefix("file:") {
        Some(path) => tree.folder.join(path).canonicalize().is_ok_and(|path| path == Path::new(first_spec)),
        None => *name == spec::split(first_spec).0,
    };
    let top = || dependencies(&tree.packages[""]);
    let name = top().find(is_first).or(top().next()).map_or("", |(name, _)| name);
    let location = format!("node_modules/{name}");
    let mut manifest = tree.manifest(&location);
    // npm has listed the files of a `directories.bin`.
    if let Some(fields) = manifest.as_object_mut() {
        fields.entry("bin").or_insert(tree.packages[&location]["bin"].clone());
    }
    let package = Package {
        registry: Registry::Npm,
        name: name.to_owned(),
        version: text(&manifest["version"]),
        integrity: text(&tree.packages[&location]["integrity"]),
        is_local: spec::is_local(first_spec),
        platform: None,
    };
    let (mut scripts, mut requirements, mut scopes) = (Vec::new(), Vec::new(), BTreeSet::new());
    for location in &order {
        let manifest = tree.manifest(location);
        scripts.extend(scripts::of(&tree.folder, location, &manifest));
        requirements.extend(Requirement::of(&manifest));
        // The lock file gives the real name of an alias.
        let name = tree.packages[location]["name"].as_str().or(location.rsplit("node_modules/").next());
        scopes.extend(name.and_then(|name| name.split_once('/')).map(|(scope, _)| scope.to_owned()));
    }
    Ok(Summary { package, programs: Programs::of(&manifest), scripts, requirements, scopes })
}
