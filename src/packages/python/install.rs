//! Gives a cache entry with an environment that meets some needs, on a Python that suits them.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::build::Build;
use super::environment::ENVIRONMENT;
use super::installed::{distributions, fingerprint};
use super::installer::{Additions, Installer, words};
use super::interpreter::PythonWish;
use super::needs::Needs;
use super::requirement::{Location, Requirement};
use super::resolution::Made;
use super::versions;
use super::wheel::Wheel;
use crate::model::observation::{Package, Registry};
use crate::packages::cache::Entry;
use crate::packages::{PackageError, refused};
use crate::text::sha256;

const SUMMARY_FILE: &str = "mcp-behave.json";

/// What an install holds, saved in its cache entry.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub package: Option<Package>,
    pub builds: Vec<Build>,
    /// The folders of this machine that it runs from.
    pub code: Vec<PathBuf>,
}

impl Installer<'_> {
    /// `main` is the requirement that is the server, if one is.
    pub async fn install(
        &self,
        needs: &Needs,
        main: Option<&Requirement>,
        python: &PythonWish,
    ) -> Result<(Entry, Summary), PackageError> {
        let cache = &self.downloader.cache;
        let key = self.key_by_name(needs, python);
        if let Some(entry) = key.as_ref().and_then(|key| cache.find(key)) {
            return with_summary(entry);
        }
        let named: Vec<String> = needs.requirements.iter().map(Requirement::to_string).collect();
        (self.downloader.announce)(&named.join(" "));
        let entry = cache.begin()?;
        let (environment, made, unmet) = self.fill(&entry.path, needs, main, python).await?;
        let package = main.map(|main| package_of(main, &made, &entry.path.join(ENVIRONMENT))).transpose()?;
        if let Some(Package { name, version, .. }) = &package {
            let by_pip = versions::in_log_of_pip(&made.log, name, version)
                .filter(|_| main.is_some_and(|it| it.versions.is_empty()));
            if let Some((newest, reason)) = unmet.or(by_pip.map(|newest| (newest, "pipx does not choose"))) {
                self.note_older(name, version, &newest, reason, &environment);
            }
        }
        let editable = made.supplied.iter().filter(|supplied| supplied.source.is_editable);
        let code = editable.map(|supplied| supplied.source.path.clone()).collect();
        // A wheel's list of its files is its own word, so it stands only for wheels from the same places.
        let locations: Vec<_> = needs.requirements.iter().flat_map(|requirement| &requirement.location).collect();
        let origins = (&needs.indexes, locations, self.registry_settings());
        let by_content = format!(
            "python 2 {:?}",
            (&environment.interpreter, fingerprint(&entry.path.join(ENVIRONMENT)), &made.identity, &package, origins)
        );
        let key = key.filter(|_| {
            self.downloader.notes().is_empty() && made.supplied.iter().all(|it| it.source.integrity.is_some())
        });
        let key = key.unwrap_or(by_content);
        if let Some(known) = cache.find(&key) {
            return with_summary(known);
        }
        // A server cannot keep its bytecode, and would compile on every start. `-I -S` keeps `.pth` files from running.
        let tools = made.builds.iter().map(|build| build.tools.display().to_string());
        let mut compile =
            [vec![environment.interpreter.display().to_string()], words("-I -S -m compileall -qq -j0")].concat();
        compile.extend(tools.chain([ENVIRONMENT.to_owned()]));
        let _ = self.attempt(&entry.path, compile, Additions::default()).await;
        let summary =
            serde_json::to_vec(&Summary { package, builds: made.builds, code }).map_err(std::io::Error::from)?;
        fs::write(entry.path.join(SUMMARY_FILE), summary)?;
        with_summary(cache.publish(&key, entry))
    }

    /// Only exact versions and files are cached by name. Anything else is resolved again, to catch a new release.
    fn key_by_name(&self, needs: &Needs, python: &PythonWish) -> Option<String> {
        let content = |requirement: &Requirement| match &requirement.location {
            Some(Location::Path { path, .. }) if path.is_file() => fs::read(path).ok().map(sha256),
            _ => requirement.is_exact().then(String::new),
        };
        let contents = needs.requirements.iter().map(content).collect::<Option<Vec<_>>>()?;
        let settings: Vec<&str> =
            self.run.values("-C --config-setting --config-settings --config-settings-package").collect();
        Some(format!(
            "python 2 {:?} {}",
            (self.run.runner, needs, contents, python, settings),
            self.registry_settings()
        ))
    }
}

fn package_of(main: &Requirement, made: &Made, environment: &Path) -> Result<Package, PackageError> {
    let placed = made.supplied.iter().find(|supplied| main.location.is_some() && supplied.location == main.location);
    let name = placed.map_or(&main.name, |supplied| &supplied.wheel.name);
    let Some(installed) = distributions(environment).find(|installed| installed.name == *name) else {
        return refused(format!("{name} is not among what was installed"), "check the package's name");
    };
    // A build need not give the same files twice, so its source is what counts.
    let is_its = |wheel: &Wheel| wheel.name == *name && wheel.version == installed.version;
    let built = made.supplied.iter().find(|supplied| is_its(&supplied.wheel) && supplied.source.path.is_dir());
    let of_source = built.and_then(|supplied| supplied.source.integrity.clone());
    Ok(Package {
        registry: Registry::Pypi,
        name: name.clone(),
        is_local: matches!(main.location, Some(Location::Path { .. })),
        platform: installed.platform().filter(|_| of_source.is_none()),
        integrity: of_source.unwrap_or_else(|| installed.integrity()),
        version: installed.version,
    })
}

fn with_summary(entry: Entry) -> Result<(Entry, Summary), PackageError> {
    let summary = serde_json::from_slice(&fs::read(entry.path.join(SUMMARY_FILE))?).map_err(std::io::Error::from)?;
    Ok((entry, summary))
}
