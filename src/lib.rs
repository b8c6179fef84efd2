//! The inside of the `mcp-behave` binary. This library is internal: any release may change any of it.
//! The command line, its exit codes and its JSON are the public interface.
#![doc(hidden)]
#![cfg(target_os = "linux")]

mod audit;
mod cli;
mod client;
mod configs;
mod dashboard;
mod discovery;
mod exercise;
mod files;
pub mod harness;
mod llm;
mod marks;
mod model;
mod network;
mod packages;
mod pins;
mod policy;
mod report;
mod rules;
mod sandbox;
mod scanners;
mod source;
mod trace;

pub use cli::main;
