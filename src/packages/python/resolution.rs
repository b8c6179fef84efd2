//! Fills an environment. The installer only ever gets names and wheels. When it stops at a source, or at a URL, that
//! is made into a wheel here, and it starts again.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::PathBuf;

use super::build::Build;
use super::environment::{Environment, WORK, mark_as_generated};
use super::installer::Installer;
use super::lock::locked_place;
use super::needs::Needs;
use super::requirement::{Asker, Location, Requirement};
use super::source::Source;
use super::versions;
use super::wheel::Wheel;
use crate::packages::{PackageError, refused};
use crate::sandbox::children;
use crate::text::pattern::pattern;
use crate::text::sha256;

const MAX_SOURCES: usize = 200;

pub enum Stop {
    NeedsPython { least: Vec<u32>, output: String },
    Failed(PackageError),
}

impl From<PackageError> for Stop {
    fn from(error: PackageError) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// A wheel that no index has.
pub struct Supplied {
    /// `None` for a source distribution of an index.
    pub location: Option<Location>,
    pub wheel: Wheel,
    pub source: Source,
}

#[derive(Default)]
pub struct Made {
    pub supplied: Vec<Supplied>,
    pub builds: Vec<Build>,
    /// What the installed files alone do not tell.
    pub identity: Vec<String>,
    /// Of the installer's last run.
    pub log: String,
}

pub struct Resolution<'a> {
    pub installer: &'a Installer<'a>,
    pub environment: &'a Environment,
    pub needs: &'a Needs,
    /// How many builds it serves, one within another.
    pub depth: usize,
    pub made: Made,
    /// The names that are tied to one index, with its URL.
    pub pins: BTreeMap<String, String>,
    pub follows_lock: bool,
}

impl<'a> Resolution<'a> {
    pub fn new(installer: &'a Installer<'a>, environment: &'a Environment, needs: &'a Needs, depth: usize) -> Self {
        let follows_lock = !needs.locked.is_empty();
        Self { installer, environment, needs, depth, made: Made::default(), pins: BTreeMap::new(), follows_lock }
    }

    pub async fn install(mut self) -> Result<Made, Stop> {
        while !self.needs.requirements.is_empty() {
            let is_certain = |it: &&Requirement| it.marker.is_empty() || it.name.is_empty();
            let certain = self.missing(false).find(is_certain).cloned();
            if let Some(wanted) = certain {
                self.supply(&wanted).await?;
                continue;
            }
            let outcome = self.run_installer().await?;
            if outcome.succeeded {
                self.made.log = outcome.stdout;
                break;
            } else if !self.supply_what_stopped_it(&outcome.stderr).await? && !self.relax(&outcome.stderr) {
                return Err(match versions::in_failure(&outcome.stderr).filter(|it| *it > self.environment.version) {
                    Some(least) => Stop::NeedsPython { least, output: outcome.stderr },
                    None => self.explain_failure(&outcome.stderr).into(),
                });
            }
        }
        self.environment.finish()?;
        Ok(self.made)
    }

    /// The requirements whose place has not been visited.
    pub fn missing(&self, with_constraints: bool) -> impl Iterator<Item = &Requirement> {
        let needs = self.needs;
        let others =
            needs.overrides.iter().chain(&needs.constraints).chain(&needs.locked).filter(move |_| with_constraints);
        let of_wheels = self.made.supplied.iter().flat_map(|supplied| &supplied.wheel.requirements);
        needs.requirements.iter().chain(of_wheels).chain(others).filter(|requirement| self.is_missing(requirement))
    }

    pub fn is_missing(&self, requirement: &Requirement) -> bool {
        requirement.location.is_some()
            && self.supplied_for(requirement).is_none()
            && !self.pins.contains_key(&requirement.name)
    }

    /// Of two places for one name the first counts, and the user's come first.
    pub fn supplied_for(&self, requirement: &Requirement) -> Option<&Supplied> {
        self.made.supplied.iter().find(|supplied| match requirement.name.as_str() {
            "" => supplied.location == requirement.location,
            name => supplied.wheel.name == name && (supplied.location.is_some() || self.pins.contains_key(name)),
        })
    }

    async fn supply(&mut self, wanted: &Requirement) -> Result<(), Stop> {
        if let Some(Location::Index(url)) = &wanted.location {
            self.pins.insert(wanted.name.clone(), url.clone());
            return Ok(());
        }
        let is_frozen = self.installer.run.has("--frozen");
        let locked = self.needs.locked.iter().find(|locked| locked.name == wanted.name && wanted.asker != Asker::User);
        let locked = locked.and_then(|it| locked_place(it.location.as_ref()?, wanted.location.as_ref(), is_frozen));
        let located = Requirement { location: locked.or(wanted.location.clone()), ..wanted.clone() };
        let folder = self.new_folder()?;
        let source = Source::fetch(&located, &folder, self.installer.downloader).await?;
        let wheel = self.wheel_of(&source, &folder).await?;
        if !wanted.name.is_empty() && wheel.name != wanted.name {
            return Ok(refused(format!("{wanted} holds another package, {}", wheel.name), "check its name and place")?);
        }
        self.add(Supplied { location: wanted.location.clone(), wheel, source });
        Ok(())
    }

    fn add(&mut self, supplied: Supplied) {
        let Source { integrity, path, .. } = &supplied.source;
        let place = integrity.clone().or(path.starts_with(&self.environment.home).then(String::new));
        self.made.identity.push(place.unwrap_or_else(|| path.display().to_string()));
        self.made.supplied.push(supplied);
    }

    fn new_folder(&self) -> Result<PathBuf, PackageError> {
        if self.made.supplied.len() == MAX_SOURCES {
            let problem = format!("it needs over {MAX_SOURCES} packages that have no wheel in an index");
            return refused(problem, "build their wheels in a container, and name that folder with `--find-links`");
        }
        let folder = self.environment.home.join("builds").join(self.made.supplied.len().to_string());
        fs::create_dir_all(&folder)?;
        Ok(mark_as_generated(&folder).map(|()| folder)?)
    }

    /// Returns whether there was anything.
    async fn supply_what_stopped_it(&mut self, output: &str) -> Result<bool, Stop> {
        pattern!(MISSING, r"/missing/([0-9a-f]{64})\.tar\.gz");
        let (work, known) = (self.environment.home.join(WORK), self.made.supplied.len() + self.pins.len());
        if let Some(id) = MISSING.find(output).map(|found| found.value()) {
            let ours = self.missing(true).find(|requirement| placeholder_id(requirement) == id).cloned();
            // `guard.py` notes a URL that a wheel of an index asks pip for.
            let note = work.join("missing").join(id);
            let noted = fs::read_to_string(note.with_extension("txt")).ok();
            let noted =
                noted.map(|text| Requirement::parse(&text, &note, &Asker::Fetched(note.clone()))).transpose()?;
            if let Some(wanted) = ours.or(noted).filter(|_| !note.with_extension("path").exists()) {
                if self.is_missing(&wanted) {
                    self.supply(&wanted).await?;
                }
                let file = self.supplied_for(&wanted).map(|supplied| self.file_of(supplied)).unwrap_or_default();
                fs::write(note.with_extension("path"), file.as_os_str().as_encoded_bytes())?;
                return Ok(true);
            }
        }
        for saved in children(&work.join("sources")).collect::<Vec<_>>() {
            let folder = self.new_folder()?;
            fs::rename(saved, folder.join("source"))?;
            let source = Source::of_index(folder.join("source"))?;
            if self.made.supplied.iter().any(|supplied| supplied.source.integrity == source.integrity) {
                fs::remove_dir_all(folder)?;
                continue;
            }
            let wheel = self.wheel_of(&source, &folder).await?;
            self.add(Supplied { location: None, wheel, source });
        }
        Ok(self.made.supplied.len() + self.pins.len() > known)
    }

    /// Gives up what the user's own uv would not be stopped by. Returns whether there was anything.
    fn relax(&mut self, output: &str) -> bool {
        let installer = self.installer;
        if installer.is_offline.take() {
            (installer.downloader.announce)("in spite of `--offline`, since the audit has a cache of its own");
            return true;
        }
        let is_stale = self.follows_lock && output.contains("No solution") && !installer.run.has("--locked");
        if is_stale && versions::in_failure(output).is_none() {
            self.follows_lock = false;
            let unseen = "the versions in uv.lock, which do not fit the requirements or the index: newer ones ran";
            installer.downloader.note(unseen.to_owned(), None);
            return true;
        }
        false
    }
}

/// Names the missing file that stands for a place until the installer, which knows the markers, asks for it.
pub fn placeholder_id(requirement: &Requirement) -> String {
    sha256(format!("{} {:?} {:?}", requirement.name, requirement.location, requirement.asker))
}
