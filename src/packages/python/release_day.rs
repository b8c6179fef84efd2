//! Installs a release with the libraries that it was published for.

use super::installer::{Additions, Installer, words};
use super::{Invocation, Runner};
use crate::model::observation::Package;
use crate::packages::{Downloader, PreparedCommand};
use crate::text::pattern::pattern;

pub async fn prepare(run: &Invocation, package: &Package, downloader: &Downloader<'_>) -> Option<PreparedCommand> {
    if run.runner != Runner::Uvx || package.is_local || run.has("--exclude-newer") {
        return None;
    }
    let day = day_of(package, run, downloader).await?;
    let prepared = super::prepare(&run.excluding_newer_than(&day), downloader).await.ok()?;
    let unseen = format!(
        "the newest versions of its libraries, with which it does not start: it ran with those of its release, as \
         `uvx --exclude-newer {day}` would"
    );
    downloader.note(unseen, None);
    prepared.package.as_ref().is_some_and(|same| same.version == package.version).then_some(prepared)
}

/// The day after the upload, so that it holds in any time zone. Only the index is read.
async fn day_of(package: &Package, run: &Invocation, downloader: &Downloader<'_>) -> Option<String> {
    pattern!(UPLOADED, r"upload-time = (\d{4}-\d\d-\d\d)");
    let installer =
        Installer { run, host: downloader.host.clone(), downloader, is_offline: run.has("--offline").into() };
    let folder = downloader.cache.begin().ok()?;
    std::fs::write(folder.path.join("release.in"), format!("{}=={}", package.name, package.version)).ok()?;
    let command = words("pip compile --no-deps --no-build --python-version 3.14 --format pylock.toml release.in");
    let outcome =
        installer.uv(&folder.path, [command, installer.options()].concat(), Additions::default()).await.ok()?;
    let uploaded: jiff::civil::Date = UPLOADED.find(&outcome.stdout)?.value().parse().ok()?;
    Some(uploaded.tomorrow().ok()?.to_string())
}
