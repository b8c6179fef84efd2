//! Bounds each part of a stream. The `tar` crate reads a header whole, however long it says that it is.

use std::cell::Cell;
use std::io::{self, Read};

pub const MAX_TAR_HEADER_BYTES: u64 = 1 << 20;

/// Fails once more is read than is `allowed` for the current part.
pub struct Metered<'a, R> {
    pub source: R,
    pub allowed: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.allowed.get().checked_sub(count as u64);
        self.allowed.set(left.ok_or_else(|| io::Error::other("a header or its padding is too long"))?);
        Ok(count)
    }
}
