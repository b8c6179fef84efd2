//! `uv run`: a command in a project's environment, or a script in the one that its header describes.

use std::fs;
use std::path::{Path, PathBuf};

use super::flags::Runner;
use super::installed::distributions;
use super::installer::Installer;
use super::interpreter::PythonWish;
use super::manifest::{Manifest, entries, read_named, read_toml, texts};
use super::needs::Needs;
use super::requirement::{Asker, normalized};
use super::{lock, selection};
use crate::packages::{PackageError, PreparedCommand, archive};
use crate::text::pattern::pattern;

/// With one of these, the project's own environment may lack something.
const SELECTING_FLAGS: &str = "-w --with --with-editable --with-requirements --extra --all-extras --group --only-group \
    --all-groups --all-packages --isolated -p --python";

pub async fn prepare(installer: &Installer<'_>) -> Result<PreparedCommand, PackageError> {
    let (run, host) = (installer.run, &installer.host);
    let (first, mut command) = (run.command[0].as_str(), run.command.clone());
    if first.starts_with("https://") || first.starts_with("http://") {
        return remote_script(installer).await;
    }
    let file = host.absolute(first);
    let is_script = run.has("-s --script --gui-script --path") || first.ends_with(".py") || first.ends_with(".pyw");
    let mut header = None;
    if run.has("-m --module") {
        command.splice(..0, ["python", "-m"].map(String::from));
    } else if is_script {
        command.insert(0, "python".to_owned());
        header = Manifest::of_script(&file, Asker::LocalFile)?;
    } else if first.ends_with(".pyz") || first.contains('/') && file.join("__main__.py").is_file() {
        command.insert(0, "python".to_owned());
    }
    let prepared = match header {
        None if run.runner == Runner::UvRun => in_project(is_script.then_some(&file), installer).await?,
        header => for_script(header, &file, installer).await?,
    };
    Ok(PreparedCommand { command, ..prepared })
}

async fn remote_script(installer: &Installer<'_>) -> Result<PreparedCommand, PackageError> {
    let (url, arguments) = (&installer.run.command[0], &installer.run.command[1..]);
    let download = installer.downloader.cache.begin()?;
    let file = download.path.join("script.py");
    (installer.downloader.announce)(url);
    let hash = archive::download(url, &file).await?;
    let header = Manifest::of_script(&file, Asker::Fetched(download.path.clone()))?;
    let prepared = for_script(header, &file, installer).await?;
    let home = prepared._cache_entry.as_ref().map_or(&download.path, |entry| &entry.path).join(hash);
    fs::create_dir_all(&home)?;
    fs::rename(file, home.join("script.py"))?;
    let command = [&["python".to_owned(), home.join("script.py").display().to_string()], arguments].concat();
    Ok(PreparedCommand { command, ..prepared })
}

async fn for_script(
    header: Option<Manifest>,
    file: &Path,
    installer: &Installer<'_>,
) -> Result<PreparedCommand, PackageError> {
    let mut needs = Needs::default();
    needs.add_flags(installer.run, &installer.host)?;
    let header = header.map(|header| installer.with_allowed_sources(header));
    if let Some(header) = &header {
        needs.requirements.extend(header.script_requirements()?);
        add_settings(&mut needs, header, &file.with_added_extension("lock"), installer)?;
    }
    install(&needs, header.as_ref(), installer).await
}

async fn in_project(script: Option<&Path>, installer: &Installer<'_>) -> Result<PreparedCommand, PackageError> {
    let (run, host) = (installer.run, &installer.host);
    let named = run.value("--project").or(host.variables.get("UV_PROJECT").map(String::as_str));
    let start = super::existing_folder(named, "--project", host)?;
    // A script's own project goes before that of the working folder.
    let script = script.filter(|_| named.is_none()).and_then(|script| script.parent()?.canonicalize().ok());
    let of_script =
        script.iter().flat_map(|folder| folder.ancestors()).filter(|it| it.join("pyproject.toml").is_file());
    let folder =
        of_script.chain(start.ancestors()).find(|it| it.join("pyproject.toml").is_file() || it.join(".venv").is_dir());
    let has_project =
        |folder: &&Path| folder.join("pyproject.toml").is_file() && !run.has("--no-project --no-workspace");
    let project = folder.filter(has_project).map(|it| installer.manifest(it, &Asker::LocalFile)).transpose()?;
    let root = project.as_ref().map(|project| project.root().folder.as_path()).or(folder);

    let mut needs = Needs::default();
    needs.add_flags(run, host)?;
    let chosen =
        project.as_ref().map(|project| selection::members(project, installer)).transpose()?.unwrap_or_default();
    let mut prepared = match root.and_then(|root| own_environment(root, &chosen, installer)) {
        Some(environment) => installer.in_environment(&environment),
        None => {
            if let Some(project) = &project {
                needs.requirements.extend(selection::requirements(&chosen, run)?);
                let root = project.root();
                needs.indexes.add(&read_toml(&root.folder.join("uv.toml"))?, &root.folder);
                add_settings(&mut needs, root, &root.folder.join("uv.lock"), installer)?;
            }
            install(&needs, chosen.first(), installer).await?
        }
    };
    prepared.code.extend(root.map(Path::to_owned));
    Ok(prepared)
}

/// uv would first add what it lacks, so it serves only if it seems to lack nothing.
fn own_environment(root: &Path, projects: &[Manifest], installer: &Installer<'_>) -> Option<PathBuf> {
    let (run, variables) = (installer.run, &installer.host.variables);
    let named =
        variables.get("VIRTUAL_ENV").filter(|_| run.has("--active")).or(variables.get("UV_PROJECT_ENVIRONMENT"));
    let environment = root.join(named.map_or(".venv", String::as_str));
    let installed: Vec<String> = distributions(&environment).map(|installed| installed.name).collect();
    let has_all_of = |project: &Manifest| {
        let declared = project.declared().unwrap_or_default();
        let is_its_script = entries(&project.project()["scripts"]).any(|(name, _)| *name == run.command[0]);
        declared.iter().all(|it| !it.marker.is_empty() || installed.contains(&it.name))
            && (!is_its_script || environment.join("bin").join(&run.command[0]).is_file())
    };
    let is_enough = !run.has(SELECTING_FLAGS) && projects.iter().all(has_all_of);
    let is_usable = environment.join("pyvenv.cfg").is_file() && environment.join("bin/python").is_file();
    (is_usable && (is_enough || run.has("--no-sync") && !run.has("-w --with"))).then_some(environment)
}

fn add_settings(
    needs: &mut Needs,
    root: &Manifest,
    lock: &Path,
    installer: &Installer<'_>,
) -> Result<(), PackageError> {
    let (run, uv) = (installer.run, root.uv());
    needs.indexes.add(uv, &root.folder);
    needs.constraints.extend(root.listed(&uv["constraint-dependencies"], None)?);
    needs.overrides.extend(root.listed(&uv["override-dependencies"], None)?);
    for text in texts(&uv["build-constraint-dependencies"]) {
        needs.build_constraints.push(root.parse(text)?);
    }
    if !run.has("-U --upgrade") && !installer.uses_pip() {
        needs.locked = lock::read(lock)?;
        needs.locked.retain(|locked| run.values("-P --upgrade-package").all(|name| normalized(name) != locked.name));
    }
    Ok(())
}

async fn install(
    needs: &Needs,
    manifest: Option<&Manifest>,
    installer: &Installer<'_>,
) -> Result<PreparedCommand, PackageError> {
    // Only versions are taken from a project. uv would also take a program's path, and run it.
    pattern!(VERSION, r"(?m)^\s*((?:c?python|pypy)?[@-]?3[\d.]*t?)\s*$");
    pattern!(RANGE, r"^[<>=~!][\d\s.,<>=~!*]+$");
    let start = manifest.map_or(&installer.host.working_folder, |manifest| &manifest.folder);
    let top = manifest.map_or(start, |manifest| &manifest.root().folder);
    let mut files = start.ancestors().take_while(|it| it.starts_with(top)).map(|it| it.join(".python-version"));
    let text = files.find_map(|file| read_named(&file).ok()).filter(|_| !installer.uses_pip()).unwrap_or_default();
    let range = manifest.and_then(|it| it.requires_python().or(it.root().requires_python()));
    let python = PythonWish {
        typed: installer.typed_python()?,
        preferred: VERSION.find(&text).map(|found| found.value().to_owned()),
        range: range.map(str::trim).filter(|range| RANGE.is_in(range)).map(String::from),
    };
    let (entry, summary) = installer.install(needs, None, &python).await?;
    Ok(installer.in_cache_entry(entry, summary))
}
