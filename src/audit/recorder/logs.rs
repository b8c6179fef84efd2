//! The raw logs of a run. A log that cannot be written is a gap, and does not end the run.

use std::fs::File;
use std::io::{self, BufWriter, Write};

const MAX_LOG_BYTES: usize = 256 << 20;

pub struct Logs {
    pub trace: Log,
    pub transcript: Log,
    pub stderr: Log,
}

impl Logs {
    /// Flushes them, and returns a message for each that is incomplete.
    pub fn finish(&mut self) -> impl Iterator<Item = String> {
        [&mut self.trace, &mut self.transcript, &mut self.stderr].into_iter().filter_map(|log| {
            let error = log.file.as_mut().and_then(|file| file.flush().err());
            let problem = error.map(|error| error.to_string()).or(log.problem.take())?;
            Some(format!("the saved {} is cut short: {problem}", log.name))
        })
    }
}

pub struct Log {
    name: &'static str,
    file: Option<BufWriter<File>>,
    bytes: usize,
    problem: Option<String>,
}

impl Log {
    pub fn new(name: &'static str, file: io::Result<File>) -> Self {
        let problem = file.as_ref().err().map(ToString::to_string);
        Self { name, file: file.ok().map(|file| BufWriter::with_capacity(1 << 16, file)), bytes: 0, problem }
    }

    pub fn write(&mut self, line: &str) {
        self.bytes += line.len() + 1;
        if self.bytes > MAX_LOG_BYTES {
            self.problem.get_or_insert_with(|| format!("it reached {} MiB", MAX_LOG_BYTES >> 20));
        } else if let Some(Err(error)) = self.file.as_mut().map(|file| writeln!(file, "{line}")) {
            self.problem = Some(error.to_string());
        }
    }
}
