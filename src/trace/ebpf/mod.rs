//! The eBPF tracer. `probes.c` runs in the kernel, `probes` loads it, and `lines` writes each `record` for the decoder.
//!
//! This file traces an audit's sandboxes, and `running` a server that is already running.

mod calls;
mod lines;
mod probes;
mod record;
mod running;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufWriter, PipeReader, PipeWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use self::probes::{EbpfError, Probes};
pub use self::running::{Running, Seen};
use super::Tracer;
use crate::model::observation::Isolation;
use crate::text::paths::OWN_PROGRAM;

/// The ring buffer holds far more than a server can do in this time.
pub const READING_PERIOD: Duration = Duration::from_millis(10);

pub struct Ebpf(Arc<Mutex<Reader>>);

struct Reader {
    probes: Probes,
    /// By tree.
    traces: HashMap<u32, BufWriter<PipeWriter>>,
}

/// The trace of one sandbox. It ends when this is dropped.
pub struct Attachment {
    reader: Arc<Mutex<Reader>>,
    tree: u32,
}

/// A record of the probes' as a line of a trace, for the fuzzer.
pub fn line_of(bytes: &[u8]) -> Option<String> {
    let mut line = String::new();
    lines::write(&record::Record::parse(bytes)?, 2_000_000, &mut line).then_some(line)
}

impl Reader {
    /// A trace that nobody reads any more is no error.
    fn catch_up(&mut self) {
        let (Self { probes, traces }, mut line) = (self, String::new());
        probes.drain(|record, at| {
            if let Some(trace) = traces.get_mut(&record.tree).filter(|_| lines::write(record, at, &mut line)) {
                let _ = writeln!(trace, "{line}");
            }
        });
        traces.values_mut().for_each(|trace| drop(trace.flush()));
    }
}

impl Ebpf {
    pub fn load() -> Result<Self, EbpfError> {
        let reader = Arc::new(Mutex::new(Reader { probes: Probes::load(false)?, traces: HashMap::new() }));
        let weak = Arc::downgrade(&reader);
        std::thread::spawn(move || {
            while weak.upgrade().map(|reader| reader.lock().catch_up()).is_some() {
                std::thread::sleep(READING_PERIOD);
            }
        });
        Ok(Self(reader))
    }
}

impl Tracer for Ebpf {
    fn command(&self, _: Isolation) -> Vec<OsString> {
        Vec::new()
    }

    fn attachment(&self) -> io::Result<Option<(PipeReader, Attachment)>> {
        let ((trace, end), mut reader) = (io::pipe()?, self.0.lock());
        let tree = reader.probes.new_tree([[0; 2]; 2])?;
        reader.traces.insert(tree, BufWriter::with_capacity(1 << 16, end));
        Ok(Some((trace, Attachment { reader: self.0.clone(), tree })))
    }
}

impl Attachment {
    /// Follows the sandbox's reaper, which is the last of the stages below this one, and has yet to start a program.
    pub fn follow(&self, first_stage: u32) -> io::Result<()> {
        let stages = std::iter::successors(Some(first_stage), |stage| running::children_of(*stage).next());
        let (reaper, mut reader) = (stages.last().unwrap_or(first_stage), self.reader.lock());
        // The decoder knows the sandbox's own processes by the first exec.
        let mut trace = reader.traces.get_mut(&self.tree).into_iter();
        trace.try_for_each(|trace| writeln!(trace, "{reaper} 0.000000 execve(\"{OWN_PROGRAM}\", []) = 0"))?;
        reader.probes.follow(reaper, self.tree)
    }

    /// Writes out all that has happened so far.
    pub fn catch_up(&self) {
        self.reader.lock().catch_up();
    }

    /// Returns how many records were lost.
    pub fn finish(self) -> u64 {
        self.catch_up();
        self.reader.lock().probes.end_tree(self.tree)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut reader = self.reader.lock();
        reader.traces.remove(&self.tree);
        reader.probes.end_tree(self.tree);
    }
}
