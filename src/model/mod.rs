//! The types that every layer shares. Nothing here has a side effect.

pub mod behavior;
pub mod canonical;
pub mod code;
pub mod diff;
pub mod endpoint;
pub mod event;
pub mod finding;
pub mod furniture;
pub mod manifest;
pub mod observation;
pub mod origin;
pub mod paths;
pub mod pattern;
pub mod probe;
pub mod redact;
pub mod report;
pub mod risk;
pub mod secret_files;
pub mod secret_values;
pub mod text;
pub mod traffic;
