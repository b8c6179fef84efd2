//! Pulls an image by the OCI distribution protocol.
//!
//! oci-client reads names and manifests. Its own client is not used: it sends a login to any token service, even over
//! plain HTTP, sends the token again on a redirect's second hop, and reads a reply of any size.

mod connection;
mod credentials;
mod login;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use oci_client::Reference;
use oci_client::manifest::{OciDescriptor, OciImageManifest};

use self::connection::Connection;
use super::cache::{Cache, Image, Pulled, unusable};
use super::command::Run;
use super::digest::{self, Verifier};
use super::fetch::in_background;
use super::manifest::{self, Config, Document, MAX_LIST_DEPTH};
use super::unpack::{room_in, too_large};
use super::{Fetcher, ImageError};

const PARALLEL_DOWNLOADS: usize = 3;

pub async fn pull(
    reference: &Reference,
    run: &Run,
    fetcher: &Fetcher<'_>,
    cache: &Cache,
) -> Result<(Image, Pulled), ImageError> {
    let registry = Connection::open(reference, run, fetcher).await?;
    let (mut bytes, digest) = match reference.digest() {
        Some(digest) => (checked(&registry, "manifests", digest).await?, digest.to_owned()),
        None => by_tag(&registry, reference.tag().unwrap_or("latest")).await?,
    };
    let mut key = digest.clone();
    for _ in 0..MAX_LIST_DEPTH {
        match Document::parse(&bytes)? {
            Document::List(entries) => {
                key = manifest::choose(&entries, &run.platform)?;
                bytes = checked(&registry, "manifests", &key).await?;
            }
            Document::Manifest(_) if let Some(image) = cache.find(&key) => return Ok((image, Pulled { digest, key })),
            Document::Manifest(manifest) => {
                (fetcher.announce)(&reference.whole());
                return Ok((download(&registry, &manifest, &key, cache).await?, Pulled { digest, key }));
            }
        }
    }
    Err(ImageError::damaged(format!("its lists of platforms are over {MAX_LIST_DEPTH} deep")))
}

async fn by_tag(registry: &Connection<'_>, tag: &str) -> Result<(Vec<u8>, String), ImageError> {
    let response = registry.get("manifests", tag).await?;
    let stated = response.headers().get("docker-content-digest").and_then(|digest| digest.to_str().ok());
    let stated = stated.map(Verifier::new).transpose()?;
    let bytes = registry.read(response).await?;
    stated.map_or(Ok(()), |verifier| verifier.check(&bytes))?;
    let digest = digest::of(&bytes);
    Ok((bytes, digest))
}

async fn checked(registry: &Connection<'_>, kind: &str, digest: &str) -> Result<Vec<u8>, ImageError> {
    let verifier = Verifier::new(digest)?;
    let bytes = registry.read(registry.get(kind, digest).await?).await?;
    verifier.check(&bytes).map(|()| bytes)
}

async fn download(
    registry: &Connection<'_>,
    manifest: &OciImageManifest,
    key: &str,
    cache: &Cache,
) -> Result<Image, ImageError> {
    let config = checked(registry, "blobs", &manifest.config.digest).await?;
    // An image for another machine is refused before its layers are fetched.
    Config::parse(&config)?;
    let scratch = cache.scratch()?;
    let (room, sizes) = (room_in(scratch.path()), manifest.layers.iter().map(|layer| layer.size.unsigned_abs()));
    if sizes.fold(0, u64::saturating_add) > room {
        return Err(too_large(room));
    }
    let files: Vec<PathBuf> = (0..manifest.layers.len()).map(|at| scratch.path().join(at.to_string())).collect();
    let downloads = manifest.layers.iter().zip(&files).map(|(layer, file)| download_layer(registry, layer, file));
    stream::iter(downloads).buffer_unordered(PARALLEL_DOWNLOADS).try_collect::<()>().await?;
    let (cache, key) = (cache.clone(), key.to_owned());
    in_background(move || cache.store(&key, &config, &files)).await
}

/// A foreign layer's own URLs are never asked: the image would choose which hosts this machine contacts.
async fn download_layer(registry: &Connection<'_>, layer: &OciDescriptor, path: &Path) -> Result<(), ImageError> {
    let mut verifier = Verifier::new(&layer.digest)?;
    let mut response = registry.get("blobs", &layer.digest).await.map_err(|error| match &layer.urls {
        Some(urls) if !urls.is_empty() => ImageError::new(
            format!("the image has a foreign layer, which is fetched only from its registry, and {}", error.problem),
            "pull it with your engine, and then audit it again",
        ),
        _ => error,
    })?;
    let (mut file, mut left) = (File::create(path).map_err(unusable)?, layer.size.unsigned_abs());
    while let Some(chunk) = response.chunk().await.map_err(|cause| registry.unreachable(cause))? {
        let too_long =
            || ImageError::damaged(format!("the layer with the digest {} is over its stated size", layer.digest));
        left = left.checked_sub(chunk.len() as u64).ok_or_else(too_long)?;
        verifier.update(&chunk);
        file.write_all(&chunk).map_err(unusable)?;
    }
    verifier.finish()
}
