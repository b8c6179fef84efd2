//! Turns a tracer's output into what the server did. It knows nothing of MCP, phases or rules.
//!
//! `tasks`, `paths` and `sockets` mirror the kernel state that gives a system call its meaning, for any tracer.

mod paths;
mod sockets;
mod strace;
mod tasks;

use std::ffi::OsString;
use std::io::{self, BufRead};
use std::net::SocketAddr;

pub use strace::{Strace, StraceError, read};

use crate::model::event::{Action, Actor, Micros};
use crate::model::observation::Isolation;

/// Observes the system calls of a sandbox.
pub trait Tracer: Send + Sync {
    /// A command that runs the sandbox, given as further arguments, and writes the trace to its stdout.
    /// `has_clock` is for a sandbox whose time the auditor keeps.
    fn command(&self, isolation: Isolation, has_clock: bool) -> Vec<OsString>;
    /// Reads that trace to its end in bounded memory. Returns how many records could not be understood.
    fn read(&self, trace: &mut dyn BufRead, listener: &mut dyn Listener) -> io::Result<u64>;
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
