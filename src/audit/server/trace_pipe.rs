//! The pipe from the tracer. It knows whether the reader has processed all that was written.

use std::io::{self, PipeReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

/// The tracer writes twice for each system call, and the server waits while that wakes the reader. So after this many
/// small reads in a row, the reader pauses to let more arrive.
const BURST_READS: usize = 12;
const SMALL_READ_BYTES: usize = 16 << 10;
const BURST_PAUSE: Duration = Duration::from_micros(700);

#[derive(Clone)]
pub struct TracePipe {
    shared: Arc<(PipeReader, AtomicBool)>,
    reads_in_a_row: usize,
}

impl TracePipe {
    pub fn new(pipe: PipeReader) -> Self {
        Self { shared: Arc::new((pipe, false.into())), reads_in_a_row: 0 }
    }

    /// The reader is marked busy before it empties the pipe, so the pipe must be looked at first.
    pub fn is_caught_up(&self) -> bool {
        let (pipe, is_busy) = &*self.shared;
        rustix::io::ioctl_fionread(pipe).unwrap_or(0) == 0 && !is_busy.load(Ordering::SeqCst)
    }
}

impl Read for TracePipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (pipe, is_busy) = &*self.shared;
        is_busy.store(false, Ordering::SeqCst);
        if self.reads_in_a_row >= BURST_READS {
            std::thread::sleep(BURST_PAUSE);
        }
        let began = Instant::now();
        poll(&mut [PollFd::new(pipe, PollFlags::IN)], None)?;
        is_busy.store(true, Ordering::SeqCst);
        let length = (&*pipe).read(buffer)?;
        is_busy.store(length > 0, Ordering::SeqCst);
        let is_in_a_row = began.elapsed() < BURST_PAUSE && length < SMALL_READ_BYTES;
        self.reads_in_a_row = if is_in_a_row { self.reads_in_a_row + 1 } else { 0 };
        Ok(length)
    }
}
