//! What several rules have in common. Anything that only one rule needs is in that rule's file.

mod arguments;
mod outbound;
mod sinks;

pub use arguments::*;
pub use outbound::*;
pub use sinks::*;
