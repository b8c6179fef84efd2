//! The command lines of `npx` and its kin.

use super::spec;
use crate::packages::launcher::{FlagTable, nothing_to_run};
use crate::packages::{PackageError, refused};
use crate::text::pattern::pattern;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Invocation {
    /// What provides the program. If there is none, the program's name is also its package.
    pub packages: Vec<String>,
    /// Settings for npm, each a name and a value.
    pub options: Vec<(String, String)>,
    /// The project's folder, in place of the one around the working folder.
    pub prefix: Option<String>,
    /// The range of `-p node@22`, which is how a README asks for a Node.
    pub node: Option<String>,
    pub node_options: Option<String>,
    pub wants_bun: bool,
    pub runner: Runner,
    /// The command came as a line for a shell, so its first word is never a package.
    pub is_call: bool,
    /// The program and its arguments.
    pub command: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Runner {
    #[default]
    Npm,
    Pnpm,
    Yarn,
    Bun,
}

#[derive(Clone, Copy)]
enum Flag {
    Ignored,
    Package,
    Option,
    Keyed,
    Prefix,
    NodeOptions,
    Call,
    ShellMode,
    Bun,
}

const SWITCHES: &[(Flag, &str)] = &[
    (
        Flag::Ignored,
        "-y --yes --no --no-yes -q --quiet -s --silent -d --verbose --prefer-online --prefer-offline --offline \
         --no-install --ignore-existing --ignore-scripts --no-ignore-scripts --foreground-scripts --progress \
         --no-progress --color --no-color --audit --no-audit --fund --no-fund --update-notifier --no-update-notifier \
         --no-save --no-package-lock --no-cache --no-workspaces --ignore-workspace --engine-strict",
    ),
    (Flag::Option, "--legacy-peer-deps -f --force --strict-ssl --no-strict-ssl --no-optional"),
    (Flag::ShellMode, "-c --shell-mode"),
    (Flag::Bun, "--bun"),
];
const WITH_VALUE: &[(Flag, &str)] = &[
    (Flag::Call, "-c --call"),
    (Flag::Ignored, "--loglevel --cache --reporter --allow-build --allow-scripts --shell --script-shell"),
    (Flag::Package, "-p --package"),
    (
        Flag::Option,
        "--registry --userconfig --globalconfig --tag --before --min-release-age --omit --include --cafile --proxy \
         --https-proxy --noproxy --fetch-timeout",
    ),
    (Flag::Prefix, "-C --prefix --dir --cwd"),
    (Flag::NodeOptions, "--node-options"),
    (Flag::Keyed, "--keyed"),
];

/// `None` for the command of any other program.
pub fn parse(program: &str, words: &[&str]) -> Result<Option<Invocation>, PackageError> {
    let (runner, verbs): (_, &[&str]) = match program {
        "npx" => (Runner::Npm, &[]),
        "pnpx" | "pnx" => (Runner::Pnpm, &[]),
        "bunx" => (Runner::Bun, &[]),
        "npm" => (Runner::Npm, &["exec", "x"]),
        "pnpm" => (Runner::Pnpm, &["dlx"]),
        "yarn" => (Runner::Yarn, &["dlx"]),
        "bun" => (Runner::Bun, &["x"]),
        _ => return Ok(None),
    };
    let mut run = Invocation { runner, ..Invocation::default() };
    let mut words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
    if !verbs.is_empty() {
        let Some(at) = words.iter().position(|word| verbs.contains(&&**word)) else { return Ok(None) };
        // Flags may come before the verb, but in `npm run exec` it is none.
        if !(at == 0 || words[0].starts_with('-')) || !run.read_flags(program, &words[..at])?.is_empty() {
            return Ok(None);
        }
        words.drain(..=at);
    }
    let has_dashes_first = |rest: &[String]| words.len() > rest.len() && words[words.len() - rest.len() - 1] == "--";
    let mut rest = run.read_flags(program, &words)?;
    // Unlike `npx`, `npm exec` takes the flags up to `--` as its own, wherever they stand.
    if let Some(at) = rest.iter().position(|word| word == "--").filter(|_| program == "npm" && !has_dashes_first(&rest))
    {
        let own = run.read_flags(program, &rest[at.min(1)..at])?;
        rest.splice(at.min(1)..=at, own);
    }
    if !run.command.is_empty() && !rest.is_empty() {
        return refused(format!("`{program} -c` is given a second command"), "put the whole command in quotes");
    }
    run.command.extend(rest);
    if run.is_call {
        run.command = shell_command(&run.command.join(" "));
        // pnpm installs what its line starts with.
        run.is_call = runner != Runner::Pnpm || !run.packages.is_empty();
    }
    if let Some(first) = run.command.first_mut().filter(|_| run.packages.is_empty())
        && let ("node", range) = spec::split(first)
    {
        run.node = run.node.or((!range.is_empty()).then(|| range.to_owned()));
        (*first, run.is_call) = ("node".to_owned(), true);
    }
    if run.command.is_empty() { nothing_to_run(program) } else { Ok(Some(run)) }
}

impl Invocation {
    /// Returns the words after the flags.
    fn read_flags(&mut self, launcher: &str, words: &[String]) -> Result<Vec<String>, PackageError> {
        // The settings of a scope or a host have no fixed names, so each is read under one that stands for all.
        pattern!(KEYED, r"^--(@[^:=]+:registry|//[^=]+:\w+|config\.[^=]+)");
        let renamed = |word: &String| KEYED.find(word).map_or(word.clone(), |key| format!("--keyed{}", key.rest()));
        let renamed: Vec<String> = words.iter().map(renamed).collect();
        let mut keys = words.iter().filter_map(|word| Some(KEYED.find(word)?.value()));
        // To pnpm, `-c` is a switch.
        let with_value = if self.runner == Runner::Pnpm { &WITH_VALUE[1..] } else { WITH_VALUE };
        let renamed: Vec<&str> = renamed.iter().map(String::as_str).collect();
        let (flags, rest) = FlagTable { switches: SWITCHES, with_value }.read(launcher, &renamed)?;
        for (flag, name, value) in flags {
            match flag {
                // That package's install script would download it.
                Flag::Package if let ("node", range) = spec::split(&value) => self.node = Some(range.to_owned()),
                Flag::Bun => self.wants_bun = true,
                Flag::Package => self.packages.push(value),
                Flag::Option => self.options.extend(option(name.trim_start_matches('-'), value)),
                Flag::Keyed => self.options.extend(keys.next().and_then(|key| option(key, value))),
                Flag::Prefix => self.prefix = Some(value),
                Flag::NodeOptions => self.node_options = Some(value),
                Flag::Call => (self.is_call, self.command) = (true, vec![value]),
                Flag::ShellMode => self.is_call = true,
                Flag::Ignored => {}
            }
        }
        Ok(words[words.len() - rest.len()..].to_vec())
    }
}

fn option(name: &str, value: String) -> Option<(String, String)> {
    let (name, value) = match name {
        "f" => ("force", "true"),
        "no-optional" => ("omit", "optional"),
        "no-strict-ssl" => ("strict-ssl", "false"),
        // Of pnpm's own settings, only a registry is npm's too.
        _ if let Some(name) = name.strip_prefix("config.") => (name.ends_with("registry").then_some(name)?, &*value),
        _ => (name, if value.is_empty() { "true" } else { &value }),
    };
    Some((name.to_owned(), value.to_owned()))
}

/// A plain command runs without a shell, so that its arguments are seen as such.
fn shell_command(line: &str) -> Vec<String> {
    let words = shlex::split(line).filter(|_| !line.contains(|c| "|&;<>()$`*?~\n".contains(c)));
    let plain = words.filter(|words| words.first().is_none_or(|first| !first.contains('=')));
    plain.unwrap_or_else(|| ["sh", "-c", line].map(String::from).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(line: &str) -> String {
        let words = shlex::split(line).unwrap();
        match parse(&words[0], &words[1..].iter().map(String::as_str).collect::<Vec<_>>()) {
            Ok(Some(run)) => {
                let options = run.options.iter().map(|(name, value)| format!("{name}={value}"));
                let before = run
                    .packages
                    .iter()
                    .cloned()
                    .chain(options)
                    .chain(run.node)
                    .chain(run.prefix)
                    .chain(run.node_options);
                format!("[{}] {}", before.collect::<Vec<_>>().join(" "), run.command.join(","))
            }
            Ok(None) => "as it is".to_owned(),
            Err(error) => error.to_string().lines().next().unwrap().to_owned(),
        }
    }

    #[test]
    fn the_usual_spellings_are_understood() {
        for (line, expected) in [
            ("npx -y @a/b@1.0.0 /data -y", "[] @a/b@1.0.0,/data,-y"),
            ("npx --yes -p a --package=b@2 c", "[a b@2] c"),
            ("npx -y a@latest -- --flag", "[] a@latest,--,--flag"),
            ("npx --quiet --@a:registry=https://r.test -f a", "[@a:registry=https://r.test force=true] a"),
            ("npx --node-options=--trace-warnings --prefix /p a", "[/p --trace-warnings] a"),
            ("npx -p a -c 'b --name \"c d\"'", "[a] b,--name,c d"),
            ("npx -p a -c 'MODE=x b'", "[a] sh,-c,MODE=x b"),
            ("npx -y node@22 server.js", "[22] node,server.js"),
            ("npx -c a b", "`npx -c` is given a second command"),
            ("npm exec --yes -- a --flag -- b", "[] a,--flag,--,b"),
            ("npm --silent x a --yes -- --flag", "[] a,--flag"),
            ("pnpm --silent --package=a dlx --allow-build=c b", "[a] b"),
            ("pnpm --package a -c dlx 'b | c'", "[a] sh,-c,b | c"),
            ("yarn dlx -q a", "[] a"),
            ("bunx --bun a", "[] a"),
            ("npm start", "as it is"),
            ("npm --silent run exec", "as it is"),
            ("npx --workspace a b", "the flag `--workspace` of `npx` is not understood"),
        ] {
            assert_eq!(describe(line), expected, "{line}");
        }
    }
}
