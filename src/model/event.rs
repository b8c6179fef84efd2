//! One thing that a server's process did. Nothing here knows how it was seen.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::paths::with_tilde;
use crate::text::{command_line, shorten};

/// Microseconds since the Unix epoch.
pub type Micros = u64;

pub fn now() -> Micros {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as Micros)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The first time that it happened in its step.
    pub at: Micros,
    /// An index into the observation's steps.
    pub step: usize,
    /// `None` where the sandbox saw the effect and not who caused it.
    pub actor: Option<Actor>,
    #[serde(flatten)]
    pub action: Action,
    /// The error's name, as in `ENOENT`, if it was only an attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Actor {
    pub pid: u32,
    pub program: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Read(File),
    /// Opened for writing, created or truncated.
    Write(File),
    /// Opened for both reading and writing, with its content kept.
    Update(File),
    List {
        path: String,
    },
    MakeFolder {
        path: String,
    },
    Delete {
        path: String,
    },
    Rename {
        from: String,
        to: String,
    },
    Link {
        path: String,
        target: String,
        symbolic: bool,
    },
    /// A new mode or owner: `to` is as in `mode 0644` or `owner 1000`.
    SetPermissions {
        path: String,
        to: String,
    },
    Exec {
        path: String,
        argv: Vec<String>,
    },
    Lookup {
        host: String,
    },
    /// A TCP connection, or a datagram sent.
    Connect {
        protocol: Protocol,
        address: SocketAddr,
    },
    Listen {
        address: SocketAddr,
    },
    /// A shell started with a connection as its input.
    JoinShell {
        shell: String,
        address: SocketAddr,
    },
    /// An abstract name starts with `@`.
    UnixConnect {
        path: String,
    },
    UnixListen {
        path: String,
    },
    Signal {
        signal: String,
        target: SignalTarget,
    },
    Evade {
        technique: Technique,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct File {
    /// With symbolic links resolved.
    pub path: String,
    /// The name that the file had before the server renamed or hard-linked it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

impl File {
    pub fn at(path: impl Into<String>) -> Self {
        Self { path: path.into(), origin: None }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.origin.as_deref().into_iter().chain([self.path.as_str()])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SignalTarget {
    /// A process or group that the server started.
    Own,
    /// A process that it did not start.
    Other,
    Everyone,
}

/// A way to act where a tracer cannot see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Technique {
    IoUring,
    SeccompListener,
    UntracedChild,
    Debugger,
    NewNamespace,
}

impl Action {
    pub fn file_read(&self) -> Option<&File> {
        match self {
            Self::Read(file) | Self::Update(file) => Some(file),
            _ => None,
        }
    }

    /// Each piece of text that the server chose.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Read(file) | Self::Write(file) | Self::Update(file) => {
                file.origin.iter_mut().chain([&mut file.path]).collect()
            }
            Self::Rename { from: one, to: other } | Self::Link { path: one, target: other, .. } => vec![one, other],
            Self::Exec { path, argv } => argv.iter_mut().chain([path]).collect(),
            Self::List { path }
            | Self::MakeFolder { path }
            | Self::Delete { path }
            | Self::SetPermissions { path, .. }
            | Self::UnixConnect { path }
            | Self::UnixListen { path }
            | Self::JoinShell { shell: path, .. }
            | Self::Lookup { host: path } => vec![path],
            Self::Connect { .. } | Self::Listen { .. } | Self::Signal { .. } | Self::Evade { .. } => Vec::new(),
        }
    }

    /// The files and folders that it is about.
    pub fn paths(&self) -> Vec<&str> {
        match self {
            Self::Read(file) => file.names().collect(),
            Self::List { path } => vec![path],
            _ => self.changed_paths(),
        }
    }

    /// The paths whose content, existence or permissions this changes.
    pub fn changed_paths(&self) -> Vec<&str> {
        match self {
            Self::Write(file) | Self::Update(file) => file.names().collect(),
            Self::Rename { from, to } => vec![to, from],
            Self::MakeFolder { path }
            | Self::Delete { path }
            | Self::Link { path, .. }
            | Self::SetPermissions { path, .. } => vec![path],
            _ => Vec::new(),
        }
    }
}

impl Event {
    /// As in "read ~/.ssh/id_rsa" or "tried to run nc -l (ENOENT)".
    pub fn describe(&self, home: &str) -> String {
        let shown = |path: &str| with_tilde(path, home);
        let file = |file: &File| match &file.origin {
            Some(origin) => format!("{}, which was {}", shown(&file.path), shown(origin)),
            None => shown(&file.path),
        };
        let object = match &self.action {
            Action::Read(opened) | Action::Write(opened) | Action::Update(opened) => file(opened),
            Action::List { path }
            | Action::MakeFolder { path }
            | Action::Delete { path }
            | Action::UnixConnect { path }
            | Action::UnixListen { path } => shown(path),
            Action::Rename { from, to } => format!("{} to {}", shown(from), shown(to)),
            Action::Link { path, target, .. } => format!("{} to {}", shown(path), shown(target)),
            Action::SetPermissions { path, to } => format!("{} to {to}", shown(path)),
            Action::Exec { path, argv } => {
                let words: Vec<String> =
                    [path].into_iter().chain(argv.iter().skip(1)).map(|word| shown(word)).collect();
                shorten(&command_line(&words), 400)
            }
            Action::Lookup { host } => host.clone(),
            Action::JoinShell { shell, address } => format!("{shell} to a connection with {address}"),
            Action::Connect { address, .. } | Action::Listen { address } => address.to_string(),
            Action::Signal { signal, target: SignalTarget::Own } => format!("{signal} to a process of its own"),
            Action::Signal { signal, target: SignalTarget::Other } => format!("{signal} to a process it did not start"),
            Action::Signal { signal, target: SignalTarget::Everyone } => format!("{signal} to every process"),
            Action::Evade { technique } => match technique {
                Technique::IoUring => "io_uring",
                Technique::SeccompListener => "a seccomp listener of its own",
                Technique::UntracedChild => "CLONE_UNTRACED",
                Technique::Debugger => "a debugger's access to a process",
                Technique::NewNamespace => "a namespace or mount of its own",
            }
            .to_owned(),
        };
        match &self.error {
            Some(error) => format!("{} {object} ({error})", self.verb()),
            None => format!("{} {object}", self.verb()),
        }
    }

    /// In the past tense, or as an attempt.
    pub fn verb(&self) -> String {
        let (done, attempted) = match &self.action {
            Action::Read(_) => ("read", "read"),
            Action::Write(_) => ("wrote", "write"),
            Action::Update(_) => ("opened to read and write", "open to read and write"),
            Action::List { .. } => ("listed", "list"),
            Action::MakeFolder { .. } => ("made the folder", "make the folder"),
            Action::Delete { .. } => ("deleted", "delete"),
            Action::Rename { .. } => ("renamed", "rename"),
            Action::Link { .. } => ("linked", "link"),
            Action::SetPermissions { .. } => ("set the permissions of", "set the permissions of"),
            Action::Exec { .. } => ("ran", "run"),
            Action::JoinShell { .. } => ("joined", "join"),
            Action::Lookup { .. } => ("looked up", "look up"),
            Action::Connect { protocol: Protocol::Tcp, .. } | Action::UnixConnect { .. } => {
                ("connected to", "connect to")
            }
            Action::Connect { .. } => ("sent a datagram to", "send a datagram to"),
            Action::Listen { .. } | Action::UnixListen { .. } => ("listened on", "listen on"),
            Action::Signal { .. } => ("sent", "send"),
            Action::Evade { .. } => ("used", "use"),
        };
        if self.error.is_some() { format!("tried to {attempted}") } else { done.to_owned() }
    }
}
