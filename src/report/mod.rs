//! Writes a Report in each format. It judges nothing, and a server's text stays text in all of them.

mod activity;
mod findings;
pub mod push;
mod text;

use crate::model::report::Report;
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

pub fn json(value: &impl serde::Serialize) -> String {
    inert_json(&serde_json::to_string_pretty(value).expect("these types have only string keys")) + "\n"
}
