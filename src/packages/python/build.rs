//! Makes a wheel of a source. The build runs sealed, once to get the wheel, and then in the audit to be observed.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::environment::{ENVIRONMENT, Environment};
use super::installed::fingerprint;
use super::manifest::{Manifest, read_named, texts};
use super::needs::Needs;
use super::requirement::{Asker, Location, Requirement, is_name, normalized};
use super::resolution::{Resolution, Stop};
use super::source::Source;
use super::versions::lower_bound;
use super::wheel::{Wheel, fields};
use crate::model::observation::Isolation;
use crate::packages::downloader::quoted;
use crate::packages::{PackageError, refused};
use crate::sandbox::{Script, Variables};
use crate::text::{escape_control, shorten};

/// A build's tools may have to be built too.
const MAX_BUILD_DEPTH: usize = 4;
const MAX_SHOWN_LINES: usize = 8;
const DRIVER: &str = "build.py";
const JOB: &str = "job";
const LEGACY_BACKEND: &str = "setuptools.build_meta:__legacy__";

/// What the audit runs again.
#[derive(Serialize, Deserialize)]
pub struct Build {
    pub label: String,
    pub script: Script,
    pub code: Vec<PathBuf>,
    /// The environment of its tools.
    pub tools: PathBuf,
}

impl Resolution<'_> {
    /// With its requirements as uv would take them. `folder` is the source's own.
    pub async fn wheel_of(&mut self, source: &Source, folder: &Path) -> Result<Wheel, Stop> {
        if source.path.is_file() {
            return Ok(Wheel::read(&source.path, &source.asker)?);
        }
        let manifest = self.installer.manifest(&source.path, &source.asker)?;
        if let Some(least) =
            manifest.requires_python().and_then(lower_bound).filter(|it| *it > self.environment.version)
        {
            return Err(Stop::NeedsPython { least, output: String::new() });
        }
        let is_static =
            manifest.name().is_some() && !texts(&manifest.project()["dynamic"]).any(|it| it == "dependencies");
        let is_package = manifest.uv()["package"].as_bool().unwrap_or(!manifest.table["build-system"].is_null());
        let may_stay_unbuilt = source.is_editable && is_static;
        let built =
            if may_stay_unbuilt && !is_package { None } else { Some(self.build(source, &manifest, folder).await) };
        let mut wheel = match built {
            Some(Ok(wheel)) => wheel,
            Some(Err(Stop::Failed(PackageError::Refused { problem, .. }))) if may_stay_unbuilt => {
                let cause = shorten(&problem.replace("\n  |", ";"), 300);
                let unseen = format!("the build of {}, which runs unbuilt: {cause}", source.path.display());
                self.installer.downloader.note(unseen, None);
                self.unbuilt(&manifest, folder)?
            }
            Some(Err(stop)) => return Err(stop),
            None => self.unbuilt(&manifest, folder)?,
        };
        if source.is_tree() {
            let each = wheel.requirements.into_iter().map(|requirement| manifest.sourced(requirement, None));
            wheel.requirements = each.collect::<Result<Vec<_>, _>>()?.concat();
        }
        Ok(wheel)
    }

    fn unbuilt(&mut self, manifest: &Manifest, folder: &Path) -> Result<Wheel, PackageError> {
        self.made.identity.push(format!("{} {}", manifest.folder.display(), manifest.project()));
        Wheel::of_unbuilt(manifest, folder)
    }

    async fn build(&mut self, source: &Source, manifest: &Manifest, folder: &Path) -> Result<Wheel, Stop> {
        let pkg_info = read_named(&source.path.join("PKG-INFO")).unwrap_or_default();
        let name = manifest.name().or_else(|| fields(&pkg_info, "Name").next()).filter(|name| is_name(name));
        let name = name.map_or("the package".to_owned(), |name| normalized(&name));
        if self.depth == MAX_BUILD_DEPTH {
            return Ok(cannot_build(&name, "the tools of its build need one another")?);
        }
        (self.installer.downloader.announce)(&format!("what {name} needs to be built"));
        let mut job = self.job(source, manifest, &name);
        fs::write(folder.join(DRIVER), include_str!("build.py"))?;
        let mut ran = Vec::new();
        let built = self.run_hooks(manifest, &name, folder, &mut job, &mut ran).await;
        // Even one that failed has run, so the audit must see it.
        job["installed"] = json!(self.environment.site_packages);
        fs::write(folder.join(JOB), job.to_string())?;
        let recipe = ["backend", "backend_path", "settings", "is_editable"].map(|key| job[key].to_string());
        let tools: Vec<String> = ran.iter().map(|build| fingerprint(&build.tools)).collect();
        self.made.identity.push(format!("{recipe:?} {} {tools:?}", job["copy_of"].is_null()));
        self.made.builds.extend(ran);

        let mut wheel = Wheel::read(&built?, &Asker::Build)?;
        // A URL may be fetched only if it stood in the source before any of it ran.
        let stated = fields(&pkg_info, "Requires-Dist").flat_map(|text| manifest.parse(&text));
        let stated: Vec<Requirement> = stated.chain(manifest.declared().unwrap_or_default()).collect();
        for requirement in &mut wheel.requirements {
            let is_path = matches!(requirement.location, Some(Location::Path { .. }));
            if is_path || stated.iter().any(|other| other.location == requirement.location) {
                requirement.asker = source.asker.clone();
            }
        }
        if let Some(build) = self.made.builds.last_mut() {
            build.label = format!("build of {} {}", wheel.name, wheel.version);
        }
        Ok(wheel)
    }

    /// Returns the wheel. `ran` gets the last run, after the builds of its tools.
    async fn run_hooks(
        &mut self,
        manifest: &Manifest,
        name: &str,
        folder: &Path,
        job: &mut Value,
        ran: &mut Vec<Build>,
    ) -> Result<PathBuf, Stop> {
        let all_builds = folder.parent().unwrap_or(folder);
        let mut code = vec![all_builds.to_owned()];
        code.extend(self.environment.interpreter.ancestors().nth(2).map(|prefix| prefix.join("include")));
        code.extend((manifest.asker == Asker::LocalFile).then(|| manifest.root().folder.clone()));
        let stated = &manifest.table["build-system"]["requires"];
        let mut needs: Vec<String> = texts(stated).map(String::from).collect();
        needs.extend(stated.is_null().then(|| "setuptools>=40.8.0".to_owned()));
        for (home, has_all_needs) in [(folder.join("tools"), false), (folder.join("more-tools"), true)] {
            *ran = self.install_tools(&needs, &home).await?;
            job["has_all_needs"] = has_all_needs.into();
            fs::write(folder.join(JOB), job.to_string())?;
            let tools = home.join(ENVIRONMENT);
            let command = [tools.join("bin/python"), "-I".into(), folder.join(DRIVER), folder.join(JOB)];
            let command = command.map(|word| word.display().to_string()).to_vec();
            let script =
                Script { command: command.clone(), folder: folder.display().to_string(), variables: Variables::new() };
            ran.push(Build { label: format!("build of {name}"), script, code: code.clone(), tools });

            let output = self.installer.downloader.run_sealed(command, all_builds, code.clone()).await?;
            let output = output.or_else(|errors| cannot_build(name, &errors))?;
            let (line, bytes) = output.split_at(output.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1));
            let reply: Value = serde_json::from_slice(line).unwrap_or_default();
            if let Some(file) = reply["wheel"].as_str().filter(|file| file.ends_with(".whl") && !file.contains('/')) {
                fs::write(folder.join(file), bytes)?;
                return Ok(folder.join(file));
            }
            needs.extend(texts(&reply["needs"]).map(String::from));
        }
        Ok(cannot_build(name, "it made no wheel")?)
    }

    fn job(&self, source: &Source, manifest: &Manifest, name: &str) -> Value {
        let run = self.installer.run;
        let for_it = run.values("--config-settings-package").filter_map(|setting| setting.split_once(':'));
        let for_it = for_it.filter(|(package, _)| normalized(package) == name).map(|(_, setting)| setting);
        let settings = run.values("-C --config-setting --config-settings").chain(for_it);
        let settings = settings.filter_map(|it| it.split_once('=')).map(|(key, value)| (key.to_owned(), json!(value)));
        let whole = if let Asker::Fetched(top) = &source.asker { top } else { &source.path };
        // Only with namespaces can it write where it lies, and leave no trace there.
        let is_in_place = source.is_editable || self.installer.downloader.isolation == Isolation::Full;
        let system = &manifest.table["build-system"];
        json!({
            "folder": source.path,
            "copy_of": (!is_in_place).then_some(whole),
            "backend": system["build-backend"].as_str().unwrap_or(LEGACY_BACKEND),
            "backend_path": texts(&system["backend-path"]).collect::<Vec<_>>(),
            "settings": Value::Object(settings.collect()),
            "is_local": source.asker == Asker::LocalFile,
            "is_editable": source.is_editable,
            "installed": null,
        })
    }

    /// In an environment of their own. Returns the builds that they took.
    async fn install_tools(&mut self, names: &[String], home: &Path) -> Result<Vec<Build>, Stop> {
        let requirements = names.iter().map(|name| Requirement::parse(name, Path::new("/"), &Asker::Build));
        let needs = Needs {
            requirements: requirements.collect::<Result<_, _>>()?,
            constraints: self.needs.build_constraints.clone(),
            indexes: self.needs.indexes.clone(),
            ..Needs::default()
        };
        let python = self.environment.interpreter.display().to_string();
        let environment = Environment::create(home, Some(&python), None, self.installer).await?;
        let environment = environment.or_else(|missing| cannot_build("it", &missing.output))?;
        let made = Box::pin(Resolution::new(self.installer, &environment, &needs, self.depth + 1).install()).await?;
        self.made.identity.extend(made.identity);
        Ok(made.builds)
    }
}

fn cannot_build<T>(name: &str, output: &str) -> Result<T, PackageError> {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = quoted(lines[lines.len().saturating_sub(MAX_SHOWN_LINES)..].iter().copied());
    let help = "install a compiler or library that it lacks, or try another `--python`; if its build needs the \
                network, run `uv build --wheel` in a container, and name that wheel with `--with` or `--from`";
    refused(format!("the sealed build of {} failed{last}", escape_control(name)), help)
}
