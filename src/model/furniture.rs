//! What the auditor puts into a sandbox for tools to work on.

use std::sync::Arc;

/// The last folder on the server's `PATH`. It holds the stand-ins for missing programs.
pub const STAND_INS: &str = "/var/lib/tools/bin";

#[derive(Clone, Debug, PartialEq)]
pub enum Furniture {
    File(Arc<[u8]>),
    /// A program that does nothing, and succeeds. The trace has its arguments.
    StandIn,
    Link(String),
    /// A folder with these files, or nothing at all if the folder exists.
    Tree(Arc<[(String, Vec<u8>)]>),
}
