//! Turns a tracer's output into what the server did. It knows nothing of MCP, phases or rules.
//!
//! `tasks`, `paths` and `sockets` mirror the kernel state that gives a system call its meaning, for any tracer.

mod ebpf;
mod paths;
mod sockets;
mod strace;
mod tasks;

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::net::SocketAddr;

pub use ebpf::{Attachment, Ebpf, EbpfError, Probes, READING_PERIOD, Running, Seen, line_of};
pub use strace::{Strace, StraceError, read};

use crate::model::event::{Action, Actor, Micros};
use crate::model::observation::Isolation;

/// Observes the system calls of a sandbox, and writes a trace for [`read`].
pub trait Tracer: Send + Sync {
    /// A command that runs the sandbox, given as further arguments, and writes the trace to its stdout. It may be empty.
    fn command(&self, isolation: Isolation) -> Vec<OsString>;
    /// For a tracer with no command: the trace, and what attaches it to a sandbox once that is up.
    fn attachment(&self) -> io::Result<Option<(PipeReader, Attachment)>> {
        Ok(None)
    }
}

pub trait Listener {
    /// Each record from the server's start on, as a line for the saved trace.
    fn line(&mut self, line: &str);
    fn trace_event(&mut self, event: TraceEvent);
    /// A folder whose files the server sees without it in their paths.
    fn upper_folder(&self) -> Option<String> {
        None
    }
}

#[derive(Debug, PartialEq)]
pub struct TraceEvent {
    pub at: Micros,
    /// In the sandbox's pid namespace.
    pub thread: u32,
    pub actor: Actor,
    pub kind: TraceEventKind,
}

/// A `UdpConnect` sends nothing, but gives a datagram socket a peer, after which a plain `write` can.
#[derive(Debug, PartialEq)]
pub enum TraceEventKind {
    Action {
        action: Action,
        error: Option<String>,
    },
    Spawned {
        thread: u32,
    },
    UdpConnect(SocketAddr),
    /// Another socket has the port that the server wanted.
    PortTaken(u16),
    DnsQuery {
        resolver: SocketAddr,
        hosts: Vec<String>,
    },
    BlindSpot(&'static str),
}

impl TraceEventKind {
    fn action(action: Action, error: Option<&str>) -> Self {
        Self::Action { action, error: error.map(String::from) }
    }
}
