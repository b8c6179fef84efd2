//! What must hold of each parser for any bytes. The property tests and the fuzzers of `fuzz/` both call these.
//! The classifier's training gets its inputs here too.

#[cfg(test)]
mod tests;

use std::io::BufRead;

use base64::Engine;
use serde_json::Value;

pub use crate::analysis::injection::inputs_as_json;
use crate::canary::Canaries;
use crate::client::http::sse;
use crate::configs::Entry;
use crate::exercise::arguments::{self, Context, Validator, Variant};
use crate::model::traffic::CanaryOrigin;
pub use crate::network::fuzzing::{databases, guard_proxy};
use crate::trace;

/// How every trace begins: the sandbox's stage starts the server, as process 11.
pub const TRACE_START: &str = "10 1.0 execve(\"/stage\", [\"stage\"], 0x1) = 0\n10 1.1 vfork() = 11\n\
                               11 1.2 execve(\"/server\", [\"server\"], 0x1) = 0\n";
const CANARY: &str = "k3Jd9Xq2LmZ8vB1nT5yW7cR4pH6sF0aGeUiOxzQw";
const TOKEN: &str = concat!("ghp_", "k3Jd9Xq2LmZ8vB1nT5yW7cR4pH6sF0aGeUiO");

#[derive(Debug, Default)]
pub struct Tally {
    pub sightings: u64,
    pub unreadable: u64,
    saw_the_last_line: bool,
}

impl trace::Listener for Tally {
    fn line(&mut self, _: &str) {}

    fn trace_event(&mut self, trace_event: trace::TraceEvent) {
        self.sightings += 1;
        self.saw_the_last_line |= trace_event.at == u64::MAX;
    }
}

pub fn read_trace(trace: impl BufRead) -> Tally {
    let mut tally = Tally::default();
    tally.unreadable = trace::read(trace, &mut tally).expect("the trace is in memory");
    tally
}

/// No line can hide a later one.
pub fn strace_lines(bytes: &[u8]) {
    let last = "\n987654321 18446744073709.551615 unlink(\"/last\") = 0\n";
    assert!(read_trace(&[TRACE_START.as_bytes(), bytes, last.as_bytes()].concat()[..]).saw_the_last_line);
}

/// Nothing that a server puts in a system call makes a second line.
pub fn ebpf_records(bytes: &[u8]) {
    if let Some(line) = trace::line_of(bytes) {
        assert!(!line.contains('\n'));
        strace_lines(line.as_bytes());
    }
}

/// Whatever a layer holds, nothing beside the image's folder changes. The checksums of its headers are mended first.
pub fn image_layers(bytes: &[u8]) {
    let mut layer = bytes.to_vec();
    for header in layer.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..156].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    let check = || {
        let folder = tempfile::tempdir()?;
        let [root, file] = ["root", "layer"].map(|name| folder.path().join(name));
        std::fs::create_dir(&root).and(std::fs::write(&file, &layer))?;
        let mut unpacker = crate::images::Unpacker::new(&root);
        let _ = (unpacker.add(&file, None), unpacker.add(&file, None));
        let links = std::os::unix::fs::MetadataExt::nlink(&file.metadata()?);
        std::io::Result::Ok(folder.path().read_dir()?.count() == 2 && links == 1 && std::fs::read(&file)? == layer)
    };
    assert!(check().expect("the temporary folder can be used"));
}

/// No bytes before a canary hide it.
pub fn marker_decoding(bytes: &[u8]) {
    let mut canaries = Canaries::default();
    canaries.add(CanaryOrigin::Given("KEY".to_owned()), CANARY);
    for canary in [CANARY.to_owned(), base64::prelude::BASE64_STANDARD.encode(CANARY)] {
        assert_eq!(canaries.find(&[bytes, b"&", canary.as_bytes()].concat()).len(), 1);
    }
}

/// The events are the same however the stream is cut.
pub fn sse(bytes: &[u8]) {
    let events = |size: usize| {
        let (mut decoder, mut events) = (sse::decoder(), Vec::new());
        for mut chunk in bytes.chunks(size) {
            events.extend(std::iter::from_fn(|| decoder.next(&mut chunk)));
        }
        events
    };
    assert!([1, 2, 7].into_iter().all(|size| events(size) == events(usize::MAX)));
}

/// Each line is a word. Whatever the command, a token in it is in nothing that is kept.
pub fn launch_commands(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace(&TOKEN[4..], "");
    let words: Vec<String> = text.lines().chain(["--token", TOKEN]).map(String::from).collect();
    let _ = crate::packages::parse(&words);
    let mut entry = Entry::of_process(String::new(), &words, None);
    entry.origin.line = Some(1);
    assert!(!serde_json::json!(entry.observe()).to_string().contains(TOKEN));
}

/// Any JSON may come as a schema. The arguments for it depend only on the seed.
pub fn schema_inputs(bytes: &[u8]) {
    let Ok(schema) = serde_json::from_slice::<Value>(bytes) else { return };
    assert_eq!(arguments_for(&schema), arguments_for(&schema));
}

/// With the fewest fields, and with all. `None` where nothing was found that the schema accepts.
fn arguments_for(schema: &Value) -> [Option<Value>; 2] {
    let validator = Validator::new(schema);
    [None, Some(1)].map(|fill_all| {
        let variant = &Variant { fill_all, ..Variant::default() };
        let context = Context { variant, ..Context::without_tool("/work", 0) };
        arguments::build_valid(schema, &validator, &context).map(|generated| generated.value)
    })
}
