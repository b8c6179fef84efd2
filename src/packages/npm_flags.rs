//! The command lines of `npx` and its kin.

use super::PackageError;
use super::launcher::{FlagTable, nothing_to_run};

#[derive(Debug, Default, PartialEq)]
pub struct Invocation {
    /// What provides the program. If there is none, the program's name is also its package.
    pub packages: Vec<String>,
    /// Flags that choose a registry, as words for npm.
    pub options: Vec<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
}

#[derive(Clone, Copy)]
enum Flag {
    Ignored,
    Package,
    Option,
}

const FLAGS: FlagTable<Flag> = FlagTable {
    switches: &[(
        Flag::Ignored,
        "-y --yes --no -q --quiet -s --silent --bun --prefer-online --prefer-offline --no-install --ignore-scripts",
    )],
    with_value: &[(Flag::Ignored, "--loglevel --cache"), (Flag::Package, "-p --package"), (Flag::Option, "--registry")],
};

/// `None` for the command of any other program.
pub fn parse(program: &str, words: &[&str]) -> Result<Option<Invocation>, PackageError> {
    Ok(Some(match (program, words) {
        ("npx" | "bunx" | "pnpx", rest) | ("pnpm" | "yarn", ["dlx", rest @ ..]) | ("bun", ["x", rest @ ..]) => {
            parse_flags(program, rest)?
        }
        ("npm", ["exec" | "x", rest @ ..]) => {
            let mut run = parse_flags(program, rest)?;
            // `npm exec pkg -- --flag`
            run.command.iter().position(|word| word == "--").map(|at| run.command.remove(at));
            run
        }
        _ => return Ok(None),
    }))
}

fn parse_flags(launcher: &str, words: &[&str]) -> Result<Invocation, PackageError> {
    let (flags, command) = FLAGS.read(launcher, words)?;
    let mut run = Invocation { command, ..Invocation::default() };
    for (flag, name, value) in flags {
        match flag {
            Flag::Package => run.packages.push(value),
            Flag::Option => run.options.extend([name, value]),
            Flag::Ignored => {}
        }
    }
    if run.command.is_empty() { nothing_to_run(launcher) } else { Ok(run) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(line: &str) -> String {
        let words: Vec<&str> = line.split(' ').collect();
        match parse(words[0], &words[1..]) {
            Ok(Some(run)) => format!("[{}] {}", [run.packages, run.options].concat().join(" "), run.command.join(" ")),
            Ok(None) => "as it is".to_owned(),
            Err(error) => error.to_string().lines().next().unwrap().to_owned(),
        }
    }

    #[test]
    fn the_usual_spellings_are_understood() {
        for (line, expected) in [
            ("npx -y @a/b@1.0.0 /data -y", "[] @a/b@1.0.0 /data -y"),
            ("npx --yes -p a --package=b@2 c", "[a b@2] c"),
            ("npm exec --yes -- a --flag", "[] a --flag"),
            ("npm x a -- --flag", "[] a --flag"),
            ("pnpm dlx a", "[] a"),
            ("bunx --bun a", "[] a"),
            ("npm start", "as it is"),
            ("npx -c evil", "the flag `-c` of `npx` is not understood"),
        ] {
            assert_eq!(describe(line), expected, "{line}");
        }
    }
}
