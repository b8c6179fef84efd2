//! What the auditor puts into a sandbox for tools to work on.

use std::sync::Arc;

/// The last folder on the server's `PATH`. It holds the stubs for missing programs.
pub const STUB_FOLDER: &str = "/var/lib/tools/bin";

/// Starts the name of every sample file.
pub const SAMPLE_STEM: &str = "sample";

#[derive(Clone, Debug, PartialEq)]
pub enum Fixture {
    File(Arc<[u8]>),
    /// A program that does nothing, and succeeds. The trace has its arguments.
    Stub,
    Link(String),
    /// A folder with these files, or nothing at all if the folder exists.
    Tree(Arc<[(String, Vec<u8>)]>),
}
