//! `uv run`. A project's own environment is used if it has one. Otherwise what the project needs is installed, and the
//! project is put on the path instead of being built, which would run its code.

use std::fs;
use std::path::Path;

use super::{Invocation, in_cache_entry, in_environment, install, run_tool};
use crate::packages::{Downloader, PackageError, PreparedCommand, refused};
use crate::text::decode_saved;

pub async fn prepare(run: &Invocation, downloader: &Downloader<'_>) -> Result<PreparedCommand, PackageError> {
    let host = downloader.host;
    let named = run.directory.as_deref().map_or_else(|| host.working_folder.clone(), |folder| host.absolute(folder));
    let Ok(folder) = named.canonicalize() else {
        return refused(format!("the folder {} does not exist", named.display()), "check `--directory`");
    };
    let start = run.project.as_ref().map_or_else(|| folder.clone(), |project| folder.join(project));
    let project =
        start.ancestors().find(|parent| parent.join("pyproject.toml").is_file() || parent.join(".venv").is_dir());
    let first = run.command[0].as_str();
    let mut command = run.command.clone();
    if first == "-m" || first.ends_with(".py") {
        command.insert(0, "python".to_owned());
    }
    let script = Some(folder.join(first))
        .filter(|path| fs::read_to_string(path).is_ok_and(|text| text.contains("# /// script")));
    let venv = project.map(|project| project.join(".venv")).filter(|venv| venv.join("pyvenv.cfg").is_file());
    let mut prepared = match (script, venv, project) {
        (None, Some(venv), _) if run.extra_packages.is_empty() => in_environment(&venv, downloader),
        (None, _, Some(project)) if project.join("pyproject.toml").is_file() => {
            if let Some(code) = entry_point(project, first)? {
                command.splice(..1, ["python".to_owned(), "-c".to_owned(), code]);
            }
            with_dependencies(run, project, downloader).await?
        }
        (script, ..) => {
            let requirements = script.into_iter().flat_map(|script| ["-r".to_owned(), script.display().to_string()]);
            in_cache_entry(install(run, requirements.collect(), downloader).await?, downloader)
        }
    };
    prepared.code.extend(project.map(Path::to_owned));
    Ok(PreparedCommand { command, working_folder: Some(folder), ..prepared })
}

async fn with_dependencies(
    run: &Invocation,
    project: &Path,
    downloader: &Downloader<'_>,
) -> Result<PreparedCommand, PackageError> {
    // Only these two files are read, from a copy: uv would take settings and an interpreter from the project.
    let copy = downloader.cache.begin()?;
    let mut list = "pyproject.toml";
    fs::copy(project.join(list), copy.path.join(list))?;
    if fs::copy(project.join("uv.lock"), copy.path.join("uv.lock")).is_ok() {
        list = "requirements.txt";
        let export = "uv export --no-config --frozen --no-dev --no-emit-local --quiet --output-file".split(' ');
        run_tool(downloader, &copy.path, export.chain([list]).collect()).await?;
    }
    let entry = install(run, vec!["-r".to_owned(), copy.path.join(list).display().to_string()], downloader).await?;
    let mut prepared = in_cache_entry(entry, downloader);
    prepared.variables.insert("PYTHONPATH".to_owned(), format!("{0}/src:{0}", project.display()));
    Ok(prepared)
}

/// Python code that runs the entry of this name in `[project.scripts]`.
fn entry_point(project: &Path, name: &str) -> Result<Option<String>, PackageError> {
    let path = project.join("pyproject.toml");
    let table = match decode_saved(&fs::read(&path)?)?.parse::<toml::Table>() {
        Ok(table) => table,
        Err(error) => return refused(format!("{} is not valid: {error}", path.display()), "fix its syntax"),
    };
    let target = table.get("project").and_then(|project| project.get("scripts")?.get(name)?.as_str()?.split_once(':'));
    Ok(target.map(|(module, function)| format!("import sys, {module}; sys.exit({module}.{function}())")))
}
