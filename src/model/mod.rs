//! The types that every layer shares. Nothing here has a side effect.

pub mod behavior;
pub mod changes;
pub mod code;
pub mod diff;
pub mod endpoint;
pub mod event;
pub mod finding;
pub mod fixture;
pub mod gap;
pub mod lock;
pub mod manifest;
pub mod observation;
pub mod origin;
pub mod probe;
pub mod provocation;
pub mod report;
pub mod tags;
pub mod traffic;
