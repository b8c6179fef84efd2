//! The one integration-test binary. Its tests run the real `mcp-behave`, with a made-up home and environment.

mod attribution;
mod bad_servers;
mod commands;
mod configs;
mod containment;
mod descriptions;
mod discovery;
mod fleet;
mod http;
mod isolation;
mod layers;
mod opinions;
mod packages;
mod pins;
mod probes;
mod protocol;
mod push;
mod reach;
mod real_servers;
mod rules;
mod source;
mod support;
mod targets;
mod traffic;
