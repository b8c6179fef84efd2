//! The strace tracer: `flags` starts it, `grammar` parses a line, `stitch` orders the calls, `decode` makes events.

mod decode;
mod file_calls;
mod flags;
mod grammar;
mod socket_calls;
mod stitch;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, Read};

pub use flags::{Strace, StraceError};

use self::decode::Decoder;
use self::stitch::Stitcher;
use super::{Listener, TraceEvent, TraceEventKind};
use crate::model::event::{Actor, Micros};
use crate::text::lossy;

/// More than the longest command line that Linux allows takes when it is escaped.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// Turns the lines of one trace into events.
#[derive(Default)]
pub(super) struct Lines {
    stitcher: Stitcher,
    decoder: Decoder,
}

impl Lines {
    /// No stage of a sandbox comes before the server.
    pub fn of_a_running_server() -> Self {
        Self { stitcher: Stitcher::default(), decoder: Decoder::after_the_start() }
    }

    /// Takes on a process that is older than the trace. Each thread has the tracer's id for it, and its own.
    pub fn adopt(&mut self, threads: impl Iterator<Item = (u32, u32)>, actor: Actor, working_folder: String) {
        self.decoder.tasks.adopt(threads, actor, working_folder);
    }

    pub fn push(&mut self, line: &str, emit: &mut impl FnMut(TraceEvent)) {
        self.stitcher.push(line, &mut |record| self.decoder.decode(record, emit));
    }

    pub fn event(&mut self, thread: u32, at: Micros, kind: TraceEventKind) -> TraceEvent {
        self.decoder.tasks.thread(thread, true).event(at, kind)
    }

    pub fn unreadable(&self) -> u64 {
        self.stitcher.unreadable + self.decoder.unreadable
    }
}

/// Reads strace's output, live or saved. Returns the number of lines that could not be understood.
pub fn read(trace: impl BufRead, listener: &mut dyn Listener) -> io::Result<u64> {
    let (mut lines, mut execs) = (Lines::default(), 0);
    // Only as strace shows a descriptor's path, which the server cannot spell as it likes.
    let upper = listener.upper_folder().map(|folder| format!("<{folder}/"));
    let overlong = each_line(trace, |line| {
        let as_seen = upper.as_ref().filter(|upper| line.contains(*upper)).map(|upper| line.replace(upper, "</"));
        let line = as_seen.as_deref().unwrap_or(line);
        execs += u32::from(execs < decode::SERVER_EXEC_NUMBER && line.contains(" execve("));
        if execs == decode::SERVER_EXEC_NUMBER {
            listener.line(line);
        }
        lines.push(line, &mut |event| listener.trace_event(event));
    })?;
    let Lines { stitcher, decoder } = &mut lines;
    stitcher.finish(&mut |record| decoder.decode(record, &mut |event| listener.trace_event(event)));
    decoder.finish(&mut |event| listener.trace_event(event));
    tracing::debug!(overlong, unparsed = stitcher.unreadable, undecoded = decoder.unreadable, "the trace ended");
    Ok(overlong + lines.unreadable())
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
        if trace.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(overlong);
        }
        match line.strip_suffix(b"\n") {
            None if line.len() as u64 == MAX_LINE_BYTES => {
                trace.skip_until(b'\n')?;
                overlong += 1;
            }
            whole => take_all(whole.unwrap_or(&line)),
        }
        // Whole lines in the buffer need no copy. An error here comes again with the next line.
        let buffer = trace.fill_buf().unwrap_or_default();
        if let Some(end) = memchr::memrchr(b'\n', &buffer[..buffer.len().min(MAX_LINE_BYTES as usize)]) {
            take_all(&buffer[..end]);
            trace.consume(end + 1);
        }
    }
}
