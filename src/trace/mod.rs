//! Turns strace's output into what the server did. It knows nothing of MCP, phases or rules.

mod command;
mod decode;
mod files;
mod sockets;
mod stitch;
mod syntax;
mod tasks;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, Read};
use std::net::SocketAddr;

pub use command::{Strace, StraceError};

use self::decode::Decoder;
use self::stitch::Stitcher;
use crate::model::event::{Action, Actor, Micros};

/// Above what the longest command line that Linux allows can print as.
const LONGEST_LINE: u64 = 16 << 20;

#[derive(Debug, PartialEq)]
pub struct Sighting {
    pub at: Micros,
    /// As the sandbox numbers it.
    pub thread: u32,
    pub actor: Actor,
    pub what: What,
}

#[derive(Debug, PartialEq)]
pub enum What {
    Did {
        action: Action,
        error: Option<String>,
    },
    Spawned {
        thread: u32,
    },
    /// A datagram socket was given a peer. That sends nothing, but a plain `write` then can.
    Aimed(SocketAddr),
    /// A DNS query.
    Asked {
        resolver: SocketAddr,
        hosts: Vec<String>,
    },
    BlindSpot(&'static str),
}

pub trait Listener {
    /// Each line from the server's start on, as strace printed it.
    fn line(&mut self, line: &str);
    fn sighting(&mut self, sighting: Sighting);
}

/// Reads a trace to its end in bounded memory. Returns the number of lines that could not be understood.
pub fn read(mut trace: impl BufRead, listener: &mut impl Listener) -> io::Result<u64> {
    let (mut stitcher, mut decoder) = (Stitcher::default(), Decoder::default());
    let mut bytes = Vec::new();
    let (mut execs, mut overlong) = (0, 0);
    loop {
        bytes.clear();
        if trace.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if bytes.len() as u64 == LONGEST_LINE && bytes.last() != Some(&b'\n') {
            trace.skip_until(b'\n')?;
            overlong += 1;
            continue;
        }
        // The strict check is many times faster, and strace writes only ASCII.
        let line = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
        let line = line.trim_end();
        execs += u32::from(execs < decode::EXECS_TO_START && line.contains(" execve("));
        if execs == decode::EXECS_TO_START {
            listener.line(line);
        }
        stitcher.push(line, &mut |record| decoder.decode(record, &mut |sighting| listener.sighting(sighting)));
    }
    stitcher.finish(&mut |record| decoder.decode(record, &mut |sighting| listener.sighting(sighting)));
    decoder.finish(&mut |sighting| listener.sighting(sighting));
    Ok(overlong + stitcher.unreadable + decoder.unreadable)
}
