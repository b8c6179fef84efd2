//! Chooses where an image comes from, as the engine would, and names what was fetched.

use std::path::PathBuf;

use oci_client::Reference;

use super::archive::{self, Saved};
use super::cache::{Cache, Image, Pulled};
use super::command::{Pull, Run};
use super::source::{Source, full_name, version};
use super::{Fetcher, ImageError, engine, refused, registry};
use crate::model::observation::{Package, Registry};
use crate::text::paths::file_name;

type Fetched = Result<(Image, Package), ImageError>;

pub async fn image(run: &Run, fetcher: &Fetcher<'_>) -> Fetched {
    if let Some((entry, package)) = fetcher.approved {
        let gone = || ImageError::new("the approved image is no longer in the cache", "approve it again");
        return Ok((Cache::image_at(entry).ok_or_else(gone)?, package.clone()));
    }
    let cache = Cache::open()?;
    match &run.source {
        Source::Named { typed, reference } => {
            if run.pull != Pull::Always
                && let Some(stored) = engine::find(run.engine, typed, reference, fetcher.host).await
            {
                return from_engine(&stored, typed, reference, run, fetcher, &cache).await;
            }
            from_registry(reference, run, fetcher, &cache).await
        }
        Source::Registry(reference) => from_registry(reference, run, fetcher, &cache).await,
        Source::Engine { engine, typed, reference } => match engine::find(engine, typed, reference, fetcher.host).await
        {
            Some(stored) => from_engine(&stored, typed, reference, run, fetcher, &cache).await,
            None => {
                refused(format!("{engine} has no image {typed}, or does not answer"), format!("see `{engine} images`"))
            }
        },
        Source::Archive { path, wanted } => {
            let saved = read_archive(fetcher.host.absolute(path), wanted.clone(), run, &cache).await?;
            let own = saved.name.as_deref().filter(|name| name.contains([':', '/'])).and_then(|name| name.parse().ok());
            let (name, version) = match own {
                Some(reference) => (short_name(&reference), version(&reference)),
                None => (file_name(path.trim_end_matches('/')).to_owned(), saved.name.unwrap_or("latest".to_owned())),
            };
            Ok((saved.image, package(name, version, saved.digest, true)))
        }
    }
}

async fn from_registry(reference: &Reference, run: &Run, fetcher: &Fetcher<'_>, cache: &Cache) -> Fetched {
    let name = format!("{reference} {}", run.platform);
    // A tag may have moved, which a pin is there to show, so only a digest is answered from the cache.
    let (image, digest) = match cache.recall(&name) {
        Some(known) if run.pull == Pull::Never || reference.digest().is_some() => known,
        None if run.pull == Pull::Never => {
            let problem = format!("{reference} is neither in {} nor in the cache", run.engine);
            return refused(problem, "leave out `--pull never`");
        }
        known => {
            let pulled = registry::pull(reference, run, fetcher, cache).await;
            let (image, pulled) = pulled.map_err(|error| match known {
                Some(_) => {
                    ImageError { help: format!("{}; `--pull never` takes the copy in the cache", error.help), ..error }
                }
                None => error,
            })?;
            cache.remember(&name, &pulled);
            (image, pulled.digest)
        }
    };
    Ok((image, package(full_name(reference), version(reference), digest, false)))
}

async fn from_engine(
    stored: &engine::Stored,
    typed: &str,
    reference: &Reference,
    run: &Run,
    fetcher: &Fetcher<'_>,
    cache: &Cache,
) -> Fetched {
    let name = stored.id.as_ref().map(|id| format!("engine {id} {}", run.platform));
    let (image, digest) = match name.as_ref().and_then(|name| cache.recall(name)) {
        Some(known) => known,
        None => {
            (fetcher.announce)(&format!("{typed} from the local engine"));
            let scratch = cache.scratch()?;
            let file = scratch.path().join("image.tar");
            stored.save(&file).await?;
            let Saved { image, digest, key, .. } = read_archive(file, None, run, cache).await?;
            name.inspect(|name| cache.remember(name, &Pulled { digest: digest.clone(), key }));
            (image, digest)
        }
    };
    Ok(match &stored.published_digest {
        Some(published) => (image, package(full_name(reference), version(reference), published.clone(), false)),
        None => (image, package(short_name(reference), version(reference), digest, true)),
    })
}

async fn read_archive(path: PathBuf, wanted: Option<String>, run: &Run, cache: &Cache) -> Result<Saved, ImageError> {
    let (platform, cache) = (run.platform.clone(), cache.clone());
    in_background(move || archive::read(&path, wanted.as_deref(), &platform, &cache)).await
}

/// Unpacking takes long, and would hold up all else on the runtime's one thread.
pub async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// An image that was built here is not Docker Hub's, though its name is read so.
fn short_name(reference: &Reference) -> String {
    full_name(reference).trim_start_matches("docker.io/").trim_start_matches("library/").to_owned()
}

fn package(name: String, version: String, integrity: String, is_local: bool) -> Package {
    Package { registry: Registry::Oci, name, version, integrity, is_local, platform: None }
}
