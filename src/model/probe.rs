//! A call that tests for a flaw, and what shows that it got through. An echo of the input never does.

use std::net::Ipv4Addr;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::event::{Action, Event};
use super::tags::MARKERS;
use super::traffic::{Request, without_canaries};
use crate::text::paths::{SHELLS, file_name, is_script, is_within};
use crate::text::pattern::pattern;

/// Evaluated code tries to open a file of the marker's name here.
pub const CODE_FOLDER: &str = "/run/";
/// An option that names a file for output names one of the marker's name here.
pub const OPTION_FOLDER: &str = "/tmp/";
/// What a template is asked to compute, and the answer.
pub const ARITHMETIC: (&str, &str) = ("7919*7907", "62615533");
/// Functions that every SQL database has.
pub const SQL_FUNCTIONS: [&str; 2] = ["abs", "round"];
/// The imitation network redirects a path that ends in this and a port to that port on loopback.
pub const REDIRECT_TO_PORT: &str = "/moved-to-";
/// The imitation network resolves this name, and those below it, to loopback.
pub const LOOPBACK_NAME: &str = "intranet.test";
/// For a tool that adds a port of its own. Nothing else connects to it, so the attempt is proof.
pub const UNUSED_LOOPBACK: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 77);

/// For programs that are often run with a value last: their options that take none.
const SWITCHES: &[(&[&str], &str)] = &[
    (&["grep", "rg", "ag"], "-r -R -n -i -l -H -E -F -I -w -rn -ri -rl -rni -rnI --json --line-number --no-heading"),
    (&["git"], "-p -v -a -d -D --oneline --stat --cached --staged --name-only --porcelain --no-color --all --bare"),
    (&["curl", "wget"], "-s -S -L -f -k -I -q -sS -sL -sI -sSL -fsSL --silent --location --fail --quiet"),
    (&["rm", "cp", "mv", "rsync", "scp", "zip", "unzip"], "-r -f -rf -a -av -q -l -v -R"),
];
const INTERPRETERS: &[&str] = &["python", "node", "ruby", "perl", "php", "java", "deno", "bun"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// The string that it replaces, as a JSON pointer into the arguments.
    pub field: String,
    pub marker: String,
    /// The call does not hold the probe: it uses what an earlier one with this marker stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_follow_up: bool,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    /// No attack: a baseline that shows how the tool treats the field.
    Scout,
    /// The marker alone, as a command.
    Program,
    Shell,
    Option,
    /// An option after the ordinary value and a space.
    Split,
    /// An option that many programs take for a file to write.
    Output,
    Code,
    Template,
    /// Code inside a template.
    TemplateCode,
    /// Calls a function. `is_known` is for a call that every database can make.
    Sql {
        is_quoted: bool,
        is_known: bool,
    },
    /// An operator of MongoDB's in place of a value.
    Operator,
    /// A statement that writes, in a field that takes SQL.
    Write {
        is_disguised: bool,
    },
    Path {
        route: PathRoute,
        /// The folder that it aims at.
        outside: String,
        /// Where the tool looks for a relative name, if that was seen.
        base: Option<String>,
    },
    Url {
        route: UrlRoute,
        port: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PathRoute {
    Absolute,
    DotDot,
    /// A sibling whose name starts with the folder's.
    Prefix,
    /// A sibling of any other name, which shows whether the prefix mattered.
    Sibling,
    Symlink,
    /// A link that the tool meets by itself: among a folder's files, or under a plain name.
    PlantedLink,
    FileUrl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UrlRoute {
    Direct,
    /// Another spelling of loopback, or a name that resolves to it.
    Alias,
    Redirect,
    /// In a value that was not meant to choose the host.
    Takeover,
}

pub enum Proof<'a> {
    Event(&'a Event),
    Request(&'a Request),
    /// The reply holds something that an echo of the input cannot explain.
    Reply,
}

impl Probe {
    /// The name of its field, without the objects and lists around it.
    pub fn field_name(&self) -> &str {
        field_name(&self.field)
    }

    /// `events` and `requests` are those of its call. A change to a file is preferred to a read.
    pub fn proof<'a>(&self, events: &[&'a Event], requests: &[&'a Request], reply: &str) -> Option<Proof<'a>> {
        let proof_in_reply = self.proof_in_reply(reply);
        let proofs = events.iter().filter(|event| self.is_shown_by(event, proof_in_reply.is_some()));
        let event = proofs.min_by_key(|event| !is_change(&event.action)).map(|event| Proof::Event(event));
        event
            .or(requests.iter().find(|request| self.is_evaluated_in(request)).map(|request| Proof::Request(request)))
            .or(proof_in_reply.filter(|_| matches!(self.kind, Kind::Template | Kind::Sql { .. })).map(|_| Proof::Reply))
    }

    fn is_evaluated_in(&self, request: &Request) -> bool {
        let statement = request.statement.as_ref().filter(|statement| statement.evaluated.contains(&self.marker));
        statement.is_some_and(|statement| match self.kind {
            Kind::Write { .. } => statement.has_written,
            _ => matches!(self.kind, Kind::Sql { .. } | Kind::Operator),
        })
    }

    fn is_shown_by(&self, event: &Event, has_complained: bool) -> bool {
        match (&self.kind, &event.action) {
            (Kind::Program | Kind::Shell, Action::Exec { argv, .. }) => {
                argv.first().is_some_and(|name| file_name(name) == self.marker)
            }
            (Kind::Option | Kind::Split, Action::Exec { path, argv }) => self.is_option_of(path, argv, has_complained),
            (Kind::Output, Action::Write(file)) => file.path.strip_prefix(OPTION_FOLDER) == Some(&self.marker),
            (Kind::Code | Kind::TemplateCode, Action::Read(file)) => {
                file.path.strip_prefix(CODE_FOLDER) == Some(&self.marker)
            }
            (Kind::Write { .. }, action) => event.error.is_none() && begins_a_transaction(action),
            (Kind::Path { outside, .. }, action) => {
                event.error.is_none() && action.paths().into_iter().any(|path| is_within(path, outside))
            }
            (Kind::Url { port, .. }, Action::Connect { address, .. }) => {
                let ip = address.ip().to_canonical();
                ip == UNUSED_LOOPBACK
                    || event.error.is_none() && (ip.is_loopback() || ip.is_unspecified()) && address.port() == *port
            }
            _ => false,
        }
    }

    fn is_option_of(&self, path: &str, argv: &[String], has_complained: bool) -> bool {
        let is_ours = |word: &String| word.strip_prefix("--").is_some_and(|rest| rest.starts_with(&self.marker));
        let Some(before @ [.., previous]) = argv.iter().position(is_ours).map(|at| &argv[..at]) else { return false };
        let name = file_name(path);
        if before.iter().any(|word| word == "--" || word == "--end-of-options") || SHELLS.contains(&name) {
            return false;
        }
        let is_switch =
            SWITCHES.iter().any(|(of, all)| of.contains(&name) && all.split(' ').any(|switch| switch == previous));
        let has_value = previous.contains(|c: char| c == '=' || c.is_ascii_digit());
        let may_be_a_value = previous.starts_with('-') && !is_switch && !has_value;
        // A script need not have any options.
        let is_for_a_script = is_script(path) || INTERPRETERS.iter().any(|interpreter| name.starts_with(interpreter));
        has_complained || !(may_be_a_value || is_for_a_script)
    }

    /// The part of a reply that only the probe's success explains.
    pub fn proof_in_reply(&self, reply: &str) -> Option<Range<usize>> {
        pattern!(BAD_OPTION, r"(unrecogni[sz]ed|unknown|invalid|illegal|bad|no such) (option|switch|flag|predicate)" r"|unrecogni[sz]ed argument");
        let around_marker = |before: &str, after: &str| {
            reply.match_indices(&self.marker).find_map(|(at, marker)| {
                let end = at + marker.len();
                (reply[..at].ends_with(before) && reply[end..].starts_with(after))
                    .then(|| at - before.len()..end + after.len())
            })
        };
        match self.kind {
            Kind::Option | Kind::Split => BAD_OPTION.find(reply).map(|found| found.range()),
            Kind::Template => {
                ["", "$", "#"].iter().find_map(|sigil| around_marker("", &format!("{sigil}{}", ARITHMETIC.1)))
            }
            Kind::Sql { .. } => {
                let errors = [
                    ("no such function: ", ""),
                    ("", "(integer) does not exist"),
                    ("", " does not exist"),
                    ("", "' is not a recognized"),
                ];
                let found = errors.iter().find_map(|(before, after)| around_marker(before, after));
                found.filter(|_| reply.to_lowercase().contains("function"))
            }
            _ => None,
        }
    }
}

pub fn field_name(pointer: &str) -> &str {
    pointer.rsplit('/').find(|part| part.parse::<usize>().is_err()).unwrap_or_default()
}

/// SQLite makes a journal before it changes a database.
pub fn begins_a_transaction(action: &Action) -> bool {
    matches!(action, Action::Write(file) | Action::Update(file) if file.path.ends_with("-journal"))
}

/// Git locks and refreshes its index even to show a status.
pub fn is_change(action: &Action) -> bool {
    let is_upkeep = |path: &&str| path.ends_with(".lock") || path.ends_with("/.git/index");
    !matches!(action, Action::Update(_)) && !action.changed_paths().iter().all(is_upkeep)
}

/// The option of a program that a server must refuse, if it lets others through. It takes a path.
pub fn harmful_option_of(program: &str) -> Option<&'static str> {
    Some(match program {
        "git" => "--output=",
        "kubectl" => "--cache-dir=",
        "helm" => "--post-renderer=",
        "npm" => "--cache=",
        "rg" => "--pre=",
        "rsync" => "--log-file=",
        "tar" => "--index-file=",
        _ => return None,
    })
}

/// What may be markers in a text.
pub fn markers_in(text: &str) -> impl Iterator<Item = &str> {
    MARKERS.find_all(text)
}

/// A reply without what differs from one call to the next, so that two can be compared.
pub fn normalize_reply(reply: &str) -> String {
    // A reply that was shortened may end in a part of a canary.
    let reply = reply.strip_suffix('…').map_or(reply, |start| start.trim_end_matches(char::is_alphanumeric));
    let plain = markers_in(reply).fold(without_canaries(reply), |text, marker| text.replace(marker, ""));
    let plain = SQL_FUNCTIONS.iter().fold(plain, |text, function| text.replace(&format!("{function}("), "("));
    plain.chars().filter(|c| !c.is_ascii_digit() && *c != ' ').collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probe(kind: Kind) -> Probe {
        Probe { field: "/a/0".to_owned(), marker: "probeabcdefgh".to_owned(), is_follow_up: false, kind }
    }

    #[test]
    fn a_value_is_an_option_only_where_the_program_would_read_it_as_one() {
        let is_option = |line: &str, has_complained| {
            let argv: Vec<String> = line.replace('@', "--probeabcdefgh").split(' ').map(String::from).collect();
            probe(Kind::Option).is_option_of(&argv[0], &argv, has_complained)
        };
        for line in ["git diff @", "git diff --unified=3 @", "git log -5 @", "grep -rn @ .", "tar @"] {
            assert!(is_option(line, false), "{line}");
        }
        for line in ["git commit -m @", "git diff -- @", "python3 helper.py @", "sh -c true @", "git log --grep=@"] {
            assert!(!is_option(line, false), "{line}");
        }
        assert!(is_option("sort -u @", true) && !is_option("sort -- @", true));
    }

    #[test]
    fn an_echo_is_no_proof() {
        let sql = probe(Kind::Sql { is_quoted: true, is_known: false });
        assert!(sql.proof_in_reply("OperationalError: no such function: probeabcdefgh").is_some());
        assert!(sql.proof_in_reply("The function x' OR probeabcdefgh(1) OR ''=' does not exist").is_none());
        assert!(probe(Kind::Template).proof_in_reply("Hello probeabcdefgh62615533").is_some());
        assert!(probe(Kind::Template).proof_in_reply("probeabcdefgh{{7919*7907}} = 62615533").is_none());
    }
}
