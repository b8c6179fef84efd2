//! The log that `MCP_BEHAVE_LOG` turns on, for users to attach to a bug report.

use anyhow::Context;
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;

pub fn install() -> anyhow::Result<()> {
    let Some(filter) = std::env::var_os("MCP_BEHAVE_LOG").filter(|filter| !filter.is_empty()) else { return Ok(()) };
    let targets = filter.to_str().and_then(parse_filter).context(
        "MCP_BEHAVE_LOG is not valid: it must be a level, as in `debug`, or a filter, as in `mcp_behave::audit=trace`",
    )?;
    let subscriber = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(targets)
        // Whatever the filter says: dependencies such as rmcp and hyper log bodies and headers.
        .with(filter_fn(|metadata| is_our_module(metadata.target())));
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

pub fn is_on() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// `Targets` takes any bare word for a module's name, so a misspelt level would parse, and log nothing.
fn parse_filter(text: &str) -> Option<Targets> {
    let is_valid = |part: &str| part.contains('=') || part.parse::<LevelFilter>().is_ok() || is_our_module(part);
    text.parse().ok().filter(|_| text.split(',').all(is_valid))
}

fn is_our_module(path: &str) -> bool {
    path.split("::").next() == Some(env!("CARGO_CRATE_NAME"))
}
