//! Interprets an observation for the rules: what the server claims, what it did, and what explains that.
//!
//! It has no side effects and assigns no severity. Rules ask a [`Context`], which joins the topics below.

pub mod claims;
pub mod commands;
mod context;
pub mod explanation;
pub mod fixtures;
pub mod flows;
mod given;
pub mod hosts;
pub mod injection;
pub mod paths;
pub mod probes;
pub mod secrets;
pub mod sends;
pub mod source;
mod step;
pub mod typosquat;
pub mod usage;

pub use claims::Claims;
pub use context::Context;
pub use step::StepView;
