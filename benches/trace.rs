//! `cargo bench --bench trace -- TRACE.LOG MEGABYTES` reads a saved trace over and over, up to that size.

use std::io::{BufReader, Read};
use std::time::Instant;

use mcp_behave::harness::{TRACE_START, read_trace};

struct Repeated<'a> {
    whole: &'a [u8],
    rest: &'a [u8],
}

impl Read for Repeated<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.rest = if self.rest.is_empty() { self.whole } else { self.rest };
        self.rest.read(buffer)
    }
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [path, megabytes] = &arguments[..] else { anyhow::bail!("it needs a trace.log, and a size in megabytes") };
    let whole = &std::fs::read(path)?;
    let bytes = megabytes.parse::<usize>()? * 1_000_000 / whole.len() * whole.len();
    let trace = TRACE_START.as_bytes().chain(Repeated { whole, rest: &[] }.take(bytes as u64));
    let began = Instant::now();
    let tally = read_trace(BufReader::with_capacity(1 << 16, trace));
    let speed = bytes as f64 / 1e6 / began.elapsed().as_secs_f64();
    let peak_mib = procfs::process::Process::myself()?.status()?.vmhwm.unwrap_or_default() / 1024;
    println!(
        "{megabytes} MB: {speed:.0} MB/s, {peak_mib} MiB; {} events, {} unreadable",
        tally.sightings, tally.unreadable
    );
    Ok(())
}
