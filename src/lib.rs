//! The inside of the `mcp-behave` binary. This library is internal: any release may change any of it.
//! The command line, its exit codes and its JSON are the public interface.
#![doc(hidden)]
#![cfg(target_os = "linux")]

mod analysis;
mod audit;
mod canary;
mod cli;
mod client;
mod configs;
mod dashboard;
mod diff;
mod discovery;
mod exercise;
mod files;
mod guard;
pub mod harness;
mod images;
mod llm;
mod model;
mod network;
mod packages;
mod pins;
mod policy;
mod report;
mod rules;
mod sandbox;
mod scanners;
mod secrets;
mod source;
mod text;
mod trace;
mod verdict;
mod watch;

pub use cli::main;
