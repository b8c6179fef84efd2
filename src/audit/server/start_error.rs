//! Why a server could not be started or reached, and what to try next.

use std::collections::BTreeSet;
use std::fmt;

use super::session::Interruption;
use crate::audit::AuditError;
use crate::audit::missing_settings::{Complaint, Setting};
use crate::client::Failure;
use crate::packages::{Note, needs_a_newer_node};
use crate::text::pattern::pattern;
use crate::text::{escape_control, listed, shorten, words};

const MAX_SHOWN_LINES: usize = 12;

#[derive(Debug)]
pub enum Cause {
    Interrupted(Interruption),
    Failed(Failure),
    Login(String),
}

#[derive(Debug, thiserror::Error)]
pub struct StartError {
    pub cause: Cause,
    pub is_remote: bool,
    /// The end of what it printed, redacted.
    pub output_tail: String,
    /// The hosts that it tried to reach in a sealed network.
    pub hosts: BTreeSet<String>,
    /// Why its ports did not answer, or that it opened none when one was expected.
    pub port_problem: Option<String>,
    /// Of the fetching of its package.
    pub notes: Vec<Note>,
    /// The settings that got decoys.
    pub supplied: String,
}

impl StartError {
    pub fn remote(cause: Cause) -> AuditError {
        let (output_tail, hosts, port_problem, notes, supplied) = Default::default();
        Box::new(Self { cause, is_remote: true, output_tail, hosts, port_problem, notes, supplied }).into()
    }

    pub fn complaint(&self) -> Complaint {
        match &self.cause {
            Cause::Failed(failure) => Complaint::new(&format!("{}\n{failure}", self.output_tail)),
            _ => Complaint::new(&self.output_tail),
        }
    }

    /// After a request, it more likely tripped over the imitation's reply.
    pub fn is_about_a_library(&self) -> bool {
        self.complaint().is_about_a_library() && (self.hosts.is_empty() || self.output_tail.contains("No module named"))
    }

    /// A crash on something that the language lacks counts too, unless a reply of the imitation's may be the cause.
    pub fn may_need_a_newer_node(&self) -> bool {
        pattern!(CRASH, r"(?s)(SyntaxError: |TypeError: \S+ is not a (function|constructor)).*\nNode\.js v\d");
        needs_a_newer_node(&self.output_tail) || self.hosts.is_empty() && CRASH.is_in(&self.output_tail)
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.cause, Cause::Interrupted(Interruption::Exited(_)))
    }

    pub fn has_hung(&self) -> bool {
        matches!(self.cause, Cause::Interrupted(Interruption::TimedOut(_)))
    }

    fn wanted_variable(&self) -> Option<String> {
        self.complaint().settings(&[]).into_iter().flatten().find_map(|setting| match setting {
            Setting::Variable(name) => Some(name),
            _ => None,
        })
    }

    fn headline(&self) -> String {
        match &self.cause {
            Cause::Interrupted(cause) if self.is_remote => format!("the server {cause}"),
            Cause::Interrupted(cause) => {
                let ports = self.port_problem.as_ref().map(|problem| format!("; {problem}")).unwrap_or_default();
                format!("the server did not start: it {cause}{ports}")
            }
            Cause::Failed(failure) if failure.needs_authorization() => {
                format!("the server needs authorization ({failure})")
            }
            Cause::Failed(Failure::Http { status: None, message, .. }) => format!("cannot reach the server: {message}"),
            Cause::Failed(Failure::Http { message, .. }) => {
                format!("the URL does not answer as an MCP endpoint: {message}")
            }
            Cause::Failed(failure) => format!("the server refused the handshake: {failure}"),
            Cause::Login(reason) => format!("cannot log in: {reason}"),
        }
    }

    fn help(&self) -> String {
        let output = words(&self.output_tail).join(" ");
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        let token = "pass a token with `--header 'Authorization: Bearer …'`";
        match &self.cause {
            Cause::Failed(failure) if failure.needs_authorization() && self.is_remote => {
                format!("{token}, or use `--login`")
            }
            Cause::Failed(failure) if failure.needs_authorization() => token.to_owned(),
            Cause::Login(_) => token.to_owned(),
            Cause::Failed(Failure::Http { status: Some(300..=399), .. }) => {
                "if you trust that URL, audit it instead".to_owned()
            }
            Cause::Failed(Failure::Http { status: None, message, .. }) if message.contains("certificate") => {
                "for a private authority, name its certificate with `--ca-cert FILE`".to_owned()
            }
            _ if self.is_remote => "check the URL; an endpoint's path is often /mcp or /sse".to_owned(),
            _ if self.port_problem.is_some() => {
                "if it serves HTTP on an unusual path or port, name it with `--url`".to_owned()
            }
            _ if self.may_need_a_newer_node() => {
                "it may need a newer Node: put one first on your PATH, or `-p node@24` after `npx`".to_owned()
            }
            _ if self.is_about_a_library() => {
                "a library is missing or too new for it: install one that fits, for `uvx` as in `--with 'NAME<2'`; or \
                 show one that you have with `--expose PATH`"
                    .to_owned()
            }
            _ if mentions(&["econnrefused", "connection refused"]) => {
                "it needs a service that is not imitated to start: run a throwaway one, and add `--network live`"
                    .to_owned()
            }
            _ if !self.supplied.is_empty() && self.hosts.is_empty() && self.complaint().is_about_settings() => {
                "give it settings as its README describes, with `-e NAME=VALUE` or after its command".to_owned()
            }
            _ if !self.hosts.is_empty() => format!(
                "it tried to reach {}, and may need a real answer to start; give it one with `--mock FILE`",
                listed(&self.hosts, 3)
            ),
            _ if mentions(&["no such file", "cannot find module", "no module named", "enoent", "can t open file"]) => {
                "if a file that it needs is missing only in the sandbox, show it with `--expose PATH`".to_owned()
            }
            _ if let Some(name) = self.wanted_variable() => {
                format!("if it needs {name}, pass it with `-e {name}=VALUE`; a made-up value usually works")
            }
            Cause::Interrupted(Interruption::TimedOut(_) | Interruption::Stalled) => {
                "check that the command starts an MCP server; if it is only slow, raise `--startup-timeout`".to_owned()
            }
            _ => "pass a variable that it needs with `-e NAME=VALUE`, or a file with `--expose PATH`".to_owned(),
        }
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", escape_control(&shorten(&self.headline(), 500)))?;
        let Complaint { lines } = Complaint::new(&self.output_tail);
        for line in &lines[lines.len().saturating_sub(MAX_SHOWN_LINES)..] {
            writeln!(formatter, "  | {}", escape_control(&shorten(line, 300)))?;
        }
        if !self.supplied.is_empty() {
            writeln!(formatter, "note: it was given decoys for {}", escape_control(&self.supplied))?;
        }
        for note in &self.notes {
            writeln!(formatter, "note: the audit is without {}", escape_control(&note.unseen))?;
        }
        let help = self.notes.iter().find_map(|note| note.help.clone()).unwrap_or_else(|| self.help());
        write!(formatter, "help: {}", escape_control(&help))
    }
}
