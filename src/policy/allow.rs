//! Allow-lists, and whether one covers a use.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};

use super::WithLine;
use super::send::Send;
use crate::model::behavior::{ARGUMENT, GIVEN, Kind, OWN_FOLDER, ROOTS, Use};
use crate::secrets::files::is_in_private_folder;
use crate::text::paths::file_name;

#[derive(Default)]
pub struct Scope {
    /// For the server and all that it offers.
    pub whole: Option<List>,
    pub tools: BTreeMap<String, List>,
    pub sends: Vec<Send>,
}

#[derive(Default)]
pub struct List {
    pub line: usize,
    pub classes: Vec<WithLine<Kind>>,
    pub patterns: Vec<WithLine<Pattern>>,
}

#[derive(Clone)]
pub struct Pattern {
    pub kind: Kind,
    pub text: String,
    glob: GlobMatcher,
}

impl Pattern {
    /// Only `*` and `**` are wild.
    pub fn new(kind: Kind, text: &str) -> Result<Self, String> {
        let is_path = matches!(kind, Kind::Read | Kind::Write) || text.contains('/');
        let is_variable = kind == Kind::Secrets && text.chars().all(|c| c.is_alphanumeric() || "_*".contains(c));
        let starts = ["/", "~/", "./", "**", OWN_FOLDER];
        let text = match kind {
            _ if text.trim().is_empty() => return Err("an entry is empty".to_owned()),
            _ if [ARGUMENT, GIVEN, ROOTS].contains(&text) => text.to_owned(),
            Kind::Hosts if text.contains(['/', ' ']) => {
                return Err(format!("`{text}` is no host; write it as `api.example.test`, with a port if you wish"));
            }
            Kind::Hosts => text.trim_end_matches('.').to_lowercase(),
            _ if is_variable => format!("${text}"),
            _ if is_path && !["~", "."].contains(&text) && !starts.iter().any(|start| text.starts_with(start)) => {
                return Err(format!("the path `{text}` must start with `/`, `~/`, `./`, `**/` or `{OWN_FOLDER}/`"));
            }
            _ => text.to_owned(),
        };
        let mut glob = text.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
        // A folder stands for all that is in it.
        if is_path && glob.ends_with('/') {
            glob += "**";
        }
        let glob = GlobBuilder::new(&glob).literal_separator(true).backslash_escape(false).build();
        Ok(Self { kind, glob: glob.map_err(|error| format!("`{text}`: {}", error.kind()))?.compile_matcher(), text })
    }

    /// Whether it matches this very name. A folder's name does not match what is in it.
    pub fn matches(&self, name: &str) -> bool {
        name == self.text
            || self.glob.is_match(name)
            || self.text.strip_suffix("/**").is_some_and(|folder| folder == name)
    }

    /// With no `port`, whether it covers the host on some port.
    pub fn covers_host(&self, host: &str, port: Option<u16>) -> bool {
        let own_port = self.text.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let with_port =
            |port: u16| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let is_this_machine = |spelling: &&str| {
            self.matches(spelling) || port.or(own_port).is_some_and(|port| self.text == format!("{spelling}:{port}"))
        };
        self.matches(host)
            || port.or(own_port).is_some_and(|port| self.matches(&with_port(port)))
            || host == "localhost" && ["127.0.0.1", "::1", "[::1]"].iter().any(is_this_machine)
    }

    pub fn covers(&self, used: &Use) -> bool {
        let is_for_it = self.kind == used.kind || (self.kind, used.kind) == (Kind::Read, Kind::Secrets);
        let is_match = |name: &String| {
            let mut folders = name.rmatch_indices('/').map(|(at, _)| &name[..at]);
            self.matches(name)
                || (used.kind != Kind::Programs && !used.is_guarded && folders.any(|folder| folder == self.text))
        };
        is_for_it
            && (!used.is_guarded || self.kind == Kind::Secrets || self.is_narrow())
            && (used.kind != Kind::Secrets || self.kind == Kind::Secrets || used.is_guarded)
            && [&used.name, &used.general].into_iter().chain(&used.aliases).any(is_match)
    }

    /// Whether it is specific enough to allow a guarded file: `~/.aws/*` is, and `~/**` is not.
    fn is_narrow(&self) -> bool {
        let names_a_file = file_name(&self.text).contains(char::is_alphanumeric) && !self.text.contains("**");
        (names_a_file && self.text.contains('/')) || is_in_private_folder(&self.text)
    }
}

impl List {
    fn line_that_allows(&self, used: &Use) -> Option<usize> {
        let pattern = self.patterns.iter().find(|pattern| pattern.value.covers(used)).map(|pattern| pattern.line);
        let class =
            || self.classes.iter().find(|class| class.value == used.kind && !used.is_guarded).map(|class| class.line);
        pattern.or_else(class)
    }
}

/// All that a policy allows one server.
pub struct Allowance<'p> {
    scopes: Vec<&'p Scope>,
}

impl<'p> Allowance<'p> {
    pub(super) fn of(scopes: Vec<&'p Scope>) -> Self {
        Self { scopes }
    }

    /// The tools that have a list of their own, each with its line.
    pub(super) fn tools(&self) -> impl Iterator<Item = (&'p str, usize)> + use<'p> {
        let scopes = self.scopes.clone().into_iter();
        scopes.flat_map(|scope| scope.tools.iter().map(|(name, list)| (name.as_str(), list.line)))
    }

    /// Each list, with its tool if it is for one.
    pub fn lists(&self) -> impl Iterator<Item = (Option<&'p str>, &'p List)> {
        self.scopes.iter().flat_map(|scope| {
            let of_tools = scope.tools.iter().map(|(tool, list)| (Some(tool.as_str()), list));
            scope.whole.iter().map(|list| (None, list)).chain(of_tools)
        })
    }

    pub fn sends(&self) -> impl Iterator<Item = &'p Send> {
        self.scopes.iter().flat_map(|scope| &scope.sends)
    }

    pub(super) fn is_in_force(&self) -> bool {
        self.scopes.iter().any(|scope| scope.whole.is_some() || !scope.tools.is_empty())
    }

    fn lists_for(&self, used: &Use) -> impl Iterator<Item = &'p List> {
        let tool = used.subject.tool();
        self.scopes
            .iter()
            .flat_map(move |scope| tool.and_then(|tool| scope.tools.get(tool)).into_iter().chain(&scope.whole))
    }

    pub(super) fn line_that_allows(&self, used: &Use) -> Option<usize> {
        self.lists_for(used).find_map(|list| list.line_that_allows(used))
    }

    /// Nothing is forbidden to a subject that no list applies to.
    pub fn forbids(&self, used: &Use) -> bool {
        self.lists_for(used).next().is_some() && self.line_that_allows(used).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::manifest::Section;

    fn covers(list: Kind, pattern: &str, kind: Kind, name: &str, is_guarded: bool) -> bool {
        let used = Use { is_guarded, ..Use::named(Section::Tools.subject("t"), kind, name.to_owned()) };
        Pattern::new(list, pattern).unwrap().covers(&used)
    }

    #[test]
    fn a_host_is_matched_whole() {
        let host = |pattern, name| covers(Kind::Hosts, pattern, Kind::Hosts, name, false);
        assert!(host("API.example.test", "api.example.test") && host("*.example.test", "a.b.example.test"));
        assert!(!host("example.test", "api.example.test") && !host("*.example.test", "notexample.test"));
        assert!(!host("example.test", "example.test.other.test") && !host("[ab].test", "a.test"));
    }

    #[test]
    fn a_folder_covers_what_is_in_it_and_no_neighbour() {
        let read = |pattern, name| covers(Kind::Read, pattern, Kind::Read, name, false);
        assert!(read("~/notes", "~/notes/a/b") && read("~/notes/", "~/notes/a") && read("~/notes/**", "~/notes"));
        assert!(!read("~/notes", "~/notes-private/a") && !read("~/notes/*.md", "~/notes/a/b.md"));
    }

    #[test]
    fn a_guarded_file_must_be_meant() {
        let key = |list, pattern| covers(list, pattern, Kind::Secrets, "~/.ssh/id_rsa", true);
        assert!(key(Kind::Secrets, "~/.ssh/id_rsa") && key(Kind::Read, "~/.ssh/**"));
        assert!(!key(Kind::Read, "~/**") && !key(Kind::Read, "~") && !key(Kind::Write, "~/.ssh/id_rsa"));
        let profile = |pattern| covers(Kind::Write, pattern, Kind::Write, "~/.bashrc", true);
        assert!(profile("~/.bashrc") && !profile("~/*") && !profile("~/.*") && !profile("**"));
    }
}
