//! Holds a server to its policy while it is in real use.
//!
//! `approve` drafts a policy from an audit, and the `store` keeps it with the server's `pin` and `code`. `setup`
//! finds those again, `launch` starts the `server` in the audit's sandbox, and a `session` passes its messages through
//! the `relay`. The `enforcer` decides on its `files` and `hosts`, by the `grants` of the policy and the `calls` in
//! hand. Each `denial` goes to the `log`.

pub mod allow;
pub mod approve;
mod calls;
mod code;
mod denial;
mod draft;
mod enforcer;
mod files;
mod grants;
mod hosts;
mod launch;
mod log;
mod message;
mod pin;
mod protected;
mod relay;
pub mod report;
mod secrets;
mod server;
pub mod session;
mod setup;
mod store;

pub use launch::{Command, HttpSettings};
pub use log::{Log, Record};
pub use secrets::without_secrets;
pub use setup::Settings;
pub use store::Store;
