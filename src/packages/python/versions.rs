//! Finds that a package's newest version needs a newer Python. Installers take an older version without a word.

use std::fs;

use super::environment::{Environment, WORK};
use super::indexes::ProjectIndexes;
use super::installer::{Installer, words};
use super::requirement::{Requirement, normalized};
use crate::packages::PackageError;
use crate::text::pattern::pattern;

pub struct Newest {
    pub version: String,
    /// The least version of Python that it takes.
    pub python: Vec<u32>,
}

/// Of the release, as in `[3, 13]`.
pub fn numbers(version: &str) -> Vec<u32> {
    version.trim().split('.').map_while(|part| part.parse().ok()).collect()
}

pub fn dotted(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
}

/// Of a range such as `>=3.13,<4`.
pub fn lower_bound(range: &str) -> Option<Vec<u32>> {
    pattern!(BOUND, r"(?:>=?|~=|==)\s*(\d+(?:\.\d+)*)");
    BOUND.find_all(range).map(|found| numbers(found.value())).max()
}

/// The oldest series that will do, since the newest often has no wheels yet.
pub fn series_of(least: &[u32]) -> String {
    format!(">={},<3.{}", dotted(least), least.get(1).unwrap_or(&0).saturating_add(1))
}

/// A resolution for all Pythons from this one on names a version for each range of them. It reads only the index.
pub async fn ask_uv(
    wanted: &Requirement,
    indexes: &ProjectIndexes,
    environment: &Environment,
    installer: &Installer<'_>,
) -> Result<Option<Newest>, PackageError> {
    pattern!(FORK, r"(?m)==(\S+) ; python_full_version >= '([\d.]+)'$");
    fs::write(environment.home.join(WORK).join("newest.in"), wanted.line(None))?;
    let command = "pip compile --universal --no-deps --no-build-isolation --python environment work/newest.in";
    let command = [words(command), installer.options()].concat();
    let outcome = installer.uv(&environment.home, command, installer.for_indexes(indexes.urls.iter())).await?;
    let newest = FORK.find(&outcome.stdout).and_then(|found| found.group(1).zip(found.group(2)));
    let newest = newest.map(|(version, python)| Newest { version: version.to_owned(), python: numbers(python) });
    Ok(newest.filter(|newest| newest.python > environment.version))
}

/// pip logs each file that it passes over.
pub fn in_log_of_pip(log: &str, name: &str, chosen: &str) -> Option<Newest> {
    pattern!(SKIPPED, r"different Python \(\S+ not in: '([^']*)'\): \S*/([\w.-]+?)-(\d+(?:\.\d+)*)(?:-|\.tar|\.zip)");
    let skipped = SKIPPED.find_all(log).filter(|found| found.group(2).is_some_and(|it| normalized(it) == name));
    let all =
        skipped.filter_map(|it| Some(Newest { version: it.group(3)?.to_owned(), python: lower_bound(it.value())? }));
    all.max_by_key(|newest| numbers(&newest.version)).filter(|newest| numbers(&newest.version) > numbers(chosen))
}

/// The Python that a failed installer says is needed.
pub fn in_failure(output: &str) -> Option<Vec<u32>> {
    pattern!(NEEDED, r"does not satisfy Python(\S+)|different Python: \S+ not in '([^']*)'|Requires-Python (\S+)");
    NEEDED.find_all(output).filter_map(|found| lower_bound(found.value())).max()
}
