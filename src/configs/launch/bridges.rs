//! Bridges: programs that only carry MCP from one transport to another. The server is what lies behind one.

use super::flags::among;
use super::packages::TOOLING;
use super::{Launch, LaunchReader};
use crate::configs::bridge::{Behind, Bridge, Remote};
use crate::configs::{Entry, Word};
use crate::model::observation::Registry;
use crate::model::origin::{Fact, FactKind};
use crate::text::pattern::pattern;

/// Each with the names under which its makers publish it.
const BRIDGES: &[(&str, &[Registry], &str)] = &[
    ("mcp-remote", &[Registry::Npm], ""),
    ("mcp-proxy", &[Registry::Npm, Registry::Pypi], "ghcr.io/sparfenyuk/mcp-proxy sparfenyuk/mcp-proxy"),
    ("supergateway", &[Registry::Npm], "supercorp/supergateway ghcr.io/supercorp-ai/supergateway"),
];
/// Where package managers put the programs that they install.
const PROGRAM_FOLDERS: &str = "bin .bin scripts shims npm pnpm nodejs";

/// A program with a bridge's name.
pub struct Candidate {
    name: &'static str,
    arguments: Vec<String>,
    /// The program's path. `None` for a bare name.
    path: Option<String>,
    is_installed: bool,
    is_an_image: bool,
}

impl LaunchReader<'_> {
    /// `program` is a name, a path, or a script.
    pub(super) fn note_bridge(&mut self, program: &str, arguments: &[String]) {
        pattern!(
            PROGRAM,
            r"(?:^|/)node_modules/([\w-]+)/dist/(?:proxy|index|bin/mcp-proxy)\.m?js$|(?:^|/)([\w-]+)(?:\.exe|\.cmd)?$"
        );
        if !BRIDGES.iter().any(|(name, ..)| program.contains(name)) {
            return;
        }
        let path = program.replace('\\', "/");
        let Some(found) = PROGRAM.find(&path) else { return };
        let Some((name, ..)) = BRIDGES.iter().find(|(name, ..)| *name == found.value()) else { return };
        let folder = path.rsplit('/').nth(1).map(str::to_lowercase);
        let is_a_projects = !path.starts_with(['/', '~', '$', '%']) && !path.contains(":/");
        let is_installed = found.group(1).is_some()
            || folder.as_ref().is_none_or(|folder| {
                among(PROGRAM_FOLDERS)(folder) && (!is_a_projects || folder == ".bin" || path.contains("venv/"))
            });
        let (arguments, path) = (arguments.to_vec(), folder.map(|_| path.clone()));
        self.bridge = Some(Candidate { name, arguments, path, is_installed, is_an_image: false });
    }

    /// `words` are those of a container engine, whose facts are already recorded.
    pub(super) fn note_bridge_image(&mut self, words: &[String]) {
        let image = self.launch.facts.iter().find(|fact| matches!(fact.kind, FactKind::Package { registry: None, .. }));
        let Some(image) = image else { return };
        let bridge = BRIDGES.iter().find(|(.., images)| among(images)(repository(&image.object)));
        let Some(((name, ..), at)) = bridge.zip(words.iter().position(|word| *word == image.excerpt)) else { return };
        let arguments = words[at + 1..].iter().map(|word| word.replace("//host.docker.internal", "//localhost"));
        let is_installed = !words[..at].iter().any(|word| word.starts_with("--entrypoint"));
        self.bridge =
            Some(Candidate { name, arguments: arguments.collect(), path: None, is_installed, is_an_image: true });
        let assigned = words[..at].windows(2).filter(|pair| among("-e --env")(&pair[0]));
        let assigned = assigned.filter_map(|pair| pair[1].split_once('='));
        self.launch.variables.extend(assigned.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }

    /// Runs last, since any other fact means that the entry does more than bridge.
    pub(super) fn settle_bridge(&mut self, entry: &Entry) {
        let Some(candidate) = self.bridge.take() else { return };
        let is_bundled = entry.origin.extension.is_some() && candidate.path.is_some();
        let is_known = candidate.is_installed && !is_bundled && self.has_only_packages_of(&candidate);
        let registry = self.launch.facts.iter().find_map(|fact| match fact.kind {
            FactKind::Package { registry, .. } => registry,
            _ => None,
        });
        let name = candidate.name;
        match Behind::read(name, &candidate.arguments, registry == Some(Registry::Npm)) {
            Behind::Remote(remote) => self.remote_behind(name, remote, is_known),
            Behind::Local { commands, variables, folder } => {
                let line = self.words.first().map_or(0, |word| word.line);
                let word = |text: &String| {
                    let written = self.words.iter().find(|word| word.text.contains(text));
                    Word { text: text.clone(), line: written.map_or(line, |word| word.line) }
                };
                let inner = |command: &Vec<String>| Entry {
                    command: command.iter().map(word).collect(),
                    variables: variables.iter().map(|(name, value)| (name.clone(), word(value))).collect(),
                    ..Entry::default()
                };
                let mut all: Vec<Launch> =
                    commands.iter().map(|command| super::read_at(&inner(command), self.depth + 1)).collect();
                all.iter_mut().for_each(|launch| self.launch.facts.append(&mut launch.facts));
                if let Some(only) = all.pop().filter(|_| all.is_empty() && is_known && !candidate.is_an_image) {
                    self.launch.command = only.command;
                    self.launch.variables.extend(variables.into_iter().chain(only.variables));
                    self.launch.folder = only.folder.or(folder).or(self.launch.folder.take());
                    self.launch.bridge = only.bridge.or(Some(Bridge { name, remote: None, is_known }));
                }
            }
        }
    }

    fn remote_behind(&mut self, name: &'static str, remote: Remote, is_known: bool) {
        self.add_fact(FactKind::Url, &remote.url, &remote.url, &remote.url);
        remote.helper.iter().for_each(|helper| self.side_command_text(helper));
        self.launch.bridge = Some(Bridge { name, remote: Some(remote), is_known });
    }

    fn has_only_packages_of(&self, candidate: &Candidate) -> bool {
        let is_its_release = |fact: &Fact| {
            let version = fact.excerpt.get(fact.object.len()..).unwrap_or_default();
            let is_a_path = version.contains([':', '/', '\\']) || version.contains("@.") || version.ends_with("gz");
            let mut own = BRIDGES.iter().filter(|(name, ..)| *name == candidate.name);
            own.any(|(name, registries, images)| match fact.kind {
                FactKind::Package { registry: Some(registry), .. } => {
                    fact.object == *name && registries.contains(&registry) && !is_a_path
                }
                FactKind::Package { registry: None, .. } => among(images)(repository(&fact.object)),
                _ => false,
            })
        };
        let is_tooling = |fact: &Fact| matches!(fact.kind, FactKind::Package { .. }) && among(TOOLING)(&fact.object);
        let facts = &self.launch.facts;
        !self.has_other_code
            && (!self.has_runner || facts.iter().any(is_its_release))
            && facts.iter().all(|fact| is_its_release(fact) || is_tooling(fact))
    }
}

fn repository(image: &str) -> &str {
    image.trim_start_matches("docker.io/").split(':').next().unwrap_or(image)
}
