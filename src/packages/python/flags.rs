//! The command lines of `uvx`, `uv run` and `pipx run`.

use crate::packages::launcher::{FlagTable, Flags, nothing_to_run};
use crate::packages::{PackageError, refused};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runner {
    Uvx,
    UvRun,
    Pipx,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub runner: Runner,
    /// The folder of the launcher, if the command gives its path.
    pub launcher_folder: String,
    flags: Flags<Flag>,
    /// The program and its arguments.
    pub command: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    /// About output, caches, or an environment that the audit does not use.
    Ignored,
    /// For the installer, as it is.
    Installer,
    /// For every command of uv.
    Global,
    /// For the installer, with a URL or a path.
    Index,
    /// Looked up by its name where it matters.
    Named,
    PipArguments,
}

const UV_FLAGS: FlagTable<Flag> = FlagTable {
    switches: &[
        (
            Flag::Ignored,
            "-q --quiet -v --verbose -n --no-cache --refresh --no-refresh --no-progress --reinstall --force-reinstall \
             --compile-bytecode --no-compile-bytecode --compile --no-editable --exact --inexact --lfs --preview \
             --no-preview --no-build-isolation --require-build-hashes --no-require-build-hashes --no-offline --dev \
             --show-resolution --no-active --no-installer-metadata --allow-python-downloads",
        ),
        (Flag::Installer, "--no-index --no-build --pre"),
        (
            Flag::Global,
            "--system-certs --no-system-certs --native-tls --no-native-tls --no-config --managed-python \
             --no-managed-python --no-python-downloads",
        ),
        (
            Flag::Named,
            "-m --module -s --script --gui-script --all-extras --no-dev --only-dev --no-default-groups --all-groups \
             --all-packages --no-project --no-workspace --isolated --active --no-sync --locked --frozen -U --upgrade \
             --no-sources --no-env-file --offline --no-binary",
        ),
    ],
    with_value: &[
        (
            Flag::Ignored,
            "--refresh-package --reinstall-package --color --cache-dir --link-mode --no-editable-package \
             --no-build-isolation-package --no-build-package --fork-strategy --upgrade-group --preview-features \
             --python-platform",
        ),
        (
            Flag::Installer,
            "--prerelease --prerelease-package --index-strategy --exclude-newer --exclude-newer-package --resolution \
             --keyring-provider --torch-backend",
        ),
        (Flag::Global, "--allow-insecure-host --trusted-host --python-preference"),
        (Flag::Index, "--index --default-index -i --index-url --extra-index-url -f --find-links"),
        (
            Flag::Named,
            "--from -w --with --with-editable --with-requirements -c --constraints --constraint --overrides --override \
             -b --build-constraints --build-constraint -p --python --directory --project --package --extra --no-extra \
             --group --no-group --only-group --env-file --config-file -P --upgrade-package --no-sources-package \
             --no-binary-package -C --config-setting --config-settings --config-settings-package",
        ),
    ],
};

const PIPX_FLAGS: FlagTable<Flag> = FlagTable {
    switches: &[
        (
            Flag::Ignored,
            "-q --quiet -v --verbose --no-cache --refresh -e --editable --system-site-packages --global \
             --fetch-missing-python",
        ),
        (Flag::Named, "--path"),
    ],
    with_value: &[
        (Flag::Ignored, "--backend --fetch-python"),
        (Flag::Index, "-i --index-url"),
        (Flag::Named, "--spec --with --python"),
        (Flag::PipArguments, "--pip-args"),
    ],
};

const PIP_FLAGS: FlagTable<Flag> = FlagTable {
    switches: &[
        (Flag::Ignored, "-q --quiet --no-cache-dir -U --upgrade --force-reinstall --no-build-isolation --no-input"),
        (Flag::Installer, "--no-index --pre --prefer-binary --no-deps --ignore-requires-python"),
    ],
    with_value: &[
        (Flag::Installer, "--trusted-host --proxy --timeout --retries --only-binary"),
        (Flag::Index, "-i --index-url --extra-index-url -f --find-links --cert --client-cert"),
        (Flag::Named, "-c --constraint"),
    ],
};

/// `None` for the command of any other program.
pub fn parse(launcher: &str, words: &[&str]) -> Result<Option<Invocation>, PackageError> {
    let (launcher_folder, program) = launcher.rsplit_once('/').unwrap_or(("", launcher));
    let (runner, (mut flags, command)) = match (program, words) {
        (_, ["-m", module @ ("uv" | "pipx"), rest @ ..]) if program.starts_with("python") => {
            return parse(module, rest);
        }
        ("uvx", _) => (Runner::Uvx, UV_FLAGS.read(program, words)?),
        ("pipx", ["run", rest @ ..]) => (Runner::Pipx, PIPX_FLAGS.read(program, rest)?),
        ("uv", _) if words.contains(&"run") => {
            let (before, rest) = UV_FLAGS.read(program, words)?;
            let rest: Vec<&str> = rest.iter().map(String::as_str).collect();
            let (runner, (after, command)) = match &rest[..] {
                ["run", rest @ ..] => (Runner::UvRun, UV_FLAGS.read(program, rest)?),
                ["tool", "run", rest @ ..] => (Runner::Uvx, UV_FLAGS.read(program, rest)?),
                _ => return Ok(None),
            };
            (runner, ([before, after].concat(), command))
        }
        _ => return Ok(None),
    };
    for (.., arguments) in flags.clone().iter().filter(|(flag, ..)| *flag == Flag::PipArguments) {
        let words = shlex::split(arguments).unwrap_or_default();
        let (more, rest) = PIP_FLAGS.read("pip", &words.iter().map(String::as_str).collect::<Vec<_>>())?;
        if !rest.is_empty() {
            return refused("`--pip-args` holds more than flags", "name another package with `--with`");
        }
        flags.extend(more);
    }
    if command.is_empty() {
        return nothing_to_run(program);
    }
    Ok(Some(Invocation { runner, launcher_folder: launcher_folder.to_owned(), flags, command }))
}

impl Invocation {
    pub fn excluding_newer_than(&self, day: &str) -> Self {
        let mut copy = self.clone();
        copy.flags.push((Flag::Installer, "--exclude-newer".to_owned(), day.to_owned()));
        copy
    }

    /// The values of the flag with these spellings, which spaces divide.
    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a str> {
        let flags = self.flags.iter().filter(|(_, name, _)| names.split(' ').any(|known| known == name));
        flags.map(|(.., value)| value.as_str())
    }

    pub fn value<'a>(&'a self, names: &'a str) -> Option<&'a str> {
        self.values(names).last()
    }

    pub fn has(&self, names: &str) -> bool {
        self.value(names).is_some()
    }

    /// Each with its name, and its value unless it is a switch.
    pub fn of_kind(&self, kind: Flag) -> impl Iterator<Item = (&str, &str)> {
        self.flags.iter().filter(move |(flag, ..)| *flag == kind).map(|(_, name, value)| (&**name, &**value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(line: &str) -> String {
        let words = shlex::split(line).unwrap();
        match parse(&words[0], &words[1..].iter().map(String::as_str).collect::<Vec<_>>()) {
            Ok(Some(Invocation { runner, flags, command, .. })) => {
                let flags: Vec<String> = flags.iter().map(|(_, name, value)| format!("{name}={value}")).collect();
                format!("{runner:?} [{}] {}", flags.join(" "), command.join(" "))
            }
            Ok(None) => "as it is".to_owned(),
            Err(error) => error.to_string().lines().next().unwrap().to_owned(),
        }
    }

    #[test]
    fn the_usual_spellings_are_understood() {
        for (line, expected) in [
            ("uvx --from=a==1 --with b -qp3.12 c -v", "Uvx [--from=a==1 --with=b -q= -p=3.12] c -v"),
            ("uv --directory /p tool run a@1", "Uvx [--directory=/p] a@1"),
            ("uv --directory run run -- server.py run", "UvRun [--directory=run] server.py run"),
            ("python3 -m uv run -m server", "UvRun [-m=] server"),
            ("pipx run --pip-args '--pre' --spec a b", "Pipx [--pip-args=--pre --spec=a --pre=] b"),
            ("pipx run --pip-args '-e .' a", "the flag `-e` of `pip` is not understood"),
            ("uv pip install run", "as it is"),
            ("uvx", "`uvx` is given nothing to run"),
        ] {
            assert_eq!(describe(line), expected, "{line}");
        }
    }
}
