//! Chooses the Python that suits a package, and says so where it cannot be had.

use std::fs;
use std::path::Path;

use super::environment::{Environment, NoPython};
use super::installer::Installer;
use super::needs::Needs;
use super::requirement::Requirement;
use super::resolution::{Made, Resolution, Stop};
use super::versions::{self, Newest, dotted, lower_bound, series_of};
use crate::packages::downloader::quoted;
use crate::packages::{PackageError, refused};
use crate::text::escape_control;

/// Which Python is asked for.
#[derive(Debug, Default)]
pub struct PythonWish {
    /// By the user, so no other will do.
    pub typed: Option<String>,
    /// By a project's `.python-version`.
    pub preferred: Option<String>,
    /// Its `requires-python`.
    pub range: Option<String>,
}

impl Installer<'_> {
    /// It runs with the network, so it may not be the server's own file. A virtual environment stands for its base.
    pub fn typed_python(&self) -> Result<Option<String>, PackageError> {
        let (run, host) = (self.run, &self.host);
        let variable = host.variables.get(if self.uses_pip() { "PIPX_DEFAULT_PYTHON" } else { "UV_PYTHON" });
        let typed = run.value("-p --python").or(variable.map(String::as_str)).filter(|typed| !typed.is_empty());
        let Some(typed) = typed.filter(|typed| typed.contains('/')) else { return Ok(typed.map(String::from)) };
        let named = host.absolute(typed);
        let Ok(program) = if named.is_dir() { named.join("bin/python") } else { named }.canonicalize() else {
            return refused(format!("there is no Python at {}", escape_control(typed)), "check `--python`");
        };
        let downloads = self.downloader.cache.downloads()?;
        let project = run.value("--project").and_then(|folder| host.absolute(folder).canonicalize().ok());
        let cache = downloads.ancestors().nth(2).map(Path::to_owned);
        let servers = [Some(host.working_folder.clone()), project, cache];
        if servers.iter().flatten().any(|folder| program.starts_with(folder) && !host.is_too_wide(folder)) {
            let problem =
                format!("{} may be the server's own program, so it is not run to fetch packages", program.display());
            return refused(
                escape_control(&problem),
                "give `--python` a version, or an interpreter outside that folder",
            );
        }
        Ok(Some(program.display().to_string()))
    }

    /// Also gives the newest version of `main` if that could not be had, and why its Python could not.
    pub async fn fill(
        &self,
        home: &Path,
        needs: &Needs,
        main: Option<&Requirement>,
        wish: &PythonWish,
    ) -> Result<(Environment, Made, Option<(Newest, &'static str)>), PackageError> {
        let mut environment = self.first_environment(home, wish).await?;
        let may_choose = wish.typed.is_none() && !self.uses_pip();
        let mut unmet = None;
        if let Some(main) = main.filter(|main| main.location.is_none() && !main.is_exact() && !self.uses_pip())
            && let Some(newest) = versions::ask_uv(main, &needs.indexes, &environment, self).await?
        {
            let old = environment.interpreter.display().to_string();
            match if may_choose { Some(self.at_least(home, &newest.python).await?) } else { None } {
                Some(Ok(newer)) => environment = newer,
                Some(Err(missing)) => {
                    unmet = Some((newest, missing.reason));
                    environment =
                        Environment::create(home, Some(&old), None, self).await?.or_else(|it| no_python(&old, it))?;
                }
                None => unmet = Some((newest, "`--python` rules out")),
            }
        }
        loop {
            let (least, output) = match Resolution::new(self, &environment, needs, 0).install().await {
                Ok(made) => return Ok((environment, made, unmet)),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::NeedsPython { least, output }) => (least, output),
            };
            let (needed, used) = (dotted(&least), dotted(&environment.version));
            if !may_choose {
                let problem =
                    format!("the package needs Python {needed}, and {used} was used{}", quoted(output.lines()));
                return refused(problem, format!("give it `--python {needed}`"));
            }
            let _ = fs::remove_dir_all(home.join("builds"));
            environment = self.at_least(home, &least).await?.or_else(|missing| no_python(&needed, missing))?;
        }
    }

    async fn at_least(&self, home: &Path, least: &[u32]) -> Result<Result<Environment, NoPython>, PackageError> {
        let created =
            Environment::create(home, Some(&format!(">={}", dotted(least))), Some(&series_of(least)), self).await?;
        let too_old = NoPython { reason: "uv did not find", output: String::new() };
        Ok(created
            .and_then(|environment| if environment.version[..] < *least { Err(too_old) } else { Ok(environment) }))
    }

    async fn first_environment(&self, home: &Path, wish: &PythonWish) -> Result<Environment, PackageError> {
        if let Some(typed) = &wish.typed {
            return Environment::create(home, Some(typed), None, self).await?.or_else(|it| no_python(typed, it));
        }
        let mut unmet = None;
        if let Some(preferred) = &wish.preferred {
            match Environment::create(home, Some(preferred), None, self).await? {
                Ok(environment) => return Ok(environment),
                Err(missing) => unmet = Some((preferred, missing.reason)),
            }
        }
        let range = wish.range.as_deref().filter(|_| !self.uses_pip());
        let download =
            range.and_then(lower_bound).filter(|least| least[..] >= [3, 9][..]).map(|least| series_of(&least));
        let created = Environment::create(home, range, download.as_deref(), self).await?;
        let environment = created.or_else(|missing| no_python(range.unwrap_or("3"), missing))?;
        if let Some((preferred, reason)) = unmet {
            let used = dotted(&environment.version);
            let unseen = format!("Python {preferred}, which .python-version names: it {reason}, so {used} ran");
            self.downloader.note(unseen, None);
        }
        Ok(environment)
    }

    pub fn note_older(&self, name: &str, chosen: &str, newest: &Newest, reason: &str, environment: &Environment) {
        let (needed, used) = (dotted(&newest.python), dotted(&environment.version));
        let unseen = format!(
            "{name} {}, the newest version: it needs Python {needed}, which {reason}, so {chosen} ran on Python {used}",
            newest.version
        );
        let help = format!("to audit {name} {} instead of {chosen}, {}", newest.version, get_python(&needed));
        self.downloader.note(unseen, Some(help));
    }
}

fn get_python(version: &str) -> String {
    format!(
        "install Python {version} (`uv python install '{version}'`), and give the launcher `--python` with its path"
    )
}

fn no_python<T>(request: &str, NoPython { reason, output }: NoPython) -> Result<T, PackageError> {
    let request = escape_control(request);
    let lines = quoted(output.lines().skip_while(|line| !line.to_lowercase().contains("error")));
    let help = if request.contains('/') { "name another with `--python`".to_owned() } else { get_python(&request) };
    refused(format!("it needs Python {request}, which {reason}{lines}"), help)
}
