//! Writes a Report in each format. It judges nothing, and a server's text stays text in all of them.

mod activity;
mod findings;
mod fleet;
pub mod push;
mod text;

use crate::model::report::{Report, SCHEMA_VERSION};
use crate::model::text::inert_json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a person at a terminal
    #[default]
    Text,
    /// For a program
    Json,
}

/// Text has ANSI styles, for the stream to keep or strip.
pub fn render(report: &Report, format: Format, width: usize) -> String {
    match format {
        Format::Text => text::render(report, width),
        Format::Json => json(report),
    }
}

/// The reports of a command that takes several inputs.
pub fn render_all(reports: &[Report], format: Format, width: usize) -> String {
    #[derive(serde::Serialize)]
    struct Several<'a> {
        schema_version: u32,
        reports: &'a [Report],
    }
    match format {
        Format::Text => fleet::render(reports, width),
        Format::Json => json(&Several { schema_version: SCHEMA_VERSION, reports }),
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    inert_json(&serde_json::to_string_pretty(value).expect("these types have only string keys")) + "\n"
}
