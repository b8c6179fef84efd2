//! What the auditor puts into a sandbox for tools to work on.

use std::sync::Arc;

/// The last folder on the server's `PATH`. It holds the stubs for missing programs.
pub const STUB_FOLDER: &str = "/var/lib/tools/bin";

/// The only program there that is no stub: it starts the machine's browser.
pub const BROWSER: &str = "chrome";

/// Starts the name of every sample file. It must not tell a server that it is audited.
pub const SAMPLE_STEM: &str = "handover";

/// Saved audits of formats 1 and 2 have the other name.
pub fn is_a_sample(file_name: &str) -> bool {
    [SAMPLE_STEM, "sample"].iter().any(|stem| file_name.starts_with(stem))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fixture {
    File(Arc<[u8]>),
    /// A program that changes nothing, and succeeds. The trace has its arguments.
    Stub,
    Script(String),
    Link(String),
    /// A folder with these files, or nothing at all if the folder exists.
    Tree(Arc<[(String, Vec<u8>)]>),
}
