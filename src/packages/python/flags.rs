//! The command lines of `uvx`, `uv run` and `pipx run`.

use crate::packages::PackageError;
use crate::packages::launcher::{FlagTable, nothing_to_run};

#[derive(Debug, Default, PartialEq)]
pub struct Invocation {
    pub packages: Vec<String>,
    pub extra_packages: Vec<String>,
    pub options: Vec<String>,
    pub directory: Option<String>,
    pub project: Option<String>,
    pub uses_pip: bool,
    pub is_project: bool,
    pub command: Vec<String>,
}

#[derive(Clone, Copy)]
enum Flag {
    Ignored,
    Module,
    Package,
    Extra,
    Option,
    Directory,
    Project,
}

const FLAGS: FlagTable<Flag> = FlagTable {
    switches: &[
        (
            Flag::Ignored,
            "-q --quiet -v --verbose -n --no-cache --isolated --refresh --no-progress --frozen --locked --no-sync \
             --no-dev --no-project --active --native-tls -U --upgrade -s --script",
        ),
        (Flag::Module, "-m"),
    ],
    with_value: &[
        (Flag::Ignored, "--refresh-package --color --cache-dir --link-mode"),
        (Flag::Package, "--from --spec"),
        (Flag::Extra, "--with -w"),
        (
            Flag::Option,
            "-p --python --index --default-index -i --index-url --extra-index-url -f --find-links --prerelease \
             --index-strategy --exclude-newer --resolution --extra",
        ),
        (Flag::Directory, "--directory"),
        (Flag::Project, "--project"),
    ],
};

/// `None` for the command of any other program.
pub fn parse(program: &str, words: &[&str]) -> Result<Option<Invocation>, PackageError> {
    Ok(Some(match (program, words) {
        ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) => parse_flags(program, rest)?,
        ("pipx", ["run", rest @ ..]) => Invocation { uses_pip: true, ..parse_flags(program, rest)? },
        ("uv", words) if let Some(at) = words.iter().position(|word| *word == "run") => {
            Invocation { is_project: true, ..parse_flags(program, &[&words[..at], &words[at + 1..]].concat())? }
        }
        _ => return Ok(None),
    }))
}

fn parse_flags(launcher: &str, words: &[&str]) -> Result<Invocation, PackageError> {
    let (flags, command) = FLAGS.read(launcher, words)?;
    let mut run = Invocation { command, ..Invocation::default() };
    for (flag, name, value) in flags {
        match flag {
            Flag::Module => run.command.insert(0, name),
            Flag::Package => run.packages.push(value),
            Flag::Extra => run.extra_packages.push(value),
            Flag::Option => run.options.extend([name, value]),
            Flag::Directory => run.directory = Some(value),
            Flag::Project => run.project = Some(value),
            Flag::Ignored => {}
        }
    }
    if run.command.is_empty() { nothing_to_run(launcher) } else { Ok(run) }
}
