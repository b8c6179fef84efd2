//! Reads a saved image: what `docker save` writes, or an OCI layout, as a tar file or a folder.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use oci_client::Reference;
use oci_client::manifest::ImageIndexEntry;
use serde::Deserialize;

use super::cache::{Cache, Image};
use super::digest::{self, Verifier};
use super::manifest::{self, Document, MAX_DOCUMENT_BYTES, MAX_LIST_DEPTH, Platform};
use super::unpack::Unpacker;
use super::{ImageError, refused};
use crate::sandbox::locate_in;
use crate::text::listed;
use crate::text::paths::file_name;

const NAME_ANNOTATIONS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];

pub struct Saved {
    pub image: Image,
    /// Of its manifest, or else of its configuration, which is the image's id.
    pub digest: String,
    /// What it has in the cache.
    pub key: String,
    /// As in `notes:1.0`. A layout may give only the tag.
    pub name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerEntry {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

pub fn read(path: &Path, wanted: Option<&str>, platform: &Platform, cache: &Cache) -> Result<Saved, ImageError> {
    let help = "name a file that `docker save -o FILE IMAGE` or `podman save` wrote, or a folder with an OCI layout";
    let scratch = cache.scratch()?;
    let folder = match path.metadata() {
        Ok(kind) if kind.is_dir() => Folder(path),
        Ok(kind) if kind.is_file() => Unpacker::new(scratch.path()).add(path, None).map(|()| Folder(scratch.path()))?,
        Ok(_) => return refused(format!("{} is not a file", path.display()), help),
        Err(cause) => return refused(format!("cannot read {}: {cause}", path.display()), help),
    };
    let index = folder.file("index.json").is_ok().then(|| folder.document("index.json")).transpose()?;
    // Some versions of Docker leave the list out for an image that has no tag.
    if let Some(Ok(Document::List(entries))) = index.as_deref().map(Document::parse) {
        folder.layout(entries, wanted, platform, cache)
    } else if folder.file("manifest.json").is_ok() {
        folder.docker(wanted, cache)
    } else {
        refused(format!("{} holds no image: it has no valid index.json, and no manifest.json", path.display()), help)
    }
}

/// Its links lead nowhere else.
struct Folder<'a>(&'a Path);

impl Folder<'_> {
    fn file(&self, name: &str) -> Result<PathBuf, ImageError> {
        let path = locate_in(self.0, Path::new(name)).ok().filter(|path| path.is_file());
        path.ok_or_else(|| ImageError::damaged(format!("the archive lacks {name}")))
    }

    fn document(&self, name: &str) -> Result<Vec<u8>, ImageError> {
        let mut bytes = Vec::new();
        let read =
            File::open(self.file(name)?).and_then(|file| file.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes));
        match read.map_err(|cause| ImageError::damaged(format!("{name}: {cause}")))? as u64 > MAX_DOCUMENT_BYTES {
            true => Err(ImageError::damaged(format!("{name} is over {} MiB", MAX_DOCUMENT_BYTES >> 20))),
            false => Ok(bytes),
        }
    }

    fn checked_document(&self, digest: &str) -> Result<Vec<u8>, ImageError> {
        let (verifier, bytes) = (Verifier::new(digest)?, self.document(&blob_name(digest))?);
        verifier.check(&bytes).map(|()| bytes)
    }

    fn checked_file(&self, digest: &str) -> Result<PathBuf, ImageError> {
        let (mut verifier, path) = (Verifier::new(digest)?, self.file(&blob_name(digest))?);
        File::open(&path).and_then(|mut file| io::copy(&mut file, &mut verifier)).map_err(ImageError::damaged)?;
        verifier.finish().map(|()| path)
    }

    fn layout(
        &self,
        mut entries: Vec<ImageIndexEntry>,
        wanted: Option<&str>,
        platform: &Platform,
        cache: &Cache,
    ) -> Result<Saved, ImageError> {
        let names = |entry: &ImageIndexEntry| -> Vec<String> {
            NAME_ANNOTATIONS.iter().filter_map(|name| entry.annotations.as_ref()?.get(*name)).cloned().collect()
        };
        // Beside an image with a name may be its attestations.
        if wanted.is_none() && entries.iter().any(|entry| !names(entry).is_empty()) {
            entries.retain(|entry| !names(entry).is_empty());
        }
        // Several entries without names are one image's platforms, and several with one digest are its tags.
        let is_one = entries.iter().all(|entry| names(entry).is_empty() || entry.digest == entries[0].digest);
        if wanted.is_some() || !is_one {
            entries = vec![entries.swap_remove(pick(&entries.iter().map(names).collect::<Vec<_>>(), wanted)?)];
        }
        let name = entries.first().and_then(|entry| names(entry).into_iter().next());
        let digest = manifest::choose(&entries, platform)?;
        let mut key = digest.clone();
        for _ in 0..MAX_LIST_DEPTH {
            match Document::parse(&self.checked_document(&key)?)? {
                Document::List(entries) => key = manifest::choose(&entries, platform)?,
                Document::Manifest(manifest) => {
                    let store = || {
                        let layers = manifest.layers.iter().map(|layer| self.checked_file(&layer.digest));
                        let layers = layers.collect::<Result<Vec<_>, _>>()?;
                        cache.store(&key, &self.checked_document(&manifest.config.digest)?, &layers)
                    };
                    return Ok(Saved { image: cache.find(&key).map_or_else(store, Ok)?, digest, key, name });
                }
            }
        }
        Err(ImageError::damaged(format!("its lists of platforms are over {MAX_LIST_DEPTH} deep")))
    }

    fn docker(&self, wanted: Option<&str>, cache: &Cache) -> Result<Saved, ImageError> {
        let entries: Vec<DockerEntry> = manifest::json(&self.document("manifest.json")?, "manifest.json")?;
        let names: Vec<Vec<String>> = entries.iter().map(|entry| entry.repo_tags.clone().unwrap_or_default()).collect();
        let at = pick(&names, wanted)?;
        let config = self.document(&entries[at].config)?;
        let digest = digest::of(&config);
        // Engines name the file by its digest.
        if let Ok(verifier) =
            Verifier::new(&format!("sha256:{}", file_name(&entries[at].config).trim_end_matches(".json")))
        {
            verifier.check(&config)?;
        }
        let store = || {
            let layers = entries[at].layers.iter().flatten().map(|name| self.file(name));
            cache.store(&digest, &config, &layers.collect::<Result<Vec<_>, _>>()?)
        };
        let image = cache.find(&digest).map_or_else(store, Ok)?;
        Ok(Saved { image, key: digest.clone(), digest, name: names[at].first().cloned() })
    }
}

fn blob_name(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

/// The number of the image that is wanted by one of its names or as `@NUMBER`, or of the only one.
fn pick(names: &[Vec<String>], wanted: Option<&str>) -> Result<usize, ImageError> {
    let parsed = |name: &str| name.parse::<Reference>().ok();
    let found = match wanted {
        None => (names.len() == 1).then_some(0),
        Some(wanted) if let Some(number) = wanted.strip_prefix('@') => {
            number.parse().ok().filter(|at| *at < names.len())
        }
        Some(wanted) => {
            let is_it = |name: &String| name == wanted || parsed(name).is_some_and(|own| Some(own) == parsed(wanted));
            names.iter().position(|names| names.iter().any(is_it))
        }
    };
    found.ok_or_else(|| {
        let problem = wanted.map_or(format!("holds {} images", names.len()), |name| format!("has no image `{name}`"));
        let offered = names.iter().zip(0..).map(|(names, at)| names.first().cloned().unwrap_or(format!("@{at}")));
        ImageError::new(
            format!("the archive {problem} (it has: {})", listed(offered, 6)),
            "name one after the path, as `PATH:NAME`",
        )
    })
}
