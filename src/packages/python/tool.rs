//! `uvx` and `pipx run`: a program of a package.

use super::environment::ENVIRONMENT;
use super::installed::{Distribution, distributions};
use super::installer::Installer;
use super::interpreter::PythonWish;
use super::needs::{Needs, typed};
use super::requirement::normalized;
use crate::packages::{PackageError, PreparedCommand, refused};
use crate::text::pattern::pattern;
use crate::text::{escape_control, listed};

pub async fn prepare(installer: &Installer<'_>) -> Result<PreparedCommand, PackageError> {
    pattern!(INTERPRETER, r"^python(?:@?(3[\d.]*))?$");
    let (run, host) = (installer.run, &installer.host);
    let (first, from) = (run.command[0].as_str(), run.value("--from --spec"));
    let interpreter = INTERPRETER.find(first).filter(|_| from.is_none());
    let main = interpreter.is_none().then(|| typed(from.unwrap_or(first), host)).transpose()?;
    let mut needs = Needs { requirements: main.iter().cloned().collect(), ..Needs::default() };
    needs.add_flags(run, host)?;
    let version = interpreter.and_then(|found| found.group(1)).filter(|version| *version != "3").map(String::from);
    let python = PythonWish { typed: version.or(installer.typed_python()?), ..PythonWish::default() };
    let (entry, summary) = installer.install(&needs, main.as_ref(), &python).await?;

    let environment = entry.path.join(ENVIRONMENT);
    let is_main = |installed: &Distribution| summary.package.as_ref().is_some_and(|it| it.name == installed.name);
    let program = match distributions(&environment).find(is_main) {
        None => "python".to_owned(),
        Some(_) if from.is_some() && environment.join("bin").join(first).is_file() => first.to_owned(),
        Some(main) => program_of(&main, from.map(|_| first), installer)?,
    };
    let command = [&[program], &run.command[1..]].concat();
    Ok(PreparedCommand { command, ..installer.in_cache_entry(entry, summary) })
}

fn program_of(main: &Distribution, named: Option<&str>, installer: &Installer<'_>) -> Result<String, PackageError> {
    let (name, programs) = (&main.name, main.programs());
    let flag = if installer.uses_pip() { "pipx run --spec" } else { "uvx --from" };
    match (&programs[..], named) {
        ([only], None) => Ok(only.clone()),
        (all, None) if let Some(program) = all.iter().find(|it| normalized(it) == *name) => Ok(program.clone()),
        (_, Some(named)) if installer.host.find_program(named, installer.host.path()).is_some() => Ok(named.to_owned()),
        ([], _) => {
            let help = format!("if it runs as a module: `{flag} {name} python -m {}`", name.replace('-', "_"));
            refused(format!("{name} has no program"), help)
        }
        (all, _) => {
            let problem = format!("{name} has no program `{}`; it has: {}", named.unwrap_or(name), listed(all, 8));
            refused(escape_control(&problem), format!("name one: `{flag} {name} PROGRAM`"))
        }
    }
}
