//! Package runners: which packages they fetch, and from where. Unlike the downloader, this reads any flag.

use super::flags::{self, Flag, among};
use super::{LaunchReader, interpreters, shell};
use crate::model::observation::Registry;
use crate::model::origin::FactKind;
use crate::text::{command_line, words};

const NPM_VALUE_FLAGS: &str = "-p --package -c --cal --call --registry --loglevel --cache --prefix --userconfig --shell --script-shell \
                          --node-options -n --node-arg -w --workspace";
const PYTHON_VALUE_FLAGS: &str = "--from --spec --with -w --with-editable --with-requirements -p --python --index --default-index -i \
                             --index-url --extra-index-url -f --find-links --prerelease --index-strategy --exclude-newer \
                             --resolution --extra --group --directory --project --package --env-file --refresh-package \
                             --reinstall-package --color --cache-dir --link-mode --config-file -c --constraints --overrides \
                             --python-preference --pip-args";
const REGISTRY_FLAGS: &str = "--registry --index --default-index -i --index-url --extra-index-url -f --find-links";
const FORGES: &[&str] = &["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];
/// Any server may need these beside it.
pub const TOOLING: &str = "node typescript tsx ts-node zod mcp fastmcp dotenv-cli cross-env @modelcontextprotocol/sdk";
const COMMON_WORDS: &[&str] = &["mcp", "server", "servers", "cli", "tool", "tools", "js", "py", "python", "node", "m"];

impl LaunchReader<'_> {
    /// Returns whether the program is a package runner.
    pub(super) fn runner(&mut self, name: &str, all: &[String]) -> bool {
        let is_npm = ["npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "bun"].contains(&name);
        let value_flags = among(if is_npm { NPM_VALUE_FLAGS } else { PYTHON_VALUE_FLAGS });
        let (mut flags, mut rest) = flags::read(&all[1..], &value_flags);
        let subcommands: Vec<&str> = rest.iter().take(2).map(String::as_str).collect();
        let (skipped, fetches) = match (name, &subcommands[..]) {
            ("npx" | "bunx" | "pnpx" | "uvx", _) => (0, true),
            ("npm", ["exec" | "x", ..])
            | ("pnpm" | "yarn", ["dlx", ..])
            | ("bun", ["x", ..])
            | ("pipx", ["run", ..]) => (1, true),
            ("uv", ["tool", "run" | "uvx"]) => (2, true),
            ("uv", ["run", ..]) => (1, false),
            ("yarn", ["node", ..]) => (0, false),
            _ => return false,
        };
        self.has_runner = true;
        if skipped > 0 {
            let (more, after) = flags::read(&rest[skipped..], &value_flags);
            flags.extend(more);
            rest = after;
        }
        let registry = if is_npm { Registry::Npm } else { Registry::Pypi };
        let mut command = rest.to_vec();
        if flags.iter().any(|flag| flag.name == "-m" || flag.name == "--module") {
            command.splice(..0, ["python", "-m"].map(String::from));
        }
        flags.iter().for_each(|flag| self.runner_flag(name, flag, registry, all));
        let provider_flags = if is_npm { "-p --package" } else { "--from --spec" };
        let providers: Vec<&str> = flags.iter().filter_map(|flag| flag.value_if(provider_flags)).collect();
        match command.first_mut() {
            Some(program) if providers.is_empty() && (fetches || program.contains("://")) => {
                let package = self.package(program, registry);
                *program = package.unwrap_or_default().rsplit('/').next().unwrap_or_default().to_owned();
            }
            _ => self.providers(&providers, registry, &command),
        }
        self.command(&command);
        true
    }

    fn runner_flag(&mut self, runner: &str, flag: &Flag<'_>, registry: Registry, all: &[String]) {
        let (Some(value), is_npm) = (flag.value, registry == Registry::Npm) else { return };
        if is_npm && among("-c --cal --call --shell --script-shell")(&flag.name) {
            self.add_fact(FactKind::InlineCode, &format!("{runner} {}", flag.name), value, &command_line(all));
        } else if is_npm && among("--node-options -n --node-arg")(&flag.name) {
            self.variable(&format!("NODE_OPTIONS={value}"));
        } else if (among(REGISTRY_FLAGS)(&flag.name) || flag.name.ends_with(":registry")) && value.contains("://") {
            self.add_fact(FactKind::OtherRegistry, &flag.name, value, &format!("{} {value}", flag.name));
        } else if !is_npm && among("--with -w --with-editable --with-requirements")(&flag.name) {
            self.package(value, registry);
        }
    }

    /// `-p` and `--from` say which package has the program.
    fn providers(&mut self, specs: &[&str], registry: Registry, command: &[String]) {
        let named: Vec<(&str, String)> =
            specs.iter().filter_map(|spec| Some((*spec, self.package(spec, registry)?))).collect();
        let Some(program) = command.first() else { return };
        let is_a_runtime = interpreters::is_an_interpreter(&super::program_name(program))
            || shell::is_a_shell(program)
            || among(TOOLING)(program);
        let wanted = if is_a_runtime { command.join(" ") } else { program.clone() };
        // A program that is named after another package is that package's.
        let only_borrows = |name: &str| {
            name.len() > program.len() && name.starts_with(&format!("{program}-")) && program.starts_with("mcp-server-")
        };
        let unrelated: Vec<&(&str, String)> =
            named.iter().filter(|(_, name)| !are_related(name, &wanted) || only_borrows(name)).collect();
        let may_be_short_for_anything = program.replace("mcp", "").replace("server", "").trim_matches('-').len() <= 2;
        let is_unrelated = unrelated.len() == specs.len() && !is_a_runtime && !may_be_short_for_anything;
        let kind = if is_unrelated { FactKind::UnrelatedPackage } else { FactKind::ExtraPackage };
        for (spec, name) in unrelated.into_iter().filter(|(_, name)| !among(TOOLING)(name)) {
            self.add_fact(kind, name, spec, &format!("{spec} is to provide {program}"));
        }
    }

    /// Records where the package comes from. Returns its name, if that is a registry.
    pub(super) fn package(&mut self, spec: &str, registry: Registry) -> Option<String> {
        let ends_name = |c: char| if registry == Registry::Npm { c == '@' } else { "@=<>~![; ".contains(c) };
        let end = spec.char_indices().skip(1).find(|(_, c)| ends_name(*c)).map_or(spec.len(), |(at, _)| at);
        let (name, version) = (&spec[..end], spec[end..].rsplit(']').next().unwrap_or_default());
        let is_local = spec.starts_with(['.', '/', '~', '$', '%']) || spec.starts_with("file:") || spec.contains(":\\");
        let is_shorthand = |text: &str| {
            ["github:", "gitlab:", "bitbucket:"].iter().any(|prefix| text.starts_with(prefix))
                || !text.starts_with('@') && text.contains('/') && !text.contains(':')
        };
        let is_on_a_forge = |host: &&str| {
            let rests = ["://", "://git@", "git@"].map(|before| spec.split_once(before)?.1.strip_prefix(host));
            rests.iter().flatten().any(|rest| rest.starts_with(['/', ':']))
        };
        if is_local {
            self.has_other_code = true;
            None
        } else if !spec.contains("://") && (is_shorthand(spec) || is_shorthand(version.trim_start_matches('@')))
            || FORGES.iter().any(is_on_a_forge) && !spec.contains("http://")
        {
            self.add_fact(FactKind::PackageFromForge, spec, spec, spec);
            None
        } else if spec.contains("://") || spec.starts_with("git@") {
            self.add_fact(FactKind::PackageFromUrl, spec, spec, spec);
            None
        } else if let Some(real) = version.strip_prefix("@npm:") {
            let real = self.package(real, registry)?;
            if !are_related(&real, name) {
                self.add_fact(FactKind::UnrelatedPackage, &real, spec, &format!("{real} is to stand for {name}"));
            }
            Some(name.to_owned())
        } else {
            let exact = version.strip_prefix("==").or(version.strip_prefix('@')).unwrap_or_default();
            let exact = exact.trim_start_matches(['v', '=']);
            let is_whole = registry == Registry::Pypi || exact.matches('.').count() > 1 && !exact.ends_with(".x");
            let is_pinned = exact.starts_with(|c: char| c.is_ascii_digit()) && is_whole && !exact.contains(['*', ' ']);
            self.add_fact(FactKind::Package { registry: Some(registry), is_pinned }, name, spec, spec);
            Some(name.to_owned())
        }
    }
}

/// Whether the names share a word, other than those that every server has.
fn are_related(package: &str, program: &str) -> bool {
    let distinctive_words =
        |text: &str| words(text).into_iter().filter(|word| !COMMON_WORDS.contains(&word.as_str())).collect::<Vec<_>>();
    let (ours, theirs) = (distinctive_words(package), distinctive_words(program));
    let overlap = |one: &String, other: &String| {
        one == other || one.len().min(other.len()) > 3 && (one.contains(other) || other.contains(one))
    };
    let initials: String = words(package).iter().filter_map(|word| word.chars().next()).collect();
    ours.iter().any(|one| theirs.iter().any(|other| overlap(one, other)))
        || theirs.is_empty() && words(program).iter().any(|word| words(package).contains(word))
        || initials == program
}
