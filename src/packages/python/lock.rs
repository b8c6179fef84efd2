//! What a `uv.lock` says that each package is.

use std::path::Path;

use serde_json::Value;

use super::manifest::{items, read_toml, texts};
use super::requirement::{Asker, Location, Requirement};
use crate::packages::PackageError;

/// Each with its version and hashes, or with its place. The project's own folders are left out.
pub fn read(file: &Path) -> Result<Vec<Requirement>, PackageError> {
    let lock = read_toml(file)?;
    let packages = || items(&lock["package"]);
    let mut locked = Vec::new();
    for package in packages() {
        let text = |key: &str| package[key].as_str().unwrap_or_default();
        let parse = |text: &str| Requirement::parse(text, Path::new("/"), &Asker::LocalFile);
        let location = location(package);
        if location.is_none() && package["source"]["registry"].is_null() {
            continue;
        }
        let files = items(&package["wheels"]).chain([&package["sdist"]]).filter(|file| !file.is_null());
        let hashes: Option<Vec<String>> = files.map(|file| file["hash"].as_str().map(String::from)).collect();
        let versions = if location.is_none() { format!("=={}", text("version")) } else { String::new() };
        let named = parse(&format!("{}{versions}", text("name")))?;
        let requirement = Requirement { hashes: hashes.unwrap_or_default(), location, ..named };
        // A package is locked in several versions where platforms need different ones.
        let markers: Vec<String> = texts(&package["resolution-markers"]).map(|marker| format!("({marker})")).collect();
        if packages().filter(|other| other["name"] == package["name"]).nth(1).is_none() {
            locked.push(requirement);
        } else if !markers.is_empty() {
            locked.push(requirement.only_if(&markers.join(" or ")));
        }
    }
    Ok(locked)
}

fn location(package: &Value) -> Option<Location> {
    let source = &package["source"];
    if let Some(url) = source["url"].as_str() {
        let hash = package["sdist"]["hash"].as_str().or(package["wheels"][0]["hash"].as_str());
        let sha256 = hash.and_then(|hash| hash.strip_prefix("sha256:")).map(String::from);
        let subdirectory = source["subdirectory"].as_str().unwrap_or_default().to_owned();
        return Some(Location::Url { url: url.to_owned(), sha256, subdirectory });
    }
    // As in `URL?subdirectory=a&rev=main#COMMIT`. The query stays, for `locked_place`.
    let (url, commit) = source["git"].as_str()?.split_once('#')?;
    Some(Location::Git { url: url.to_owned(), reference: Some(commit.to_owned()), subdirectory: String::new() })
}

/// Where the lock has a package that a project wants from `wanted`. `None` if the lock is of something else, unless
/// it is to be followed regardless.
pub fn locked_place(locked: &Location, wanted: Option<&Location>, is_frozen: bool) -> Option<Location> {
    match (locked, wanted) {
        (Location::Url { url, .. }, Some(Location::Url { url: other, .. })) if url == other => Some(locked.clone()),
        (Location::Git { url, reference, .. }, _) => {
            let (url, query) = url.split_once('?').unwrap_or((url, ""));
            let option = |names: &[&str]| {
                let mut pairs = url::form_urlencoded::parse(query.as_bytes());
                pairs.find(|(name, _)| names.contains(&&**name)).map(|(_, value)| value.into_owned())
            };
            let subdirectory = option(&["subdirectory"]).unwrap_or_default();
            let at = |reference| Location::Git { url: url.to_owned(), reference, subdirectory: subdirectory.clone() };
            (is_frozen || wanted == Some(&at(option(&["rev", "tag", "branch"])))).then(|| at(reference.clone()))
        }
        _ => is_frozen.then(|| locked.clone()),
    }
}
