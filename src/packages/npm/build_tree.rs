//! Installs what a repository needs in order to build. npm never runs in the repository, where an `.npmrc`, a lock
//! file's URLs or a version manager's file would steer it. It gets a copy of the lists of dependencies.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value, json};

use super::resolver::{Purpose, Resolver};
use super::spec;
use super::tree::{Tree, read_json};
use crate::packages::cache::Cache;
use crate::packages::{BUILD_IT_YOURSELF, PackageError, refused};
use crate::sandbox::children;
use crate::text::paths::{absolute, is_within};

const LISTS: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const OTHER_FIELDS: [&str; 6] = ["name", "version", "bin", "workspaces", "peerDependenciesMeta", "overrides"];
const MAX_MANIFESTS: usize = 2_000;
/// As npm passes them for a Git dependency.
const FLAGS: [&str; 5] = ["--force", "--include=dev", "--include=peer", "--include=optional", "--install-links=false"];

/// Leaves `node_modules` in `package`, and in the members of its workspace.
pub async fn install(package: &Path, resolver: &mut Resolver<'_>, cache: &Cache) -> Result<Tree, PackageError> {
    let copy = cache.begin()?;
    let folders = package_folders(package)?;
    let mut root = Value::Null;
    for folder in &folders {
        let mut manifest = lists_of(&read_json(&package.join(folder).join("package.json")), folder);
        if folder.as_os_str().is_empty() {
            provide_remotes(&mut manifest, resolver, &copy.path).await?;
            root = manifest.clone();
        }
        fs::create_dir_all(copy.path.join(folder))?;
        fs::write(copy.path.join(folder).join("package.json"), manifest.to_string())?;
    }
    let (flags, lock) = (FLAGS.map(String::from), lock_of(package));
    let tree = resolver.install(&copy.path, root, &flags, lock.as_ref(), Purpose::Building).await?;
    for modules in folders.iter().map(|folder| folder.join("node_modules")).filter(|it| copy.path.join(it).is_dir()) {
        let _ = fs::remove_dir_all(package.join(&modules)).or_else(|_| fs::remove_file(package.join(&modules)));
        fs::rename(copy.path.join(&modules), package.join(&modules))?;
    }
    Ok(Tree { folder: package.to_owned(), ..tree })
}

/// The folders with a manifest, from `package`. Which of them are members of a workspace is left to npm.
fn package_folders(package: &Path) -> Result<Vec<PathBuf>, PackageError> {
    let (mut found, mut pending) = (Vec::new(), vec![package.to_owned()]);
    while let Some(folder) = pending.pop() {
        let is_searched = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            path.is_dir() && !path.is_symlink() && name != "node_modules" && !name.starts_with('.')
        };
        pending.extend(children(&folder).filter(is_searched));
        let inner = folder.strip_prefix(package).ok().filter(|_| folder.join("package.json").is_file());
        found.extend(inner.map(Path::to_owned));
        if found.len() > MAX_MANIFESTS {
            return refused(format!("the repository holds over {MAX_MANIFESTS} packages"), BUILD_IT_YOURSELF);
        }
    }
    Ok(found)
}

/// Without the paths that lead out of the repository.
fn lists_of(manifest: &Value, folder: &Path) -> Value {
    let fields =
        LISTS.iter().chain(&OTHER_FIELDS).filter_map(|name| Some((name.to_string(), manifest.get(name)?.clone())));
    let mut lists = Value::Object(fields.collect());
    let stays_inside = |path: &str| {
        let path = path.trim_start_matches("file:");
        !path.starts_with('~') && is_within(&absolute(&format!("/top/{}", folder.display()), path), "/top")
    };
    for name in LISTS {
        if let Some(list) = lists.get_mut(name).and_then(Value::as_object_mut) {
            list.retain(|_, range| range.as_str().is_some_and(|range| !spec::is_local(range) || stays_inside(range)));
        }
    }
    let has_path = |value: &Value| ["..", "\"/", "\"~", "file:"].iter().any(|part| value.to_string().contains(part));
    if let Some(fields) = lists.as_object_mut() {
        fields.retain(|name, value| match &**name {
            "workspaces" => !has_path(value),
            // A range may start with `~`.
            "overrides" => value.is_object() && !has_path(&json!(value.to_string().replace("\"~", ""))),
            _ => true,
        });
    }
    lists
}

/// npm lets no override change a direct dependency.
async fn provide_remotes(manifest: &mut Value, resolver: &mut Resolver<'_>, folder: &Path) -> Result<(), PackageError> {
    let asker = manifest.clone();
    for list in LISTS {
        for (name, range) in asker[list].as_object().into_iter().flatten() {
            if let Some(range) = range.as_str().filter(|range| spec::remote(range).is_some()) {
                manifest[list][name] =
                    json!(resolver.provide_for(&asker, (name, range), Purpose::Building, folder).await?);
            }
        }
    }
    Ok(())
}

/// The versions and hashes that the repository locks. Without their URLs, npm asks the configured registry.
fn lock_of(package: &Path) -> Option<Value> {
    let mut files = ["npm-shrinkwrap.json", "package-lock.json"].into_iter().map(|name| read_json(&package.join(name)));
    let lock = files.find(|lock| lock["packages"].is_object())?;
    let is_a_release = |(location, entry): &(&String, &Value)| {
        location.starts_with("node_modules/")
            && Path::new(location).components().all(|part| matches!(part, Component::Normal(_)))
            && entry["link"] != true
            && entry["version"].as_str().is_some_and(spec::is_exact_version)
            && entry["resolved"].as_str().is_none_or(|url| url.starts_with("http") && url.contains("/-/"))
    };
    let mut packages = Map::from_iter([(String::new(), json!({}))]);
    for (location, entry) in lock["packages"].as_object()?.iter().filter(is_a_release) {
        let kept = entry.as_object()?.iter().filter(|(field, _)| *field != "resolved");
        packages.insert(location.clone(), kept.map(|(field, value)| (field.clone(), value.clone())).collect());
    }
    Some(json!({"lockfileVersion": 3, "requires": true, "packages": packages}))
}
