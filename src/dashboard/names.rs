//! Hosts, programs and files, as they are stored and as people type them. A key ends with its kind, and a search
//! matches the end of a key, so that a domain finds its hosts and a file's name its path.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::hosts::is_address;
use crate::text::paths::file_name;
use crate::text::{display_as_serialized, escape_control};

/// Within what PostgreSQL can index, at four bytes a character.
const MAX_NAME_CHARS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UseKind {
    Hosts,
    Programs,
    Files,
}

display_as_serialized!(UseKind);

impl UseKind {
    pub const ALL: [Self; 3] = [Self::Hosts, Self::Programs, Self::Files];

    pub fn verb(self) -> &'static str {
        match self {
            Self::Hosts => "reaches",
            Self::Programs => "runs",
            Self::Files => "reads or changes",
        }
    }

    /// The name of its filter among the findings'.
    pub fn singular(self) -> &'static str {
        match self {
            Self::Hosts => "host",
            Self::Programs => "program",
            Self::Files => "file",
        }
    }

    /// A host without its port or the URL around it, a program without its folder, or a path.
    pub fn plain(self, name: &str) -> String {
        let name = name.trim().trim_matches(['"', '\'', '`']);
        let plain = match self {
            Self::Hosts => host_in(name),
            Self::Programs => file_name(name.trim_end_matches('/')).to_lowercase(),
            Self::Files => name.strip_prefix("file://").unwrap_or(name).replace("$HOME/", "~/"),
        };
        // The end of a name says more than its start.
        let plain = escape_control(&plain);
        plain[plain.char_indices().nth_back(MAX_NAME_CHARS).map_or(0, |(at, _)| at)..].to_owned()
    }

    /// What is stored for a plain name.
    pub fn keys(self, name: &str) -> String {
        self.spellings(name).iter().map(|spelling| format!("{spelling}|{self}|")).collect()
    }

    /// A key that holds one of these texts is meant by what was typed.
    pub fn fragments(self, typed: &str) -> Vec<String> {
        let spellings = self.spellings(&self.plain(typed));
        let below = spellings.iter().filter(|_| self == Self::Files).map(|folder| format!("{folder}/"));
        spellings.iter().map(|spelling| format!("{spelling}|{self}|")).chain(below).collect()
    }

    fn spellings(self, name: &str) -> Vec<String> {
        let name = name.to_lowercase();
        match self {
            Self::Hosts if is_address(&name) => vec![format!("={name}")],
            Self::Hosts => vec![format!(".{name}")],
            Self::Programs => vec![format!("/{name}")],
            Self::Files => {
                let path = name.trim_start_matches("./").trim_matches('/');
                let in_home = match name.splitn(4, '/').collect::<Vec<_>>()[..] {
                    ["", "home" | "users", _, rest] => Some(rest),
                    _ => name.strip_prefix("/root/"),
                };
                let in_home = in_home.map(|rest| format!("/~/{}", rest.trim_end_matches('/')));
                [format!("/{path}")].into_iter().chain(in_home).collect()
            }
        }
    }
}

fn host_in(text: &str) -> String {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest).trim_start_matches(['*', '.']);
    let url = url::Url::parse(&format!("http://{rest}")).ok().filter(|_| !is_address(rest));
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or(rest);
    host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::UseKind::*;

    #[test]
    fn a_host_is_known_by_its_name_alone() {
        let names =
            ["API.example.test:443", "192.0.2.1:80", "[2001:db8::1]:80", "2001:db8::1", "wss://u:p@a.test./x?y"];
        let plain = ["api.example.test", "192.0.2.1", "2001:db8::1", "2001:db8::1", "a.test"];
        assert_eq!(names.map(|name| Hosts.plain(name)), plain);
    }

    #[test]
    fn a_name_is_found_by_its_end_and_only_at_a_boundary() {
        for (kind, stored, finding, missing) in [
            (
                Hosts,
                "api.words.test",
                "words.test *.words.test https://API.words.test/a",
                "ords.test api.words words.test.other",
            ),
            (Hosts, "203.0.113.7", "203.0.113.7:80 http://203.0.113.7/", "113.7 3.0.113.7"),
            (Programs, "uname", "/usr/bin/uname Uname", "name uname2"),
            (
                Files,
                "~/data/Customers.csv",
                "customers.csv ./data/customers.csv ~/data ~/data/ /home/a/data/customers.csv",
                "s.csv ~/customers.csv ~/dat",
            ),
        ] {
            let is_found =
                |typed: &str| kind.fragments(typed).iter().any(|fragment| kind.keys(stored).contains(fragment));
            assert!(finding.split(' ').all(is_found) && !missing.split(' ').any(is_found), "{stored}");
        }
    }
}
