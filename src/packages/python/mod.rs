//! Packages of Python.
//!
//! `tool` and `project` gather the `needs` of a command. `install` picks a Python, and `resolution` fills its
//! `environment`: uv or pip installs the wheels, and `source` and `build` make one of anything else.

mod attempt;
mod build;
mod env_file;
mod environment;
mod flags;
mod indexes;
mod install;
mod installed;
mod installer;
mod interpreter;
mod lock;
mod manifest;
mod needs;
mod project;
pub mod release_day;
mod requirement;
mod resolution;
mod selection;
mod source;
mod tool;
mod versions;
mod wheel;

use std::path::{Path, PathBuf};

use self::flags::Runner;
pub use self::flags::{Invocation, parse};
use self::install::Summary;
use self::installer::Installer;
use super::cache::Entry;
use super::{Downloader, PackageError, PreparedCommand, path_with, refused};
use crate::sandbox::Host;

pub async fn prepare(run: &Invocation, downloader: &Downloader<'_>) -> Result<PreparedCommand, PackageError> {
    let mut host = downloader.host.clone();
    host.working_folder = existing_folder(run.value("--directory"), "--directory", &host)?;
    let inherited = env_file::variables(run, &host)?;
    if run.has("--no-binary --no-binary-package") {
        downloader.note("the builds that `--no-binary` asks for: a package that has a wheel ran from it".into(), None);
    }
    let installer = Installer { run, host, downloader, is_offline: run.has("--offline").into() };
    let is_script = run.has("--path") || run.command[0].ends_with(".py") && !run.has("--spec");
    let prepared = match run.runner {
        Runner::UvRun => project::prepare(&installer).await?,
        Runner::Pipx if is_script => project::prepare(&installer).await?,
        Runner::Pipx | Runner::Uvx => tool::prepare(&installer).await?,
    };
    Ok(PreparedCommand { inherited, working_folder: Some(installer.host.working_folder), ..prepared })
}

fn existing_folder(named: Option<&str>, flag: &str, host: &Host) -> Result<PathBuf, PackageError> {
    let folder = host.absolute(named.unwrap_or("."));
    let missing = || refused(format!("the folder {} does not exist", folder.display()), format!("check `{flag}`"));
    folder.canonicalize().ok().filter(|folder| folder.is_dir()).map_or_else(missing, Ok)
}

impl Installer<'_> {
    fn in_environment(&self, environment: &Path) -> PreparedCommand {
        let venv = ("VIRTUAL_ENV".to_owned(), environment.display().to_string());
        let variables = [path_with(&environment.join("bin"), self.downloader), venv].into();
        PreparedCommand { variables, ..PreparedCommand::default() }
    }

    fn in_cache_entry(&self, entry: Entry, Summary { package, builds, mut code }: Summary) -> PreparedCommand {
        let prepared = self.in_environment(&entry.path.join(environment::ENVIRONMENT));
        code.extend(builds.iter().flat_map(|build| build.code.clone()));
        let install_scripts: Vec<_> = builds.into_iter().map(|build| (build.label, build.script)).collect();
        let builds = (0..install_scripts.len()).collect();
        PreparedCommand { package, install_scripts, builds, code, _cache_entry: Some(entry), ..prepared }
    }
}
