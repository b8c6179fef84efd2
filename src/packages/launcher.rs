//! Reads the command lines of package runners. It is pure, and touches no disk.

use super::{PackageError, refused};
use crate::text::paths::file_name;

#[derive(Debug, PartialEq)]
pub enum Launcher {
    Npm(Invocation),
    Python(Invocation),
    UvProject(Invocation),
}

#[derive(Debug, Default, PartialEq)]
pub struct Invocation {
    /// What provides the program. If there is none, the program's name is also its package.
    pub packages: Vec<String>,
    pub extra_packages: Vec<String>,
    /// Flags that choose a registry or an interpreter, as words for the package manager.
    pub options: Vec<String>,
    pub directory: Option<String>,
    pub project: Option<String>,
    pub uses_pip: bool,
    /// The program and its arguments.
    pub command: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flag {
    Ignored,
    IgnoredWithValue,
    Package,
    Extra,
    Option,
    Directory,
    Project,
}

const NPM_FLAGS: &[(Flag, &str)] = &[
    (
        Flag::Ignored,
        "-y --yes --no -q --quiet -s --silent --bun --prefer-online --prefer-offline --no-install --ignore-scripts",
    ),
    (Flag::IgnoredWithValue, "--loglevel --cache"),
    (Flag::Package, "-p --package"),
    (Flag::Option, "--registry"),
];
const PYTHON_FLAGS: &[(Flag, &str)] = &[
    (
        Flag::Ignored,
        "-q --quiet -v --verbose -n --no-cache --isolated --refresh --no-progress --frozen --locked --no-sync --no-dev \
         --no-project --active --native-tls -U --upgrade -s --script",
    ),
    (Flag::IgnoredWithValue, "--refresh-package --color --cache-dir --link-mode"),
    (Flag::Package, "--from --spec"),
    (Flag::Extra, "--with -w"),
    (
        Flag::Option,
        "-p --python --index --default-index -i --index-url --extra-index-url -f --find-links --prerelease \
         --index-strategy --exclude-newer --resolution --extra",
    ),
    (Flag::Directory, "--directory"),
    (Flag::Project, "--project"),
];

/// `None` for a command that is run as it is.
pub fn parse(command: &[String]) -> Result<Option<Launcher>, PackageError> {
    let Some((program, rest)) = command.split_first() else { return Ok(None) };
    let words: Vec<&str> = rest.iter().map(String::as_str).collect();
    let program = file_name(program);
    Ok(Some(match (program, &words[..]) {
        ("npx" | "bunx" | "pnpx", rest) | ("pnpm" | "yarn", ["dlx", rest @ ..]) | ("bun", ["x", rest @ ..]) => {
            Launcher::Npm(parse_flags(program, rest, NPM_FLAGS)?)
        }
        ("npm", ["exec" | "x", rest @ ..]) => {
            let mut run = parse_flags(program, rest, NPM_FLAGS)?;
            // `npm exec pkg -- --flag`
            run.command.iter().position(|word| word == "--").map(|at| run.command.remove(at));
            Launcher::Npm(run)
        }
        ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) => {
            Launcher::Python(parse_flags(program, rest, PYTHON_FLAGS)?)
        }
        ("pipx", ["run", rest @ ..]) => {
            Launcher::Python(Invocation { uses_pip: true, ..parse_flags(program, rest, PYTHON_FLAGS)? })
        }
        ("uv", words) if let Some(at) = words.iter().position(|word| *word == "run") => {
            Launcher::UvProject(parse_flags(program, &[&words[..at], &words[at + 1..]].concat(), PYTHON_FLAGS)?)
        }
        ("docker" | "podman" | "nerdctl", words) if words.iter().any(|word| ["run", "exec"].contains(word)) => {
            return refused(
                format!("what `{program}` starts cannot be traced from outside its container, so it was not started"),
                "audit the server's package or source instead, or run mcp-behave inside that image",
            );
        }
        _ => return Ok(None),
    }))
}

fn parse_flags(launcher: &str, words: &[&str], flags: &[(Flag, &str)]) -> Result<Invocation, PackageError> {
    let mut run = Invocation::default();
    let mut words = words.iter().copied().peekable();
    // `uv run -m name` stands for `python -m name`.
    while let Some(word) = words.next_if(|word| word.starts_with('-') && *word != "-m").filter(|word| *word != "--") {
        let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let Some(&(flag, _)) = flags.iter().find(|(_, names)| names.split_whitespace().any(|known| known == name))
        else {
            let help = "leave it out; or install the package, and audit the program that it installs";
            return refused(format!("the flag `{name}` of `{launcher}` is not understood"), help);
        };
        if flag == Flag::Ignored {
            continue;
        }
        let Some(value) = attached.or_else(|| words.next()).map(String::from) else {
            return refused(format!("the flag `{name}` of `{launcher}` has no value"), "give it one");
        };
        match flag {
            Flag::Package => run.packages.push(value),
            Flag::Extra => run.extra_packages.push(value),
            Flag::Option => run.options.extend([name.to_owned(), value]),
            Flag::Directory => run.directory = Some(value),
            Flag::Project => run.project = Some(value),
            Flag::Ignored | Flag::IgnoredWithValue => {}
        }
    }
    run.command = words.map(String::from).collect();
    if run.command.is_empty() {
        return refused(format!("`{launcher}` is given nothing to run"), "name the server's package after it");
    }
    Ok(run)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(line: &str) -> String {
        let (kind, run) = match parse(&line.split(' ').map(String::from).collect::<Vec<_>>()) {
            Ok(Some(Launcher::Npm(run))) => ("npm", run),
            Ok(Some(Launcher::Python(run))) => (if run.uses_pip { "pip" } else { "uv" }, run),
            Ok(Some(Launcher::UvProject(run))) => ("project", run),
            Ok(None) => return "as it is".to_owned(),
            Err(error) => return error.to_string().lines().next().unwrap().to_owned(),
        };
        let before = [run.packages, run.extra_packages, run.options, run.directory.into_iter().collect()].concat();
        format!("{kind} [{}] {}", before.join(" "), run.command.join(" "))
    }

    #[test]
    fn the_usual_spellings_are_understood() {
        for (line, expected) in [
            ("npx -y @a/b@1.0.0 /data -y", "npm [] @a/b@1.0.0 /data -y"),
            ("/usr/bin/npx --yes -p a --package=b@2 c", "npm [a b@2] c"),
            ("npm exec --yes -- a --flag", "npm [] a --flag"),
            ("npm x a -- --flag", "npm [] a --flag"),
            ("pnpm dlx a", "npm [] a"),
            ("bunx --bun a", "npm [] a"),
            ("uvx --from a==1 --with b -p 3.12 c -v", "uv [a==1 b -p 3.12] c -v"),
            ("uv tool run a@1", "uv [] a@1"),
            ("pipx run --spec a==1 b", "pip [a==1] b"),
            ("uv --directory /p run --with b server.py run", "project [b /p] server.py run"),
            ("uv run -m server", "project [] -m server"),
            ("npm start", "as it is"),
            ("npx -c evil", "the flag `-c` of `npx` is not understood"),
            ("uvx", "`uvx` is given nothing to run"),
        ] {
            assert_eq!(describe(line), expected, "{line}");
        }
        assert!(describe("docker run -i image").contains("cannot be traced"));
    }
}
