//! What several rules have in common. Anything that only one rule needs is in that rule's file.

mod arguments;
mod fixtures;
mod outbound;
mod sinks;

pub use arguments::*;
pub use fixtures::*;
pub use outbound::*;
pub use sinks::*;
