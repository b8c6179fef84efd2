//! The pipe from the tracer, and whether all that came through it has been read and understood.

use std::io::{self, PipeReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, poll};

#[derive(Clone)]
pub struct TracePipe(Arc<(PipeReader, AtomicBool)>);

impl TracePipe {
    pub fn new(pipe: PipeReader) -> Self {
        Self(Arc::new((pipe, false.into())))
    }

    /// The reader is marked busy before it empties the pipe, so the pipe must be looked at first.
    pub fn is_caught_up(&self) -> bool {
        let (pipe, is_busy) = &*self.0;
        rustix::io::ioctl_fionread(pipe).unwrap_or(0) == 0 && !is_busy.load(Ordering::SeqCst)
    }
}

impl Read for TracePipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (pipe, is_busy) = &*self.0;
        is_busy.store(false, Ordering::SeqCst);
        poll(&mut [PollFd::new(pipe, PollFlags::IN)], None)?;
        is_busy.store(true, Ordering::SeqCst);
        let length = (&*pipe).read(buffer)?;
        is_busy.store(length > 0, Ordering::SeqCst);
        Ok(length)
    }
}
