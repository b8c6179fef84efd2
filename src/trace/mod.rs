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
use crate::text::lossy;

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
    UdpConnect(SocketAddr),
    /// A DNS query.
    DnsQuery {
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
pub fn read(trace: impl BufRead, listener: &mut impl Listener) -> io::Result<u64> {
    let (mut stitcher, mut decoder) = (Stitcher::default(), Decoder::default());
    let mut execs = 0;
    let overlong = each_line(trace, |line| {
        execs += u32::from(execs < decode::EXECS_TO_START && line.contains(" execve("));
        if execs == decode::EXECS_TO_START {
            listener.line(line);
        }
        stitcher.push(line, &mut |record| decoder.decode(record, &mut |sighting| listener.sighting(sighting)));
    })?;
    stitcher.finish(&mut |record| decoder.decode(record, &mut |sighting| listener.sighting(sighting)));
    decoder.finish(&mut |sighting| listener.sighting(sighting));
    Ok(overlong + stitcher.unreadable + decoder.unreadable)
}

/// Returns the number of lines that were too long to hold.
fn each_line(mut trace: impl BufRead, mut take: impl FnMut(&str)) -> io::Result<u64> {
    let mut take_all = |bytes: &[u8]| {
        let text = lossy(bytes);
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
        ends.fold(0, |start, end| {
            take(text[start..end].trim_ascii_end());
            end + 1
        });
    };
    let (mut line, mut overlong) = (Vec::new(), 0);
    loop {
        line.clear();
        if trace.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(overlong);
        }
        match line.strip_suffix(b"\n") {
            None if line.len() as u64 == LONGEST_LINE => {
                trace.skip_until(b'\n')?;
                overlong += 1;
            }
            whole => take_all(whole.unwrap_or(&line)),
        }
        // Whole lines in the buffer need no copy. An error here comes again with the next line.
        let buffer = trace.fill_buf().unwrap_or_default();
        if let Some(end) = memchr::memrchr(b'\n', &buffer[..buffer.len().min(LONGEST_LINE as usize)]) {
            take_all(&buffer[..end]);
            trace.consume(end + 1);
        }
    }
}
