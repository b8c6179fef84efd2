//! Writes a Report in each format. It judges nothing, and a server's text stays text in all of them.

mod activity;
mod brief;
mod cef;
mod changes;
mod findings;
mod fleet;
mod groups;
pub mod html;
mod junit;
mod markdown;
pub mod push;
mod sarif;
mod secuaudit;
mod text;

pub use brief::columns;
pub use groups::Grouping;

use crate::model::finding::Severity;
use crate::model::report::{Report, SCHEMA_VERSION};
use crate::text::escape_json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Summary,
    Table,
    Json,
    Jsonl,
    Markdown,
    Sarif,
    Html,
    SecuauditJson,
    Cef,
    Junit,
}

#[derive(Default)]
pub struct Layout {
    pub format: Format,
    pub width: usize,
    pub grouping: Option<Grouping>,
    /// What SARIF's paths are relative to.
    pub working_folder: String,
    /// The lowest severity that fails the run.
    pub fail_on: Option<Severity>,
}

/// What a command prints for several inputs.
#[derive(serde::Serialize, schemars::JsonSchema)]
struct Reports<'a> {
    schema_version: u32,
    reports: &'a [Report],
}

/// The formats for a terminal have ANSI styles, for the stream to keep or strip.
pub fn render(report: &Report, layout: &Layout) -> String {
    match layout.format {
        Format::Text => text::render(report, layout),
        Format::Json => json(report),
        _ => render_all(std::slice::from_ref(report), layout),
    }
}

pub fn render_all(reports: &[Report], layout: &Layout) -> String {
    match layout.format {
        Format::Text => fleet::render(reports, layout),
        Format::Summary => brief::summary(reports, layout),
        Format::Table => brief::table(reports, layout),
        Format::Json => json(&Reports { schema_version: SCHEMA_VERSION, reports }),
        Format::Jsonl => {
            reports.iter().map(|report| escape_json(&serde_json::json!(report).to_string()) + "\n").collect()
        }
        Format::Markdown => markdown::render(reports, layout),
        Format::Sarif => json(&sarif::log(reports, &layout.working_folder)),
        Format::Html => html::render(reports, layout),
        Format::SecuauditJson => json(&secuaudit::document(reports)),
        Format::Cef => cef::render(reports),
        Format::Junit => junit::render(reports, layout),
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    escape_json(&serde_json::to_string_pretty(value).expect("these types have only string keys")) + "\n"
}

pub fn schema() -> String {
    /// What `mcp-behave --json` prints. Later releases may add keys, and values of `kind`, `rule` and `phase`.
    #[derive(schemars::JsonSchema)]
    #[schemars(untagged, rename = "mcp-behave report")]
    #[expect(dead_code, reason = "only its schema is used")]
    enum Output<'a> {
        One(Box<Report>),
        Several(Reports<'a>),
    }
    let generator = schemars::generate::SchemaSettings::draft2020_12().for_serialize().into_generator();
    json(&generator.into_root_schema_for::<Output<'_>>())
}
